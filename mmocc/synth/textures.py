"""Procedural textures, backgrounds and photometric augmentation."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.structures import Image
from mmocc.synth.sprites import Pixels, sample_item

_PATTERNS = ("flat", "flat", "stripes", "checks", "spots", "rings", "noise", "clouds", "gradient")


def sample_color(rng: Generator) -> Pixels:
    """Return a random (3,) RGB color in [0, 255], with a random saturation."""
    color, gray = rng.random(3) * 255, rng.random() * 255
    return color + (gray - color) * rng.random() ** 3


def sample_color_matrix(
    rng: Generator, log_gains: Pixels, strength: float, *, max_offset: float
) -> Pixels:
    """Combine channel gains with a random saturation and a random offset (haze).

    Args:
        rng: Random number generator.
        log_gains: Natural logarithms of the R, G and B gains, shape (3,).
        strength: Factor on all three effects. 0 gives the identity.
        max_offset: Upper bound of the offset, in gray levels.

    Returns:
        An affine color matrix of shape (3, 4), for `cv2.transform`.
    """
    saturation = 1 + strength * rng.uniform(-0.3, 0.2)
    matrix = np.exp(strength * log_gains)[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    return np.column_stack([matrix, np.full(3, strength * rng.uniform(-8, max_offset))])


def generate_texture(rng: Generator, height: int, width: int) -> Pixels:
    """Generate a random pattern in two random colors.

    Args:
        rng: Random number generator.
        height: In pixels.
        width: In pixels.

    Returns:
        RGB uint8 array of shape (height, width, 3).
    """
    pattern = sample_item(rng, _PATTERNS)
    first_color, second_color = sample_color(rng), sample_color(rng)
    if rng.random() < 0.4:
        second_color = first_color * rng.uniform(0.4, 0.9)
    weights = np.full((height, width), _generate_pattern(rng, pattern, height, width), np.float32)
    matrix = np.stack([second_color - first_color, first_color], axis=1)
    return cv2.convertScaleAbs(cv2.transform(cv2.merge([weights, np.ones_like(weights)]), matrix))


def _generate_pattern(rng: Generator, pattern: str, height: int, width: int) -> Pixels | float:
    """Return the weight of the second color in each pixel, in [0, 1]."""
    if pattern == "flat":
        return 0
    if pattern in ("noise", "clouds"):
        grid_size = int(rng.integers(12, 48) if pattern == "noise" else rng.integers(3, 9))
        return cv2.resize(rng.random((grid_size, grid_size), np.float32), (width, height))

    x = (np.arange(width, dtype=np.float32) - width / 2) / max(height, width)
    y = (np.arange(height, dtype=np.float32)[:, None] - height / 2) / max(height, width)
    rotation = (
        np.exp(1j * rng.uniform(0, 2 * np.pi)) if rng.random() < 0.7 else 1j ** rng.integers(4)
    )
    cos, sin = float(rotation.real), float(rotation.imag)
    rotated_x, rotated_y = x * cos + y * sin, y * cos - x * sin
    if pattern == "gradient":
        return np.clip(rotated_x + 0.5, 0, 1)
    frequency = 2 * np.pi * rng.uniform(1.5, 8)
    if pattern == "stripes":
        return np.sin(rotated_x * frequency) > rng.uniform(-0.5, 0.7)
    if pattern == "rings":
        return np.sin(np.hypot(x - rng.uniform(-0.4, 0.4), y) * frequency) > 0
    waves = np.sin(rotated_x * frequency) * np.sin(rotated_y * frequency)
    return waves > (0 if pattern == "checks" else 0.5)


def crop_random_window(
    rng: Generator, image: Image, height: int, width: int, *, min_scale: float
) -> Pixels:
    """Take a random resized crop, flipped horizontally with probability 0.5.

    Args:
        rng: Random number generator.
        image: RGB uint8 array of shape (H, W, 3).
        height: Output height in pixels.
        width: Output width in pixels.
        min_scale: Minimum side of the crop, as a fraction of the largest crop that fits.

    Returns:
        An RGB uint8 array of shape (height, width, 3).
    """
    scale = min(image.shape[0] / height, image.shape[1] / width) * rng.uniform(min_scale, 1)
    crop_height, crop_width = max(1, int(height * scale)), max(1, int(width * scale))
    top, left = rng.integers((image.shape[0] - crop_height + 1, image.shape[1] - crop_width + 1))
    crop: Pixels = image[top : top + crop_height, left : left + crop_width]
    method = cv2.INTER_AREA if scale > 1.5 else cv2.INTER_LINEAR
    crop = cv2.resize(crop, (width, height), interpolation=method)
    return cv2.flip(crop, 1) if rng.random() < 0.5 else crop


def generate_background(
    rng: Generator, height: int, width: int, backgrounds: Sequence[Image] | None
) -> Pixels:
    """Generate a background image.

    Args:
        rng: Random number generator.
        height: Output height in pixels.
        width: Output width in pixels.
        backgrounds: RGB images to crop from. Without any, a low-contrast texture is generated.

    Returns:
        An RGB uint8 array of shape (height, width, 3).
    """
    if backgrounds:
        return crop_random_window(rng, sample_item(rng, backgrounds), height, width, min_scale=0.5)
    grid_size = int(rng.integers(2, 10))
    base_color = 60 + sample_color(rng) * 0.55
    grid = base_color + rng.normal(size=(grid_size, grid_size, 3)) * rng.uniform(2, 16)
    grid += rng.normal(size=(grid_size, grid_size, 1)) * rng.uniform(2, 24)
    image = cv2.resize(grid.clip(0, 255).astype(np.uint8), (width, height))
    if rng.random() < 0.4:
        image = cv2.addWeighted(image, 0.8, generate_texture(rng, height, width), 0.2, 0)
    return add_noise(rng, image, rng.uniform(0, 5))


def add_noise(rng: Generator, image: Pixels, sigma: float) -> Pixels:
    """Add Gaussian noise to an image.

    Args:
        rng: Random number generator.
        image: uint8 array of shape (H, W, 3).
        sigma: The standard deviation in gray levels.

    Returns:
        A new image of the same shape.
    """
    height, width = image.shape[:2]
    top, left = rng.integers(128, size=2)
    noise = _get_noise_tile()
    if max(height, width) > 128:
        noise = cv2.repeat(noise, height // 256 + 2, width // 256 + 2)
    noise = noise[top : top + height, left : left + width]
    return cv2.addWeighted(image, 1, noise, sigma / 32, -4 * sigma)


@cache
def _get_noise_tile() -> Pixels:
    """Return a fixed tile: sampling new noise would dominate the time to generate an image."""
    return np.random.default_rng(0).normal(128.5, 32, (256, 256, 3)).clip(0, 255).astype(np.uint8)
