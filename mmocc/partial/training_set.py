"""The training data of both models: positives, and images for hard negative mining."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.partial.composites import (
    Compositor,
    TrainingExample,
    apply_camera_effects,
    sample_illumination,
)
from mmocc.partial.fhog import CELL_SIZE
from mmocc.partial.window import MAX_TRUNCATION, Window
from mmocc.structures import FloatArray, Image
from mmocc.synth.sprites import Pixels, Sprite, sample_item

NEGATIVE_IOU_THRESHOLD = 0.5  # A window with a lower IoU with the object is a negative.
_TRUNCATION_PROBABILITY = 0.12
_MAX_REAL_FRACTION = 0.3  # of the positives; each real example supplies 5%
_POSITIVE_MARGIN = 2  # cells around a positive's window


class MiningImage(NamedTuple):
    """An image to search for hard negatives."""

    image: Pixels  # RGB uint8 (H, W, 3)
    object_boxes: FloatArray  # (0 or 1, 4) in pixels
    cell_sizes: FloatArray  # the pyramid levels to search, in pixels


class TrainingSet:
    """Samples training images of one object.

    Args:
        rng: Random number generator.
        sprites: Cut-outs of the unoccluded object.
        real_examples: Photographs of the object with labeled occluders.
        negatives: RGB images without the object.
        mining_image_count: Number of images per mining round.
    """

    def __init__(
        self,
        rng: Generator,
        sprites: Sequence[Sprite],
        real_examples: Sequence[TrainingExample],
        negatives: Sequence[Image],
        mining_image_count: int,
    ) -> None:
        self.rng, self.window = rng, Window.from_sprites(sprites)
        self._compositor = Compositor(rng, sprites, negatives)
        self._real_examples, self._mining_image_count = real_examples, mining_image_count
        self._negatives = cycle([negatives[index] for index in rng.permutation(len(negatives))])

    def sample_positive(self) -> TrainingExample:
        """Return an image of the object with a margin, at a random resolution."""
        rng, window = self.rng, self.window
        cell_size = CELL_SIZE * np.exp(rng.uniform(-0.45, 0.35))
        image_size = np.rint((window.size + 2 * _POSITIVE_MARGIN) * cell_size)
        width, height = image_size.astype(int).tolist()
        if rng.random() < min(_MAX_REAL_FRACTION, 0.05 * len(self._real_examples)):
            return self._sample_real_example(cell_size, height, width)
        example = self._compositor.generate_positive(
            window.box_size.max() * cell_size, height, width
        )
        return (
            self._truncate_example(example) if rng.random() < _TRUNCATION_PROBABILITY else example
        )

    def sample_jittered_window(
        self, box: FloatArray, max_shift: float, max_log_scale: float
    ) -> tuple[FloatArray, float]:
        """Sample a window near a box.

        Args:
            box: (x1, y1, x2, y2) in pixels.
            max_shift: Maximum offset along each axis, in cells.
            max_log_scale: Maximum magnitude of the logarithm of the scale factor.

        Returns:
            The window's (x, y) center and its cell size, in pixels.
        """
        center, cell_size = self.window.fit_to_box(box)
        cell_size *= np.exp(self.rng.uniform(-max_log_scale, max_log_scale))
        return center + self.rng.uniform(-max_shift, max_shift, 2) * cell_size, cell_size

    def sample_mining_images(self) -> Iterator[MiningImage]:
        """Yield one round's images: augmented negatives, and cluttered images with the object."""
        rng, window = self.rng, self.window
        for negative in islice(self._negatives, self._mining_image_count):
            image_size = np.array(negative.shape[1::-1])
            min_cell_size = window.compute_min_cell_size(image_size)
            # Every third level, from a random start: adjacent levels have the same false positives.
            first_cell_size = min_cell_size * 2 ** rng.uniform(0, 0.6)
            cell_sizes = window.compute_pyramid_cell_sizes(image_size, first_cell_size)[::3]
            if rng.random() < 0.5:
                image = cv2.transform(
                    negative[:, :: rng.choice((-1, 1))], sample_illumination(rng, 0.7) * 0.85
                )
                yield MiningImage(image, np.zeros((0, 4)), cell_sizes)
            else:
                side = window.box_size.max() * min_cell_size * rng.uniform(1.3, 2.2)
                example = self._compositor.generate_cluttered_image(negative, float(side))
                yield MiningImage(example.image, example.box[None], cell_sizes)

    def sample_close_ups(self, positives: Sequence[TrainingExample]) -> Iterator[MiningImage]:
        """Yield random `positives`, to be searched with windows smaller than the object.

        The visible part of an occluded object can be mistaken for an entire, smaller object.
        """
        for _ in range(2 * self._mining_image_count):
            example = sample_item(self.rng, positives)
            cell_size = self.window.fit_to_box(example.box)[1] * self.rng.uniform(0.58, 0.7)
            yield MiningImage(example.image, example.box[None], np.array([cell_size]))

    def _truncate_example(self, example: TrainingExample) -> TrainingExample:
        """Crop one edge of the image, unless over 35% of the remaining box would be occluded."""
        edge = self.rng.integers(4)
        crop_box = np.array([0, 0, *example.occluder_mask.shape[::-1]])
        signed_length = example.box[edge - 2] - example.box[edge]
        crop_box[edge] = example.box[edge] + self.rng.uniform(0.05, MAX_TRUNCATION) * signed_length
        roi = np.s_[crop_box[1] : crop_box[3], crop_box[0] : crop_box[2]]
        box = example.box - np.tile(crop_box[:2], 2)
        x1, y1, x2, y2 = box.clip(0).astype(int)
        if example.occluder_mask[roi][y1:y2, x1:x2].mean() > 0.35 * 255:
            return example
        return TrainingExample(example.image[roi], box, example.occluder_mask[roi])

    def _sample_real_example(self, cell_size: float, height: int, width: int) -> TrainingExample:
        example = sample_item(self.rng, self._real_examples)
        scale = cell_size / self.window.fit_to_box(example.box)[1]
        image, occlusion = (
            cv2.resize(array, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for array in (example.image, example.occluder_mask)
        )
        box = example.box * scale
        left, top = ((box[:2] + box[2:] - (width, height)) / 2).clip(0).astype(int)
        roi = np.s_[top : top + height, left : left + width]
        image = cv2.transform(image[roi], sample_illumination(self.rng, 0.6))
        return TrainingExample(
            apply_camera_effects(self.rng, image), box - (left, top, left, top), occlusion[roi]
        )
