"""The IoU of every overlapping pair of a ground-truth box and a prediction, stored sparsely.

Assignments are solved on each frame's dense matrix with TrackEval's solver, so ties break alike.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmocc.structures import BoolArray, FloatArray, IntArray
from mmocc.structures.boxes import compute_iou

EPSILON = float(np.finfo(np.float64).eps)
MATCH_IOU = 0.5


class FrameBlock(NamedTuple):
    """The pairs of one frame, as entries of its (ground truth, predictions) matrix."""

    pairs: slice
    entries: IntArray  # flat indices into the matrix, ascending
    shape: tuple[int, int]

    def to_dense(self, values: FloatArray) -> FloatArray:
        """Scatter one value for each pair of this frame into a matrix of zeros."""
        matrix = np.zeros(self.shape)
        matrix.ravel()[self.entries] = values
        return matrix

    def solve_assignment(self, weights: FloatArray) -> BoolArray:
        """Return the mask of this frame's pairs that are in the maximum-weight assignment."""
        # SciPy takes longer to import than a small file takes to score.
        from scipy.optimize import linear_sum_assignment

        is_assigned = np.zeros(self.shape, np.bool_)
        is_assigned[linear_sum_assignment(-self.to_dense(weights))] = True
        return is_assigned.ravel()[self.entries]


@dataclass(frozen=True, eq=False)
class Overlaps:
    """P pairs with IoU above 0, ordered by ground-truth row and then by prediction row.

    Attributes:
        truth_frames: The frame of each ground-truth row, ascending, of shape (N,).
        predicted_frames: The frame of each prediction, ascending, of shape (M,).
        truth_rows: Shape (P,).
        predicted_rows: Shape (P,).
        ious: Shape (P,).
    """

    truth_frames: IntArray
    predicted_frames: IntArray
    truth_rows: IntArray
    predicted_rows: IntArray
    ious: FloatArray

    @cached_property
    def pair_frames(self) -> IntArray:
        """The frame of each pair, of shape (P,)."""
        return self.truth_frames[self.truth_rows]

    def select_rows(self, truth_mask: BoolArray, predicted_mask: BoolArray) -> Overlaps:
        """Keep the rows in the masks, of shapes (N,) and (M,), and renumber them."""
        is_kept = truth_mask[self.truth_rows] & predicted_mask[self.predicted_rows]
        return Overlaps(
            self.truth_frames[truth_mask],
            self.predicted_frames[predicted_mask],
            (np.cumsum(truth_mask) - 1)[self.truth_rows[is_kept]],
            (np.cumsum(predicted_mask) - 1)[self.predicted_rows[is_kept]],
            self.ious[is_kept],
        )

    def iterate_blocks(self, frames: IntArray) -> Iterator[FrameBlock]:
        """Yield the block of each of the given frame indices."""
        for pairs, rows, columns in zip(
            _iterate_slices(self.pair_frames, frames),
            _iterate_slices(self.truth_frames, frames),
            _iterate_slices(self.predicted_frames, frames),
            strict=True,
        ):
            shape = (rows.stop - rows.start, columns.stop - columns.start)
            entries = self.truth_rows[pairs] * shape[1] + self.predicted_rows[pairs]
            yield FrameBlock(pairs, entries - (rows.start * shape[1] + columns.start), shape)

    def find_contested_frames(self, is_candidate: BoolArray) -> IntArray:
        """Return the frames, ascending, in which a row is in several of the masked pairs."""
        rows, columns = self.truth_rows[is_candidate], self.predicted_rows[is_candidate]
        is_contested = (np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1)
        return np.unique(self.truth_frames[rows[is_contested]])

    def match_pairs(self, weights: FloatArray) -> BoolArray:
        """Find each frame's one-to-one assignment of maximum total weight.

        Args:
            weights: Non-negative weights of shape (P,). A pair with weight 0 is never matched.

        Returns:
            The mask of matched pairs, of shape (P,).
        """
        is_matched = weights > 0
        for block in self.iterate_blocks(self.find_contested_frames(is_matched)):
            is_matched[block.pairs] &= block.solve_assignment(weights[block.pairs])
        return is_matched

    def match_by_iou(self) -> BoolArray:
        """Return the mask, of shape (P,), of the Hungarian matches at `MATCH_IOU`."""
        return self.match_pairs(np.where(self.ious >= MATCH_IOU - EPSILON, self.ious, 0))


def compute_overlaps(
    truth_frames: IntArray,
    truth_boxes: FloatArray,
    predicted_frames: IntArray,
    predicted_boxes: FloatArray,
) -> Overlaps:
    """Find the overlapping pairs within each frame.

    Args:
        truth_frames: Frame indices, ascending, of shape (N,).
        truth_boxes: x1, y1, x2, y2 of shape (N, 4).
        predicted_frames: Frame indices, ascending, of shape (M,).
        predicted_boxes: x1, y1, x2, y2 of shape (M, 4).

    Returns:
        The pairs with IoU above 0.
    """
    truth_boxes = np.asfortranarray(truth_boxes, np.float64)
    predicted_boxes = np.asfortranarray(predicted_boxes, np.float64)
    frames = np.intersect1d(truth_frames, predicted_frames)
    truth_rows, predicted_rows = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    ious: list[FloatArray] = [np.zeros(0)]
    for rows, columns in zip(
        _iterate_slices(truth_frames, frames),
        _iterate_slices(predicted_frames, frames),
        strict=True,
    ):
        matrix = compute_iou(truth_boxes[rows], predicted_boxes[columns])
        row_offsets, column_offsets = np.nonzero(matrix)
        truth_rows.append(row_offsets + rows.start)
        predicted_rows.append(column_offsets + columns.start)
        ious.append(matrix[row_offsets, column_offsets])
    return Overlaps(
        truth_frames,
        predicted_frames,
        np.concatenate(truth_rows),
        np.concatenate(predicted_rows),
        np.concatenate(ious),
    )


def _iterate_slices(sorted_frames: IntArray, frames: IntArray) -> Iterator[slice]:
    starts = np.searchsorted(sorted_frames, frames, side="left")
    stops = np.searchsorted(sorted_frames, frames, side="right")
    return map(slice, starts.tolist(), stops.tolist())
