"""Average precision from matches. Shapes: G ground-truth boxes, K classes, T thresholds.

Precision peaks only at a true positive, so the curve is built from the matches alone, and the
false positives between them are counted from their ranks.
"""

from typing import NamedTuple

import numpy as np

from mmocc.evaluation.matching import Matcher, Matches
from mmocc.structures import BoolArray, FloatArray, IntArray

RECALL_POINTS = np.linspace(0, 1, 101)


class BinScore(NamedTuple):
    """The precision in one bin. It is NaN for a class with no ground truth in the bin."""

    box_counts: IntArray  # (K,) ground-truth boxes in the bin
    ap: FloatArray  # (K, T)
    curves: FloatArray  # (K, 101) precision at RECALL_POINTS, at the lowest threshold


def score_bin(
    matcher: Matcher,
    in_bin: BoolArray,
    matches: Matches | None = None,
    false_positive_weights: FloatArray | None = None,
) -> BinScore:
    """Compute the average precision on one bin of the ground truth.

    Args:
        matcher: Holds the ground truth, the detections and the protocol.
        in_bin: (G,) mask. A detection that matches a box outside it is ignored.
        matches: By default `matcher.match_bin(in_bin)`.
        false_positive_weights: The weight of each detection if it is unmatched; by default 1.

    Returns:
        Each class's box count, AP and precision-recall curve.
    """
    ground_truth, protocol = matcher.ground_truth, matcher.protocol
    class_count, threshold_count = len(ground_truth.classes), protocol.iou_thresholds.shape[1]
    box_counts = np.bincount(ground_truth.objects.labels[in_bin], minlength=class_count)
    ap = np.full((class_count, threshold_count), np.nan)
    curves = np.full((class_count, len(RECALL_POINTS)), np.nan)
    if not box_counts.any():
        return BinScore(box_counts, ap, curves)
    matches = matcher.match_bin(in_bin) if matches is None else matches
    for threshold_index in range(threshold_count):
        ranks, gt_indices = matches.get_pairs(threshold_index)
        is_true_positive = in_bin[gt_indices]
        class_bounds = np.searchsorted(ranks, matcher.class_starts)
        for label in np.flatnonzero(box_counts):
            start, stop = matcher.class_starts[label : label + 2]
            class_rows = slice(*class_bounds[label : label + 2])
            matched_ranks = ranks[class_rows] - start
            tp_indices = np.flatnonzero(is_true_positive[class_rows])
            if false_positive_weights is None:
                fp_counts = matched_ranks[tp_indices] - tp_indices
            else:
                weights = false_positive_weights[matcher.ranking[start:stop]]
                weights[matched_ranks] = 0
                fp_counts = np.cumsum(weights)[matched_ranks[tp_indices]]
            tp_counts = np.arange(1, len(tp_indices) + 1)
            precision = np.maximum.accumulate((tp_counts / (tp_counts + fp_counts))[::-1])[::-1]
            recall = tp_counts / box_counts[label]
            curve = np.append(precision, 0)[np.searchsorted(recall, RECALL_POINTS)]
            ap[label, threshold_index] = (
                precision.sum() / box_counts[label]
                if protocol.integrates_all_points
                else curve.mean()
            )
            if threshold_index == 0:
                curves[label] = curve
    return BinScore(box_counts, ap, curves)
