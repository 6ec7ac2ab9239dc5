"""Add synthetic occlusion to real clips in which only visible objects are labeled."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.structures import UNKNOWN, VISIBLE_THRESHOLD, Image, Objects
from mmocc.synth.layers import Layer, LayerRenderer
from mmocc.synth.motion import Canvas, SceneObject
from mmocc.synth.occluders import generate_occluder
from mmocc.synth.scene_composition import compose_scene
from mmocc.synth.sprites import Pixels, Sprite
from mmocc.synth.videos import DEFAULT_LEAVE_PROBABILITY

_MIN_BOX_SIDE = 4  # pixels; smaller boxes are not targeted by occluders or extracted as sprites
# Multiplying (x1, y1, x2, y2) boxes by these gives x + y * 1j and width + height * 1j.
_BOX_TO_CENTER, _BOX_TO_EXTENT = np.array([(0.5, 0.5j, 0.5, 0.5j), (-1, -1j, 1, 1j)])


def occlude_clip(
    images: Image,
    objects: Objects,
    rng: Generator,
    *,
    tracks: tuple[int, int] = (1, 2),
    extras: tuple[int, int] = (0, 2),
    leave: float = DEFAULT_LEAVE_PROBABILITY,
) -> tuple[Image, Objects]:
    """Render moving occluders over a clip. The arguments are not modified.

    Args:
        images: RGB uint8 frames of shape (T, H, W, 3).
        objects: Their labels, with frame indices 0 to T - 1.
        rng: Random number generator.
        tracks: Minimum and maximum number of labeled tracks that the occluders target.
        extras: Minimum and maximum number of extra objects for the occluders to carry. They are
            extracted from the clip and labeled on every frame under new track ids.
        leave: Probability that an extra object leaves the image permanently.

    Returns:
        The occluded frames and their labels, or the arguments if there is nothing to occlude.
        Each box's visibility, 1 if unknown, is multiplied by its unoccluded fraction.
    """
    frame_count, height, width = images.shape[:3]
    labels = _fill_unknown_visibility(objects)
    sizes = labels.boxes[:, 2:] - labels.boxes[:, :2]
    has_valid_size = ((sizes >= _MIN_BOX_SIDE) & (sizes <= (width, height))).all(axis=1)
    eligible = labels[has_valid_size & ~labels.ignored]

    visible_ids = eligible.track_ids[(eligible.visibility > 0.5) & (eligible.track_ids != UNKNOWN)]
    target_ids = rng.permutation(np.unique(visible_ids))[: rng.integers(*tracks, endpoint=True)]
    targets = [
        _interpolate_track(eligible[eligible.track_ids == track_id], frame_count)
        for track_id in target_ids
    ]
    sprites = extract_sprites(images, eligible, rng, int(rng.integers(*extras, endpoint=True)))
    if not targets and not sprites:
        return images, objects

    obstacles = [
        SceneObject(box @ _BOX_TO_EXTENT, np.array([box @ _BOX_TO_CENTER]))
        for box in labels.boxes[labels.frames == 0]
    ]
    canvas = Canvas(rng, complex(width, height), frame_count)
    layers = compose_scene(
        canvas, sprites, leave_probability=leave, real_objects=targets, obstacles=obstacles
    )
    return _render_layers(layers, images, labels)


def occlude_still(
    images: Image, objects: Objects, rng: Generator, *, count: int
) -> tuple[Image, Objects]:
    """Render static occluders, each near an object with probability 0.5 and otherwise anywhere.

    Args:
        images: RGB uint8 frames of shape (T, H, W, 3).
        objects: Their labels, with frame indices 0 to T - 1.
        rng: Random number generator.
        count: Number of occluders.

    Returns:
        The occluded frames and their labels, as for `occlude_clip`.
    """
    frame_count, height, width = images.shape[:3]
    boxes = objects.boxes[~objects.ignored]
    if not len(boxes):
        return images, objects
    layers = []
    for box in boxes[rng.integers(len(boxes), size=count)]:
        extent = complex(*np.clip(box[2:] - box[:2], _MIN_BOX_SIDE, (width / 3, height / 3)))
        occluder = generate_occluder(rng, extent)
        nearby_center = (box[:2] + box[2:]) / 2 + occluder.size * rng.uniform(-0.7, 0.7, 2)
        center = nearby_center if rng.random() < 0.5 else rng.random(2) * (width, height)
        layers.append(Layer(occluder, np.full(frame_count, complex(*center))))
    return _render_layers(layers, images, _fill_unknown_visibility(objects))


def _fill_unknown_visibility(objects: Objects) -> Objects:
    return replace(objects, visibility=np.nan_to_num(objects.visibility, nan=1.0))


def _render_layers(
    layers: Sequence[Layer], images: Image, objects: Objects
) -> tuple[Image, Objects]:
    frame_count, height, width = images.shape[:3]
    renderer, images = LayerRenderer(layers), images.copy()
    boxes = np.rint(objects.boxes).clip(0, (width, height) * 2).astype(int).tolist()
    first_rows = np.searchsorted(objects.frames, np.arange(frame_count + 1)).tolist()
    visible_fractions = np.ones(len(objects))
    for frame_index, image in enumerate(images):
        background_mask = renderer.render_frame(frame_index, image)
        for row in range(first_rows[frame_index], first_rows[frame_index + 1]):
            x1, y1, x2, y2 = boxes[row]
            if (box_mask := background_mask[y1:y2, x1:x2]).size:
                visible_fractions[row] = np.count_nonzero(box_mask) / box_mask.size

    is_newly_occluded = (objects.occluded == 0) & (visible_fractions <= VISIBLE_THRESHOLD)
    updated = replace(
        objects,
        visibility=objects.visibility * visible_fractions,
        occluded=np.where(is_newly_occluded, np.int8(1), objects.occluded),
    )
    merged = Objects.concatenate([updated, renderer.get_objects(int(objects.track_ids.max()) + 1)])
    return images, merged[np.argsort(merged.frames, kind="stable")]


def extract_sprites(
    images: Image, objects: Objects, rng: Generator, count: int
) -> list[tuple[int, Sprite]]:
    """Extract sprites from the most visible boxes of a clip.

    Args:
        images: RGB uint8 frames of shape (T, H, W, 3).
        objects: Their labels.
        rng: Random number generator.
        count: Number of boxes to sample, with replacement.

    Returns:
        (label, sprite) pairs. Empty if no box exceeds VISIBLE_THRESHOLD.
    """
    image_size = np.array(images.shape[2:0:-1])
    boxes = np.rint(objects.boxes).astype(int)
    sizes = boxes[:, 2:] - boxes[:, :2]
    is_inside = (boxes[:, :2] >= 0) & (boxes[:, 2:] <= image_size)
    is_eligible = (is_inside & (sizes >= _MIN_BOX_SIDE) & (sizes <= 0.6 * image_size)).all(axis=1)
    visibility = _fill_unknown_visibility(objects).visibility
    visibility *= is_eligible & ~objects.ignored & (objects.occluded <= 0)
    rows = np.flatnonzero(
        (visibility > VISIBLE_THRESHOLD) & (visibility > visibility.max(initial=0) - 0.05)
    )
    return [
        (int(objects.labels[row]), _segment_box(images[objects.frames[row]], *boxes[row]))
        for row in (rng.choice(rows, count) if len(rows) else ())
    ]


def _segment_box(image: Image, x1: int, y1: int, x2: int, y2: int) -> Sprite:
    """Segment a box by contrast with its border. If that fails, the mask is the entire box."""
    pixels = image[y1:y2, x1:x2].copy()
    context = image[max(y1 - 2, 0) : y2 + 2, max(x1 - 2, 0) : x2 + 2]
    border = np.concatenate([context[0], context[-1], context[:, 0], context[:, -1]])
    background_color = np.sort(border, axis=0)[len(border) // 2]
    contrast = np.abs(pixels - background_color.astype(np.float32)) @ np.ones(3, np.float32)
    upper_quartile = np.sort(contrast, axis=None)[contrast.size * 3 // 4]
    alpha: Pixels = (contrast > 0.4 * upper_quartile) * np.uint8(255)
    kernel = np.ones((min(alpha.shape) // 12 * 2 + 1,) * 2, np.uint8)
    alpha = cv2.medianBlur(cv2.morphologyEx(alpha, cv2.MORPH_CLOSE, kernel), 3)
    _, _, width, height = cv2.boundingRect(alpha)
    spans_box = width >= 0.85 * (x2 - x1) and height >= 0.85 * (y2 - y1)
    if not spans_box or cv2.countNonZero(alpha) < 0.35 * alpha.size:
        alpha[:] = 255
    return Sprite(pixels, alpha)


def _interpolate_track(track: Objects, frame_count: int) -> SceneObject:
    """Convert a track to a scene object, interpolating its center on unlabeled frames."""
    trajectory = np.interp(np.arange(frame_count), track.frames, track.boxes @ _BOX_TO_CENTER)
    extents = track.boxes @ _BOX_TO_EXTENT
    max_extent = complex(extents.real.max(), extents.imag.max())
    return SceneObject(max_extent, trajectory.astype(complex), planned_frame=int(track.frames[0]))
