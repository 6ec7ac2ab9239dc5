"""Ground truth of N boxes on F frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmocc.structures.columns import UNKNOWN, BoolArray, ColumnTable, FloatArray, IntArray

HIDDEN_THRESHOLD = 0.1  # An object is hidden if its visibility is at most this value.
VISIBLE_THRESHOLD = 0.8  # An object is visible if its visibility is above this value.


@dataclass(frozen=True, eq=False)
class Objects(ColumnTable):
    """Labeled boxes."""

    boxes: FloatArray  # (N, 4)
    frames: IntArray  # (N,) 0-based frame indices
    labels: IntArray  # (N,) indices into Labels.classes
    visibility: FloatArray  # (N,) 0 to 1, NaN where unknown
    occluded: IntArray  # (N,) 0 or 1 for a flag, higher for KITTI's levels, or UNKNOWN
    track_ids: IntArray  # (N,) non-negative and unique to an object within its video, or UNKNOWN
    ignored: BoolArray  # (N,) regions where detections count as neither true nor false positives
    scores: FloatArray | None = None  # (N,) only if the boxes came from a model

    @classmethod
    def from_columns(
        cls,
        boxes: ArrayLike = (),
        *,
        frames: ArrayLike = 0,
        labels: ArrayLike = 0,
        visibility: ArrayLike = np.nan,
        occluded: ArrayLike = UNKNOWN,
        track_ids: ArrayLike = UNKNOWN,
        ignored: ArrayLike = False,
        scores: ArrayLike | None = None,
    ) -> Objects:
        """Build a table. Every column but `boxes` is a sequence of N values, or a scalar.

        Args:
            boxes: (N, 4) x1, y1, x2, y2 in pixels.
            frames: 0-based frame indices.
            labels: Class indices.
            visibility: From 0 to 1, or NaN.
            occluded: Occlusion flags or levels, or UNKNOWN.
            track_ids: Non-negative ids, or UNKNOWN.
            ignored: Whether a box is an ignored region.
            scores: Confidence scores, if the boxes came from a model.

        Returns:
            The table, sorted by frame.
        """
        boxes = np.asarray(boxes, np.float64).reshape(-1, 4)

        def broadcast_column(values: ArrayLike, dtype: type) -> NDArray[Any]:
            return np.broadcast_to(np.asarray(values, dtype), len(boxes))

        table = cls(
            boxes,
            broadcast_column(frames, np.int64),
            broadcast_column(labels, np.int64),
            broadcast_column(visibility, np.float64),
            broadcast_column(occluded, np.int8),
            broadcast_column(track_ids, np.int64),
            broadcast_column(ignored, np.bool_),
            None if scores is None else broadcast_column(scores, np.float64),
        )
        return table[np.argsort(table.frames, kind="stable")]


@dataclass(frozen=True, eq=False)
class UnscoredBoxes(ColumnTable):
    """The rows of MOTChallenge ground truth that are not scored pedestrians, sorted by frame.

    Only the tracking metrics read them: TrackEval matches predictions against every row.
    """

    boxes: FloatArray  # (N, 4)
    frames: IntArray  # (N,) 0-based frame indices; rows on an unlabeled frame have no effect
    labels: IntArray  # (N,) the class, in Labels.classes, of the predictions that a row can match
    is_distractor: BoolArray  # (N,) whether a prediction that matches the row is removed
    # (N,) the number of scored rows of the frame that precede the row. Row order breaks ties.
    insertion_indices: IntArray


@dataclass(frozen=True, eq=False)
class Frame:
    """One labeled frame."""

    index: int
    objects: Objects


@dataclass(frozen=True, eq=False)
class Video:
    """One video's labels. A still image is a video of one frame."""

    name: str
    width: int | None  # None if the labels omit it and the media file is unavailable
    height: int | None
    frame_ids: IntArray  # (F,) the labeled frames, ascending; all others are unlabeled
    objects: Objects
    path: Path | None = None  # a video file or an image directory
    files: Sequence[str] | None = None  # without `path`, an image path for each of `frame_ids`
    fps: float | None = None
    # The exhaustively labeled classes; None means all. Other classes may be present unlabeled.
    complete_classes: frozenset[str] | None = None
    # If present, the tracking metrics use these instead of the ignored regions of `objects`.
    unscored_boxes: UnscoredBoxes | None = None

    def get_objects(self, frame_index: int) -> Objects:
        """Select one frame.

        Args:
            frame_index: The 0-based index in the video.

        Returns:
            The frame's boxes, which are empty if it is unlabeled.
        """
        start, stop = np.searchsorted(self.objects.frames, (frame_index, frame_index + 1))
        return self.objects[start:stop]

    def iterate_frames(self) -> Iterator[Frame]:
        """Yield each labeled frame with its boxes."""
        return (Frame(index, self.get_objects(index)) for index in self.frame_ids.tolist())


@dataclass(frozen=True, eq=False)
class Labels:
    """A labeled data set. Video names are unique."""

    classes: tuple[str, ...]
    videos: tuple[Video, ...]
