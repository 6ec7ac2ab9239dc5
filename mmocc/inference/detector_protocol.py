"""The interface that a detector implements for VideoPipeline, whichever runtime is behind it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from mmocc.structures import Detections, FloatArray, Image

# One frame's detections, and the (h, w) L2 norm of the spatial memory if it was requested.
type DetectorOutput = tuple[Detections, FloatArray | None]


class Detector(Protocol):
    """Detects objects in the frames of a video. Subclass it to inherit the defaults."""

    classes: Sequence[str]
    size: Sequence[int]  # Frames are resized to fit these two side lengths, in either orientation.
    resizes_frames: bool = False  # Whether it takes source frames and resizes them itself.
    causal: bool = True  # Whether a frame's output is independent of later frames.
    has_memory_map: bool = False
    batch_pixel_count: int = 0  # The preferred number of input pixels in a batch.
    key_interval: int = 1  # The period of its most expensive frames.

    def detect_batches(
        self, batches: Iterator[list[Image]], *, memory: bool, memory_maps: bool
    ) -> Iterator[DetectorOutput]:
        """Process one video.

        Args:
            batches: Consecutive RGB uint8 frames of one shape (H, W, 3).
            memory: False resets the state on every frame.
            memory_maps: Whether to output memory maps. Each batch then has one frame.

        Returns:
            One output for each frame, with boxes in the pixels of the given frames.
        """


def compute_memory_map(memory: FloatArray, frame_shape: Sequence[int], pad_to: int) -> FloatArray:
    """Compute the L2 norm of a spatial memory, without the cells that lie on padding.

    Args:
        memory: Array of shape (C, h, w).
        frame_shape: The frame's (height, width) before padding.
        pad_to: The multiple that the frame's sides were padded to.

    Returns:
        Array of shape (h', w'), where h' <= h and w' <= w.
    """
    padded_shape = np.ceil(np.divide(frame_shape, pad_to)) * pad_to
    rows, columns = np.ceil(np.multiply(memory.shape[1:], frame_shape) / padded_shape).astype(int)
    return np.linalg.norm(memory[:, :rows, :columns], axis=0)
