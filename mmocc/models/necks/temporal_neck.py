"""Base classes and initializers of the temporal necks.

Shapes: B videos of T frames; a feature level is (B, C, H, W).
"""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Features = tuple[Tensor, ...]  # one tensor for each level
State = dict[str, Tensor]  # owned by the caller; empty before a video's first frame

# Memory values below this are flushed to zero, because denormal floats are slow on a CPU.
_FLUSH_THRESHOLD = 1e-20


class TemporalNeck(nn.Module, ABC):
    """Mixes feature maps over time, with a state that the caller owns."""

    causal = True  # Whether a frame's output is independent of later frames.

    @abstractmethod
    def step(self, features: Features, state: State) -> tuple[Features, State]:
        """Advance by one frame.

        Args:
            features: Levels of shape (B, C, H, W).
            state: The previous call's state, which is not modified.

        Returns:
            Output levels of the same shapes, and the next state.
        """

    def forward(self, features: Features, state: State) -> tuple[Features, State]:
        """As `step`, over a clip whose levels have shape (B, T, C, H, W)."""
        outputs = []
        for frame in zip(*(level.unbind(1) for level in features), strict=True):
            output, state = self.step(frame, state)
            outputs.append(output)
        return tuple(_stack_frames(level) for level in zip(*outputs, strict=True)), state


def _stack_frames(frames: tuple[Tensor, ...]) -> Tensor:
    """Stack T tensors of shape (B, C, H, W) into a channels-last (B, T, C, H, W) tensor."""
    return torch.stack([frame.permute(0, 2, 3, 1) for frame in frames], 1).permute(0, 1, 4, 2, 3)


class RecurrentNeck(TemporalNeck):
    """A neck with a memory of each level's shape. Levels share their weights."""

    @abstractmethod
    def update(self, frame: Tensor, past: State) -> State:
        """Advance one feature level by one frame.

        Args:
            frame: Non-negative features of shape (B, C, H, W).
            past: The level's previous state. Its `memory` starts as zeros.

        Returns:
            The level's next state. Its `memory`, of shape (B, C, H, W), is also the output.
        """

    def step(self, features: Features, state: State) -> tuple[Features, State]:
        """See TemporalNeck. A state key is the level's index, a dot, and a key of `update`."""
        outputs, next_state = [], {}
        for level_index, level in enumerate(features):
            prefix = f"{level_index}."
            past = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            # The cells assume rectified features. An FPN's negative part bypasses them.
            frame = level.relu()
            level_state = self.update(frame, past or {"memory": torch.zeros_like(frame)})
            level_state["memory"] = F.hardshrink(level_state["memory"], _FLUSH_THRESHOLD)
            outputs.append(level_state["memory"] + (level - frame))
            next_state.update({prefix + key: value for key, value in level_state.items()})
        return tuple(outputs), next_state


def create_conv3x3(channels: int, *, expansion: int = 1, bias: bool = True) -> nn.Conv2d:
    """Create a 3x3 convolution whose initial output is small relative to its input.

    Args:
        channels: The input channel count.
        expansion: The ratio of output channels to input channels.
        bias: Whether to add a bias, initialized to zero.

    Returns:
        A convolution that preserves the spatial size.
    """
    conv = nn.Conv2d(channels, expansion * channels, 3, padding=1, bias=bias)
    nn.init.normal_(conv.weight, std=0.05 / (9 * channels) ** 0.5)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)
    return conv


@torch.no_grad()
def add_identity(weight: Tensor) -> None:
    """Add the identity mapping to a (C, C, 3, 3) kernel, in place."""
    weight[:, :, 1, 1] += torch.eye(len(weight))
