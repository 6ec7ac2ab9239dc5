"""Generate videos in which occluders hide, carry and release objects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from mmocc.structures import Image, Objects
from mmocc.synth.layers import Layer, LayerRenderer
from mmocc.synth.motion import Canvas, sample_camera_shake
from mmocc.synth.scene_composition import compose_scene
from mmocc.synth.sprites import Cutouts, Pixels, Sprite, sample_object
from mmocc.synth.textures import generate_background

DEFAULT_OBJECT_COUNT_RANGE = (1, 3)
DEFAULT_LEAVE_PROBABILITY = 0.1
DEFAULT_SHAKE_PROBABILITY = 0.3


class OcclusionVideo:
    """A random video, rendered frame by frame so that memory barely grows with its length.

    Args:
        rng: Random number generator.
        size: (height, width) in pixels.
        frames: Number of frames.
        cutouts: The sprites to paste, or None for the built-in classes.
        backgrounds: RGB images to crop the background from, or None to generate it.
        objects: Minimum and maximum object count.
        scale: Range of an object's size, as a fraction of the image's shorter side.
        leave: Probability that an object leaves the image permanently.
        shake: Probability that the video has camera shake.
    """

    def __init__(
        self,
        rng: Generator,
        *,
        size: tuple[int, int],
        frames: int,
        cutouts: Cutouts | None = None,
        backgrounds: Sequence[Image] | None = None,
        objects: tuple[int, int] = DEFAULT_OBJECT_COUNT_RANGE,
        scale: tuple[float, float] | None = None,
        leave: float = DEFAULT_LEAVE_PROBABILITY,
        shake: float = DEFAULT_SHAKE_PROBABILITY,
    ) -> None:
        self._size = height, width = size
        object_count = int(rng.integers(objects[0], objects[1] + 1))
        if scale is None:
            # A cut-out's size is its longer side. In crowds, smaller objects leave free space
            # for the occluders.
            crowd_scale = 0.33 * (height * width / object_count) ** 0.5 / min(size)
            max_scale = min(1 / 6 if cutouts is None else 1 / 5, crowd_scale)
            scale = 0.75 * max_scale, max_scale
        side_lengths = rng.uniform(*scale, object_count) * min(size)
        sprites = [_sample_resized_object(rng, cutouts, side) for side in side_lengths]

        margin = (
            max(1, round(side_lengths[0] * rng.uniform(0.05, 0.3))) if rng.random() < shake else 0
        )
        camera_offsets = sample_camera_shake(rng, frames, margin)
        canvas = Canvas(rng, complex(width, height), frames, margin)
        layers = compose_scene(
            canvas, sprites, leave_probability=leave, backgrounds=backgrounds or ()
        )
        self._renderer = LayerRenderer(
            [replace(layer, centers=layer.centers + camera_offsets) for layer in layers]
        )
        self._crop_origins = margin - camera_offsets.view(float).reshape(-1, 2).astype(int)
        self._background = generate_background(
            rng, height + 2 * margin, width + 2 * margin, backgrounds
        )
        if cutouts is not None and cutouts.distractors:
            _paste_distractors(canvas, self._background, cutouts.distractors, side_lengths[0])

    def render_frames(self) -> Iterator[Image]:
        """Yield the frames as RGB uint8 arrays of shape (H, W, 3)."""
        height, width = self._size
        for frame_index, (left, top) in enumerate(self._crop_origins):
            image = self._background[top : top + height, left : left + width].copy()
            self._renderer.render_frame(frame_index, image)
            yield image

    def get_objects(self) -> Objects:
        """Return the labels of the frames that have been rendered."""
        return self._renderer.get_objects()


def make_video(
    rng: Generator,
    *,
    size: tuple[int, int],
    frames: int,
    cutouts: Cutouts | None = None,
    backgrounds: Sequence[Image] | None = None,
    objects: tuple[int, int] = DEFAULT_OBJECT_COUNT_RANGE,
    scale: tuple[float, float] | None = None,
    leave: float = DEFAULT_LEAVE_PROBABILITY,
    shake: float = DEFAULT_SHAKE_PROBABILITY,
) -> tuple[Image, Objects]:
    """Render an `OcclusionVideo` in memory.

    Args:
        rng: Random number generator.
        size: (height, width) in pixels.
        frames: Number of frames.
        cutouts: The sprites to paste, or None for the built-in classes.
        backgrounds: RGB images to crop the background from, or None to generate it.
        objects: Minimum and maximum object count.
        scale: Range of an object's size, as a fraction of the image's shorter side.
        leave: Probability that an object leaves the image permanently.
        shake: Probability that the video has camera shake.

    Returns:
        RGB uint8 frames of shape (frames, height, width, 3), and their labels.
    """
    video = OcclusionVideo(
        rng,
        size=size,
        frames=frames,
        cutouts=cutouts,
        backgrounds=backgrounds,
        objects=objects,
        scale=scale,
        leave=leave,
        shake=shake,
    )
    images: Pixels = np.fromiter(video.render_frames(), np.dtype((np.uint8, (*size, 3))), frames)
    return images, video.get_objects()


def _sample_resized_object(
    rng: Generator, cutouts: Cutouts | None, side: float
) -> tuple[int, Sprite]:
    label, sprite = sample_object(rng, cutouts, side)
    return label, sprite if cutouts is None else sprite.resize_and_rotate(
        side, degrees=rng.uniform(-20, 20)
    )


def _paste_distractors(
    canvas: Canvas, background: Pixels, distractors: Sequence[Sprite], side: float
) -> None:
    """Paste unlabeled sprites, so that pasting artifacts do not identify the objects."""
    rng = canvas.rng
    layers = []
    for index in rng.integers(len(distractors), size=rng.integers(1, 6)):
        sprite = distractors[index].resize_and_rotate(
            side * rng.uniform(0.7, 2), degrees=rng.uniform(-30, 30)
        )
        layers.append(Layer(sprite, canvas.sample_positions(0, 1)))
    LayerRenderer(layers).render_frame(0, background)
