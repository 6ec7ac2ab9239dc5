"""What the report needs of one detections file, so that the detections can be freed."""

import numpy as np

from mmocc.evaluation.grouping import argsort_descending, compute_group_ranks
from mmocc.evaluation.report.error_crops import ErrorCrop
from mmocc.evaluation.scoring import Evaluation
from mmocc.structures import UNKNOWN, BoolArray, IntArray

_MAX_CROP_COUNT = 12  # of each error type
_FALSE_POSITIVE_INTERVAL = 25  # At most one false positive is selected per this many frames.


class ErrorAnalysis:
    """One run's curves, matches and worst errors. G is the number of ground-truth boxes.

    Args:
        evaluation: The run's evaluation, to which no reference is held.

    Attributes:
        precision_curves: (101,) the class-averaged curve of each non-empty bin.
        is_detected: (G,) whether a displayed detection matches each ground-truth box.
        matched_ids: (G,) that detection's track id, or UNKNOWN.
        false_negatives, false_positives: The worst errors first.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        ground_truth, predictions = evaluation.ground_truth, evaluation.predictions
        self.metrics = evaluation.metrics
        self.precision_curves = {
            name: bin_score.curves[bin_score.box_counts > 0].mean(axis=0)
            for name, bin_score in evaluation.bin_scores.items()
            if self.metrics["boxes"].get(name)
        }
        detection_indices, gt_indices = evaluation.matcher.assign_detections()
        is_hit = predictions.is_displayed[detection_indices] & ground_truth.is_scored[gt_indices]
        self.is_detected = np.zeros(len(ground_truth.objects), bool)
        self.is_detected[gt_indices[is_hit]] = True
        self.matched_ids = np.full(len(ground_truth.objects), UNKNOWN)
        self.matched_ids[gt_indices[is_hit]] = predictions.track_ids[detection_indices[is_hit]]
        self.false_negatives = _select_false_negatives(evaluation, self.is_detected)
        self.false_positives = _select_false_positives(evaluation, detection_indices)


def _select_false_negatives(evaluation: Evaluation, is_detected: BoolArray) -> list[ErrorCrop]:
    """Select the middle of each track's longest run of misses, longest and most visible first."""
    ground_truth, objects = evaluation.ground_truth, evaluation.ground_truth.objects
    is_missed = ~is_detected[ground_truth.track_order]
    starts_run = (ground_truth.starts_tracklet | ~np.roll(is_missed, 1))[is_missed]
    start_indices = np.flatnonzero(starts_run)
    run_lengths = np.diff(start_indices, append=len(starts_run))
    has_track = ground_truth.track_indices != UNKNOWN
    untracked_rows = np.flatnonzero(ground_truth.is_scored & ~is_detected & ~has_track)
    rows = np.concatenate(
        [ground_truth.track_order[is_missed][start_indices + run_lengths // 2], untracked_rows]
    )
    run_lengths = np.concatenate([run_lengths, np.ones(len(untracked_rows), int)])
    order = np.lexsort((-objects.visibility[rows], -run_lengths))
    tracks = ground_truth.track_indices[rows[order]]
    order = order[(tracks == UNKNOWN) | (compute_group_ranks(tracks) == 0)][:_MAX_CROP_COUNT]

    crops = []
    for row, run_length in zip(rows[order], run_lengths[order], strict=True):
        caption = ground_truth.classes[objects.labels[row]]
        if has_track[row]:
            caption += f", track {objects.track_ids[row]}, {run_length:,} missed in a row"
        if not np.isnan(objects.visibility[row]):
            caption += f", visibility {objects.visibility[row]:.2f}"
        crops.append(
            ErrorCrop(evaluation, ground_truth.image_indices[row], objects.boxes[row], caption)
        )
    return crops


def _select_false_positives(evaluation: Evaluation, matched_indices: IntArray) -> list[ErrorCrop]:
    """Select the highest-scoring unmatched detections."""
    ground_truth, predictions = evaluation.ground_truth, evaluation.predictions
    is_false_positive = predictions.is_displayed.copy()
    is_false_positive[matched_indices] = False
    rows = np.flatnonzero(is_false_positive)
    rows = rows[argsort_descending(predictions.scores[rows])]
    video_indices, frames = ground_truth.locate_images(predictions.image_indices[rows])
    interval_keys = frames // _FALSE_POSITIVE_INTERVAL * len(ground_truth.videos) + video_indices
    return [
        ErrorCrop(
            evaluation,
            predictions.image_indices[row],
            predictions.boxes[row],
            f"{ground_truth.classes[predictions.labels[row]]} {predictions.scores[row]:.2f}, "
            + (
                "background"
                if evaluation.is_background[row]
                else "low IoU, duplicate or wrong class"
            ),
        )
        for row in rows[compute_group_ranks(interval_keys) == 0][:_MAX_CROP_COUNT]
    ]
