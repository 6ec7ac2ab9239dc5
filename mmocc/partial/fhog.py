"""Felzenszwalb's 31-dimensional HOG (Felzenszwalb, Girshick, McAllester and Ramanan, 2010)."""

import cv2
import numpy as np

from mmocc.structures import FloatArray, Image
from mmocc.synth.sprites import Pixels

CELL_SIZE = 8  # pixels
FHOG_CHANNELS = 31  # 18 signed orientations, 9 unsigned orientations and 4 energies
# Block normalization adds a gradient of this magnitude, in gray levels per pixel, to each cell.
# Without it, sensor noise on a textureless surface would be amplified to the level of texture.
NOISE_FLOOR = 0.5
_BIN_COUNT = 18  # signed orientations
_CLIP_THRESHOLD = 0.2


def compute_histograms(image: Image) -> FloatArray:
    """Compute each cell's histogram of oriented gradients.

    Args:
        image: uint8 array of shape (rows * CELL_SIZE, columns * CELL_SIZE, 3).

    Returns:
        Mean gradient magnitudes by signed orientation, shape (18, rows, columns).
    """
    magnitudes, bins = _compute_gradients(image)
    height, width = magnitudes.shape
    # Accumulate per quarter cell, then interpolate bilinearly among the cells. That takes one
    # pass over the pixels, whereas interpolating each pixel takes four.
    stride = CELL_SIZE // 2
    row_count, column_count = height // stride, width // stride
    indices = np.multiply(bins, row_count * column_count, dtype=np.int32)
    indices += (np.arange(height, dtype=np.int32) // stride * column_count)[:, None]
    indices += np.arange(width, dtype=np.int32) // stride
    votes = np.zeros((_BIN_COUNT, row_count, column_count), np.float32)
    np.add.at(votes.ravel(), indices.ravel(), magnitudes.ravel())
    row_weights, column_weights = map(_compute_bilinear_weights, (row_count, column_count))
    return row_weights @ (votes @ column_weights.T) / np.float32(CELL_SIZE**2)


def normalize_histograms(histograms: FloatArray) -> FloatArray:
    """Apply block normalization.

    Args:
        histograms: Orientation histograms of shape (18, rows, columns).

    Returns:
        Features of shape (31, rows, columns).
    """
    histograms = np.concatenate([histograms, histograms[:9] + histograms[9:]])
    energy = np.pad(np.square(histograms[_BIN_COUNT:]).sum(axis=0) + NOISE_FLOOR**2, 1, mode="edge")
    factors = (energy[:-1, :-1] + energy[1:, :-1] + energy[:-1, 1:] + energy[1:, 1:]) ** -0.5
    features = np.zeros((FHOG_CHANNELS, *histograms.shape[1:]), np.float32)
    block_factors = factors[:-1, :-1], factors[1:, :-1], factors[:-1, 1:], factors[1:, 1:]
    for block_index, factor in enumerate(block_factors):
        clipped = np.minimum(histograms * factor, _CLIP_THRESHOLD)
        features[:27] += clipped
        features[27 + block_index] = clipped[:_BIN_COUNT].sum(axis=0) * _BIN_COUNT**-0.5
    features[:27] /= 2
    return features


def _compute_gradients(image: Image) -> tuple[Pixels, Pixels]:
    """Return the magnitude and the orientation bin, 0 to 17, of each pixel's strongest channel."""
    strongest: list[Pixels] = []
    for channel in cv2.split(image):
        dx, dy = (cv2.Sobel(channel, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
        gradient = [np.sqrt(dx * dx + dy * dy), dx, dy]
        if strongest:
            is_stronger = cv2.compare(gradient[0], strongest[0], cv2.CMP_GT)
            gradient = list(map(cv2.copyTo, gradient, [is_stronger] * 3, strongest))
        strongest = gradient
    magnitudes, dx, dy = strongest
    # Exactly vertical gradients lie between two bins. The offset `beta` breaks the tie.
    bins = cv2.convertScaleAbs(cv2.phase(dx, dy), alpha=_BIN_COUNT / (2 * np.pi), beta=0.01)
    return magnitudes, cv2.threshold(bins, _BIN_COUNT - 1, 0, cv2.THRESH_TOZERO_INV)[1]


def _compute_bilinear_weights(half_cell_count: int) -> FloatArray:
    """Return the (cells, half cells) interpolation weights along one axis."""
    centers = np.arange(half_cell_count, dtype=np.float32) / 2 - 0.25
    distances = centers - np.arange(half_cell_count // 2, dtype=np.float32)[:, None]
    return np.maximum(1 - np.abs(distances), 0)
