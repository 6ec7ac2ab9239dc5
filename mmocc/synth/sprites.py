"""Sprites (images with an alpha channel), and the built-in object classes."""

from __future__ import annotations

import colorsys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

# OpenCV's type stubs drop the dtype, so arrays that pass through it have an unspecified dtype.
Pixels = NDArray[Any]

SPRITE_CLASSES = ("cross", "ring", "triangle")


@dataclass(frozen=True, eq=False)
class Sprite:
    """An image with an alpha channel. Its bounding box is the entire array.

    Attributes:
        pixels: RGB uint8 array of shape (H, W, 3).
        alpha: uint8 array of shape (H, W).
        refined_alpha: `alpha` without the background that an imprecise mask includes, if known.
    """

    pixels: Pixels
    alpha: Pixels
    refined_alpha: Pixels | None = None

    @cached_property
    def mask(self) -> Pixels:
        """(H, W) uint8: 255 where `alpha` is at least 128, and 0 elsewhere."""
        return cv2.threshold(self.alpha, 127, 255, cv2.THRESH_BINARY)[1]

    @cached_property
    def area(self) -> int:
        """The number of pixels in `mask`."""
        return cv2.countNonZero(self.mask)

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) in pixels."""
        return self.alpha.shape[1], self.alpha.shape[0]

    @property
    def extent(self) -> complex:
        """width + height * 1j, in pixels."""
        return complex(*self.size)

    def select_alpha(self, rng: Generator | None = None, refined_probability: float = 1) -> Pixels:
        """Choose between the refined and the original alpha channel.

        Args:
            rng: Random number generator. Without one, the refined alpha is always preferred.
            refined_probability: Probability of choosing the refined alpha.

        Returns:
            A uint8 array of shape (H, W): `alpha` if the refined alpha is missing or empty.
        """
        if self.refined_alpha is None or self.refined_alpha.max() < 128:
            return self.alpha
        return (
            self.refined_alpha if rng is None or rng.random() < refined_probability else self.alpha
        )

    def crop_to_mask(self) -> Sprite:
        """Return the sprite cropped to the bounding box of its mask."""
        # Downscaling can reduce all of a thin sprite's alpha to less than 128.
        alpha = self.alpha if self.area else (self.alpha == self.alpha.max()) * np.uint8(255)
        x, y, width, height = cv2.boundingRect(alpha >> 7)
        roi = np.s_[y : y + height, x : x + width]
        return replace(self, alpha=alpha)._map_arrays(lambda array: array[roi].copy())

    def _map_arrays(self, transform: Callable[[Pixels], Pixels]) -> Sprite:
        refined_alpha = None if self.refined_alpha is None else transform(self.refined_alpha)
        return Sprite(transform(self.pixels), transform(self.alpha), refined_alpha)

    def resize_and_rotate(self, side: float, *, degrees: float = 0, stretch: float = 1) -> Sprite:
        """Resize and rotate the sprite.

        Args:
            side: Length of the longer side before stretching and rotation, in pixels.
            degrees: Counterclockwise rotation.
            stretch: Factor on the aspect ratio, width / height.

        Returns:
            A new sprite, cropped to its mask.
        """
        scale = side / max(self.size)
        width = max(1, round(self.extent.real * scale * stretch**0.5))
        height = max(1, round(self.extent.imag * scale / stretch**0.5))
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        resized = self._map_arrays(partial(cv2.resize, dsize=(width, height), interpolation=method))
        if not degrees:
            return resized.crop_to_mask()
        diagonal = int(np.hypot(width, height)) + 2
        matrix: Pixels = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
        matrix[:, 2] += (diagonal - width) / 2, (diagonal - height) / 2

        def rotate_array(array: Pixels) -> Pixels:
            # Replicate the border colors; a black border would darken semi-transparent edges.
            border_mode = cv2.BORDER_REPLICATE if array.ndim == 3 else cv2.BORDER_CONSTANT
            return cv2.warpAffine(array, matrix, (diagonal, diagonal), borderMode=border_mode)

        return resized._map_arrays(rotate_array).crop_to_mask()


@dataclass(frozen=True, eq=False)
class Cutouts:
    """A user's sprites.

    Attributes:
        classes: Class names.
        objects: The sprites of each class, at least one per class.
        distractors: Sprites that are pasted without a label.
    """

    classes: tuple[str, ...]
    objects: Sequence[Sequence[Sprite]]
    distractors: Sequence[Sprite] = ()


def limit_image_size(image: Pixels, max_side: int) -> Pixels:
    """Downscale an image that is too large, keeping its aspect ratio.

    Args:
        image: Shape (H, W) or (H, W, C).
        max_side: The maximum of H and W, in pixels.

    Returns:
        The downscaled image, or `image` itself if it is within the limit.
    """
    scale = max_side / max(image.shape[:2])
    if scale >= 1:
        return image
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def sample_item[T](rng: Generator, items: Sequence[T] | NDArray[Any]) -> T:
    """Return a uniformly random item. `rng.choice` would first copy all items into an array."""
    return items[int(rng.integers(len(items)))]


def sample_object(rng: Generator, cutouts: Cutouts | None, side: float) -> tuple[int, Sprite]:
    """Sample a class and a sprite of that class.

    Args:
        rng: Random number generator.
        cutouts: The sprites to sample from, or None for the built-in classes.
        side: Approximate side of a built-in sprite, in pixels. Cut-outs are not resized.

    Returns:
        The class index and the sprite.
    """
    label = int(rng.integers(len(SPRITE_CLASSES if cutouts is None else cutouts.classes)))
    if cutouts is None:
        return label, _generate_builtin_sprite(rng, SPRITE_CLASSES[label], side)
    return label, sample_item(rng, cutouts.objects[label])


def _generate_builtin_sprite(rng: Generator, class_name: str, side: float) -> Sprite:
    stretch = np.exp(rng.uniform(-0.17, 0.17))
    width, height = max(5, round(side * stretch)), max(5, round(side / stretch))
    x = np.abs(np.arange(width) * 2 + 1 - width) / width
    y = (np.arange(height)[:, None] * 2 + 1 - height) / height
    if class_name == "cross":
        is_inside = np.minimum(x, np.abs(y)) < rng.uniform(0.32, 0.44)
    elif class_name == "ring":
        radius = np.hypot(x, y)
        is_inside = (radius <= 1) & (radius > rng.uniform(0.36, 0.5))
    else:
        is_inside = x <= (y + 1) / 2 + 1 / width
    alpha = is_inside * np.uint8(255)

    # A dark contour around a bright interior has contrast against any background.
    color = np.multiply(colorsys.hsv_to_rgb(*rng.uniform((0, 0.6, 0.8), 1)), 255)
    kernel = np.ones((2 * max(1, round(side / 24)) + 1,) * 2, np.uint8)
    interior: Pixels = cv2.erode(alpha, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return Sprite(np.array([color * 0.35, color], np.uint8)[interior >> 7], alpha).crop_to_mask()
