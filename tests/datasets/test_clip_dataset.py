from itertools import islice

import numpy as np
import pytest

from mmocc.datasets import ClipDataset, ClipIndex, VIDSequenceSampler, collate_clips
from mmocc.structures import Labels


def create_dataset(*videos, size=(32, 48), **settings):
    return ClipDataset(labels=Labels(("nut", "bolt"), videos), size=size, **settings)


@pytest.mark.parametrize("kind", ["video", "directory", "files"])
@pytest.mark.parametrize("label_interval", [1, 10])
def test_resized_boxes_match_the_pixels_of_their_frame(toy, tmp_path, kind, label_interval):
    video = toy.create_video(tmp_path, "v", frames=21, label_interval=label_interval, kind=kind)
    dataset = create_dataset(
        video, size=(64, 96), pipeline=[{"type": "ClipFlip", "backwards": 0.5}]
    )
    for index in islice(VIDSequenceSampler(dataset, clip_length=4, stride=(1, 2)), 12):
        clip = dataset[index]
        assert clip.labeled.sum() == len(set(index.frames) & set(video.frame_ids)) > 0
        for frame in np.flatnonzero(clip.labeled):
            rows, columns = np.nonzero(clip.images[frame].mean(axis=2) > 140)
            bright_box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert clip.objects.boxes[clip.objects.frames == frame].tolist() == [bright_box]


def test_padding_frames_of_a_short_video_are_unlabeled(toy, tmp_path):
    clip = create_dataset(toy.create_video(tmp_path, "v", frames=2))[
        ClipIndex(0, (0, 1, 1, 1), (0,))
    ]
    assert clip.labeled.tolist() == [True, True, False, False]


@pytest.mark.parametrize("frames", [0, 5])
def test_cache_respects_capacity_and_changes_no_sample(toy, tmp_path, frames):
    video, max_bytes = toy.create_video(tmp_path, "v", frames=70), frames * 32 * 48 * 3
    pipeline = [{"type": "ClipZoomCrop"}, {"type": "ClipColour"}]
    large_cache_dataset = create_dataset(video, pipeline=pipeline)
    small_cache_dataset = create_dataset(video, pipeline=pipeline, cache_gb=max_bytes / 2**30)
    for index in islice(VIDSequenceSampler(large_cache_dataset, clip_length=3, stride=5), 10):
        np.testing.assert_array_equal(
            small_cache_dataset[index].images, large_cache_dataset[index].images
        )
        assert (
            sum(image.nbytes for image, _ in small_cache_dataset.cache.entries.values())
            <= max_bytes
        )


def test_batch_pads_clips_and_window_frames_start_at_zero(toy, tmp_path):
    dataset = create_dataset(
        toy.create_video(tmp_path, "wide"), toy.create_video(tmp_path, "tall", shape=(48, 32))
    )
    wide, tall = (dataset[ClipIndex(video, (0, 2, 4), (0,))] for video in range(2))
    batch = collate_clips([wide, tall])
    assert batch.images.shape == (2, 3, 48, 48, 3) and batch.shapes == ((32, 48), (48, 32))
    window = batch.slice_window(1, 3)
    np.testing.assert_array_equal(window.images[1, :, :, :32], tall.images[1:])
    np.testing.assert_array_equal(window.objects[1].boxes, tall.objects.boxes[1:])
    assert window.objects[1].frames.tolist() == [0, 1]
