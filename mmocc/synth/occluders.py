"""Generate occluders of random shape and texture.

A point is the complex number x + y * 1j and an extent is width + height * 1j.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.structures import Image
from mmocc.synth.sprites import Pixels, Sprite, sample_item
from mmocc.synth.textures import crop_random_window, generate_texture, sample_color

# The minimum, mode and maximum of an occluder's extent divided by its target's.
_SIZE_RATIO = (1.5, 1.7, 2.4)
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(48) / 48)


def generate_occluder(
    rng: Generator, target_extent: complex, *, backgrounds: Sequence[Image] = ()
) -> Sprite:
    """Generate an occluder whose opaque center can fully occlude a target.

    Args:
        rng: Random number generator.
        target_extent: Extent of the target, in pixels.
        backgrounds: RGB images. With probability 0.5 the texture is a crop of one of them.

    Returns:
        The occluder.
    """
    size_ratio = rng.triangular(*_SIZE_RATIO)
    target_size = np.array([target_extent.real, target_extent.imag])
    # Move the aspect ratio of an elongated target toward 1 by a random amount.
    target_size *= (target_size.max() / target_size) ** rng.uniform(0, 0.7)
    stretch = np.exp(rng.uniform(-0.15, 0.15))
    width, height = (
        max(3, round(side)) for side in target_size * size_ratio * (stretch, 1 / stretch)
    )

    alpha = np.zeros((height, width), np.uint8)
    radius_x, radius_y = 1.36 * target_extent.real / width, 1.36 * target_extent.imag / height
    center_ellipse = _UNIT_CIRCLE.real * radius_x + 1j * _UNIT_CIRCLE.imag * radius_y
    for polygon in (*sample_item(rng, _SHAPE_SAMPLERS)(rng), center_ellipse):
        cv2.fillPoly(alpha, [_convert_to_fixed_point(polygon, alpha)], (255,), shift=4)

    if backgrounds and rng.random() < 0.5:
        pixels = crop_random_window(
            rng, sample_item(rng, backgrounds), height, width, min_scale=0.15
        )
    else:
        pixels = generate_texture(rng, height, width)
    _draw_random_lines(rng, pixels, alpha)
    return Sprite(pixels, alpha)


def generate_elongated_occluder(
    rng: Generator, side: float, min_aspect_ratio: float, backgrounds: Sequence[Image]
) -> Sprite:
    """Generate a horizontal or vertical occluder with a random aspect ratio.

    Args:
        rng: Random number generator.
        side: Approximate length of its longer side, in pixels.
        min_aspect_ratio: Lower bound of the target's shorter side divided by its longer side.
        backgrounds: As for `generate_occluder`.

    Returns:
        The occluder.
    """
    width, height = side / 2 * rng.permutation([1, rng.uniform(min_aspect_ratio, 1)])
    return generate_occluder(rng, complex(width + 1, height + 1), backgrounds=backgrounds)


def generate_occluders(
    rng: Generator, target_extents: Sequence[complex], *, backgrounds: Sequence[Image] = ()
) -> list[Sprite]:
    """Generate the occluders of one video.

    With probability 0.45 they have the same appearance, so that only motion distinguishes them.

    Args:
        rng: Random number generator.
        target_extents: Extent of each occluder's target, in pixels.
        backgrounds: As for `generate_occluder`.

    Returns:
        One occluder per target.
    """
    if rng.random() < 0.55:
        return [
            generate_occluder(rng, extent, backgrounds=backgrounds) for extent in target_extents
        ]
    seed, color_std = rng.integers(2**62), rng.choice((0, 8, 25))
    occluders = []
    for extent in target_extents:
        sprite = generate_occluder(np.random.default_rng(seed), extent, backgrounds=backgrounds)
        color_shift = np.column_stack([np.eye(3), rng.normal(0, color_std, 3)])
        occluders.append(Sprite(cv2.transform(sprite.pixels, color_shift), sprite.alpha))
    return occluders


def sample_occluder_offset(
    rng: Generator,
    target: Sprite,
    occluder: Sprite,
    distance_range: tuple[float, float],
    below_probability: float,
) -> Pixels:
    """Sample the position of an occluder that partially occludes a target.

    Args:
        rng: Random number generator.
        target: The sprite to occlude.
        occluder: The sprite in front of it.
        distance_range: Range of the offset, as a fraction of that at which the boxes only touch.
        below_probability: Probability of forcing the offset downward, since real occluders are
            biased toward the lower part of an object.

    Returns:
        The (x, y) offset from the target's center to the occluder's, in pixels.
    """
    direction = np.exp(2j * np.pi * rng.random()) * rng.uniform(*distance_range)
    direction_y = abs(direction.imag) if rng.random() < below_probability else direction.imag
    return np.multiply((direction.real, direction_y), np.add(target.size, occluder.size)) / 2


def _convert_to_fixed_point(points: Pixels, image: Pixels) -> Pixels:
    """Map points in [-1, 1] x [-1, 1] to image coordinates with 4 fractional bits."""
    xy = np.ascontiguousarray(points, complex).view(float).reshape(-1, 2)
    return ((xy + 1) * (8 * (image.shape[1] - 1), 8 * (image.shape[0] - 1))).astype(np.int32)


def _draw_random_lines(rng: Generator, pixels: Pixels, alpha: Pixels) -> None:
    """Draw line segments with probability 0.3, and the contour with probability 0.35."""
    color = (sample_color(rng) * rng.uniform(0.2, 1)).tolist()
    thickness = max(1, round(min(alpha.shape) * rng.uniform(0.01, 0.05)))
    if rng.random() < 0.3:
        endpoints = rng.uniform(-0.9, 0.9, 4 * rng.integers(1, 6)).view(complex)
        lines = list(_convert_to_fixed_point(endpoints, alpha).reshape(-1, 2, 2))
        cv2.polylines(pixels, lines, False, color, thickness, shift=4)
    if rng.random() < 0.35:
        contours = cv2.findContours(alpha, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(pixels, contours, -1, color, thickness)


def _sample_blob(rng: Generator) -> list[Pixels]:
    harmonics = sum(
        (_UNIT_CIRCLE ** rng.integers(2, 8) * sample_item(rng, _UNIT_CIRCLE)).real for _ in range(3)
    )
    radius = 1 + harmonics * rng.uniform(0.03, 0.12)
    return [_UNIT_CIRCLE * radius / np.max(radius)]


def _sample_hand(rng: Generator) -> list[Pixels]:
    rotation: complex = sample_item(rng, _UNIT_CIRCLE)
    angle_step = rng.uniform(0.25, 0.5)
    finger = 0.55 + _UNIT_CIRCLE.real * 0.45 + 1j * _UNIT_CIRCLE.imag * rng.uniform(0.1, 0.17)
    angles = (-2.6 * angle_step - 0.3, -angle_step, 0, angle_step, 2 * angle_step)
    fingers = [finger * np.exp(1j * angle) * rng.uniform(0.88, 1) * rotation for angle in angles]
    wrist = np.array([0.35j, -0.35j, -0.93 - 0.3j, -0.93 + 0.3j])
    return [_UNIT_CIRCLE * 0.66, wrist * rotation, *fingers]


def _sample_polygon(rng: Generator) -> list[Pixels]:
    vertex_count = rng.integers(5, 10)
    jitter = rng.uniform(-0.25, 0.25, vertex_count)
    angles = (np.arange(vertex_count) + jitter) * 2 * np.pi / vertex_count
    return [
        np.exp(1j * angles) * rng.uniform(0.85, 1.1, vertex_count) * sample_item(rng, _UNIT_CIRCLE)
    ]


def _sample_rectangle(rng: Generator) -> list[Pixels]:
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    if rng.random() < 0.5:
        corners *= sample_item(rng, _UNIT_CIRCLE)
    return [corners / np.abs(corners.real).max()]


def _sample_superellipse(rng: Generator) -> list[Pixels]:
    power = 2 if rng.random() < 0.6 else rng.uniform(2, 6)
    x, y = abs(_UNIT_CIRCLE.real), abs(_UNIT_CIRCLE.imag)
    return [_UNIT_CIRCLE / (x**power + y**power) ** (1 / power)]


_SHAPE_SAMPLERS = (
    _sample_blob,
    _sample_hand,
    _sample_polygon,
    _sample_rectangle,
    _sample_superellipse,
)
