"""A forward and a backward recurrent neck, fused by a 1x1 convolution."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmocc.models.necks.temporal_neck import Features, State, TemporalNeck


@MODELS.register_module()
class BidirectionalNeck(TemporalNeck):
    """Runs a neck forward (`past`) and backward (`future`) in time, with separate weights.

    Only the forward state is carried between calls.

    Args:
        direction: The config of the neck for each direction.
        lookahead: `process_video` splits a video into blocks of this many frames, and starts each
            block's backward pass at the end of the next block.
    """

    causal = False

    def __init__(self, *, direction: dict[str, Any], lookahead: int = 32) -> None:
        super().__init__()
        if lookahead < 1:
            raise ValueError(f"lookahead must be 1 or more, not {lookahead}.")
        self.lookahead, channels = lookahead, direction["channels"]
        self.past: TemporalNeck = MODELS.build(direction)
        self.future: TemporalNeck = MODELS.build(direction)
        self.join = nn.Conv2d(2 * channels, channels, 1, bias=False)
        # Initialized to the mean of the two directions, so that trained heads stay valid.
        self.join.weight.data[:, :, 0, 0] = torch.eye(channels).repeat(1, 2) / 2

    def step(self, features: Features, state: State) -> tuple[Features, State]:
        """See TemporalNeck. The frame is treated as the last of its video."""
        past, state = self.past.step(features, state)
        return self._fuse_directions(past, self.future.step(features, {})[0]), state

    def forward(self, features: Features, state: State) -> tuple[Features, State]:
        """See TemporalNeck. The backward pass starts at the clip's last frame."""
        past, state = self.past(features, state)
        future, _ = self.future(tuple(level.flip(1) for level in features), {})
        fused = self._fuse_directions(
            (level.flatten(0, 1) for level in past),
            (level.flip(1).flatten(0, 1) for level in future),
        )
        return tuple(level.unflatten(0, features[0].shape[:2]) for level in fused), state

    def process_video(self, frames: Iterable[Features]) -> Iterator[tuple[Features, Features]]:
        """Process a video of any length, buffering at most 2 * `lookahead` frames.

        Args:
            frames: Each frame's levels, of shape (1, C, H, W).

        Returns:
            Each frame's input and output levels. The output equals that of `forward` on a clip
            from the video's first frame to the end of the next block.
        """
        blocks = batched(frames, self.lookahead)
        state: State = {}
        block = next(blocks, ())
        while block:
            next_block = next(blocks, ())
            backward_state: State = {}
            backward_outputs: deque[Features] = deque(
                maxlen=len(block)
            )  # Drops those of `next_block`.
            for frame in reversed(block + next_block):
                future, backward_state = self.future.step(frame, backward_state)
                backward_outputs.append(future)
            for frame in block:
                past, state = self.past.step(frame, state)
                yield frame, self._fuse_directions(past, backward_outputs.pop())
            block = next_block

    def _fuse_directions(self, past: Iterable[Tensor], future: Iterable[Tensor]) -> Features:
        return tuple(self.join(torch.cat(pair, 1)) for pair in zip(past, future, strict=True))
