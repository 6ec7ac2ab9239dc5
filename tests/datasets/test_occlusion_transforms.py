from dataclasses import replace

import numpy as np
import pytest

from mmocc.datasets.occlusion_transforms import (
    CompleteTracks,
    IgnoreFlagged,
    PasteCovers,
    SyntheticOcclusion,
)
from mmocc.structures import UNKNOWN, Objects
from mmocc.structures.clips import Clip


def create_moving_box_clip(length, label_interval=1, track_id=7):
    frames = np.arange(0, length, label_interval)
    boxes = np.array([10, 20, 22, 32]) + frames[:, None] * [1, 0, 1, 0]
    images = np.zeros((length, 64, 96, 3), np.uint8)
    for frame_index, image in enumerate(images):
        image[20:32, 10 + frame_index : 22 + frame_index] = 255
    objects = Objects.from_columns(boxes, frames=frames, labels=1, track_ids=track_id)
    return Clip(images, objects, np.arange(length) % label_interval == 0)


@pytest.mark.parametrize("track_id", [7, UNKNOWN])
def test_sparse_labels_are_interpolated_to_one_track(track_id):
    clip = CompleteTracks()(
        create_moving_box_clip(9, label_interval=2, track_id=track_id), np.random.default_rng(0)
    )
    np.testing.assert_allclose(clip.objects.boxes, create_moving_box_clip(9).objects.boxes)
    assert len(set(clip.objects.track_ids)) == 1 and UNKNOWN not in clip.objects.track_ids
    assert clip.labeled.tolist() == [True, False] * 4 + [True]


def test_labeled_frame_without_the_object_gets_no_box():
    clip = create_moving_box_clip(5)
    clip = replace(clip, objects=clip.objects[clip.objects.frames != 2])
    assert CompleteTracks()(clip, np.random.default_rng(0)).objects.frames.tolist() == [0, 1, 3, 4]


def test_no_box_is_interpolated_across_a_labeled_absence():
    clip = create_moving_box_clip(9, label_interval=2)
    clip = replace(clip, objects=clip.objects[clip.objects.frames != 4])
    frames = CompleteTracks()(clip, np.random.default_rng(0)).objects.frames
    assert frames.tolist() == [0, 1, 2, 6, 7, 8]


@pytest.mark.parametrize("track_id", [7, UNKNOWN])
def test_padding_frames_get_no_boxes(track_id):
    clip = replace(create_moving_box_clip(6, track_id=track_id), labeled=np.arange(6) < 3)
    assert CompleteTracks()(clip, np.random.default_rng(0)).objects.frames.tolist() == [0, 1, 2]


def test_flagged_run_gets_one_random_visibility_and_is_mostly_ignored():
    clip, flags = create_moving_box_clip(8), np.array([0, 1, 1, 1, 0, 0, 1, 1], np.int8)
    clip = replace(clip, objects=replace(clip.objects, occluded=flags))
    rngs = list(map(np.random.default_rng, range(40)))
    visibility = np.array([CompleteTracks()(clip, rng).objects.visibility for rng in rngs])
    assert (
        np.isnan(visibility[:, flags == 0]).all() and (visibility[:, 1] == visibility[:, 3]).all()
    )
    assert 0.3 < (visibility[:, 1] == 0).mean() < 0.8 and np.nanmax(visibility) <= 0.7
    ignored = np.mean([IgnoreFlagged()(clip, rng).objects.ignored for rng in rngs], axis=0)
    assert (ignored[flags == 0] == 0).all() and 0.6 < ignored[flags == 1].mean() < 0.9


def test_single_image_becomes_a_static_clip():
    clip = CompleteTracks(still_length=4)(create_moving_box_clip(1), np.random.default_rng(0))
    assert len(clip.images) == 4 and clip.objects.frames.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "transform",
    [SyntheticOcclusion(occluder_probability=1, replace_probability=0), PasteCovers(probability=1)],
)
def test_occluders_reduce_visibility_and_preserve_boxes(transform):
    source, min_visibility = create_moving_box_clip(40), 1.0
    for seed in range(8):
        clip = transform(source, np.random.default_rng(seed))
        original_objects = clip.objects[clip.objects.track_ids == 7]
        np.testing.assert_array_equal(original_objects.boxes, source.objects.boxes)
        white_fractions = [
            (image[20:32, 10 + frame_index : 22 + frame_index] == 255).mean()
            for frame_index, image in enumerate(clip.images)
        ]
        assert (original_objects.visibility <= np.add(white_fractions, 0.2)).all()
        min_visibility = min(min_visibility, original_objects.visibility.min())
    assert min_visibility < 0.5 and (source.images == create_moving_box_clip(40).images).all()
