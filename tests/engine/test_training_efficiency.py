"""Training repeats no computation. These tests count operations instead of timing them."""

from dataclasses import replace
from itertools import islice

import av
import numpy as np
import pytest
import torch
from torch.profiler import profile

import mmocc
from mmocc.datasets import ClipDataset, VIDSequenceSampler
from mmocc.io.video.decoding import Decoder
from mmocc.io.video.seeking import get_video_index
from mmocc.models.necks.match_trans import compute_affinities, warp_memory
from mmocc.structures import Labels


@pytest.mark.parametrize("key_interval", [1, 32, 150])
def test_overlapping_clips_decode_each_frame_once(toy, tmp_path, monkeypatch, key_interval):
    video, path = toy.create_video(tmp_path, "v", frames=400), tmp_path / "keys.mp4"
    with av.open(path, "w") as container:
        options = {"g": str(key_interval), "sc_threshold": "0"}
        stream = container.add_stream("h264", 25, options, width=video.width, height=video.height)
        for image in mmocc.read_video(video.path):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    assert np.diff(get_video_index(path).keys).max() == key_interval

    decoded_timestamps, original_method = [], Decoder.decode_frames

    def record_decoded_frames(decoder, *args):
        for frame in original_method(decoder, *args):
            decoded_timestamps.append(frame.pts)
            yield frame

    monkeypatch.setattr(Decoder, "decode_frames", record_decoded_frames)
    clips = ClipDataset(labels=Labels(("nut", "bolt"), (replace(video, path=path),)), size=(32, 48))
    for index in islice(VIDSequenceSampler(clips, clip_length=5, stride=6), 100):
        clips[index]
    assert len(decoded_timestamps) == len(set(decoded_timestamps)) == 400


@pytest.mark.parametrize("config", ["matchtrans_tiny", "learned_align_tiny", "fgfa_tiny"])
def test_backbone_runs_once_over_all_frames_of_a_step(toy, tmp_path, config):
    batch_sizes = []

    def record_batch_size(module, inputs):
        if type(module).__name__ == "ResNet" and module.training:
            batch_sizes.append(len(inputs[0]))

    options = {"model.size": (32, 48), "stages.frame.steps": 0, "validate": False}
    options |= {"train_dataloader.batch_size": 2, "train_dataloader.num_workers": 0}
    with torch.nn.modules.module.register_module_forward_pre_hook(record_batch_size):
        mmocc.train(config, toy.data, work_dir=tmp_path, steps=1, cfg_options=options)
    assert batch_sizes == [2 * 5]


def test_match_trans_allocates_no_memory_copy_per_offset():
    memory, frame, previous = torch.rand(3, 1, 128, 24, 32)
    memory.requires_grad_()
    with profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profiler:
        warp_memory(memory, compute_affinities(frame, previous, 2), 2).sum().backward()
    events = profiler.profiler.kineto_results.events()
    allocation_sizes = [event.nbytes() for event in events if event.name() == "[memory]"]
    assert 1 < np.cumsum(allocation_sizes).max() / memory.nbytes < 8
