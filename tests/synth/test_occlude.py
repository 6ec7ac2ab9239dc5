import numpy as np
import pytest

from mmocc.structures import HIDDEN_THRESHOLD, Objects
from mmocc.synth.occlude import extract_sprites, occlude_clip

OBJECT_COLOR = (255, 0, 254)


def create_clip(**columns):
    """Return a clip in which a 12x16 rectangle moves right by one pixel per frame."""
    images = np.full((32, 96, 128, 3), 90, np.uint8)
    for frame, image in enumerate(images):
        image[40:56, 20 + frame : 32 + frame] = OBJECT_COLOR
    boxes = [(20 + frame, 40, 32 + frame, 56) for frame in range(32)]
    return images, Objects.from_columns(
        boxes, frames=range(32), **{"labels": 2, "track_ids": 7, **columns}
    )


@pytest.mark.parametrize("initial_visibility", [np.nan, 0.9])
def test_visibility_is_multiplied_by_unoccluded_fraction(initial_visibility):
    images, objects = create_clip(visibility=initial_visibility, occluded=0)
    is_hidden = []
    for seed in range(10):
        occluded_images, actual = occlude_clip(
            images, objects, np.random.default_rng(seed), extras=(0, 0)
        )
        visible_fractions = (occluded_images == OBJECT_COLOR).all(axis=3).sum(axis=(1, 2)) / (
            12 * 16
        )
        np.testing.assert_allclose(
            actual.visibility, visible_fractions * np.nan_to_num(initial_visibility, nan=1)
        )
        np.testing.assert_array_equal(actual.boxes, objects.boxes)
        np.testing.assert_array_equal(actual.occluded, visible_fractions <= 0.8)
        assert visible_fractions[0] == 1
        is_hidden.append(actual.visibility <= HIDDEN_THRESHOLD)
    assert np.mean(is_hidden) > 0.15
    np.testing.assert_array_equal(images, create_clip()[0])


def test_extra_objects_are_extracted_from_clip_and_carried():
    carried_count = 0
    for seed in range(10):
        images, actual = occlude_clip(
            *create_clip(), np.random.default_rng(seed), extras=(1, 1), leave=0
        )
        assert (np.diff(actual.frames) >= 0).all()
        assert set(actual.labels) == {2}
        extra = actual[actual.track_ids == 8]
        assert extra.frames.tolist() == list(range(32))
        x1, y1, x2, y2 = extra.boxes[0].astype(int)
        assert (images[0, y1:y2, x1:x2] == OBJECT_COLOR).all()
        hidden_boxes = extra.boxes[extra.visibility <= HIDDEN_THRESHOLD]
        carried_count += len(hidden_boxes) and np.ptp(hidden_boxes, axis=0).max() > 15
    assert carried_count >= 3


def test_extracted_sprite_mask_excludes_background():
    images, objects = create_clip()
    images[0, 44:52, 23:29] = 90
    ((label, sprite),) = extract_sprites(images, objects[:1], np.random.default_rng(0), 1)
    assert label == 2
    assert sprite.mask[0].all() and not sprite.mask[6:10, 4:8].any()


@pytest.mark.parametrize("columns", [{"ignored": True}, {"visibility": 0.2}, None])
def test_clip_without_eligible_objects_is_returned_unchanged(columns):
    images, objects = (
        create_clip(**columns) if columns else (create_clip()[0], Objects.from_columns())
    )
    result = occlude_clip(images, objects, np.random.default_rng(0), extras=(1, 1))
    assert result[0] is images and result[1] is objects


@pytest.mark.parametrize("seed", range(40))
def test_random_labels_keep_boxes_and_never_gain_visibility(seed):
    rng = np.random.default_rng(seed)
    frame_count, count = rng.integers(1, 12, 2)
    corners = rng.uniform(-20, 60, (count, 2))
    objects = Objects.from_columns(
        np.hstack([corners, corners + rng.uniform(0, 8, (count, 2)) ** 2]),
        frames=rng.integers(frame_count, size=count),
        visibility=rng.random(count) ** 0.2,
        track_ids=rng.integers(-1, 3, count),
    )
    images = rng.integers(256, size=(frame_count, 48, 64, 3), dtype=np.uint8)
    actual = occlude_clip(images, objects, rng)[1]
    original_objects = actual[actual.track_ids <= objects.track_ids.max()]
    np.testing.assert_array_equal(original_objects.boxes, objects.boxes)
    assert (original_objects.visibility <= objects.visibility).all()
