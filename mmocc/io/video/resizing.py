"""Resize source frames to the network's input size."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from mmocc.structures import FloatArray, Image


def compute_resized_shape(height: int, width: int, size: Sequence[int]) -> tuple[int, int]:
    """Scale a shape to fit `size`, keeping its aspect ratio.

    Args:
        height: The image height in pixels.
        width: The image width in pixels.
        size: Two maximum side lengths in pixels, in either orientation.

    Returns:
        The scaled (height, width), each at least 1.
    """
    scale = min(min(size) / min(height, width), max(size) / max(height, width))
    return max(int(height * scale + 0.5), 1), max(int(width * scale + 0.5), 1)


def resize_keep_ratio(image: Image, size: Sequence[int]) -> tuple[Image, FloatArray]:
    """Resize an image to the shape that `compute_resized_shape` gives.

    Args:
        image: Array of shape (H, W, 3).
        size: The limits of the shorter and the longer side in pixels, in either order.

    Returns:
        The resized image, and the (4,) scale factors from source boxes to resized boxes.
    """
    height, width = image.shape[:2]
    new_height, new_width = compute_resized_shape(height, width, size)
    if (new_height, new_width) != (height, width):
        # Bilinear, as in MMDetection, except below half size, where it would alias.
        interpolation = cv2.INTER_AREA if 2 * new_width < width else cv2.INTER_LINEAR
        image = cast(Image, cv2.resize(image, (new_width, new_height), interpolation=interpolation))
    return image, np.array([new_width / width, new_height / height] * 2)
