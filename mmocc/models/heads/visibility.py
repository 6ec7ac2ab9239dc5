"""Predict the visible fraction of each detected object."""

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn
from torchvision.ops import roi_align

_POOL_SIZE = 3


@MODELS.register_module()
class VisibilityHead(nn.Module):
    """Predicts a box's visibility from detached single-frame features.

    Args:
        channels: The channel count of the features.
        stride: The stride of the features in input pixels.
        width: The size of the hidden layer.
    """

    is_trained: Tensor

    def __init__(self, *, channels: int, stride: int, width: int = 64) -> None:
        super().__init__()
        self.stride = stride
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.LayerNorm(channels * _POOL_SIZE**2),
            nn.Linear(channels * _POOL_SIZE**2, width),
            nn.ReLU(),
            nn.Linear(width, 1),
        )
        # Stays False if no label has a visibility, and the model then outputs none.
        self.register_buffer("is_trained", torch.tensor(False))

    def forward(self, features: Tensor, boxes: list[Tensor]) -> Tensor:
        """Compute visibility logits.

        Args:
            features: Tensor of shape (N, C, H, W).
            boxes: One (K_i, 4) tensor for each of the N frames, as x1, y1, x2, y2 in input pixels.

        Returns:
            The (K,) logits of all boxes, in order.
        """
        maps = features.detach().float()  # torchvision 0.16 has no bfloat16 RoIAlign on CPU.
        pooled = roi_align(maps, boxes, _POOL_SIZE, 1 / self.stride, 2, aligned=True)
        return self.layers(pooled.to(features.dtype))[:, 0]

    def loss(self, features: Tensor, boxes: list[Tensor], visibility: Tensor) -> Tensor:
        """Compute the binary cross-entropy.

        Args:
            features: As in `forward`.
            boxes: As in `forward`.
            visibility: (K,) targets from 0 to 1. NaN targets are excluded.

        Returns:
            The scalar mean loss.
        """
        has_target = ~visibility.isnan()
        self.is_trained |= has_target.any()
        losses = F.binary_cross_entropy_with_logits(
            self(features, boxes), visibility.nan_to_num(), reduction="none"
        )
        return (losses * has_target).sum() / has_target.sum().clamp(min=1)
