"""A cache of decoded frames at the network's input size."""

import math
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from mmocc.io.video.labeled_frames import get_readable_frame_indices, read_frames
from mmocc.io.video.resizing import compute_resized_shape, resize_keep_ratio
from mmocc.io.video.seeking import get_video_index
from mmocc.structures import FloatArray, Image, Video

# The approximate number of frames decoded together; more if key frames are further apart.
_PREFETCH_BLOCK_LENGTH = 64


class FrameCache:
    """A least-recently-used cache that prefetches neighboring frames until it is full.

    Args:
        videos: The videos to read.
        size: Frames are resized to fit these two side lengths, in either orientation.
        max_bytes: The capacity.
    """

    def __init__(self, videos: Sequence[Video], *, size: Sequence[int], max_bytes: int) -> None:
        self.videos, self.size, self.max_bytes = videos, size, max_bytes
        self.entries: OrderedDict[tuple[int, int], tuple[Image, FloatArray]] = OrderedDict()
        self.used_bytes, self.is_full = 0, False

    def read_frames(
        self, video_index: int, frames: Sequence[int]
    ) -> list[tuple[Image, FloatArray]]:
        """Read frames, decoding those that are not cached.

        Args:
            video_index: An index into `videos`.
            frames: Frame indices.

        Returns:
            For each frame, the resized (H, W, 3) image and the (4,) factors that scale a source
            box to it.
        """
        if missing := {frame for frame in frames if (video_index, frame) not in self.entries}:
            self._decode_frames(video_index, sorted(missing))
        for frame in frames:
            self.entries.move_to_end((video_index, frame))
        requested = [self.entries[video_index, frame] for frame in frames]
        while self.used_bytes > self.max_bytes:
            self.used_bytes -= self.entries.popitem(last=False)[1][0].nbytes
            self.is_full = True
        return requested

    def _decode_frames(self, video_index: int, frames: list[int]) -> None:
        video = self.videos[video_index]
        if video.path is not None and video.path.is_file() and not self.is_full:
            # A seek decodes from the previous key frame, so prefetch blocks between key frames.
            readable, keys = get_readable_frame_indices(video), get_video_index(video.path).keys
            block_starts = keys[np.diff(keys // _PREFETCH_BLOCK_LENGTH, prepend=-1) > 0]
            is_in_requested_block = np.isin(
                block_starts.searchsorted(readable, "right"),
                block_starts.searchsorted(frames, "right"),
            )
            prefetch = [
                frame
                for frame in readable[is_in_requested_block].tolist()
                if (video_index, frame) not in self.entries
            ]
            shape = compute_resized_shape(video.height or 1, video.width or 1, self.size)
            free_frame_count = (self.max_bytes - self.used_bytes) // (3 * math.prod(shape))
            self.is_full = len(prefetch) > free_frame_count
            frames = sorted({*frames, *prefetch[:free_frame_count]})
        for frame, image in zip(frames, read_frames(video, frames), strict=True):
            self.entries[video_index, frame] = entry = resize_keep_ratio(image, self.size)
            self.used_bytes += entry[0].nbytes
