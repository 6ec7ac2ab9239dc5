"""The `identity` metrics: those of `mmocc.evaluation.tracking`, and `same_id`."""

import numpy as np

from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.grouping import mark_run_starts
from mmocc.evaluation.matching import COCO_PROTOCOL, Matcher
from mmocc.evaluation.metric_values import Metrics
from mmocc.evaluation.predictions import Predictions
from mmocc.evaluation.tracking_metrics import compute_tracking_metrics
from mmocc.structures import DISPLAY_THRESHOLD, UNKNOWN, IntArray

# The field of `TrackingMetrics` for each JSON key.
TRACKING_METRIC_FIELDS = {
    "HOTA": "hota",
    "DetA": "detection_accuracy",
    "AssA": "association_accuracy",
    "MOTA": "mota",
    "IDF1": "idf1",
    "ID_switches": "id_switch_count",
    "hidden_recall": "hidden_recall",
    "id_retention": "id_retention",
}


def score_identity(ground_truth: GroundTruth, predictions: Predictions) -> Metrics:
    """Score the detections that have a track id.

    Args:
        ground_truth: The labels.
        predictions: The detections.

    Returns:
        The keys of TRACKING_METRIC_FIELDS and `same_id`, which are None if either input has no
        track ids; `min_score`, the score threshold of the former, or None; and `occlusions`.
    """
    has_id = predictions.track_ids != UNKNOWN
    is_displayed = has_id & predictions.is_displayed
    matched_ids = np.full(len(ground_truth.objects), UNKNOWN)
    metrics: Metrics = dict.fromkeys([*TRACKING_METRIC_FIELDS, "min_score"])
    has_tracks = predictions.is_tracker_output or has_id.any()
    is_defined = bool(len(ground_truth.track_order) and has_tracks)
    if is_defined:
        # Rows without an id mark a detector's output, which includes low scores for AP.
        if not predictions.is_tracker_output:
            metrics["min_score"] = DISPLAY_THRESHOLD
        tracking_metrics = compute_tracking_metrics(
            ground_truth, predictions, has_id if predictions.is_tracker_output else is_displayed
        )
        for key, field_name in TRACKING_METRIC_FIELDS.items():
            metrics[key] = getattr(tracking_metrics, field_name)
        matcher = Matcher(ground_truth, predictions, COCO_PROTOCOL, subset=is_displayed)
        detection_indices, gt_indices = matcher.assign_detections()
        matched_ids[gt_indices] = predictions.track_ids[detection_indices]
    occlusion_count, retained_count = _count_reappearances(ground_truth, matched_ids)
    same_id = retained_count / occlusion_count if is_defined and occlusion_count else None
    return metrics | {"same_id": same_id, "occlusions": occlusion_count}


def _count_reappearances(ground_truth: GroundTruth, matched_ids: IntArray) -> tuple[int, int]:
    """Count the occlusions after which the object reappears, and those that retain its id."""
    rows = ground_truth.track_order
    # Data sets often omit the box of a fully occluded object, so a gap in a track is an occlusion.
    is_occluded = (ground_truth.is_hidden | ground_truth.is_occluded)[rows]
    is_unoccluded = ~is_occluded & ~ground_truth.is_partial[rows]
    starts_segment = mark_run_starts(
        np.cumsum(is_occluded | ground_truth.starts_tracklet)[is_unoccluded]
    )
    rows = rows[is_unoccluded]
    segments = np.cumsum(starts_segment) - 1  # A segment spans from one occlusion to the next.
    reappears = ~mark_run_starts(ground_truth.track_indices[rows[starts_segment]])[1:]

    is_matched = matched_ids[rows] != UNKNOWN
    segments, ids = segments[is_matched], matched_ids[rows[is_matched]]
    last_indices = np.flatnonzero(np.diff(segments) == 1)  # The last match before an occlusion.
    is_retained = reappears[segments[last_indices]] & (ids[last_indices] == ids[last_indices + 1])
    return int(reappears.sum()), int(is_retained.sum())
