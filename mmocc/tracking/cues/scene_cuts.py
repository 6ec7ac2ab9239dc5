"""Decide whether two frames between which no camera motion was found show different scenes."""

from __future__ import annotations

import cv2
import numpy as np

from mmocc.structures import FloatArray, Image

MIN_THUMBNAIL_SIZE = 12
MIN_CONTRAST = 1.0  # The standard deviation of a thumbnail's detail, in intensity levels.
MAX_BLACK_LEVEL = 20
MAX_UNCHANGED_DIFFERENCE = 4
MIN_UNCHANGED_FRACTION = 0.25
MAX_CORNER_DIFFERENCE = 10
SATURATION_LEVEL = 245
MIN_FLASH_FRACTION = 0.3
MIN_CORRELATION = 0.55


def is_different_scene(previous: Image, current: Image) -> bool:
    """Compare two thumbnails, tolerating occlusion, lighting changes, blur and translation.

    Args:
        previous: RGB of shape (h, w, 3).
        current: RGB of shape (h, w, 3).

    Returns:
        True if both have enough detail to be compared and they do not match.
    """
    previous, current = _crop_black_borders(previous, current)
    if min(current.shape[:2]) < MIN_THUMBNAIL_SIZE:
        return False
    if _is_partly_unchanged(previous, current) or _is_flash(previous, current):
        return False
    previous_detail, current_detail = _extract_detail(previous), _extract_detail(current)
    if min(previous_detail.std(), current_detail.std()) < MIN_CONTRAST:
        return False
    return _compute_max_correlation(previous_detail, current_detail) < MIN_CORRELATION


def _crop_black_borders(previous: Image, current: Image) -> tuple[Image, Image]:
    """Remove the rows and columns that are black in both images, such as a letterbox."""
    is_content = np.maximum(previous, current).max(axis=2) > MAX_BLACK_LEVEL
    x, y, width, height = cv2.boundingRect(is_content.astype(np.uint8))
    # The outermost pixels may mix content and border.
    region = np.s_[y + 1 : y + max(height - 1, 0), x + 1 : x + max(width - 1, 0)]
    return previous[region], current[region]


def _is_partly_unchanged(previous: Image, current: Image) -> bool:
    """Detect an occluder near the lens, which leaves a part of the image or its corners alone."""
    differences = np.abs(previous.astype(np.int16) - current).max(axis=2)
    if np.mean(differences <= MAX_UNCHANGED_DIFFERENCE) >= MIN_UNCHANGED_FRACTION:
        return True
    height, width = (length // 8 for length in differences.shape)
    corner_differences = [
        np.median(differences[rows, columns])
        for rows in (slice(height), slice(-height, None))
        for columns in (slice(width), slice(-width, None))
    ]
    # Three corners are required because a caption that spans a cut can cover two.
    return bool(sorted(corner_differences)[2] <= MAX_CORNER_DIFFERENCE)


def _is_flash(previous: Image, current: Image) -> bool:
    """Detect overexposure, which erases the detail that the frames would be compared by."""
    before, after = (np.mean(image >= SATURATION_LEVEL) for image in (previous, current))
    return bool(abs(after - before) >= MIN_FLASH_FRACTION)


def _extract_detail(image: Image) -> FloatArray:
    """Apply a band-pass filter: smooth gradients correlate between unrelated scenes."""
    values = image.astype(np.float32)
    detail = cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 2.5)
    return np.asarray(detail, np.float32)


def _compute_max_correlation(previous: FloatArray, current: FloatArray) -> float:
    """Return the highest normalized correlation of half of `previous` anywhere in `current`."""
    height, width = previous.shape[:2]
    top, left = height // 8, width // 8
    halves = (
        previous[top:-top, left : width // 2],
        previous[top:-top, width // 2 : -left],
        previous[top : height // 2, left:-left],
        previous[height // 2 : -top, left:-left],
    )
    correlations = (
        float(cv2.matchTemplate(current, half, cv2.TM_CCOEFF_NORMED).max())
        for half in halves
        if half.std() >= MIN_CONTRAST / 2
    )
    return max(correlations, default=1)
