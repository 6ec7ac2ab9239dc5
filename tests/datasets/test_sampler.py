from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mmocc import InputError
from mmocc.datasets import VIDSequenceSampler
from mmocc.structures import Objects, Video


def create_dataset(*frame_ids):
    dataset = [
        Video("v", 8, 8, np.array(ids, int), Objects.from_columns(), Path("v.mp4"))
        for ids in frame_ids
    ]
    return SimpleNamespace(videos=dataset)


def sample_clips(count, dataset, **settings):
    return list(islice(VIDSequenceSampler(dataset, **settings), count))


@pytest.mark.parametrize("seed", range(30))
def test_clips_are_evenly_spaced_and_contain_a_labeled_frame(seed):
    rng = np.random.default_rng(seed)
    starts, lengths, steps = rng.integers([[0], [1], [1]], [[20], [40], [11]], (3, 3))
    labeled_frames = [
        range(*bounds) for bounds in zip(starts, starts + lengths, steps, strict=True)
    ]
    length, strides = int(rng.integers(1, 7)), (1, 3, 6)
    clips = sample_clips(
        60, create_dataset([], *labeled_frames), clip_length=length, stride=strides, seed=seed
    )
    assert len({len(clip.frames) for clip in clips}) == 1
    for clip in clips:
        ids, frames = labeled_frames[clip.video - 1], sorted(set(clip.frames))
        assert clip.video > 0 and ids[0] <= frames[0] and frames[-1] <= ids[-1]
        assert set(frames) & set(ids)
        assert list(clip.frames) == frames + frames[-1:] * (len(clip.frames) - len(frames))
        assert len(set(np.diff(frames))) <= 1
        if ids[-1] - ids[0] >= length * max(strides):
            assert len(frames) == length and set(np.diff(frames)) <= set(strides)


def test_each_epoch_visits_every_labeled_frame_once_in_a_new_order():
    dataset = create_dataset(range(7), range(10, 60, 10))
    visits = [(clip.video, *clip.frames) for clip in sample_clips(24, dataset)]
    expected = [(0, frame) for frame in range(7)] + [(1, frame) for frame in range(10, 60, 10)]
    assert sorted(visits[:12]) == sorted(visits[12:]) == expected
    assert visits[:12] != visits[12:]


def test_seed_determines_clips_and_start_skips_them():
    dataset, settings = create_dataset(range(9), range(30)), {"clip_length": 3, "stride": (1, 2)}
    clips = sample_clips(100, dataset, **settings)
    assert (
        sample_clips(100, dataset, **settings)
        == clips
        != sample_clips(100, dataset, seed=1, **settings)
    )
    assert sample_clips(45, dataset, start=55, **settings) == clips[55:]
    assert len({clip.seed for clip in clips}) == 100


def test_single_images_give_one_frame_clips():
    assert {clip.frames for clip in sample_clips(4, create_dataset([0], [0]), clip_length=5)} == {
        (0,)
    }


@pytest.mark.parametrize("settings", [{"clip_length": 0}, {"stride": (1, 0)}])
def test_zero_clip_length_or_stride_is_rejected(settings):
    with pytest.raises(InputError, match="1 or more"):
        sample_clips(1, create_dataset(range(5)), **settings)
