"""MatchTrans: warp the memory by the local feature affinity of two frames (eq. 4.9 and 4.10).

Shapes: maps are (B, C, H, W); D = (2 * radius + 1) ** 2 offsets, in row-major order.
"""

from collections.abc import Iterator
from itertools import product

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmocc.models.necks.stmm import STMMNeck
from mmocc.models.necks.temporal_neck import State


def _iterate_shifts(maps: Tensor, radius: int) -> Iterator[Tensor]:
    """Yield the D shifted views of one zero-padded copy of `maps`."""
    height, width = maps.shape[2:]
    padded = F.pad(maps, [radius] * 4)
    for row, column in product(range(2 * radius + 1), repeat=2):
        yield padded[:, :, row : row + height, column : column + width]


@torch.no_grad()
def compute_affinities(frame: Tensor, previous: Tensor, radius: int) -> Tensor:
    """Compute the affinity of each cell to its neighborhood in the previous frame (eq. 4.9).

    Args:
        frame: The current features.
        previous: The previous frame's features.
        radius: The neighborhood's radius in cells.

    Returns:
        Weights of shape (B, D, H, W) that sum to 1 over D. A cell with no positive cosine has
        weight 1 at offset zero.
    """
    frame, previous = F.normalize(frame.float(), dim=1), F.normalize(previous.float(), dim=1)
    cosines = torch.stack(
        [(frame * neighbor).sum(1) for neighbor in _iterate_shifts(previous, radius)], 1
    ).relu()
    total = cosines.sum(1, keepdim=True)
    offsets = torch.arange(cosines.shape[1], device=frame.device).view(-1, 1, 1)
    identity_weights = (offsets == len(offsets) // 2).float()
    return torch.where(total < 1e-7, identity_weights, cosines / total.clamp(min=1e-7))


def warp_memory(memory: Tensor, weights: Tensor, radius: int) -> Tensor:
    """Resample the memory with the weights of `compute_affinities` (eq. 4.10).

    Args:
        memory: Tensor of shape (B, C, H, W).
        weights: Tensor of shape (B, D, H, W).
        radius: The neighborhood's radius in cells.

    Returns:
        The aligned memory, of shape (B, C, H, W).
    """
    warped = torch.zeros_like(memory)
    for weight, neighbor in zip(
        weights.split(1, dim=1), _iterate_shifts(memory, radius), strict=True
    ):
        warped = torch.addcmul(warped, weight.to(memory.dtype), neighbor)
    return warped


@MODELS.register_module()
class MatchTransNeck(STMMNeck):
    """An STMM whose memory is aligned with each new frame.

    Args:
        channels: The channel count of the features.
        radius: The maximum displacement per frame, in cells.
    """

    def __init__(self, *, channels: int, radius: int = 2) -> None:
        super().__init__(channels=channels)
        self.radius = radius

    def update(self, frame: Tensor, past: State) -> State:
        """See RecurrentNeck. The state also holds the features as `frame`."""
        memory = past["memory"]
        if "frame" in past:
            memory = warp_memory(
                memory, compute_affinities(frame, past["frame"], self.radius), self.radius
            )
        return {"memory": self.cell(frame, memory), "frame": frame.detach()}
