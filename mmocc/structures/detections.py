"""Model output of N boxes on F frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mmocc.structures.columns import BoolArray, ColumnTable, FloatArray, IntArray

if TYPE_CHECKING:
    import supervision

DISPLAY_THRESHOLD = 0.3  # The default minimum score of a drawn detection.


@dataclass(frozen=True, eq=False)
class Detections(ColumnTable):
    """The prediction type of detectors and trackers. An optional column is None if absent."""

    boxes: FloatArray  # (N, 4)
    scores: FloatArray  # (N,)
    labels: IntArray  # (N,) indices into the model's classes
    visibility: FloatArray | None = None  # (N,) 0 to 1, NaN where unknown
    track_ids: IntArray | None = None  # (N,) non-negative, or UNKNOWN
    is_detected: BoolArray | None = None  # (N,) False where a tracker predicted the box
    detection_indices: IntArray | None = None  # (N,) the row of the tracker's input, or UNKNOWN
    position_errors: FloatArray | None = None  # (N, 2) pixels; bounds 68% of the center's errors
    undetected_durations: FloatArray | None = None  # (N,) seconds since the last detection

    def to_supervision(self) -> supervision.Detections:
        """Convert to `supervision.Detections`. The columns that it lacks go into its `data`."""
        import supervision

        columns = {name: column for name, column in vars(self).items() if column is not None}
        return supervision.Detections(
            xyxy=columns.pop("boxes"),
            confidence=columns.pop("scores"),
            class_id=columns.pop("labels"),
            tracker_id=columns.pop("track_ids", None),
            data=columns,
        )


@dataclass(frozen=True, eq=False)
class DetectedVideo:
    """One video's detections."""

    name: str
    frame_ids: IntArray  # (F,) the processed frames, ascending
    frames: IntArray  # (N,) the frame index of each detection, ascending
    detections: Detections
    timestamps: Sequence[float | None] | None = None  # (F,) seconds

    @classmethod
    def from_frames(
        cls, name: str, frame_ids: Sequence[int], detections: Sequence[Detections]
    ) -> DetectedVideo:
        """Concatenate the detections of one or more frames.

        Args:
            name: The video's name.
            frame_ids: F ascending frame indices.
            detections: The detections of each of those frames.

        Returns:
            The video's detections.
        """
        frame_array = np.asarray(frame_ids, np.int64)
        frames = np.repeat(frame_array, list(map(len, detections)))
        return cls(name, frame_array, frames, Detections.concatenate(detections))

    def get_detections(self, frame_index: int) -> Detections:
        """Select one frame.

        Args:
            frame_index: The 0-based index in the video.

        Returns:
            The frame's detections, which are empty if it was not processed.
        """
        start, stop = np.searchsorted(self.frames, (frame_index, frame_index + 1))
        return self.detections[start:stop]


@dataclass(frozen=True, eq=False)
class Results:
    """The content of a detections file."""

    classes: tuple[str, ...]
    videos: tuple[DetectedVideo, ...]
