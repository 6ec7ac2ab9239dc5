"""The state of all tracks, and the detections of one frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmocc.structures import FloatArray, IntArray
from mmocc.tracking.learned.box_encoding import decode_boxes
from mmocc.tracking.learned.feature_maps import RowLayout
from mmocc.tracking.learned.track_filter import MEAN, STATE

SCORE_FEATURE_COUNT = 4

# The rows of TrackState.history.
HISTORY = RowLayout()
AGE = HISTORY.allocate_rows(1).start  # Seconds, capped.
UNDETECTED_DURATION = HISTORY.allocate_rows(1).start  # Seconds.
CONSTANT = HISTORY.allocate_rows(1).start
LABEL_VOTES = HISTORY.allocate_rows(1).start
DESCRIPTOR_WEIGHT = HISTORY.allocate_rows(1).start
CONFIDENCE = HISTORY.allocate_rows(1).start
LOGITS = HISTORY.allocate_rows(3)  # Existence, confidence and visibility.
LAST_MATCH = HISTORY.allocate_rows(3)  # Score rank, score and match probability.
AVERAGE_MATCH = HISTORY.allocate_rows(3)  # Their moving averages.
WAS_DETECTED = HISTORY.allocate_rows(1).start  # On the last frame on which the detector ran.
COVERAGE = HISTORY.allocate_rows(2)  # By all detected boxes, and by the nearer ones.

# The rows of FrameDetections.table.
DETECTION = RowLayout()
DETECTION_BOX = DETECTION.allocate_rows(4)  # Encoded.
DETECTION_CONSTANT = DETECTION.allocate_rows(1)
DETECTION_SCORES = DETECTION.allocate_rows(SCORE_FEATURE_COUNT)  # The last two are rank, score.
DETECTION_CORNERS = DETECTION.allocate_rows(4)


@dataclass(slots=True)
class TrackState:
    """N tracks, tentative ones included. The last axis of each array is the track."""

    filters: FloatArray  # (STATE.row_count, N), see track_filter
    history: FloatArray  # (HISTORY.row_count, N)
    serial_numbers: IntArray  # (N,) assigned at creation, ascending
    track_ids: IntArray  # (N,) assigned at the first output, UNKNOWN until then
    labels: IntArray  # (N,) the majority class
    descriptors: FloatArray | None = None  # (2, D, N) average and latest appearance; 0 if unknown

    @classmethod
    def create_empty(cls) -> TrackState:
        """Return a state with no tracks."""
        filters = np.zeros((STATE.row_count, 0), np.float32)
        history = np.zeros((HISTORY.row_count, 0), np.float32)
        no_integers = np.zeros(0, np.int64)
        return cls(filters, history, no_integers, no_integers, no_integers)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def boxes(self) -> FloatArray:
        """The (N, 4) filtered boxes as x1, y1, x2, y2 in pixels."""
        return decode_boxes(self.filters[MEAN]).T

    def select_tracks(self, indices: IntArray) -> TrackState:
        """Return a copy with only the tracks at `indices`."""
        return TrackState(
            self.filters.take(indices, 1),
            self.history.take(indices, 1),
            self.serial_numbers[indices],
            self.track_ids[indices],
            self.labels[indices],
            None if self.descriptors is None else self.descriptors.take(indices, 2),
        )


@dataclass(slots=True)
class FrameDetections:
    """One frame's M valid detections, in canonical order and feature-major."""

    table: FloatArray  # (DETECTION.row_count, M + 1); the last column, at index UNKNOWN, is 0
    labels: IntArray  # (M,)
    descriptors: FloatArray | None  # (D, M) unit norm

    def __len__(self) -> int:
        return len(self.labels)
