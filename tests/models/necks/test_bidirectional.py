import weakref

import pytest
import torch
from torch.testing import assert_close

from mmocc.models.necks import BidirectionalNeck


def build_neck(neck_type="STMMNeck", **options):
    torch.manual_seed(0)
    neck = BidirectionalNeck(direction={"type": neck_type, "channels": 4}, **options)
    for parameter in neck.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return neck


@pytest.fixture
def clips():
    torch.manual_seed(1)
    return torch.rand(2, 8, 4, 5, 7)


def test_clip_equals_reference_loops(clips):
    neck = build_neck()
    (output,), _ = neck((clips,), {})
    for t in range(8):
        past = future = torch.zeros_like(clips[:, 0])
        for past_index in range(t + 1):
            past = neck.past.cell(clips[:, past_index], past)
        for future_index in range(7, t - 1, -1):
            future = neck.future.cell(clips[:, future_index], future)
        assert_close(output[:, t], neck.join(torch.cat([past, future], 1)))
    assert not torch.equal(neck.past.cell.from_frame.weight, neck.future.cell.from_frame.weight)


@pytest.mark.parametrize(
    "neck_type", ["ConvGRUNeck", "STMMNeck", "MatchTransNeck", "PyramidAlignNeck"]
)
@pytest.mark.parametrize("lookahead", [1, 3, 32])
def test_process_video_equals_clip_to_end_of_next_block(clips, neck_type, lookahead):
    neck = build_neck(neck_type, lookahead=lookahead)
    results = list(neck.process_video((frame,) for frame in clips.unbind(1)))
    assert len(results) == 8
    for t, (frame_features, output) in enumerate(results):
        (clip,), _ = neck((clips[:, : (t // lookahead + 2) * lookahead],), {})
        assert_close(
            (frame_features, output), ((clips[:, t],), (clip[:, t],)), atol=1e-4, rtol=1e-4
        )


def test_step_equals_single_frame_clip(clips):
    neck = build_neck()
    assert_close(neck.step((clips[:, 0],), {})[0][0], neck((clips[:, :1],), {})[0][0][:, 0])


@torch.inference_mode()
def test_process_video_buffers_at_most_two_blocks():
    live_frames = weakref.WeakValueDictionary()

    def generate_frames():
        for index in range(3000):
            live_frames[index] = frame = torch.rand(1, 4, 1, 1)
            yield (frame,)

    live_counts = [
        len(live_frames)
        for _ in build_neck("ConvGRUNeck", lookahead=8).process_video(generate_frames())
    ]
    assert len(live_counts) == 3000 and max(live_counts) == 2 * 8
