"""Render sprites in depth order and count their visible pixels. T is the frame count."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmocc.structures import UNKNOWN, IntArray, Objects
from mmocc.synth.motion import Points
from mmocc.synth.sprites import Pixels, Sprite

Roi = tuple[slice, slice]  # rows, columns


@dataclass(frozen=True, eq=False)
class Layer:
    """A sprite and its trajectory.

    Attributes:
        sprite: The sprite to render.
        centers: Its center on each frame as x + y * 1j in pixels, shape (T,).
        label: Class index, or UNKNOWN for an occluder or a distractor.
    """

    sprite: Sprite
    centers: Points
    label: int = UNKNOWN

    def compute_boxes(self) -> IntArray:
        """Return the (T, 4) boxes as (x1, y1, x2, y2) in integer pixels."""
        corners = np.rint(self.centers).view(float).reshape(-1, 2).astype(np.int64)
        corners -= np.floor_divide(self.sprite.size, 2)
        return np.hstack([corners, corners + self.sprite.size])


def compute_overlap_slices(box: Sequence[int], height: int, width: int) -> tuple[Roi, Roi] | None:
    """Compute the intersection of a box and an image.

    Args:
        box: (x1, y1, x2, y2) in pixels.
        height: Image height in pixels.
        width: Image width in pixels.

    Returns:
        The intersection as slices of the image and as slices of the box, or None if it is empty.
    """
    x1, y1, x2, y2 = box
    left, top, right, bottom = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
    if left >= right or top >= bottom:
        return None
    return np.s_[top:bottom, left:right], np.s_[top - y1 : bottom - y1, left - x1 : right - x1]


class LayerRenderer:
    """Renders layers on consecutive frames and records their labels.

    Args:
        layers: The layers, from back to front.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._boxes = np.stack([layer.compute_boxes() for layer in layers], axis=1)
        # Pixel counts of shape (T, layer count). NaN for unlabeled layers and absent objects.
        self._visible_areas = np.full(self._boxes.shape[:2], np.nan)

    def render_frame(self, frame_index: int, image: Pixels) -> Pixels:
        """Render one frame in place.

        Args:
            frame_index: Index of the frame. Frames must be rendered in order.
            image: The background, RGB uint8 of shape (H, W, 3).

        Returns:
            A uint8 mask of shape (H, W) that is 255 where the background is visible.
        """
        background_mask = np.full(image.shape[:2], 255, np.uint8)
        for depth, layer in reversed(list(enumerate(self._layers))):
            is_labeled = layer.label != UNKNOWN
            # An object that has left the image never re-enters, even through camera shake.
            has_left = (
                is_labeled and frame_index and np.isnan(self._visible_areas[frame_index - 1, depth])
            )
            slices = compute_overlap_slices(
                self._boxes[frame_index, depth].tolist(), *image.shape[:2]
            )
            if slices is None or has_left:
                continue
            image_roi, box_roi = slices
            visible_mask = layer.sprite.mask[box_roi] & background_mask[image_roi]
            background_mask[image_roi] ^= visible_mask
            cv2.copyTo(layer.sprite.pixels[box_roi], visible_mask, image[image_roi])
            if is_labeled:
                self._visible_areas[frame_index, depth] = np.count_nonzero(visible_mask)
        return background_mask

    def get_objects(self, first_track_id: int = 0) -> Objects:
        """Return the labels of the rendered frames, with track ids ascending from back to front."""
        frame_indices, depths = np.nonzero(~np.isnan(self._visible_areas))
        labels = np.array([layer.label for layer in self._layers])
        areas = np.array([layer.sprite.area for layer in self._layers])
        return Objects.from_columns(
            self._boxes[frame_indices, depths],
            frames=frame_indices,
            labels=labels[depths],
            visibility=self._visible_areas[frame_indices, depths] / areas[depths],
            track_ids=first_track_id + (np.cumsum(labels != UNKNOWN) - 1)[depths],
        )
