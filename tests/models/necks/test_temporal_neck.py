"""Invariants of every causal neck."""

import pytest
import torch
from torch.testing import assert_close

from mmocc.models.necks import ConvGRUNeck, MatchTransNeck, PyramidAlignNeck, STMMNeck


@pytest.fixture(params=[ConvGRUNeck, STMMNeck, MatchTransNeck, PyramidAlignNeck])
def neck(request):
    torch.manual_seed(0)
    neck = request.param(channels=4)
    for parameter in neck.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return neck


@pytest.fixture
def clips():
    """Two signed levels of three videos of five frames, like an FPN's output."""
    torch.manual_seed(1)
    scales = torch.tensor([0.3, 1, 3]).view(3, 1, 1, 1, 1)
    return torch.randn(3, 5, 4, 9, 7) * scales, torch.randn(3, 5, 4, 1, 2)


def index_levels(levels, *index):
    return tuple(level[index] for level in levels)


def test_clip_equals_steps_and_chunks(neck, clips):
    clip_output, final_state = neck(clips, {})
    state = {}
    for t in range(5):
        output, state = neck.step(index_levels(clips, slice(None), t), state)
        assert_close(output, index_levels(clip_output, slice(None), t))
    assert_close(state, final_state)
    state = {}
    for chunk in slice(0, 2), slice(2, 5):
        output, state = neck(index_levels(clips, slice(None), chunk), state)
        assert_close(output, index_levels(clip_output, slice(None), chunk))


def test_batch_equals_separate_videos(neck, clips):
    clip_output, _ = neck(clips, {})
    for video_index in range(3):
        video_output, _ = neck(index_levels(clips, slice(video_index, video_index + 1)), {})
        assert_close(
            video_output,
            index_levels(clip_output, slice(video_index, video_index + 1)),
            atol=1e-4,
            rtol=1e-4,
        )


def test_forward_does_not_modify_state(neck, clips):
    _, state = neck(clips, {})
    state_copy = {key: value.clone() for key, value in state.items()}
    first_output, _ = neck(clips, state)
    assert_close(state, state_copy, atol=0, rtol=0)
    assert_close(neck(clips, state)[0], first_output, atol=0, rtol=0)


def test_gradient_reaches_earlier_frames_and_all_parameters_but_no_later_frame(neck, clips):
    (output, _), _ = neck((clips[0].requires_grad_(), clips[1]), {})
    output[:, 2].square().sum().backward()
    has_gradient = clips[0].grad.abs().sum((0, 2, 3, 4)) > 0
    assert has_gradient.tolist() == [True, True, True, False, False]
    assert all(parameter.grad.any() for parameter in neck.parameters())


def test_decaying_memory_never_becomes_denormal(neck):
    for name, parameter in neck.named_parameters():
        parameter.data *= 0 if "bias" in name else 0.5
    _, state = neck.step((torch.rand(1, 4, 4, 4),), {})
    for _ in range(200):
        _, state = neck.step((torch.zeros(1, 4, 4, 4),), state)
        memory = state["0.memory"].abs()
        assert ((memory == 0) | (memory > torch.finfo(torch.float32).tiny)).all()


@pytest.mark.parametrize("neck_type", [STMMNeck, MatchTransNeck, PyramidAlignNeck])
def test_untrained_neck_approximates_identity_on_static_video(neck_type):
    torch.manual_seed(0)
    clip = torch.randn(1, 1, 16, 12, 12).expand(1, 5, -1, -1, -1)
    (output,), _ = neck_type(channels=16)((clip,), {})
    assert torch.cosine_similarity(output[0, -1].flatten(), clip[0, -1].flatten(), 0) > 0.85
