"""Generate still images by Cut, Paste and Learn (Dwibedi, Misra and Hebert, 2017)."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.structures import UNKNOWN, Image, Objects
from mmocc.synth.blending import paste_sprite
from mmocc.synth.layers import Layer, LayerRenderer
from mmocc.synth.motion import Canvas
from mmocc.synth.occluders import (
    generate_elongated_occluder,
    generate_occluder,
    sample_occluder_offset,
)
from mmocc.synth.sprites import Cutouts, Pixels, Sprite, sample_item, sample_object
from mmocc.synth.textures import add_noise, generate_background, sample_color_matrix

DEFAULT_OBJECT_COUNT_RANGE = (1, 4)
DEFAULT_MAX_ROTATION = 30.0  # degrees
DEFAULT_BLEND_MODES = ("none", "gaussian", "poisson")
MIN_VISIBILITY = 0.3  # A still has no earlier frames from which to infer an occluded object.
_MAX_PLACEMENT_ATTEMPTS = 8


class Still:
    """A random scene that can be rendered in any blending mode with the same labels.

    Args:
        rng: Random number generator.
        size: (height, width) in pixels.
        cutouts: The sprites to paste, or None for the built-in classes.
        backgrounds: RGB images to crop the background from, or None to generate it.
        objects: Minimum and maximum object count. An object is omitted if every sampled position
            puts some object below MIN_VISIBILITY.
        scale: Range of an object's longer side, as a fraction of the image's shorter side.
        rotation: Maximum rotation of an object, in degrees.
    """

    def __init__(
        self,
        rng: Generator,
        *,
        size: tuple[int, int],
        cutouts: Cutouts | None = None,
        backgrounds: Sequence[Image] | None = None,
        objects: tuple[int, int] = DEFAULT_OBJECT_COUNT_RANGE,
        scale: tuple[float, float] | None = None,
        rotation: float = DEFAULT_MAX_ROTATION,
    ) -> None:
        self._rng, self._cutouts, self._backgrounds = rng, cutouts, backgrounds or ()
        self._canvas = Canvas(rng, complex(size[1], size[0]), frame_count=1)
        self._scratch_image = np.empty((*size, 3), np.uint8)
        self._background = generate_background(rng, *size, backgrounds)
        scale = scale or ((0.1, 0.22) if cutouts is None else (0.15, 0.6))
        side_lengths = rng.uniform(*scale, rng.integers(*objects, endpoint=True)) * min(size)

        self._layers = [
            Layer(
                self._sample_distractor(side * rng.uniform(0.6, 2)),
                self._canvas.sample_positions(0, 1),
            )
            for side in rng.choice(side_lengths, rng.integers(1, 5))
        ]
        for side in side_lengths:
            self._add_object(side, rotation)
        for target in [layer for layer in self._layers if layer.label != UNKNOWN]:
            for _ in range(rng.choice(3, p=(0.35, 0.45, 0.2))):
                self._add_occluder(target)

        self._shadow_strengths = rng.uniform(-0.3, 0.5, len(self._layers)).clip(0)
        self._color_matrix = _sample_lighting(rng, strength=0.6) * rng.uniform(0.75, 1.15)
        self._blur_sigma = rng.uniform(-0.8, 1.2) * min(size) / 480
        self._noise_sigma, self._noise_seed = rng.uniform(0, 5), rng.integers(2**62)

    def get_objects(self) -> Objects:
        """Return the labels, which are the same in every blending mode."""
        return self._compute_labels(self._layers)

    def render_image(self, blend_mode: str) -> Image:
        """Return the RGB uint8 (H, W, 3) image in `blend_mode`, a key of `BLEND_MODES`."""
        image = self._background.copy()
        for layer, shadow_strength in zip(self._layers, self._shadow_strengths, strict=True):
            box = layer.compute_boxes()[0].tolist()
            paste_sprite(image, layer.sprite, box, blend_mode, shadow_strength)
        # Camera effects on the entire image make the sprites consistent with the background.
        image = cv2.transform(image, self._color_matrix)
        if self._blur_sigma > 0.3:
            image = cv2.GaussianBlur(image, (0, 0), self._blur_sigma)
        return add_noise(np.random.default_rng(self._noise_seed), image, self._noise_sigma)

    def _compute_labels(self, layers: Sequence[Layer]) -> Objects:
        renderer = LayerRenderer(layers)
        renderer.render_frame(0, self._scratch_image)
        return renderer.get_objects()

    def _add_first_valid_layer(self, candidates: Iterable[Layer]) -> None:
        """Add, in front, the first candidate that keeps every object at MIN_VISIBILITY or more."""
        for layer in candidates:
            if (self._compute_labels([*self._layers, layer]).visibility >= MIN_VISIBILITY).all():
                self._layers.append(layer)
                break

    def _add_object(self, side: float, max_degrees: float) -> None:
        label, sprite = sample_object(self._rng, self._cutouts, side)
        side = max(sprite.size) if self._cutouts is None else side
        sprite = self._augment_sprite(sprite, side, max_degrees)
        # The central half of its extent is in the image, so at most a quarter is truncated.
        self._add_first_valid_layer(
            Layer(sprite, self._canvas.sample_positions(sprite.extent / 2, 1), label)
            for _ in range(_MAX_PLACEMENT_ATTEMPTS)
        )

    def _add_occluder(self, target: Layer) -> None:
        occluder = self._sample_distractor(max(target.sprite.size) * self._rng.uniform(0.4, 1.3))
        offsets = (
            sample_occluder_offset(self._rng, target.sprite, occluder, (0.35, 0.9), 0.6)
            for _ in range(_MAX_PLACEMENT_ATTEMPTS)
        )
        self._add_first_valid_layer(
            Layer(occluder, target.centers + complex(*offset)) for offset in offsets
        )

    def _sample_distractor(self, side: float) -> Sprite:
        """Return one of the user's distractors, or a generated occluder."""
        if self._cutouts is None:
            return generate_occluder(
                self._rng, max(side, 4) * (1 + 1j), backgrounds=self._backgrounds
            )
        if self._cutouts.distractors and self._rng.random() < 0.7:
            sprite = sample_item(self._rng, self._cutouts.distractors)
            return self._augment_sprite(sprite, side, DEFAULT_MAX_ROTATION)
        sprite = generate_elongated_occluder(self._rng, side, 0.35, self._backgrounds)
        return self._augment_sprite(sprite, side, 10)

    def _augment_sprite(self, sprite: Sprite, side: float, max_degrees: float) -> Sprite:
        """Resize a sprite to `side` pixels, with random rotation, stretch and lighting."""
        rng = self._rng
        degrees = max_degrees * rng.uniform(-1, 1) * (1 if rng.random() < 0.5 else 0.25)
        sprite = sprite.resize_and_rotate(
            side, degrees=degrees, stretch=np.exp(rng.uniform(-0.12, 0.12))
        )
        shading = cv2.resize(rng.uniform(100, 156, (2, 2)).astype(np.uint8), sprite.size)
        color_matrix = _sample_lighting(rng, strength=1) * rng.uniform(0.9, 1.25)
        pixels = cv2.transform(sprite.pixels, color_matrix)
        pixels = cv2.multiply(pixels, cv2.merge([shading] * 3), scale=1 / 128)
        # The box is that of the user's mask, whichever alpha channel is pasted.
        return Sprite(pixels, sprite.select_alpha(rng, 0.8))


def _sample_lighting(rng: Generator, *, strength: float) -> Pixels:
    """Return a (3, 4) color matrix with random brightness, white balance, saturation and haze."""
    log_gains = rng.uniform(-0.35, 0.35) + rng.uniform(-0.09, 0.09, 3)
    return sample_color_matrix(rng, log_gains, strength, max_offset=14)
