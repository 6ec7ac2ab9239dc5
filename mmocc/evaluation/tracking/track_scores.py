"""Score a sequence into additive counts, and turn counts into metrics."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmocc.evaluation.tracking.frame_overlaps import Overlaps, compute_overlaps
from mmocc.evaluation.tracking.hota import IOU_THRESHOLDS, count_hota_matches
from mmocc.evaluation.tracking.id_metrics import (
    count_clear_matches,
    count_identity_matches,
    count_occlusions,
)
from mmocc.evaluation.tracking.track_tables import GroundTruthTracks, PredictedTracks
from mmocc.structures import UNKNOWN, FloatArray, IntArray
from mmocc.utils.errors import InputError


@dataclass(frozen=True)
class TrackingMetrics:
    """Metrics as fractions. An occlusion metric is None where its denominator is 0."""

    hota: float
    detection_accuracy: float  # DetA
    association_accuracy: float  # AssA
    idf1: float
    mota: float
    id_switch_count: int
    hidden_recall: float | None
    id_retention: float | None


@dataclass(frozen=True, eq=False)
class TrackingCounts:
    """Counts that add up over sequences and classes. Arrays have a value per IoU threshold."""

    truth_count: int = 0
    prediction_count: int = 0
    hota_match_counts: IntArray = field(
        default_factory=lambda: np.zeros_like(IOU_THRESHOLDS, np.int64)
    )
    association_sums: FloatArray = field(default_factory=lambda: np.zeros_like(IOU_THRESHOLDS))
    clear_match_count: int = 0
    id_switch_count: int = 0
    identity_match_count: int = 0
    hidden_count: int = 0
    hidden_match_count: int = 0
    occlusion_count: int = 0
    retained_count: int = 0

    def compute_metrics(self) -> TrackingMetrics:
        """Return the metrics of these counts. MOTA is 0 where there is no ground truth."""
        box_count = self.truth_count + self.prediction_count
        detection = self.hota_match_counts / np.maximum(box_count - self.hota_match_counts, 1)
        association = self.association_sums / np.maximum(self.hota_match_counts, 1)
        error_count = box_count - 2 * self.clear_match_count + self.id_switch_count
        return TrackingMetrics(
            hota=float(np.sqrt(detection * association).mean()),
            detection_accuracy=float(detection.mean()),
            association_accuracy=float(association.mean()),
            idf1=2 * self.identity_match_count / max(box_count, 1),
            mota=1 - error_count / self.truth_count if self.truth_count else 0.0,
            id_switch_count=self.id_switch_count,
            hidden_recall=_divide_counts(self.hidden_match_count, self.hidden_count),
            id_retention=_divide_counts(self.retained_count, self.occlusion_count),
        )


def evaluate_sequence(
    ground_truth: GroundTruthTracks, predictions: PredictedTracks
) -> TrackingCounts:
    """Score one sequence, ignoring class labels, after TrackEval's MOTChallenge preprocessing.

    Args:
        ground_truth: The sequence's labels, including its distractors.
        predictions: The tracker's output on the labelled frames, with the same frame numbering.

    Returns:
        Counts for `sum_counts` and `TrackingCounts.compute_metrics`.

    Raises:
        InputError: If a scored track has two boxes in one frame.
    """
    ground_truth = ground_truth.sort_by_frame()
    predictions = predictions.select_rows(predictions.track_ids != UNKNOWN).sort_by_frame()
    is_scored, is_distractor = ground_truth.get_scored_mask(), ground_truth.get_distractor_mask()
    scored_truth = ground_truth.select_rows(is_scored)
    scored_truth.check_unique_ids()
    predictions.check_unique_ids()

    overlaps = compute_overlaps(
        ground_truth.frames, ground_truth.boxes, predictions.frames, predictions.boxes
    )
    is_kept = np.ones(len(predictions), np.bool_)
    if is_distractor.any():
        is_removed = overlaps.match_by_iou() & is_distractor[overlaps.truth_rows]
        is_kept[overlaps.predicted_rows[is_removed]] = False
    return count_matches(
        overlaps.select_rows(is_scored, is_kept), scored_truth, predictions.track_ids[is_kept]
    )


def count_matches(
    overlaps: Overlaps, scored_truth: GroundTruthTracks, predicted_ids: IntArray
) -> TrackingCounts:
    """Count the matches of every metric.

    Args:
        overlaps: The overlaps between the rows of `scored_truth` and of `predicted_ids`.
        scored_truth: The scored ground truth rows, sorted by frame.
        predicted_ids: (N,) track id of each scored prediction, sorted by frame.

    Returns:
        The counts.
    """
    truth_tracks = np.unique(scored_truth.track_ids, return_inverse=True)[1]
    predicted_tracks = np.unique(predicted_ids, return_inverse=True)[1]
    visibility = scored_truth.visibility
    if visibility is None:
        visibility = np.full(len(truth_tracks), np.nan)
    return TrackingCounts(
        len(truth_tracks),
        len(predicted_tracks),
        *count_hota_matches(overlaps, truth_tracks, predicted_tracks),
        *count_clear_matches(overlaps, truth_tracks, predicted_tracks),
        count_identity_matches(overlaps, truth_tracks, predicted_tracks),
        *count_occlusions(overlaps, truth_tracks, predicted_tracks, visibility),
    )


def evaluate_classes(
    ground_truth: GroundTruthTracks, predictions: PredictedTracks
) -> dict[int, TrackingCounts]:
    """Score each class of one sequence separately.

    Args:
        ground_truth: Labels with the `labels` column. An unscored row applies to its own class,
            or to every class if its label is `UNKNOWN`.
        predictions: The tracker's output, with `labels` that index the same classes.

    Returns:
        The counts of each class index that occurs in either table.
    """
    if ground_truth.labels is None or predictions.labels is None:
        raise InputError("evaluate_classes needs ground_truth.labels and predictions.labels.")
    is_shared = (ground_truth.labels == UNKNOWN) & ~ground_truth.get_scored_mask()
    return {
        label: evaluate_sequence(
            ground_truth.select_rows((ground_truth.labels == label) | is_shared),
            predictions.select_rows(predictions.labels == label),
        )
        for label in np.union1d(ground_truth.labels[~is_shared], predictions.labels).tolist()
    }


def sum_counts(counts: Iterable[TrackingCounts]) -> TrackingCounts:
    """Pool sequences or classes: TrackEval's COMBINED_SEQ and its detection-averaged classes.

    Args:
        counts: The counts of any number of sequences or classes.

    Returns:
        Their sum.
    """
    terms = list(counts)
    totals = {
        name: sum((getattr(term, name) for term in terms), zero)
        for name, zero in vars(TrackingCounts()).items()
    }
    return TrackingCounts(**totals)


def average_metrics(metrics: Sequence[TrackingMetrics]) -> TrackingMetrics:
    """Average over classes with equal weights: TrackEval's class-averaged combination.

    Args:
        metrics: The metrics of at least one class, each pooled over the sequences.

    Returns:
        The mean of each metric over the classes that define it, and the sum of the ID switches.
    """
    if not metrics:
        raise InputError("metrics is empty; expected the metrics of at least one class.")
    recalls = [each.hidden_recall for each in metrics if each.hidden_recall is not None]
    retentions = [each.id_retention for each in metrics if each.id_retention is not None]
    return TrackingMetrics(
        hota=sum(each.hota for each in metrics) / len(metrics),
        detection_accuracy=sum(each.detection_accuracy for each in metrics) / len(metrics),
        association_accuracy=sum(each.association_accuracy for each in metrics) / len(metrics),
        idf1=sum(each.idf1 for each in metrics) / len(metrics),
        mota=sum(each.mota for each in metrics) / len(metrics),
        id_switch_count=sum(each.id_switch_count for each in metrics),
        hidden_recall=_divide_counts(sum(recalls), len(recalls)),
        id_retention=_divide_counts(sum(retentions), len(retentions)),
    )


def _divide_counts(numerator: float, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
