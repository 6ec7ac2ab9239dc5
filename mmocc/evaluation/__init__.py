"""Detection and tracking metrics by occlusion level. This package does not import torch."""

from mmocc.evaluation.metric_tables import format_table
from mmocc.evaluation.scoring import score

__all__ = ["format_table", "score"]
