"""Measure how the pixels inside boxes moved between two frames, by block matching in color.

Each box is resampled to a template of bounded size, so the cost is the same for any box.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from mmocc.structures import FloatArray, Image

# The template is larger than the box, to include the outline of an occluder without texture.
CONTEXT_FACTOR = 1.6
TEMPLATE_SIZE = 32  # In samples, like the next three.
MIN_TEMPLATE_SIZE = 12
SEARCH_RADIUS = 10
PEAK_RADIUS = 2
NOISE_VARIANCE = 4  # In squared intensity levels.


def match_boxes(
    previous: Image, current: Image, boxes: FloatArray, initial_displacements: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Find each box's content of `previous` in `current`.

    Args:
        previous: RGB uint8 of shape (H, W, 3).
        current: RGB uint8 of shape (H, W, 3).
        boxes: x1, y1, x2, y2 in pixels of `previous`, of shape (N, 4).
        initial_displacements: The center of each search, in pixels, of shape (N, 2).

    Returns:
        Displacements in pixels of shape (N, 2), and confidences from 0 to 1 of shape (N,). The
        confidence is 1 minus the ratio of the best match's error to that of the best distinct
        alternative. Where it is 0, the displacement is the initial one.
    """
    displacements, confidences = initial_displacements.copy(), np.zeros(len(boxes))
    height, width = previous.shape[:2]
    for index, (x1, y1, x2, y2) in enumerate(boxes.tolist()):
        x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        if x2 <= x1 or y2 <= y1:
            continue
        extent = CONTEXT_FACTOR * np.array([x2 - x1, y2 - y1])
        step = max(math.sqrt(extent[0] * extent[1]) / TEMPLATE_SIZE, 1)
        size = np.clip(extent / step, MIN_TEMPLATE_SIZE, 2 * TEMPLATE_SIZE).astype(int)
        # Integer origins avoid interpolation where the step is 1.
        origin = np.round((np.array([x1 + x2, y1 + y2]) - step * size) / 2)
        window_origin = np.round(origin + initial_displacements[index] - step * SEARCH_RADIUS)
        template = _sample_patch(previous, origin, step, size[0], size[1])
        window = _sample_patch(current, window_origin, step, *(size + 2 * SEARCH_RADIUS))
        errors = cv2.matchTemplate(window, template, cv2.TM_SQDIFF) / template.size
        position, confidences[index] = _locate_minimum(errors)
        if confidences[index] > 0:
            displacements[index] = window_origin + step * position - origin
    return displacements, confidences


def _sample_patch(image: Image, origin: FloatArray, step: float, width: int, height: int) -> Image:
    matrix = np.array([[step, 0, origin[0]], [0, step, origin[1]]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(image, matrix, (width, height), None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(patch, np.uint8)


def _locate_minimum(errors: FloatArray) -> tuple[FloatArray, float]:
    """Return the subpixel x, y of the minimum and its confidence. Overwrites `errors`."""
    y, x = divmod(int(errors.argmin()), errors.shape[1])
    if not (0 < x < errors.shape[1] - 1 and 0 < y < errors.shape[0] - 1):
        return np.zeros(2), 0  # The true minimum may be outside the search range.
    x_offset = _interpolate_minimum(*errors[y, x - 1 : x + 2].tolist())
    y_offset = _interpolate_minimum(*errors[y - 1 : y + 2, x].tolist())
    best_error = float(errors[y, x])
    top, left = max(y - PEAK_RADIUS, 0), max(x - PEAK_RADIUS, 0)
    errors[top : y + PEAK_RADIUS + 1, left : x + PEAK_RADIUS + 1] = np.inf
    confidence = 1 - (best_error + NOISE_VARIANCE) / (float(errors.min()) + NOISE_VARIANCE)
    # Below this value the ranking of the matches is decided by rounding errors.
    return np.array([x + x_offset, y + y_offset]), confidence if confidence > 0.01 else 0


def _interpolate_minimum(before: float, center: float, after: float) -> float:
    """Return the offset, from -0.5 to 0.5, of the vertex of the parabola through three values."""
    curvature = before - 2 * center + after
    return (before - after) / (2 * curvature) if curvature > 0 else 0
