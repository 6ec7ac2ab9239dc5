"""The video detectors that MMTracking offers, written from their papers."""

from mmocc.models.baselines.dff import DFF
from mmocc.models.baselines.fgfa import FGFA
from mmocc.models.baselines.selsa import SELSA

__all__ = ["DFF", "FGFA", "SELSA"]
