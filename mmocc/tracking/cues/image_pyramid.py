"""The reduced copies of a frame that the cues read, so that their cost is independent of size."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mmocc.structures import FloatArray, Image

MAX_COLOR_PIXELS = 600_000
MAX_TEXTURE_PIXELS = 80_000
THUMBNAIL_PIXELS = 64 * 36
_MAX_SIDE_LENGTH = 32_766  # The limit of cv2.remap.
_CONTRAST_WINDOW = (9, 9)
_NOISE_LEVEL = 1.0  # In gray levels. Limits the gain of the contrast normalization.


@dataclass(frozen=True, eq=False)
class ImagePyramid:
    """One frame at two resolutions. Neither shares memory with the source.

    Attributes:
        source_shape: The source's height and width.
        color: RGB of shape (H, W, 3), for appearance and local motion.
        texture: Gray of shape (h, w) with normalized local contrast, for camera motion.
    """

    source_shape: tuple[int, int]
    color: Image
    texture: Image

    def get_scale(self, level: Image) -> FloatArray:
        """Return the x and y factors, of shape (2,), from source pixels to those of `level`."""
        height, width = self.source_shape
        return np.array([level.shape[1] / width, level.shape[0] / height])

    def create_thumbnail(self) -> Image:
        """Return an RGB image of at most about `THUMBNAIL_PIXELS` pixels, for scene cuts."""
        height, width = self.color.shape[:2]
        factor = min(math.sqrt(THUMBNAIL_PIXELS / (height * width)), 1)
        size = (max(round(width * factor), 1), max(round(height * factor), 1))
        return np.asarray(cv2.resize(self.color, size, interpolation=cv2.INTER_AREA), np.uint8)


def build_pyramid(frame: Image) -> ImagePyramid:
    """Reduce a frame.

    Args:
        frame: RGB uint8 of shape (H, W, 3).

    Returns:
        Its reduced copies.
    """
    color = _reduce_image(frame, MAX_COLOR_PIXELS)
    if color is frame:
        color = frame.copy()
    gray = np.asarray(cv2.cvtColor(color, cv2.COLOR_RGB2GRAY), np.uint8)
    texture = _normalize_contrast(_reduce_image(gray, MAX_TEXTURE_PIXELS))
    return ImagePyramid((frame.shape[0], frame.shape[1]), color, texture)


def rescale_transform(transform: FloatArray, scale: FloatArray) -> FloatArray:
    """Express an affine transform in the coordinates of a resized image.

    Args:
        transform: Shape (2, 3).
        scale: The x and y factors from the transform's coordinates to the new ones, of shape (2,).

    Returns:
        The equivalent transform, of shape (2, 3).
    """
    return transform * scale[:, None] / np.append(scale, 1)


def _reduce_image(image: Image, max_pixels: int) -> Image:
    """Return `image` itself if it has at most `max_pixels`, and otherwise a smaller copy."""
    # OpenCV has a fast path for halving, which is also free of aliasing.
    while image.shape[0] * image.shape[1] > max_pixels or max(image.shape) > _MAX_SIDE_LENGTH:
        size = (max(image.shape[1] // 2, 1), max(image.shape[0] // 2, 1))
        image = np.asarray(cv2.resize(image, size), np.uint8)
    return image


def _normalize_contrast(gray: Image) -> Image:
    """Remove local brightness and contrast.

    Optical flow then tolerates lighting changes, and a faint background weighs as much in a window
    as a high-contrast object that crosses it.
    """
    values = gray.astype(np.float32)
    values -= cv2.blur(values, _CONTRAST_WINDOW)
    values /= cv2.blur(np.abs(values), _CONTRAST_WINDOW) + np.float32(_NOISE_LEVEL)
    return np.asarray(cv2.addWeighted(values, 48, values, 0, 128, dtype=cv2.CV_8U), np.uint8)
