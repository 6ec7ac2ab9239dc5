"""HOTA (Luiten et al., IJCV 2021), with memory linear in the number of overlapping pairs."""

from __future__ import annotations

import numpy as np

from mmocc.evaluation.tracking.frame_overlaps import EPSILON, Overlaps
from mmocc.structures import FloatArray, IntArray

IOU_THRESHOLDS = np.arange(0.05, 0.99, 0.05)


def count_hota_matches(
    overlaps: Overlaps, truth_tracks: IntArray, predicted_tracks: IntArray
) -> tuple[IntArray, FloatArray]:
    """Match boxes by global track alignment, and count the matches at each IoU threshold.

    Args:
        overlaps: The scored rows' overlaps.
        truth_tracks: A track index from 0 for each ground-truth row, of shape (N,).
        predicted_tracks: A track index from 0 for each prediction, of shape (M,).

    Returns:
        The number of true positives, and the sum of their association accuracies. Each has one
        value for each of `IOU_THRESHOLDS`.
    """
    # A link is a pair of a ground-truth track and a predicted track that overlap in some frame.
    stride = max(len(predicted_tracks), 1)
    keys = truth_tracks[overlaps.truth_rows] * stride + predicted_tracks[overlaps.predicted_rows]
    link_keys, links = np.unique(keys, return_inverse=True)
    total_lengths = (
        np.bincount(truth_tracks)[link_keys // stride]
        + np.bincount(predicted_tracks)[link_keys % stride]
    )
    soft_counts = np.bincount(links, _normalize_ious(overlaps), len(link_keys))
    alignment = soft_counts / (total_lengths - soft_counts)
    is_matched = overlaps.match_pairs(alignment[links] * overlaps.ious)
    matched_links, matched_ious = links[is_matched], overlaps.ious[is_matched]

    match_counts = np.zeros(len(IOU_THRESHOLDS), np.int64)
    association_sums = np.zeros(len(IOU_THRESHOLDS))
    for index, threshold in enumerate(IOU_THRESHOLDS):
        accepted_links = matched_links[matched_ious >= threshold - EPSILON]
        counts = np.bincount(accepted_links, minlength=len(link_keys))
        match_counts[index] = len(accepted_links)
        association_sums[index] = np.sum(counts * counts / (total_lengths - counts))
    return match_counts, association_sums


def _normalize_ious(overlaps: Overlaps) -> FloatArray:
    """Divide each IoU by the sum over its row and column of the frame's matrix."""
    row_sums = np.bincount(overlaps.truth_rows, overlaps.ious, len(overlaps.truth_frames))
    column_sums = np.bincount(overlaps.predicted_rows, overlaps.ious)
    # A sum of three or more terms depends on their order, and a rounding difference can break a
    # tie. NumPy sums a dense row pairwise, so those frames are summed densely, as in TrackEval.
    has_three_terms = np.bincount(overlaps.truth_rows)[overlaps.truth_rows] > 2
    frames = np.unique(overlaps.pair_frames[has_three_terms])
    first_rows = np.searchsorted(overlaps.truth_frames, frames).tolist()
    for first_row, block in zip(first_rows, overlaps.iterate_blocks(frames), strict=True):
        matrix = block.to_dense(overlaps.ious[block.pairs])
        row_sums[first_row : first_row + len(matrix)] = matrix.sum(axis=1)
    totals = column_sums[overlaps.predicted_rows] + row_sums[overlaps.truth_rows] - overlaps.ious
    return np.where(totals > EPSILON, overlaps.ious / totals, 0)
