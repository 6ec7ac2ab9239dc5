"""Color features: a lookup table from RGB to the probabilities of an object's dominant colors."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from mmocc.partial.composites import sample_illumination
from mmocc.structures import FloatArray, Image, IntArray
from mmocc.synth.sprites import Pixels, Sprite, limit_image_size

DOMINANT_COLOR_COUNT = 3
COLOR_BIN_COUNT = 32  # along each of R, G and B
_ILLUMINATION_COUNT = 300
_PIXEL_SAMPLE_COUNT = 3000
# Bins are narrower for dark colors, where a few gray levels change the hue.
_BIN_BY_INTENSITY = (np.sqrt(np.arange(256) / 256) * COLOR_BIN_COUNT).astype(np.uint8)


def fit_palette(
    rng: Generator, sprites: Sequence[Sprite], negatives: Sequence[Image]
) -> FloatArray:
    """Estimate the probability that a color is each of the object's dominant colors.

    Args:
        rng: Random number generator.
        sprites: Cut-outs of the object.
        negatives: RGB images that provide the background color distribution.

    Returns:
        A lookup table of shape (32, 32, 32, 3), indexed by the R, G and B bins.
    """
    object_pixels = [sprite.pixels[sprite.select_alpha() > 127] for sprite in sprites]
    pixels = rng.choice(np.concatenate(object_pixels), _PIXEL_SAMPLE_COUNT)[None]
    lab_pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)[0] * np.array([0.5, 1, 1], np.float32)
    cv2.setRNGSeed(0)
    criteria = (cv2.TERM_CRITERIA_MAX_ITER, 20, 0.0)
    cluster_ids = cv2.kmeans(
        lab_pixels, DOMINANT_COLOR_COUNT, np.empty(0), criteria, 3, cv2.KMEANS_PP_CENTERS
    )[1].ravel()
    augmented = np.concatenate(
        [cv2.transform(pixels, sample_illumination(rng)) for _ in range(_ILLUMINATION_COUNT)]
    )
    clusters = [augmented[:, cluster_ids == index] for index in range(DOMINANT_COLOR_COUNT)]
    object_density = np.stack([_estimate_density(cluster) for cluster in clusters], axis=-1)
    background_density = _estimate_density(
        np.concatenate([limit_image_size(image, 160).reshape(-1, 3) for image in negatives])
    )
    # Mix in a uniform distribution, because the negatives do not contain every background color.
    background_density = 0.7 * background_density[..., None] + 0.3 / COLOR_BIN_COUNT**3
    return (object_density / (object_density + 3 * background_density)).astype(np.float32)


def apply_palette(palette: FloatArray, image: Image) -> FloatArray:
    """Look up the color features of each pixel.

    Args:
        palette: The lookup table from `fit_palette`.
        image: RGB uint8 array of shape (H, W, 3).

    Returns:
        Probabilities of shape (H, W, DOMINANT_COLOR_COUNT).
    """
    return palette.reshape(-1, DOMINANT_COLOR_COUNT).take(_compute_bin_indices(image), axis=0)


def _compute_bin_indices(pixels: Pixels) -> IntArray:
    bins = _BIN_BY_INTENSITY.take(pixels).astype(np.int32)
    return (bins[..., 0] * COLOR_BIN_COUNT + bins[..., 1]) * COLOR_BIN_COUNT + bins[..., 2]


def _estimate_density(pixels: Pixels) -> FloatArray:
    counts = np.bincount(_compute_bin_indices(pixels).ravel(), minlength=COLOR_BIN_COUNT**3)
    histogram = counts.reshape((COLOR_BIN_COUNT,) * 3) / max(float(counts.sum()), 1)
    return gaussian_filter(histogram, 0.6)
