"""The counts behind MOTA, ID switches, IDF1, hidden recall and id retention.

Every function takes the scored rows' overlaps, and a track index from 0 for each ground-truth row
(`truth_tracks`, of shape (N,)) and each prediction (`predicted_tracks`, of shape (M,)).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mmocc.evaluation.tracking.frame_overlaps import EPSILON, MATCH_IOU, Overlaps
from mmocc.structures import HIDDEN_THRESHOLD, UNKNOWN, BoolArray, FloatArray, IntArray

CONTINUATION_WEIGHT = 1000  # CLEAR MOT prefers the previous frame's match to a higher IoU.
REFERENCE_VISIBILITY = 0.5
MIN_OCCLUSION_FRAMES = 5


class OcclusionCounts(NamedTuple):
    """The numerators and denominators of hidden recall and id retention."""

    hidden_count: int
    hidden_match_count: int
    occlusion_count: int
    retained_count: int


def count_clear_matches(
    overlaps: Overlaps, truth_tracks: IntArray, predicted_tracks: IntArray
) -> tuple[int, int]:
    """Match boxes by the CLEAR MOT rules (Bernardin and Stiefelhagen, 2008).

    Returns:
        The number of true positives, and the number of ID switches.
    """
    is_matched = overlaps.ious >= MATCH_IOU - EPSILON
    pair_tracks = predicted_tracks[overlaps.predicted_rows]
    matched_tracks = _get_matched_tracks(overlaps, pair_tracks, is_matched)
    previous_rows = _find_previous_rows(overlaps, truth_tracks)
    # An extra last element, read through index -1, stands for a track absent from that frame.
    matched_tracks = np.append(matched_tracks, UNKNOWN)
    for block in overlaps.iterate_blocks(overlaps.find_contested_frames(is_matched)):
        rows, tracks = overlaps.truth_rows[block.pairs], pair_tracks[block.pairs]
        is_continued = matched_tracks[previous_rows[rows]] == tracks
        weights = CONTINUATION_WEIGHT * is_continued + overlaps.ious[block.pairs]
        is_candidate = is_matched[block.pairs]
        is_assigned = is_candidate & block.solve_assignment(weights * is_candidate)
        matched_tracks[rows] = UNKNOWN
        matched_tracks[rows[is_assigned]] = tracks[is_assigned]

    rows = np.flatnonzero(matched_tracks != UNKNOWN)
    rows = rows[np.argsort(truth_tracks[rows], kind="stable")]
    is_switch = (np.diff(truth_tracks[rows]) == 0) & (np.diff(matched_tracks[rows]) != 0)
    return len(rows), int(is_switch.sum())


def count_identity_matches(
    overlaps: Overlaps, truth_tracks: IntArray, predicted_tracks: IntArray
) -> int:
    """Pair whole tracks one to one so that the most boxes match (Ristani et al., 2016).

    Returns:
        The number of matching boxes, IDTP.
    """
    # SciPy takes longer to import than a small file takes to score.
    from scipy.sparse import csr_matrix, hstack, identity
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    is_match = overlaps.ious >= MATCH_IOU
    if not is_match.any():
        return 0
    rows = truth_tracks[overlaps.truth_rows[is_match]]
    columns = predicted_tracks[overlaps.predicted_rows[is_match]]
    weights = csr_matrix((np.ones(len(rows)), (rows, columns)))
    # The solver matches every row, so each gets a dummy column of weight 1, and real pairs 1 more.
    weights.data += 1
    weights = hstack([weights, identity(weights.shape[0])], format="csr")
    assignment = min_weight_full_bipartite_matching(weights, maximize=True)
    return int(weights[assignment].sum()) - weights.shape[0]


def count_occlusions(
    overlaps: Overlaps, truth_tracks: IntArray, predicted_tracks: IntArray, visibility: FloatArray
) -> OcclusionCounts:
    """Compare the predictions during and after each occlusion with the reference id.

    A ground-truth track's reference id is the predicted track that was matched to it in its latest
    matched frame with visibility of at least `REFERENCE_VISIBILITY`. A hidden box is matched if
    the prediction with the reference id overlaps it by `MATCH_IOU`. An occlusion is at least
    `MIN_OCCLUSION_FRAMES` hidden boxes between two successive reference frames.

    Args:
        overlaps: The scored rows' overlaps.
        truth_tracks: Shape (N,).
        predicted_tracks: Shape (M,).
        visibility: The visible fraction of each ground-truth row, of shape (N,); NaN if unknown.

    Returns:
        The counts of hidden boxes that have a reference id, and of occlusions.
    """
    if not (visibility <= HIDDEN_THRESHOLD).any():
        return OcclusionCounts(0, 0, 0, 0)
    pair_tracks = predicted_tracks[overlaps.predicted_rows]
    order = np.argsort(truth_tracks, kind="stable")
    tracks, visibility = truth_tracks[order], visibility[order]
    matched_tracks = _get_matched_tracks(overlaps, pair_tracks, overlaps.match_by_iou())[order]
    is_reference = (visibility >= REFERENCE_VISIBILITY) & (matched_tracks != UNKNOWN)
    latest = np.maximum.accumulate(np.where(is_reference, np.arange(len(order)), -1))
    is_hidden = (visibility <= HIDDEN_THRESHOLD) & (latest >= 0) & (tracks[latest] == tracks)

    expected_tracks = np.full(len(order), UNKNOWN)
    expected_tracks[order[is_hidden]] = matched_tracks[latest[is_hidden]]
    is_recalled = expected_tracks[overlaps.truth_rows] == pair_tracks
    is_recalled &= overlaps.ious >= MATCH_IOU - EPSILON

    is_occlusion = np.diff(np.cumsum(is_hidden)[is_reference]) >= MIN_OCCLUSION_FRAMES
    is_occlusion &= np.diff(tracks[is_reference]) == 0
    is_retained = is_occlusion & (np.diff(matched_tracks[is_reference]) == 0)
    masks = (is_hidden, is_recalled, is_occlusion, is_retained)
    return OcclusionCounts(*(int(mask.sum()) for mask in masks))


def _get_matched_tracks(
    overlaps: Overlaps, pair_tracks: IntArray, is_matched: BoolArray
) -> IntArray:
    """Return the predicted track of each ground-truth row, or UNKNOWN."""
    matched_tracks = np.full(len(overlaps.truth_frames), UNKNOWN)
    matched_tracks[overlaps.truth_rows[is_matched]] = pair_tracks[is_matched]
    return matched_tracks


def _find_previous_rows(overlaps: Overlaps, truth_tracks: IntArray) -> IntArray:
    """Return the row of each ground-truth row's track in the previous frame, or -1.

    As in TrackEval, a frame without ground truth or without predictions is skipped.
    """
    frames = np.intersect1d(overlaps.truth_frames, overlaps.predicted_frames)
    rows = np.flatnonzero(np.isin(overlaps.truth_frames, frames))
    rows = rows[np.argsort(truth_tracks[rows], kind="stable")]
    steps = np.searchsorted(frames, overlaps.truth_frames[rows])
    is_successor = (np.diff(truth_tracks[rows]) == 0) & (np.diff(steps) == 1)
    previous_rows = np.full(len(truth_tracks), -1)
    previous_rows[rows[1:][is_successor]] = rows[:-1][is_successor]
    return previous_rows
