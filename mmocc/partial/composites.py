"""Composite training images of an object among distractors and behind occluders."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.structures import FloatArray, Image
from mmocc.synth.blending import paste_sprite
from mmocc.synth.layers import compute_overlap_slices
from mmocc.synth.occluders import generate_elongated_occluder, sample_occluder_offset
from mmocc.synth.sprites import Pixels, Sprite, sample_item
from mmocc.synth.textures import (
    add_noise,
    crop_random_window,
    generate_background,
    sample_color_matrix,
)

_MIN_VISIBILITY = 0.25
_MAX_ROTATION_DEGREES = 6.0
_LOG_STRETCH_SCALE = 0.1


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """An image that contains the object once.

    Attributes:
        image: RGB uint8 array of shape (H, W, 3).
        box: The amodal box as (x1, y1, x2, y2) in pixels.
        occluder_mask: uint8 array of shape (H, W) that is 255 on the object's occluders.
    """

    image: Image
    box: FloatArray
    occluder_mask: Pixels


def sample_illumination(rng: Generator, strength: float = 1) -> Pixels:
    """Sample a change of exposure, color temperature, tint, saturation and haze.

    Args:
        rng: Random number generator.
        strength: Factor on all effects. 0 gives the identity.

    Returns:
        An affine color matrix of shape (3, 4), for `cv2.transform`.
    """
    exposure, temperature = rng.normal(0.1, 0.33), rng.normal(0, 0.1)
    log_gains = exposure + temperature * np.array([1, 0, -1.4]) + rng.normal(0, 0.03, 3)
    return sample_color_matrix(rng, log_gains, strength, max_offset=16)


def apply_camera_effects(rng: Generator, image: Pixels) -> Image:
    """Add random blur and noise, which make pasted regions consistent with the image.

    Args:
        rng: Random number generator.
        image: RGB uint8 array of shape (H, W, 3).

    Returns:
        An image of the same shape.
    """
    if (blur_sigma := rng.uniform(-0.3, 1.2)) > 0.3:
        image = cv2.GaussianBlur(image, (0, 0), blur_sigma)
    return add_noise(rng, image, rng.uniform(0, 1.8) ** 2)


@dataclass(frozen=True, eq=False)
class Compositor:
    """Pastes the object, distractors and occluders on backgrounds.

    Attributes:
        rng: Random number generator.
        sprites: Cut-outs of the object.
        backgrounds: RGB images without the object.
    """

    rng: Generator
    sprites: Sequence[Sprite]
    backgrounds: Sequence[Image]

    def generate_positive(self, side: float, height: int, width: int) -> TrainingExample:
        """Generate an image with the object at its center.

        Args:
            side: Length of the object's longer side, in pixels.
            height: Image height in pixels.
            width: Image width in pixels.

        Returns:
            The image with its labels.
        """
        if self.rng.random() < 0.15:
            image = generate_background(self.rng, height, width, None)
        else:
            source = sample_item(self.rng, self.backgrounds)
            min_scale = min(max(height / source.shape[0], width / source.shape[1]) * 0.3, 1)
            image = crop_random_window(self.rng, source, height, width, min_scale=min_scale)
        image = self._jitter_colors(image)
        for _ in range(self.rng.integers(3)):
            self._paste_at(image, self._sample_occluder(side), self.rng.random(2) * (width, height))
        return self._add_occluded_object(image, side, np.array([width, height]) / 2)

    def generate_cluttered_image(self, background: Image, side: float) -> TrainingExample:
        """Generate an image with the object and 14 distractors, some in the object's colors.

        Args:
            background: RGB uint8 array of shape (H, W, 3).
            side: Length of the object's longer side, in pixels.

        Returns:
            An image of the background's size, with its labels.
        """
        rng, (height, width) = self.rng, background.shape[:2]
        image = self._jitter_colors(
            crop_random_window(rng, background, height, width, min_scale=0.4)
        )
        for _ in range(14):
            distractor_side = side * rng.uniform(0.6, 1.6)
            distractor = (
                self._sample_distorted_object(distractor_side)
                if rng.random() < 0.2
                else self._sample_occluder(distractor_side, object_texture_probability=0.4)
            )
            self._paste_at(image, distractor, rng.random(2) * (width, height))
        return self._add_occluded_object(image, side, rng.uniform(0.2, 0.8, 2) * (width, height))

    def _add_occluded_object(
        self, image: Pixels, side: float, center: FloatArray
    ) -> TrainingExample:
        rng, image_shape = self.rng, image.shape[:2]
        sprite = sample_item(rng, self.sprites)
        # Rotate a thin object less: the full angle would enlarge its box by half.
        max_degrees = _MAX_ROTATION_DEGREES * min(1, 4 * min(sprite.size) / max(sprite.size))
        sprite = sprite.resize_and_rotate(
            side,
            degrees=max_degrees * rng.triangular(-1, 0, 1),
            stretch=np.exp(_LOG_STRETCH_SCALE * rng.triangular(-1.5, 0, 1.5)),
        )
        self._paste_at(image, self._relight_sprite(sprite), center)
        object_mask = _render_mask(sprite, center, image_shape)
        occlusion = np.zeros_like(object_mask)
        for _ in range(rng.choice(4, p=(0.1, 0.35, 0.35, 0.2))):
            occluder = self._sample_occluder(np.sqrt(sprite.alpha.size) * rng.uniform(0.8, 1.6))
            offset = sample_occluder_offset(rng, sprite, occluder, (0.4, 0.95), 0.75)
            new_occlusion = occlusion | _render_mask(occluder, center + offset, image_shape)
            if np.count_nonzero(new_occlusion & object_mask) <= (1 - _MIN_VISIBILITY) * sprite.area:
                occlusion = new_occlusion
                self._paste_at(image, occluder, center + offset)
        box = np.array(_compute_box(sprite, center), float)
        return TrainingExample(apply_camera_effects(rng, image), box, occlusion)

    def _paste_at(self, image: Pixels, sprite: Sprite, center: FloatArray) -> None:
        shadow_strength = max(self.rng.uniform(-0.3, 0.6), 0)
        blend_mode = sample_item(self.rng, ("none", "box"))
        paste_sprite(image, sprite, _compute_box(sprite, center), blend_mode, shadow_strength)

    def _jitter_colors(self, pixels: Pixels) -> Pixels:
        return cv2.transform(pixels, sample_illumination(self.rng, 0.7) * 0.8)

    def _relight_sprite(self, sprite: Sprite) -> Sprite:
        """Apply random illumination, shading and highlights, usually with the refined alpha."""
        rng, grid_shape = self.rng, self.rng.integers(2, 6, 2)
        shading = cv2.resize(rng.normal(1, 0.14, grid_shape).astype(np.float32), sprite.size)
        highlights: Pixels = rng.normal(-1.2, 1, grid_shape * 3).astype(np.float32)
        highlights = cv2.resize(highlights, sprite.size, interpolation=cv2.INTER_CUBIC)
        highlights = highlights.clip(0) * rng.uniform(0, 50)
        pixels = cv2.transform(sprite.pixels, sample_illumination(rng))
        pixels = pixels * shading[..., None] + highlights[..., None]
        return Sprite(pixels.clip(0, 255).astype(np.uint8), sprite.select_alpha(rng, 0.85))

    def _sample_occluder(self, side: float, *, object_texture_probability: float = 0.1) -> Sprite:
        occluder = generate_elongated_occluder(self.rng, side, 0.25, self.backgrounds)
        if self.rng.random() < object_texture_probability:
            source = sample_item(self.rng, self.sprites).pixels
            texture = crop_random_window(self.rng, source, *occluder.alpha.shape, min_scale=0.05)
            return self._relight_sprite(Sprite(texture, occluder.alpha))
        return Sprite(self._jitter_colors(occluder.pixels), occluder.alpha)

    def _sample_distorted_object(self, side: float) -> Sprite:
        """Return a hard negative: the object, strongly stretched and rotated."""
        stretch = self.rng.uniform(2, 3) ** self.rng.choice((-1, 1))
        sprite = sample_item(self.rng, self.sprites)
        degrees = self.rng.uniform(50, 310)
        return self._relight_sprite(
            sprite.resize_and_rotate(side, degrees=degrees, stretch=stretch)
        )


def _compute_box(sprite: Sprite, center: FloatArray) -> list[int]:
    top_left = np.rint(center - np.divide(sprite.size, 2)).astype(int)
    return np.concatenate([top_left, top_left + sprite.size]).tolist()


def _render_mask(sprite: Sprite, center: FloatArray, image_shape: tuple[int, ...]) -> Pixels:
    mask = np.zeros(image_shape, np.uint8)
    if slices := compute_overlap_slices(_compute_box(sprite, center), *image_shape):
        mask[slices[0]] = sprite.mask[slices[1]]
    return mask
