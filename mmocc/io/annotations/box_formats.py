"""Convert between corner boxes and the x, y, width, height boxes of annotation files."""

import numpy as np

from mmocc.structures import FloatArray

DECIMALS = 6  # Preserves any label, and removes the floating-point error of x2 - x1.


def convert_xywh_to_xyxy(boxes: FloatArray) -> FloatArray:
    """Convert boxes to corner coordinates. NaN and infinity propagate.

    Args:
        boxes: (N, 4) x, y, width, height.

    Returns:
        (N, 4) x1, y1, x2, y2.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)


def convert_xyxy_to_xywh(boxes: FloatArray) -> FloatArray:
    """Convert boxes from corner coordinates.

    Args:
        boxes: (N, 4) x1, y1, x2, y2.

    Returns:
        (N, 4) x, y, width, height, rounded to DECIMALS.
    """
    boxes = boxes.astype(np.float64)
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1).round(DECIMALS)
