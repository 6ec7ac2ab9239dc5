"""FlowNetSimple (Dosovitskiy et al. 2015), and warping features along its flow.

Shapes: N pairs of frames. A flow is (N, 2, h, w): x and y, from a frame to its reference.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmocc.models.necks import Features

_MEAN = (0.411, 0.432, 0.450)  # of RGB in 0 to 1, as FlowNet was trained
_DOWNSAMPLE_FACTOR = 2  # of the network's input, relative to the frame
_FLOW_SCALE = 5.0  # The last layer's unit, in flow cells.
_NEGATIVE_SLOPE = 0.1

# Each stage has stride 2. Entries are (width multiplier, kernel sizes).
_STAGES = [(1, [7]), (2, [5]), (4, [5, 3]), (8, [3, 3]), (8, [3, 3]), (16, [3, 3])]


class FlowNetSimple(nn.Module):
    """Estimates the optical flow between two frames, at an eighth of their resolution.

    Args:
        width: The channel count of the first layer. The paper uses 64.
        mmtrack_grid: See `warp_features`. Weights trained in MMTracking need it.
    """

    def __init__(self, *, width: int = 64, mmtrack_grid: bool = False) -> None:
        super().__init__()
        self.mmtrack_grid = mmtrack_grid
        self.stages = nn.ModuleList()
        channels = 6
        for multiplier, kernel_sizes in _STAGES:
            layers: list[nn.Module] = []
            for index, kernel in enumerate(kernel_sizes):
                conv = nn.Conv2d(
                    channels, multiplier * width, kernel, 1 if index else 2, kernel // 2
                )
                layers += [conv, nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True)]
                channels = multiplier * width
            self.stages.append(nn.Sequential(*layers))
        self.refinements = nn.ModuleList()
        for multiplier, (skip_multiplier, _) in zip((8, 4, 2, 1), _STAGES[-2:0:-1], strict=True):
            self.refinements.append(_RefinementBlock(channels, multiplier * width))
            channels = (skip_multiplier + multiplier) * width + 2
        self.predict = nn.Conv2d(channels, 2, 3, padding=1, bias=False)
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.kaiming_normal_(module.weight, _NEGATIVE_SLOPE)
        # Initialized to near-zero flow, so that heads trained on single frames stay valid.
        nn.init.normal_(self.predict.weight, std=1e-3)
        # The deepest maps are tiny, so reordering the weights on each call would dominate.
        self.to(memory_format=torch.channels_last)

    def create_thumbnails(self, images: Tensor, inputs: Tensor) -> Tensor:
        """Convert frames to the network's input.

        Args:
            images: RGB uint8 tensor of shape (N, H, W, 3).
            inputs: The detector's (N, 3, H', W') inputs, which give the padding and the device.

        Returns:
            Mean-subtracted tensor of shape (N, 3, H' / 2, W' / 2).
        """
        pixels = (images.to(inputs.device) / 255 - inputs.new_tensor(_MEAN)).permute(0, 3, 1, 2)
        bottom, right = inputs.shape[2] - pixels.shape[2], inputs.shape[3] - pixels.shape[3]
        return F.avg_pool2d(F.pad(pixels, [0, right, 0, bottom]), _DOWNSAMPLE_FACTOR)

    def forward(self, frames: Tensor, references: Tensor) -> Tensor:
        """Estimate the optical flow.

        Args:
            frames: Thumbnails of shape (N, 3, h, w).
            references: Thumbnails of the same shape.

        Returns:
            The flow from `frames` to `references`, in cells of the flow map.
        """
        x, skips = torch.cat([frames, references], 1), []
        for stage in self.stages:
            skips.append(x := stage(x))
        for refinement, skip in zip(self.refinements, skips[-2:0:-1], strict=True):
            x = refinement(x, skip)
        return self.predict(x) * _FLOW_SCALE

    def propagate_features(self, features: Features, *, source: Tensor, target: Tensor) -> Features:
        """Warp features from one frame to another.

        Args:
            features: The source frames' levels, of shape (N, C, H, W).
            source: The source frames' thumbnails.
            target: The target frames' thumbnails.

        Returns:
            The levels aligned with the target frames.
        """
        # Upsampling to the frame's size first smooths the flow, as in the published models.
        flow = _resize_flow(
            self(target, source).float(), [side * _DOWNSAMPLE_FACTOR for side in source.shape[2:]]
        )
        return tuple(
            warp_features(
                level, _resize_flow(flow, level.shape[2:]), mmtrack_grid=self.mmtrack_grid
            )
            for level in features
        )


class _RefinementBlock(nn.Module):
    """Upsamples features and their flow estimate by 2, and concatenates the encoder's map."""

    def __init__(self, channels: int, out_channels: int) -> None:
        super().__init__()
        self.features = nn.ConvTranspose2d(channels, out_channels, 4, 2, 1, bias=False)
        self.predict = nn.Conv2d(channels, 2, 3, padding=1, bias=False)
        self.flow = nn.ConvTranspose2d(2, 2, 4, 2, 1, bias=False)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        upsampled = F.leaky_relu(self.features(x), _NEGATIVE_SLOPE), self.flow(self.predict(x))
        height, width = skip.shape[2:]
        return torch.cat([skip, *(maps[..., :height, :width] for maps in upsampled)], 1)


def _resize_flow(flow: Tensor, size: list[int] | torch.Size) -> Tensor:
    """Resample a flow to (height, width) `size`, and rescale it to the new cells."""
    return F.interpolate(flow, size, mode="bilinear") * (size[1] / flow.shape[3])


def warp_features(features: Tensor, flow: Tensor, *, mmtrack_grid: bool = False) -> Tensor:
    """Sample `features` at p + flow(p) for each cell p, replicating the border.

    Args:
        features: Tensor of shape (N, C, H, W).
        flow: Tensor of shape (N, 2, H, W), in cells.
        mmtrack_grid: Normalize coordinates by the side length instead of the side length minus 1,
            as MMTracking does.

    Returns:
        Tensor of shape (N, C, H, W).
    """
    height, width = features.shape[2:]
    columns, rows = (torch.arange(side, device=flow.device) for side in (width, height))
    points = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], -1)
    points = points + flow.permute(0, 2, 3, 1)
    side_lengths = torch.stack([columns[-1], rows[-1]]) + 1
    grid = points / (side_lengths if mmtrack_grid else (side_lengths - 1).clamp(min=1)) * 2 - 1
    return F.grid_sample(features.to(grid), grid, padding_mode="border", align_corners=True)
