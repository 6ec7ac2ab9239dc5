import numpy as np
import pytest

from mmocc.datasets.transforms import ClipColour, ClipFlip, ClipZoomCrop, DropHidden
from mmocc.structures import Objects
from mmocc.structures.clips import Clip


def create_white_box_clip(rng):
    """Four frames, each with one random white box whose track id is its frame index."""
    height, width = rng.integers(41, 80, 2)
    corners = rng.integers(0, [width - 20, height - 20], (4, 2))
    boxes = np.hstack([corners, corners + rng.integers(10, 20, (4, 2))])
    images = np.zeros((4, height, width, 3), np.uint8)
    for image, (x1, y1, x2, y2) in zip(images, boxes, strict=True):
        image[y1:y2, x1:x2] = 255
    objects = Objects.from_columns(boxes, frames=range(4), track_ids=range(4), visibility=1)
    return Clip(images, objects, np.array([True, True, False, True]))


@pytest.mark.parametrize("seed", range(40))
def test_boxes_match_their_pixels_in_every_frame(seed):
    rng = np.random.default_rng(seed)
    clip = source = create_white_box_clip(rng)
    original = source.images.copy(), source.objects.boxes.copy()
    pipeline = [ClipFlip(vertical=0.5, backwards=0.5), ClipZoomCrop(zoom=(0.6, 2), crop=(40, 48))]
    for transform in rng.permutation(pipeline):
        clip = transform(clip, rng)
    height, width = clip.images.shape[1:3]
    assert height == 40 and width <= 48 and (np.diff(clip.objects.frames) > 0).all()
    objects = clip.objects
    for box, frame, track, visibility in zip(
        objects.boxes, objects.frames, objects.track_ids, objects.visibility, strict=True
    ):
        rows, columns = np.nonzero(clip.images[frame, :, :, 0] > 127)
        clipped_box = np.clip(box, 0, [width, height] * 2)
        bright_box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(bright_box, clipped_box, atol=1.01)
        inside_fraction = np.prod(clipped_box[2:] - clipped_box[:2]) / np.prod(box[2:] - box[:2])
        assert visibility == pytest.approx(inside_fraction) and inside_fraction >= 0.2
        assert clip.labeled[frame] == source.labeled[track]
    for frame in set(range(4)) - set(objects.frames):  # Only small fragments lose their label.
        assert (clip.images[frame, :, :, 0] > 127).sum() < 0.25 * 40 * 40
    np.testing.assert_equal((source.images, source.objects.boxes), original)


def test_zooming_has_no_half_pixel_drift():
    image = np.zeros((1, 60, 60, 3), np.uint8)
    image[:, 26:34, 26:34] = 255
    clip = Clip(image, Objects.from_columns([26, 26, 34, 34]), np.array([True]))
    clip = ClipZoomCrop(zoom=(1.6, 1.6))(clip, np.random.default_rng(0))
    weights = clip.images[0, :, :, 0].sum(axis=0)
    center = np.average(np.arange(60) + 0.5, weights=weights)
    assert center == pytest.approx(clip.objects.boxes[0, ::2].mean(), abs=0.1)


def test_boxes_that_leave_the_image_are_not_clipped():
    clip = Clip(
        np.zeros((1, 20, 30, 3), np.uint8), Objects.from_columns([-8, 2, 1, 25]), np.array([True])
    )
    for transform in ClipZoomCrop(zoom=(1, 1)), ClipFlip(horizontal=1):
        clip = transform(clip, np.random.default_rng(0))
    np.testing.assert_allclose(clip.objects.boxes, [[29, 2, 38, 25]])


def test_color_transform_is_equal_on_every_frame():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (1, 8, 8, 3), np.uint8).repeat(3, axis=0)
    clip = Clip(images, Objects.from_columns(), np.ones(3, bool))
    changed = ClipColour()(clip, rng).images
    assert (changed == changed[0]).all() and (changed != images).any()
    np.testing.assert_array_equal(ClipColour(light=0, tint=0)(clip, rng).images, images)


def test_drop_hidden_keeps_unknown_visibility_and_ignored_regions():
    objects = Objects.from_columns(
        [[0, 0, 4, 4]] * 4,
        visibility=[0.1, 0.11, np.nan, 0],
        ignored=[0, 0, 0, 1],
        track_ids=range(4),
    )
    clip = Clip(np.zeros((1, 8, 8, 3), np.uint8), objects, np.array([True]))
    assert DropHidden()(clip, np.random.default_rng(0)).objects.track_ids.tolist() == [1, 2, 3]


def test_keep_crowds_retains_only_objects_hidden_by_their_class():
    boxes = [[0, 0, 20, 40], [2, 2, 18, 38], [2, 2, 18, 38], [30, 0, 40, 20]]
    objects = Objects.from_columns(boxes, frames=0, labels=[0, 0, 1, 0], visibility=[1.0, 0, 0, 0])
    clip = Clip(np.zeros((1, 48, 48, 3), np.uint8), objects, np.ones(1, bool))
    remaining = DropHidden(keep_crowds=True)(clip, np.random.default_rng(0)).objects
    assert remaining.boxes.tolist() == boxes[:2] and remaining.labels.tolist() == [0, 0]
