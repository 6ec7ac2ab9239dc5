"""The minimum cut of graphs in which the cells of each segment form a clique.

In a segment of n cells, each pair with different labels costs `pairwise_cost / n`. Labeling k cells
visible therefore costs `pairwise_cost * k * (n - k) / n` for any choice of cells, and the best k
are those with the largest gains. Sorting gives the exact cut, for W windows of N cells at once.
"""

from typing import NamedTuple

import numpy as np

from mmocc.structures import BoolArray, FloatArray, IntArray


class CutResult(NamedTuple):
    """The optimal labeling of each window."""

    scores: FloatArray  # (W,) the gains of the visible cells, minus `pairwise_cost * cut_sizes`
    is_visible: BoolArray  # (W, N)
    cut_sizes: FloatArray  # (W,) the sum of k * (n - k) / n over the segments


def compute_minimum_cut(gains: FloatArray, segments: IntArray, pairwise_cost: float) -> CutResult:
    """Find the highest-scoring labeling of each window.

    Args:
        gains: The score that each cell adds if it is visible, shape (W, N).
        segments: Segment id of each cell, shape (W, N).
        pairwise_cost: Non-negative weight of the cut size.

    Returns:
        The labels, with their scores and cut sizes.
    """
    window_count, cell_count = gains.shape
    if not gains.size:
        return CutResult(
            np.zeros(window_count), np.zeros(gains.shape, bool), np.zeros(window_count)
        )
    gain_span = 2 * float(np.abs(gains).max()) + 1
    order = np.argsort(segments * gain_span - gains, axis=1)
    order = (order + np.arange(window_count)[:, None] * cell_count).ravel()
    starts, sizes = _find_segment_runs(segments.ravel()[order], cell_count)

    ranks = np.arange(1.0, gains.size + 1) - np.repeat(starts, sizes)
    cut_sizes = ranks - ranks * ranks / np.repeat(sizes, sizes)
    cumulative_gains = np.cumsum(gains.ravel()[order], dtype=np.float64)
    preceding_gains = np.repeat(np.append(0, cumulative_gains[starts[1:] - 1]), sizes)
    scores = cumulative_gains - preceding_gains - pairwise_cost * cut_sizes
    best_scores = np.maximum(np.maximum.reduceat(scores, starts), 0)
    visible_counts = np.maximum.reduceat(ranks * (scores == np.repeat(best_scores, sizes)), starts)

    is_visible = np.empty(gains.size, bool)
    is_visible[order] = ranks <= np.repeat(visible_counts, sizes)
    return CutResult(
        np.asarray(np.bincount(starts // cell_count, best_scores), float),
        is_visible.reshape(gains.shape),
        _sum_cut_sizes(starts // cell_count, visible_counts, sizes),
    )


def compute_cut_sizes(is_visible: BoolArray, segments: IntArray) -> FloatArray:
    """Compute `CutResult.cut_sizes` for any labeling.

    Args:
        is_visible: Cell labels of shape (W, N).
        segments: Segment ids of shape (W, N).

    Returns:
        Cut sizes of shape (W,).
    """
    order, cell_count = np.argsort(segments, axis=1), segments.shape[1]
    starts, sizes = _find_segment_runs(np.take_along_axis(segments, order, 1).ravel(), cell_count)
    sorted_labels = np.take_along_axis(is_visible, order, 1).ravel()
    visible_counts = np.add.reduceat(sorted_labels, starts, dtype=float)
    return _sum_cut_sizes(starts // cell_count, visible_counts, sizes)


def _sum_cut_sizes(window_indices: IntArray, counts: FloatArray, sizes: IntArray) -> FloatArray:
    return np.asarray(np.bincount(window_indices, counts - counts * counts / sizes), float)


def _find_segment_runs(segments: IntArray, cell_count: int) -> tuple[IntArray, IntArray]:
    """Return the start and the size of each segment in the concatenation of sorted windows."""
    is_start = np.append(True, segments[1:] != segments[:-1])
    is_start[::cell_count] = True
    starts = np.flatnonzero(is_start)
    return starts, np.diff(starts, append=len(segments))
