"""Class-agnostic appearance descriptors: a soft color histogram for each horizontal stripe.

The dot product of two descriptors is the Bhattacharyya coefficient of their histograms.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from mmocc.structures import FloatArray, Image

STRIPE_COUNT = 6
LIGHTNESS_BIN_COUNT = 8
HUE_BIN_COUNT = 6  # One more chroma bin is neutral gray.
DESCRIPTOR_SIZE = STRIPE_COUNT * LIGHTNESS_BIN_COUNT * (HUE_BIN_COUNT + 1)

_ROW_FRACTIONS = (np.arange(18) + 0.5) / 18
_COLUMN_FRACTIONS = (np.arange(6) + 1) / 7
_BATCH_SIZE = 256  # Bounds the memory; cv2.remap also takes fewer than 32,767 rows.
_LEVEL_COUNT = 32  # Quantization of each axis of the color table.
_CHROMA_RANGE = 0.25  # Opponent colors saturate at this fraction of the intensity range.


def compute_descriptors(image: Image, boxes: FloatArray) -> FloatArray:
    """Describe the colors inside each box, weighting its center most.

    Args:
        image: RGB uint8 of shape (H, W, 3).
        boxes: x1, y1, x2, y2 in pixels of `image`, of shape (N, 4). Parts outside the image are
            left out of the histogram.

    Returns:
        Non-negative float32 vectors of unit norm, of shape (N, DESCRIPTOR_SIZE).
    """
    descriptors = np.empty((len(boxes), DESCRIPTOR_SIZE), np.float32)
    for start in range(0, len(boxes), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        histograms = _compute_histograms(image, boxes[batch].astype(np.float32))
        np.sqrt(histograms / histograms.sum(axis=1, keepdims=True), out=descriptors[batch])
    return descriptors


def _compute_histograms(image: Image, boxes: FloatArray) -> FloatArray:
    column_fractions, row_fractions, stripe_weights = _create_sampling_grid()
    x = boxes[:, 0, None] + (boxes[:, 2] - boxes[:, 0])[:, None] * column_fractions
    y = boxes[:, 1, None] + (boxes[:, 3] - boxes[:, 1])[:, None] * row_fractions
    # Box coordinates put a pixel's center at 0.5, and OpenCV at 0.
    colors = cv2.remap(image, x - 0.5, y - 0.5, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    gamma_table, opponent_matrix, bin_table = _create_color_tables()
    levels = cv2.transform(cv2.LUT(colors, gamma_table), opponent_matrix)
    levels = np.minimum(levels, _LEVEL_COUNT - 1).astype(np.intp)
    indices = (levels[..., 0] * _LEVEL_COUNT + levels[..., 1]) * _LEVEL_COUNT + levels[..., 2]
    is_inside = (x >= 0) & (x <= image.shape[1]) & (y >= 0) & (y <= image.shape[0])
    # The small weight outside keeps the norm of a box that is entirely outside above 0.
    weights = stripe_weights * np.where(is_inside, np.float32(1), np.float32(1e-3))[:, None]
    return (weights @ bin_table.take(indices, axis=0)).reshape(len(boxes), DESCRIPTOR_SIZE)


@cache
def _create_sampling_grid() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the P sample positions as fractions of a box, and their (STRIPE_COUNT, P) weights."""
    x, y = (axis.ravel() for axis in np.meshgrid(_COLUMN_FRACTIONS, _ROW_FRACTIONS))
    stripe_centers = (np.arange(STRIPE_COUNT)[:, None] + 0.5) / STRIPE_COUNT
    weights = _evaluate_gaussian(x - 0.5, 0.25) * _evaluate_gaussian(y - 0.5, 0.5)
    weights = weights * _evaluate_gaussian(y - stripe_centers, 0.5 / STRIPE_COUNT)
    weights[weights < 1e-4] = 0  # Denormal products are slow.
    return x.astype(np.float32), y.astype(np.float32), weights.astype(np.float32)


@cache
def _create_color_tables() -> tuple[Image, FloatArray, FloatArray]:
    """Return the gamma table, the map from RGB to opponent levels, and each level's soft bins."""
    # A compressive gamma separates dark colors, and reduces the effect of illumination on chroma.
    intensities = (np.arange(256) + 8.0) ** 0.3
    gamma_table = np.round(255 * (intensities - intensities[0]) / np.ptp(intensities))
    max_level = _LEVEL_COUNT - 1
    opponent_axes = np.array([[1, -1, 0] / np.sqrt(2), [1, 1, -2] / np.sqrt(6)])
    opponent_matrix = np.zeros((3, 4))
    opponent_matrix[0, :3] = max_level / (3 * 255)
    opponent_matrix[1:, :3] = opponent_axes * max_level / (2 * _CHROMA_RANGE * 255)
    opponent_matrix[1:, 3] = _LEVEL_COUNT // 2

    levels = np.arange(_LEVEL_COUNT)
    bin_centers = (np.arange(LIGHTNESS_BIN_COUNT) + 0.5) / LIGHTNESS_BIN_COUNT
    distances = levels[:, None] / max_level - bin_centers
    lightness_bins = _evaluate_gaussian(distances, 0.6 / LIGHTNESS_BIN_COUNT)

    axis = (levels - _LEVEL_COUNT // 2) * 2 * _CHROMA_RANGE / max_level
    chroma = (axis[:, None] + 1j * axis).reshape(-1, 1)
    chroma /= np.abs(chroma) + 0.07  # Compresses saturation into the unit disc.
    hues = 0.65 * np.exp(2j * np.pi * np.arange(HUE_BIN_COUNT) / HUE_BIN_COUNT)
    chroma_bins = _evaluate_gaussian(np.abs(chroma - np.append(hues, 0)), 0.22)

    bins = np.einsum("lb,ch->lcbh", lightness_bins, chroma_bins, dtype="f4", casting="same_kind")
    bins = bins.reshape(_LEVEL_COUNT**3, -1)
    bins[bins < 1e-6] = 0
    return gamma_table.astype(np.uint8), opponent_matrix, bins / bins.sum(axis=1, keepdims=True)


def _evaluate_gaussian(distances: FloatArray, sigma: float) -> FloatArray:
    return np.exp(-0.5 * (distances / sigma) ** 2)
