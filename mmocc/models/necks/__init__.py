"""Temporal necks: `step(features, state) -> (features, state)` between backbone and heads."""

from mmocc.models.necks.bidirectional import BidirectionalNeck
from mmocc.models.necks.conv_gru import ConvGRUNeck
from mmocc.models.necks.match_trans import MatchTransNeck
from mmocc.models.necks.pyramid_align import PyramidAlignNeck
from mmocc.models.necks.stmm import STMMNeck
from mmocc.models.necks.temporal_neck import Features, RecurrentNeck, State, TemporalNeck

__all__ = [
    "BidirectionalNeck",
    "ConvGRUNeck",
    "Features",
    "MatchTransNeck",
    "PyramidAlignNeck",
    "RecurrentNeck",
    "STMMNeck",
    "State",
    "TemporalNeck",
]
