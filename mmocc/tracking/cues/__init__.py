"""Cues from pixels for a tracker: camera motion, scene cuts, appearance and local motion."""

from mmocc.tracking.cues.appearance import DESCRIPTOR_SIZE
from mmocc.tracking.cues.frame_analyzer import FrameAnalyzer, FrameMotion

__all__ = ["DESCRIPTOR_SIZE", "FrameAnalyzer", "FrameMotion"]
