"""Draw the partial detector's result next to the image's oversegmentation."""

from itertools import islice

import cv2
import numpy as np

from mmocc.io.masks import OCCLUDED_VALUE, VISIBLE_VALUE
from mmocc.partial.partial_detector import PartialResult
from mmocc.structures import Image
from mmocc.visualization.drawing import draw_detections

_OVERLAY_COLORS = {VISIBLE_VALUE: (0, 255, 0), OCCLUDED_VALUE: (255, 0, 0)}


def draw_partial_detections(
    image: Image, result: PartialResult, class_name: str, threshold: float
) -> Image:
    """Draw the segment boundaries on the left, and the detections on the right.

    Args:
        image: RGB uint8 array of shape (H, W, 3).
        result: The detector's result for `image`.
        class_name: The caption of the boxes.
        threshold: Minimum score of a detection to draw.

    Returns:
        An RGB uint8 image with visible parts in green and occluded parts in red.
    """
    overlay = image.copy()
    for mask in islice(result.masks(), int((result.detections.scores >= threshold).sum())):
        for mask_value, color in _OVERLAY_COLORS.items():
            overlay[mask == mask_value] = image[mask == mask_value] * 0.6 + np.multiply(color, 0.4)
    right_panel = draw_detections(overlay, result.detections, [class_name], threshold=threshold)

    panel_size = right_panel.shape[1::-1]
    segments = cv2.resize(result.segments, panel_size, interpolation=cv2.INTER_NEAREST)
    left_panel = np.array(cv2.resize(image, panel_size))
    for axis in 0, 1:
        is_boundary = np.diff(segments, axis=axis, prepend=segments.take([0], axis)) != 0
        left_panel[is_boundary] = 255, 255, 0
    return np.hstack([left_panel, right_panel])
