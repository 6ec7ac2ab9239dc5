"""The spatio-temporal memory module (eq. 4.5 to 4.8)."""

import torch
from mmdet.registry import MODELS
from torch import Tensor

from mmocc.models.necks.gated_cell import GatedNeck


def normalize_gate(gate: Tensor) -> Tensor:
    """Map activations into [0, 1] with a ReLU followed by BN* (eq. 4.5).

    Args:
        gate: Activations of shape (B, C, H, W).

    Returns:
        Tensor of the same shape and dtype.
    """
    gate = gate.relu()
    # Per sample, so that a video's result does not depend on its batch.
    upper_bound = _compute_upper_bound(gate.detach().float())
    return (gate / upper_bound).clamp(max=1).to(gate.dtype)


def _compute_upper_bound(gate: Tensor) -> Tensor:
    """Return the mean plus three standard deviations of each sample's positive entries."""
    axes = (1, 2, 3)
    positive_mask = gate.sign()
    positive_count = positive_mask.sum(axes, keepdim=True).clamp(min=1)
    mean = gate.sum(axes, keepdim=True) / positive_count
    variance = (gate - mean * positive_mask).square().sum(axes, keepdim=True) / positive_count
    upper_bound = mean + 3 * variance.sqrt()
    return torch.where(upper_bound > 1e-12, upper_bound, torch.ones_like(upper_bound))


@MODELS.register_module()
class STMMNeck(GatedNeck):
    """BN* gates and a ReLU candidate, over features with `channels` channels."""

    def __init__(self, *, channels: int) -> None:
        super().__init__(channels, gate=normalize_gate, activation=torch.relu)
