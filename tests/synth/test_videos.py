import numpy as np
import pytest

from mmocc.structures import HIDDEN_THRESHOLD, VISIBLE_THRESHOLD
from mmocc.synth.sprites import Cutouts, Sprite
from mmocc.synth.videos import make_video


def generate_video(seed, size=(128, 128), frames=64, **options):
    return make_video(np.random.default_rng(seed), size=size, frames=frames, **options)


def split_tracks(objects):
    return [objects[objects.track_ids == track] for track in np.unique(objects.track_ids)]


@pytest.fixture(scope="module")
def video_labels():
    return [generate_video(seed, leave=0)[1] for seed in range(40)]


def test_seed_determines_video():
    assert np.array_equal(generate_video(1)[0], generate_video(1)[0])
    assert not np.array_equal(generate_video(1)[0], generate_video(2)[0])


def test_objects_start_visible_and_move_continuously_on_every_frame(video_labels):
    for track in (track for objects in video_labels for track in split_tracks(objects)):
        assert track.frames.tolist() == list(range(64))
        assert track.visibility[0] == 1
        assert len(set(track.labels)) == 1
        assert np.abs(np.diff(track.boxes, axis=0)).max() < 20


def test_about_half_of_the_boxes_are_hidden(video_labels):
    visibility = np.concatenate([objects.visibility for objects in video_labels])
    assert 0.4 < np.mean(visibility <= HIDDEN_THRESHOLD) < 0.62


def test_hidden_objects_reappear_at_same_and_distant_positions(video_labels):
    distances = []
    for track in (track for objects in video_labels for track in split_tracks(objects)):
        visible = track[track.visibility > VISIBLE_THRESHOLD]
        displacements = np.abs(np.diff(visible.boxes, axis=0)).max(axis=1)
        distances += displacements[np.diff(visible.frames) > 6].tolist()
    assert sum(distance == 0 for distance in distances) >= 5
    assert sum(distance > 25 for distance in distances) >= 5


@pytest.mark.parametrize("seed", range(8))
def test_labels_match_rendered_pixels(seed):
    object_color = (255, 0, 254)
    sprite = Sprite(np.full((20, 20, 3), object_color, np.uint8), np.full((20, 20), 255, np.uint8))
    cutouts = Cutouts(("square",), [[sprite]])
    images, objects = generate_video(seed, cutouts=cutouts, objects=(1, 1), leave=0.5, shake=0.5)
    object_masks = (images == object_color).all(axis=3)
    visible_areas = object_masks.sum(axis=(1, 2))
    np.testing.assert_allclose(objects.visibility, visible_areas[objects.frames] / visible_areas[0])
    assert not visible_areas[len(objects) :].any()
    for frame in objects.frames[objects.visibility == 1]:
        rows, columns = np.nonzero(object_masks[frame])
        expected_box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert objects.boxes[frame].tolist() == expected_box


def test_objects_exit_at_image_border_visible_or_hidden():
    exiting_tracks = [
        track for seed in range(15) for track in split_tracks(generate_video(seed, leave=1)[1])
    ]
    for track in exiting_tracks:
        assert track.frames.tolist() == list(range(len(track)))
        assert len(track) < 64
        assert track.boxes[-1].min() < 6 or track.boxes[-1].max() > 122
    exits_hidden = [track.visibility[-6:].max() <= HIDDEN_THRESHOLD for track in exiting_tracks]
    assert any(exits_hidden) and not all(exits_hidden)


def test_crowd_of_30_starts_fully_visible():
    objects = generate_video(0, size=(180, 320), frames=24, objects=(30, 30))[1]
    assert objects.visibility[objects.frames == 0].tolist() == [1] * 30
    assert (objects.visibility <= HIDDEN_THRESHOLD).any()


def test_shake_moves_the_background():
    backgrounds = [np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)]
    for shake in (0, 1):
        images = generate_video(0, backgrounds=backgrounds, objects=(1, 1), shake=shake)[0]
        unchanged_fraction = (images == images[0]).all(axis=3).mean()
        assert (unchanged_fraction > 0.5) == (shake == 0)


@pytest.mark.parametrize("seed", range(40))
def test_any_size_length_and_scale_gives_valid_labels(seed):
    rng = np.random.default_rng(seed)
    size, frames = tuple(rng.integers(32, 90, 2)), int(rng.integers(1, 12))
    scale = tuple(np.sort(rng.uniform(0.1, 1, 2) ** 2))
    images, objects = generate_video(seed, size, frames, scale=scale, leave=0.5)
    assert images.shape == (frames, *size, 3)
    assert objects.frames[0] == 0
    assert (objects.boxes[:, 2:] > objects.boxes[:, :2]).all()
    assert ((objects.visibility >= 0) & (objects.visibility <= 1)).all()
