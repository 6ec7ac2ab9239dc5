"""Ground truth and detections as frozen dataclasses over NumPy arrays.

Boxes are amodal x1, y1, x2, y2 in source pixels. A video stores its boxes in columns, sorted by
frame, so that a million frames do not cost a million Python objects.
"""

from mmocc.structures.columns import UNKNOWN, BoolArray, FloatArray, Image, IntArray
from mmocc.structures.detections import DISPLAY_THRESHOLD, DetectedVideo, Detections, Results
from mmocc.structures.labels import (
    HIDDEN_THRESHOLD,
    VISIBLE_THRESHOLD,
    Frame,
    Labels,
    Objects,
    UnscoredBoxes,
    Video,
)

__all__ = [
    "DISPLAY_THRESHOLD",
    "HIDDEN_THRESHOLD",
    "UNKNOWN",
    "VISIBLE_THRESHOLD",
    "BoolArray",
    "DetectedVideo",
    "Detections",
    "FloatArray",
    "Frame",
    "Image",
    "IntArray",
    "Labels",
    "Objects",
    "Results",
    "UnscoredBoxes",
    "Video",
]
