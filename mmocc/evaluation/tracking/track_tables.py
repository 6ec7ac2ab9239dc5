"""The inputs of the tracking metrics: one row for each box of one sequence.

Rows may be in any order. The order of the rows within a frame breaks ties between equal matches,
as the order of a file's lines does in TrackEval.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from mmocc.structures import UNKNOWN, BoolArray, FloatArray, IntArray
from mmocc.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class _TrackTable:
    frames: IntArray
    track_ids: IntArray
    boxes: FloatArray

    def __post_init__(self) -> None:
        row_count = len(self.frames)
        for field in fields(self):
            column = getattr(self, field.name)
            expected_shape = (row_count, 4) if field.name == "boxes" else (row_count,)
            if column is not None and column.shape != expected_shape:
                raise InputError(
                    f"{type(self).__name__}.{field.name} has shape {column.shape}; "
                    f"expected {expected_shape}."
                )
        if not np.isfinite(self.boxes).all():
            raise InputError(f"{type(self).__name__}.boxes contains NaN or infinity.")

    def __len__(self) -> int:
        return len(self.frames)

    def select_rows(self, rows: IntArray | BoolArray) -> Self:
        """Return a table of the given rows.

        Args:
            rows: Row indices, or a mask of shape (N,).
        """
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        selected = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, **selected)

    def sort_by_frame(self) -> Self:
        """Return the table in frame order, keeping the order of the rows within each frame."""
        return self.select_rows(np.argsort(self.frames, kind="stable"))

    def check_unique_ids(self) -> None:
        """Raise InputError if a track id occurs more than once in a frame."""
        order = np.lexsort((self.track_ids, self.frames))
        is_repeat = (np.diff(self.frames[order]) == 0) & (np.diff(self.track_ids[order]) == 0)
        if is_repeat.any():
            row = order[np.argmax(is_repeat)]
            raise InputError(
                f"{type(self).__name__}: track id {self.track_ids[row]} occurs more than once in "
                f"frame {self.frames[row]}. Tracking metrics need one box per track and frame."
            )


@dataclass(frozen=True, eq=False)
class PredictedTracks(_TrackTable):
    """A tracker's output on one sequence.

    Attributes:
        frames: Frame indices of shape (N,).
        track_ids: Shape (N,). Rows with `UNKNOWN` are not scored.
        boxes: x1, y1, x2, y2 in pixels, of shape (N, 4).
        labels: Class indices of shape (N,), read by `evaluate_classes` only.
    """

    labels: IntArray | None = None


@dataclass(frozen=True, eq=False)
class GroundTruthTracks(_TrackTable):
    """The labels of one sequence.

    Attributes:
        frames: Frame indices of shape (N,).
        track_ids: Shape (N,). A row with `UNKNOWN` is treated as a distractor unless `excluded`.
        boxes: Amodal x1, y1, x2, y2 in pixels, of shape (N, 4).
        visibility: Visible fraction of shape (N,), NaN where unknown.
        ignored: Mask of shape (N,) of distractors (MOTChallenge classes 2, 7, 8 and 12). They are
            not scored, and a prediction that matches one is removed.
        excluded: Mask of shape (N,) of other unscored rows (vehicles, occluders, pedestrians with
            flag 0). They compete with distractors for predictions, but a prediction that matches
            one is still scored. `ignored` takes precedence.
        labels: Class indices of shape (N,), read by `evaluate_classes` only.
    """

    visibility: FloatArray | None = None
    ignored: BoolArray | None = None
    excluded: BoolArray | None = None
    labels: IntArray | None = None

    def get_distractor_mask(self) -> BoolArray:
        """Return the mask, of shape (N,), of the rows that remove the prediction they match."""
        is_untracked = self.track_ids == UNKNOWN
        if self.excluded is not None:
            is_untracked &= ~self.excluded
        return is_untracked if self.ignored is None else is_untracked | self.ignored

    def get_scored_mask(self) -> BoolArray:
        """Return the mask, of shape (N,), of the rows that a tracker is expected to output."""
        is_scored = ~self.get_distractor_mask()
        return is_scored if self.excluded is None else is_scored & ~self.excluded
