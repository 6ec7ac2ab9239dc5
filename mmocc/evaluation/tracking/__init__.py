"""Multi-object tracking metrics over flat columns, equal to TrackEval's. No torch."""

from mmocc.evaluation.tracking.track_scores import (
    TrackingCounts,
    TrackingMetrics,
    average_metrics,
    evaluate_classes,
    evaluate_sequence,
    sum_counts,
)
from mmocc.evaluation.tracking.track_tables import GroundTruthTracks, PredictedTracks

__all__ = [
    "GroundTruthTracks",
    "PredictedTracks",
    "TrackingCounts",
    "TrackingMetrics",
    "average_metrics",
    "evaluate_classes",
    "evaluate_sequence",
    "sum_counts",
]
