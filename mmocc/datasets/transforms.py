"""Augmentations that apply equally to every frame of a clip. Boxes are never clipped."""

from dataclasses import dataclass, replace
from typing import cast

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS
from numpy.random import Generator

from mmocc.structures import HIDDEN_THRESHOLD, FloatArray, Image
from mmocc.structures.boxes import compute_area, compute_intersection
from mmocc.structures.clips import Clip


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class ClipFlip:
    """Flips a clip along each axis independently.

    Args:
        horizontal: The probability of a left-right flip.
        vertical: The probability of a top-bottom flip.
        backwards: The probability of reversing the frame order.
    """

    horizontal: float = 0.5
    vertical: float = 0.0
    backwards: float = 0.0

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        length, height, width, _ = clip.images.shape
        images, objects, labeled = clip.images, clip.objects, clip.labeled
        if rng.random() < self.horizontal:
            images = cast(Image, cv2.flip(images.reshape(-1, width, 3), 1)).reshape(images.shape)
            boxes = objects.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
            objects = replace(objects, boxes=boxes)
        if rng.random() < self.vertical:
            images = images[:, ::-1]
            boxes = objects.boxes[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, height, 0, height]
            objects = replace(objects, boxes=boxes)
        if rng.random() < self.backwards:
            images, labeled = images[::-1], labeled[::-1]
            objects = replace(objects, frames=length - 1 - objects.frames)[::-1]
        return Clip(np.ascontiguousarray(images), objects, labeled)


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class ClipZoomCrop:
    """Scales and crops a clip at random. Visibility is reduced by the cropped fraction of a box.

    Args:
        zoom: The (min, max) of the log-uniform scale factor.
        crop: The maximum output (height, width) in pixels. None keeps the input size.
        keep: A cropped object is dropped if less than this fraction of its box is in the image.
    """

    zoom: tuple[float, float] = (0.8, 1.25)
    crop: tuple[int, int] | None = None
    keep: float = 0.2

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        source_size = np.array(clip.images.shape[2:0:-1])
        target_size = source_size if self.crop is None else np.minimum(source_size, self.crop[::-1])
        zoom = np.exp(rng.uniform(*np.log(self.zoom)))
        shift = (target_size - source_size * zoom) * rng.random(2)
        # Integer coordinates are pixel centers in OpenCV, and pixel corners in boxes.
        matrix = np.column_stack([np.eye(2) * zoom, shift + (zoom - 1) / 2])
        images = np.empty((len(clip.images), target_size[1], target_size[0], 3), np.uint8)
        for image, output in zip(clip.images, images, strict=True):
            cv2.warpAffine(
                image, matrix, tuple(target_size.tolist()), output, borderValue=(114, 114, 114)
            )
        boxes = clip.objects.boxes * zoom + np.tile(shift, 2)
        inside_before, inside_after = (
            _compute_inside_fraction(clip.objects.boxes, source_size),
            _compute_inside_fraction(boxes, target_size),
        )
        retained_fraction = np.minimum(inside_after / np.maximum(inside_before, 1e-9), 1)
        objects = replace(
            clip.objects, boxes=boxes, visibility=clip.objects.visibility * retained_fraction
        )
        keep_mask = np.where(
            objects.ignored,
            inside_after > 0,
            (inside_after >= self.keep) | (retained_fraction > 0.99),
        )
        return Clip(images, objects[keep_mask], clip.labeled)


def _compute_inside_fraction(boxes: FloatArray, size: np.ndarray) -> FloatArray:
    return compute_area(np.clip(boxes, 0, np.tile(size, 2))) / np.maximum(compute_area(boxes), 1e-9)


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class ClipColour:
    """Applies one random affine color transform to a clip.

    Args:
        light: The maximum relative change of contrast and of brightness.
        tint: The standard deviation of the noise in the 3x3 channel mixing matrix.
    """

    light: float = 0.25
    tint: float = 0.05

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        gain, brightness = 1 + rng.uniform(-self.light, self.light, 2)
        channel_matrix = gain * (np.eye(3) + rng.normal(0, self.tint, (3, 3)))
        matrix = np.column_stack([channel_matrix, 128 * (brightness - channel_matrix.sum(axis=1))])
        images = cast(Image, cv2.transform(clip.images.reshape(-1, *clip.images.shape[2:]), matrix))
        return replace(clip, images=images.reshape(clip.images.shape))


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class DropHidden:
    """Drops the labels of hidden objects, which a single-frame detector cannot detect.

    Args:
        visibility: Objects with this visibility or less are hidden.
        keep_crowds: Keep objects that are mostly behind others of their class. A crowd is evidence
            for its members, and visibility computed from box overlap underestimates theirs.
    """

    visibility: float = HIDDEN_THRESHOLD
    keep_crowds: bool = False

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        objects = clip.objects
        is_hidden = (objects.visibility <= self.visibility) & ~objects.ignored
        if self.keep_crowds:
            hidden_objects, visible_objects = (
                objects[is_hidden],
                objects[~is_hidden & ~objects.ignored],
            )
            is_same_frame_and_class = (hidden_objects.frames[:, None] == visible_objects.frames) & (
                hidden_objects.labels[:, None] == visible_objects.labels
            )
            occluded_area = (
                compute_intersection(hidden_objects.boxes, visible_objects.boxes)
                * is_same_frame_and_class
            ).sum(axis=1)
            is_hidden[is_hidden] = occluded_area < 0.8 * compute_area(hidden_objects.boxes)
        return replace(clip, objects=objects[~is_hidden])
