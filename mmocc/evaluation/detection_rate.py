"""Detection rate against false positives per image (FPPI), at IoU 0.5.

Each class has a separate score threshold. As it decreases, each ground-truth box is first detected
at some FPPI, and every rate here is a count over those values.
"""

import numpy as np

from mmocc.evaluation.matching import Matcher
from mmocc.evaluation.metric_values import Metrics, compute_mean
from mmocc.structures import FloatArray

FPPI_POINTS = np.arange(101) / 100


def score_detection_rate(matcher: Matcher) -> Metrics:
    """Compute the detection rates.

    Args:
        matcher: A matcher with COCO's protocol.

    Returns:
        The `detection_rate` entry of docs/metrics.md: the rate at 1 FPPI overall, by class and by
        occlusion level, and its curves over FPPI_POINTS.
    """
    ground_truth, fppi = matcher.ground_truth, _compute_fppi_at_detection(matcher)
    # The last column counts the boxes that are not detected by 1 FPPI.
    histogram = np.zeros((len(ground_truth.classes), len(FPPI_POINTS) + 1))
    cells = ground_truth.objects.labels, np.searchsorted(FPPI_POINTS, fppi)
    np.add.at(histogram, cells, ground_truth.is_scored)
    curves = {
        name: (counts[:-1] / counts[-1]).tolist()
        for name, counts in zip(ground_truth.classes, histogram.cumsum(axis=1), strict=True)
        if counts[-1]
    }
    mean_curve = np.mean(list(curves.values()), axis=0).tolist() if curves else None
    levels = ground_truth.get_occlusion_levels()
    return {
        "all": mean_curve[-1] if mean_curve else None,
        "by_class": {name: curve[-1] for name, curve in curves.items()},
        "by_occlusion": {name: compute_mean(fppi[in_bin] <= 1) for name, in_bin in levels.items()},
        "boxes": {name: int(in_bin.sum()) for name, in_bin in levels.items()},
        "curve": mean_curve,
        "curve_by_class": curves,
    }


def _compute_fppi_at_detection(matcher: Matcher) -> FloatArray:
    """Return the FPPI of its class at which each ground-truth box is detected, or infinity."""
    ground_truth = matcher.ground_truth
    ranks, gt_indices = matcher.match_bin(ground_truth.is_scored).get_pairs(0)
    labels = ground_truth.objects.labels[gt_indices]
    unmatched_counts = ranks - np.arange(len(ranks))
    # Exclude the unmatched detections of the classes that precede each class in the ranking.
    class_offsets = matcher.class_starts - np.searchsorted(ranks, matcher.class_starts)
    image_counts = ground_truth.class_image_counts[labels]
    fppi = np.full(len(ground_truth.objects), np.inf)
    fppi[gt_indices] = (unmatched_counts - class_offsets[labels]) / image_counts
    return fppi
