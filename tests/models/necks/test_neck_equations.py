"""Each equation of the thesis's chapter 4, against loops over one sample's (C, H, W) arrays."""

from itertools import product

import numpy as np
import pytest
import torch

from mmocc.models.necks import ConvGRUNeck, MatchTransNeck, PyramidAlignNeck, STMMNeck
from mmocc.models.necks.match_trans import compute_affinities, warp_memory
from mmocc.models.necks.stmm import normalize_gate

C = 2


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def get_cell(maps, y, x):
    is_inside = 0 <= y < maps.shape[1] and 0 <= x < maps.shape[2]
    return maps[:, y, x] if is_inside else np.zeros(len(maps))


def convolve(layer, maps, group_index=0):
    """Return the `group_index`-th group of C outputs of a 3x3 convolution."""
    rows = slice(group_index * C, (group_index + 1) * C)
    weight = layer.weight.detach().numpy()[rows]
    output = np.zeros_like(maps)
    for y, x, i, j in product(*map(range, maps.shape[1:]), range(3), range(3)):
        output[:, y, x] += weight[:, :, i, j] @ get_cell(maps, y + i - 1, x + j - 1)
    return output if layer.bias is None else output + layer.bias.detach().numpy()[rows, None, None]


def apply_bn_star(x):
    positive = x[x > 0]
    k = positive.mean() + 3 * positive.std() if len(positive) else 1
    return np.clip(x, 0, k) / k


def step_gated_cell(cell, frame, memory, gate, activation):
    z = gate(convolve(cell.from_frame, frame, 0) + convolve(cell.gates_from_memory, memory, 0))
    r = gate(convolve(cell.from_frame, frame, 1) + convolve(cell.gates_from_memory, memory, 1))
    candidate = activation(
        convolve(cell.from_frame, frame, 2) + convolve(cell.from_memory, memory * r)
    )
    return (1 - z) * memory + z * candidate


def step_conv_gru(neck, frame, previous, memory):
    return step_gated_cell(neck.cell, frame, memory, sigmoid, np.tanh)  # 4.1 to 4.4


def step_stmm(neck, frame, previous, memory):
    return step_gated_cell(
        neck.cell, frame, memory, lambda x: apply_bn_star(relu(x)), relu
    )  # 4.5 to 4.8


def compute_gamma(frame, previous, y, x, k):  # 4.9, on unit vectors
    def normalize(vector):
        return vector / max(np.linalg.norm(vector), 1e-12)

    offsets = list(product(range(-k, k + 1), repeat=2))
    dots = [
        relu(normalize(frame[:, y, x]) @ normalize(get_cell(previous, y + i, x + j)))
        for i, j in offsets
    ]
    if sum(dots) < 1e-7:
        return {offset: float(offset == (0, 0)) for offset in offsets}
    return {offset: dot / sum(dots) for offset, dot in zip(offsets, dots, strict=True)}


def align_memory(frame, previous, memory, k):  # 4.10
    output = np.zeros_like(memory)
    for y, x in np.ndindex(memory.shape[1:]):
        for (i, j), weight in compute_gamma(frame, previous, y, x, k).items():
            output[:, y, x] += weight * get_cell(memory, y + i, x + j)
    return output


def step_match_trans(neck, frame, previous, memory):
    memory = memory if previous is None else align_memory(frame, previous, memory, 2)
    return step_stmm(neck, frame, None, memory)


def apply_max_pool(maps):
    output = np.zeros((C, *(max(side // 2, 1) for side in maps.shape[1:])))
    for y, x in np.ndindex(output.shape[1:]):
        output[:, y, x] = maps[:, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2].max(axis=(1, 2))
    return output


def upsample_bilinear(maps, target):
    """Interpolate bilinearly between the cells' centers, and zero beyond twice the size."""
    output, (height, width) = np.zeros_like(target), maps.shape[1:]
    for y, x in np.ndindex(target[:, : 2 * height, : 2 * width].shape[1:]):
        v, u = np.clip(y / 2 - 0.25, 0, height - 1), np.clip(x / 2 - 0.25, 0, width - 1)
        for i, j in np.ndindex(height, width):
            output[:, y, x] += relu(1 - abs(v - i)) * relu(1 - abs(u - j)) * maps[:, i, j]
    return output


def step_learned_alignment(neck, frame, previous, memory):  # section 4.6
    half_resolution = apply_max_pool(frame)
    memory = step_stmm(
        neck, apply_max_pool(half_resolution), None, apply_max_pool(apply_max_pool(memory))
    )
    memory = relu(
        convolve(neck.skips[1], half_resolution)
        + convolve(neck.ups[1], upsample_bilinear(memory, half_resolution))
    )
    return relu(
        convolve(neck.skips[0], frame) + convolve(neck.ups[0], upsample_bilinear(memory, frame))
    )


@pytest.mark.parametrize(
    ("neck_type", "step_reference", "shape"),
    [
        (ConvGRUNeck, step_conv_gru, (4, 5)),
        (STMMNeck, step_stmm, (4, 5)),
        (MatchTransNeck, step_match_trans, (4, 6)),
        *[(PyramidAlignNeck, step_learned_alignment, s) for s in [(8, 8), (7, 11), (9, 6), (1, 3)]],
    ],
)
def test_neck_equals_reference_equations(neck_type, step_reference, shape):
    torch.manual_seed(0)
    neck = neck_type(channels=C).double()
    for parameter in neck.parameters():
        torch.nn.init.normal_(parameter, mean=0.03, std=0.3)
    clips = torch.randn(2, 3, C, *shape, dtype=torch.float64).relu()
    (outputs,), _ = neck((clips,), {})
    assert outputs.count_nonzero() > outputs.numel() / 8
    for clip, output in zip(clips.numpy(), outputs.detach().numpy(), strict=True):
        memory, previous = np.zeros_like(clip[0]), None
        for frame, actual in zip(clip, output, strict=True):
            memory, previous = step_reference(neck, frame, previous, memory), frame
            np.testing.assert_allclose(actual, memory, rtol=1e-4, atol=1e-5)


def test_normalize_gate_uses_positive_entries_of_each_sample():
    torch.manual_seed(0)
    gates = torch.randn(4, C, 6, 6)
    gates[0, 0, 0, 0] = 100  # beyond three sigma
    gates[1] *= 1000
    gates[2] = -1  # nothing positive
    normalized = normalize_gate(gates)
    np.testing.assert_allclose(
        normalized, [apply_bn_star(sample) for sample in gates.numpy()], atol=1e-6
    )
    assert normalized[0, 0, 0, 0] == 1 and not normalized[2].any()


def test_normalize_gate_detaches_upper_bound():
    gate = torch.tensor([1.0, 3.0, -1.0]).view(1, 1, 1, 3).requires_grad_()
    normalize_gate(gate).sum().backward()
    assert gate.grad.flatten().tolist() == pytest.approx([1 / 5, 1 / 5, 0])  # 2 + 3 * 1


def test_normalize_gate_does_not_overflow_in_float16():
    gate = torch.rand(1, 8, 32, 32, generator=torch.Generator().manual_seed(0)) * 1000
    torch.testing.assert_close(
        normalize_gate(gate.half()).float(), normalize_gate(gate), atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("radius", [1, 2])
def test_affinities_and_warp_equal_reference_on_signed_and_zero_features(radius):
    torch.manual_seed(radius)
    frame, previous, memory = torch.randn(3, 1, C, 4, 5).requires_grad_()
    frame = frame * (torch.rand(4, 5) > 0.2)
    weights = compute_affinities(frame, previous, radius)
    assert not weights.requires_grad
    arrays = [tensor[0].detach().numpy() for tensor in (frame, previous, memory)]
    for y, x in np.ndindex(4, 5):
        expected = list(compute_gamma(*arrays[:2], y, x, radius).values())
        np.testing.assert_allclose(weights[0, :, y, x], expected, atol=1e-5)
    warped = warp_memory(memory, weights, radius)[0].detach()
    np.testing.assert_allclose(warped, align_memory(*arrays, radius), atol=1e-5)


def test_warp_memory_follows_moving_feature():
    frame, previous, memory = torch.zeros(3, 1, C, 5, 5)
    previous[0, 0, 1, 1] = frame[0, 0, 2, 3] = 1
    memory[0, 1, 1, 1] = 7
    assert warp_memory(memory, compute_affinities(frame, previous, 2), 2)[0, 1, 2, 3] == 7
