"""Learned alignment: an STMM at the top of a feature pyramid (section 4.6)."""

import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmocc.models.necks.stmm import STMMNeck
from mmocc.models.necks.temporal_neck import State, add_identity, create_conv3x3


def downsample_features(maps: Tensor) -> Tensor:
    """Max-pool by a factor of 2.

    Args:
        maps: Non-negative features of shape (B, C, H, W).

    Returns:
        Shape (B, C, H // 2, W // 2), except that a dimension of 1 stays 1.
    """
    # No `if`: tracing would record one branch for all frame sizes.
    bottom, right = (1 // side for side in maps.shape[2:])
    return F.max_pool2d(F.pad(maps, [0, right, 0, bottom]), 2)


def upsample_features(maps: Tensor, target: Tensor) -> Tensor:
    """Upsample bilinearly by a factor of 2, then crop or zero-pad.

    Args:
        maps: Features of shape (B, C, H, W).
        target: A tensor of shape (B, C, H', W'), which gives the output size.

    Returns:
        Shape (B, C, H', W').
    """
    maps = F.interpolate(maps, scale_factor=2, mode="bilinear")
    # OpenVINO has no negative padding.
    maps = maps[:, :, : target.shape[2], : target.shape[3]]
    return F.pad(maps, [0, target.shape[3] - maps.shape[3], 0, target.shape[2] - maps.shape[2]])


@MODELS.register_module()
class PyramidAlignNeck(STMMNeck):
    """An STMM on downsampled features, followed by a decoder with skip connections.

    Args:
        channels: The channel count of the features.
        levels: The number of resolutions, including the full one: 3 runs the cell at a quarter.
        memory_gain: The initial output is the input plus this multiple of the cell's output.
            At 0, trained heads stay exactly valid, but the cell receives no gradient.
    """

    def __init__(self, *, channels: int, levels: int = 3, memory_gain: float = 0.25) -> None:
        super().__init__(channels=channels)
        skip_convs = [create_conv3x3(channels) for _ in range(levels - 1)]  # fine to coarse
        up_convs = [create_conv3x3(channels, bias=False) for _ in range(levels - 1)]
        for conv in skip_convs[:1] + up_convs:
            add_identity(conv.weight)
        for conv in up_convs[:1]:
            conv.weight.data *= memory_gain
        self.skips, self.ups = nn.ModuleList(skip_convs), nn.ModuleList(up_convs)

    def update(self, frame: Tensor, past: State) -> State:
        """See RecurrentNeck."""
        pyramid, memory = [frame], past["memory"]
        for _ in self.skips:
            pyramid.append(downsample_features(pyramid[-1]))
            memory = downsample_features(memory)
        memory = self.cell(pyramid.pop(), memory)
        for skip_conv, up_conv, level in zip(
            self.skips[::-1], self.ups[::-1], pyramid[::-1], strict=True
        ):
            memory = (skip_conv(level) + up_conv(upsample_features(memory, level))).relu()
        return {"memory": memory}
