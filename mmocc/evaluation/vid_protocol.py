"""The ImageNet VID protocol, and the motion bins of FGFA (Zhu et al., 2017).

Shapes: G ground-truth boxes, N detections, I images.
"""

from functools import reduce

import numpy as np

from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.matching import EvaluationProtocol, Matcher, compute_overlaps
from mmocc.evaluation.precision import BinScore, score_bin
from mmocc.structures import BoolArray, FloatArray
from mmocc.structures.boxes import compute_iou

_MOTION_WINDOW_RADIUS = 10  # frames
_FAST_MAX_IOU, _SLOW_MIN_IOU = 0.7, 0.9


def create_vid_protocol(ground_truth: GroundTruth) -> EvaluationProtocol:
    """Create ImageNet VID's protocol, whose IoU threshold is lower for small boxes.

    Args:
        ground_truth: The labels.

    Returns:
        A protocol in which a box's threshold is 0.5 or, if lower, its IoU with itself enlarged by
        5 pixels on each side.
    """
    boxes = ground_truth.objects.boxes
    width, height = (boxes[:, 2:] - boxes[:, :2] + 1).T
    thresholds = np.minimum(0.5, width * height / ((width + 10) * (height + 10)))
    thresholds[~ground_truth.is_scored] = 0.5
    return EvaluationProtocol(
        thresholds[:, None], 1, None, ties_prefer_last=False, integrates_all_points=True
    )


def compute_motion_bins(ground_truth: GroundTruth) -> dict[str, BoolArray]:
    """Bin each box by its mean IoU with the boxes of its track within 10 frames.

    Args:
        ground_truth: The labels.

    Returns:
        The (G,) masks "slow", "medium" and "fast". A box with no such neighbor is in none.
    """
    rows = ground_truth.track_order
    boxes = ground_truth.objects.boxes[rows, None] + [0, 0, 1, 1]
    frames, tracks = ground_truth.objects.frames[rows], ground_truth.track_indices[rows]
    iou_sums, neighbor_counts = np.zeros((2, len(rows)))
    for shift in range(1, _MOTION_WINDOW_RADIUS + 1):
        earlier_rows, later_rows = slice(-shift), slice(shift, None)
        is_in_window = frames[later_rows] - frames[earlier_rows] <= _MOTION_WINDOW_RADIUS
        is_neighbor = (tracks[earlier_rows] == tracks[later_rows]) & is_in_window
        iou = compute_iou(boxes[earlier_rows], boxes[later_rows]).ravel() * is_neighbor
        for pair_rows in earlier_rows, later_rows:
            iou_sums[pair_rows] += iou
            neighbor_counts[pair_rows] += is_neighbor
    mean_iou = np.full(len(ground_truth.objects), np.nan)
    mean_iou[rows] = iou_sums / np.where(neighbor_counts > 0, neighbor_counts, np.nan)
    return {
        "slow": mean_iou >= _SLOW_MIN_IOU,
        "medium": (mean_iou > _FAST_MAX_IOU) & (mean_iou < _SLOW_MIN_IOU),
        "fast": mean_iou <= _FAST_MAX_IOU,
    }


def score_motion_bins(matcher: Matcher, bins: dict[str, BoolArray]) -> dict[str, BinScore]:
    """Score the motion bins, which share one matching and weight each false positive by bin.

    Args:
        matcher: A matcher with the VID protocol.
        bins: The result of `compute_motion_bins`.

    Returns:
        Each bin's precision.
    """
    matches = matcher.match_bin(matcher.ground_truth.is_scored)
    max_overlaps = _compute_max_overlaps(matcher, list(bins.values()))
    scores = {}
    for index, (name, in_bin) in enumerate(bins.items()):
        inside_overlaps = max_overlaps[index]
        outside_overlaps = reduce(np.maximum, [*max_overlaps[:index], *max_overlaps[index + 1 :]])
        weights = np.where(
            inside_overlaps == outside_overlaps,
            _compute_tie_weights(matcher.ground_truth, in_bin)[matcher.predictions.image_indices],
            inside_overlaps > outside_overlaps,
        )
        scores[name] = score_bin(matcher, in_bin, matches, weights)
    return scores


def _compute_max_overlaps(matcher: Matcher, bins: list[BoolArray]) -> FloatArray:
    """Return (bins + 1, N) maximum overlaps with each bin's boxes and the unbinned ones, or -1."""
    ground_truth, count = matcher.ground_truth, len(matcher.predictions.scores)
    bin_indices = np.select(bins, list(range(len(bins))), len(bins))
    max_overlaps = np.full((len(bins) + 1) * count, -1.0)
    for detection_indices, gt_indices, overlaps in compute_overlaps(
        ground_truth, matcher.predictions, np.arange(count), class_agnostic=True, size_offset=1
    ):
        np.maximum.at(
            max_overlaps,
            bin_indices[gt_indices] * count + detection_indices,
            np.where(ground_truth.is_scored[gt_indices], overlaps, -1),
        )
    return max_overlaps.reshape(len(bins) + 1, count)


def _compute_tie_weights(ground_truth: GroundTruth, in_bin: BoolArray) -> FloatArray:
    """Return the (I,) weight of a false positive that overlaps the bin and the others equally."""
    is_scored, image_indices = ground_truth.is_scored, ground_truth.image_indices
    box_counts, outside_counts = (
        np.bincount(image_indices[mask], minlength=ground_truth.image_count)
        for mask in (is_scored, is_scored & ~in_bin)
    )
    bin_fraction = in_bin.sum() / max(int(is_scored.sum()), 1)
    return np.where(box_counts, outside_counts / np.maximum(box_counts, 1), bin_fraction)
