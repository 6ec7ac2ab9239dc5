"""Estimate the camera's motion between two frames from optical flow on a regular grid.

A grid gives each region one vote, where corner detectors concentrate on people and vehicles.
Points are complex numbers x + iy, so a similarity transform is `z -> a * z + b`.
"""

from __future__ import annotations

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from mmocc.structures import FloatArray, Image

Points = NDArray[np.complex128]

POINT_COUNT = 80
MIN_INLIER_COUNT = 6
MIN_INLIER_FRACTION = 0.15
INLIER_RADIUS = 1.0  # In pixels of the texture image, like the next one.
RESIDUAL_SCALE = 0.3
MAX_DEFORMATION = 0.25  # The largest |a - 1| between two frames.
FOREGROUND_WEIGHT = 0.05
STATIC_PRIOR = 1.15
WINDOW_SIZE = 8
MAX_PYRAMID_LEVEL = 3
MAX_FLOW_ERROR = 30  # The mean absolute difference between two matched windows.
_HYPOTHESIS_COUNT = 48
_FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)


def estimate_camera_transform(
    previous: Image, current: Image, foreground_boxes: FloatArray
) -> FloatArray | None:
    """Fit a similarity transform to the background's motion.

    Args:
        previous: The previous frame's texture image, of shape (h, w).
        current: The current frame's texture image, of shape (h, w).
        foreground_boxes: x1, y1, x2, y2 of shape (N, 4): regions of `current` that may move
            independently of the camera.

    Returns:
        The transform from `previous` to `current`, of shape (2, 3), or None if too few points
        agree on one.
    """
    if min(current.shape) < 2 * WINDOW_SIZE:
        return None
    points, weights = _select_points(current.shape, foreground_boxes)
    transform, inlier_fraction = _fit_transform(*_track_points(previous, current, points, weights))
    if inlier_fraction < 0.4:
        # The motion may exceed the range of the flow's pyramid.
        shift = _estimate_global_shift(previous, current)
        if abs(shift) > WINDOW_SIZE / 2:
            matches = _track_points(previous, current, points, weights, shift)
            alternative, alternative_fraction = _fit_transform(*matches)
            if alternative_fraction > inlier_fraction:
                return alternative
    return transform


@lru_cache(maxsize=8)
def _create_grid(height: int, width: int) -> Points:
    """Return 4 * POINT_COUNT positions, ordered so that any prefix covers the image evenly."""
    # The R2 low-discrepancy sequence.
    plastic_number = 1.324717957244746
    indices = np.arange(4 * POINT_COUNT)
    margin = WINDOW_SIZE // 2
    x = (0.5 + indices / plastic_number) % 1 * (width - 1 - 2 * margin) + margin
    y = (0.5 + indices / plastic_number**2) % 1 * (height - 1 - 2 * margin) + margin
    return x.round() + 1j * y.round()


def _select_points(
    shape: tuple[int, ...], foreground_boxes: FloatArray
) -> tuple[Points, FloatArray]:
    """Return POINT_COUNT positions, preferring the background, and weights that sum to 1."""
    points = _create_grid(*shape)
    x, y = points.real, points.imag
    x1, y1, x2, y2 = foreground_boxes.T[..., None]
    margin = 2
    is_foreground = (x > x1 - margin) & (x < x2 + margin) & (y > y1 - margin) & (y < y2 + margin)
    weights = np.where(is_foreground.any(axis=0), FOREGROUND_WEIGHT, 1)
    selected = np.argsort(-weights, kind="stable")[:POINT_COUNT]
    return points[selected], weights[selected] / weights[selected].sum()


def _track_points(
    previous: Image, current: Image, points: Points, weights: FloatArray, shift: complex = 0
) -> tuple[Points, Points, FloatArray]:
    """Track points of `current` backward, starting from a displacement of `shift`.

    Returns:
        The previous position, current position and weight of each point that was tracked.
    """
    targets = points.astype(np.complex64).view(np.float32).reshape(-1, 2)
    guesses = (points - shift).astype(np.complex64).view(np.float32).reshape(-1, 2)
    sources, statuses, errors = cv2.calcOpticalFlowPyrLK(
        current,
        previous,
        targets,
        guesses,
        winSize=(WINDOW_SIZE, WINDOW_SIZE),
        maxLevel=1 if shift else MAX_PYRAMID_LEVEL,
        criteria=_FLOW_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    is_tracked = statuses[:, 0] == 1
    is_tracked[is_tracked] = errors[is_tracked, 0] < MAX_FLOW_ERROR
    sources = np.asarray(sources[is_tracked], np.float64)
    # OpenCV puts a pixel's center at 0, and box coordinates at 0.5.
    offset = 0.5 + 0.5j
    return sources @ (1, 1j) + offset, points[is_tracked] + offset, weights[is_tracked]


def _fit_transform(
    sources: Points, targets: Points, weights: FloatArray
) -> tuple[FloatArray | None, float]:
    """Return the consensus transform, or None, and the total weight of its inliers."""
    if len(sources) < MIN_INLIER_COUNT:
        return None, 0
    # Hypotheses: no motion, the translation of single points, and the similarity of pairs.
    first = np.arange(min(_HYPOTHESIS_COUNT, len(sources)))
    second = (first * 7 + 3) % len(sources)
    baselines = sources[first] - sources[second]
    factors = (targets[first] - targets[second]) / np.where(baselines == 0, 1, baselines)
    factors[(first % 3 == 0) | (np.abs(factors - 1) > MAX_DEFORMATION)] = 1
    offsets = targets[first] - factors * sources[first]
    factors[0], offsets[0] = 1, 0
    residuals = np.abs(factors[:, None] * sources + offsets[:, None] - targets)
    scores = _compute_affinity(residuals, RESIDUAL_SCALE) @ weights
    scores[0] *= STATIC_PRIOR
    best_index = np.argmax(scores)
    factor, offset, errors = factors[best_index], offsets[best_index], residuals[best_index]

    for _ in range(3):  # Iteratively reweighted least squares.
        fit_weights = weights * _compute_affinity(errors, RESIDUAL_SCALE) ** 2
        fit_weights /= fit_weights.sum()
        source_mean, target_mean = fit_weights @ sources, fit_weights @ targets
        centered = sources - source_mean
        weighted = fit_weights * centered.conj()
        # The regularizer keeps the fit a translation when the inliers form one small cluster.
        regularizer = WINDOW_SIZE
        factor = (weighted @ targets + regularizer) / (weighted @ centered + regularizer)
        offset = target_mean - factor * source_mean
        errors = np.abs(factor * sources + offset - targets)

    is_inlier = errors < INLIER_RADIUS
    inlier_fraction = float(weights @ is_inlier)
    if is_inlier.sum() < MIN_INLIER_COUNT or inlier_fraction < MIN_INLIER_FRACTION:
        return None, 0
    rows = [[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]]
    return np.array(rows), inlier_fraction


def _compute_affinity(residuals: FloatArray, scale: float) -> FloatArray:
    return 1 / (1 + (residuals / scale) ** 2)


def _estimate_global_shift(previous: Image, current: Image) -> complex:
    """Return the translation that phase correlation finds at half resolution."""
    first, second = (cv2.pyrDown(image).astype(np.float32) - 128 for image in (previous, current))
    (x, y), _ = cv2.phaseCorrelate(first, second)
    return complex(2 * x, 2 * y) if math.isfinite(x + y) else 0
