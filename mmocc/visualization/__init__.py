"""Drawing of detections on frames, rendered videos and contact sheets."""

from mmocc.visualization.drawing import draw_detections

__all__ = ["draw_detections"]
