"""The order of training clips, and their assignment to ranks."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from mmocc.datasets.clip_dataset import ClipDataset, ClipIndex
from mmocc.io.video.labeled_frames import get_readable_frame_indices
from mmocc.utils.errors import InputError


@DATA_SAMPLERS.register_module()
class VIDSequenceSampler(Sampler[ClipIndex]):
    """An infinite sequence of clips.

    An epoch has one clip around each labeled frame, shuffled by the seed and the epoch. Ranks take
    clips round-robin, so two ranks get the same clips as one rank with twice the batch size.

    Args:
        dataset: The data set to index.
        clip_length: Frames per clip.
        stride: The frame interval within a clip, or several to sample from.
        seed: The random seed, equal on all ranks.
        start: The number of this rank's clips to skip.
    """

    def __init__(
        self,
        dataset: ClipDataset,
        *,
        clip_length: int = 1,
        stride: int | Sequence[int] = 1,
        seed: int = 0,
        start: int = 0,
    ) -> None:
        self.strides = np.atleast_1d(stride)
        if clip_length < 1 or self.strides.min() < 1:
            raise InputError(f"clip_length {clip_length} and stride {stride} must be 1 or more.")
        self.videos, self.seed, self.start = dataset.videos, seed, start
        self.rank, self.world_size = get_dist_info()
        self.readable_frames = [get_readable_frame_indices(video) for video in self.videos]
        self.clip_length = min(clip_length, max(map(len, self.readable_frames)))
        self.video_offsets = np.cumsum([0] + [len(video.frame_ids) for video in self.videos])

    def __len__(self) -> int:
        return -(-int(self.video_offsets[-1]) // self.world_size)

    def __iter__(self) -> Iterator[ClipIndex]:
        epoch_length, shuffled_epoch = int(self.video_offsets[-1]), None
        for position in count(self.start * self.world_size + self.rank, self.world_size):
            epoch, offset = divmod(position, epoch_length)
            if epoch != shuffled_epoch:
                order = np.random.default_rng((self.seed, epoch)).permutation(epoch_length)
                shuffled_epoch = epoch
            yield self._sample_clip(int(order[offset]), (self.seed, epoch, offset))

    def _sample_clip(self, anchor: int, seed: tuple[int, ...]) -> ClipIndex:
        """Sample a clip containing `anchor`, an index into the labeled frames of all videos."""
        video = int(np.searchsorted(self.video_offsets, anchor, side="right")) - 1
        readable_frames = self.readable_frames[video]
        anchor_position = int(
            np.searchsorted(
                readable_frames, self.videos[video].frame_ids[anchor - self.video_offsets[video]]
            )
        )
        rng = np.random.default_rng((*seed, 1))
        max_stride = max((len(readable_frames) - 1) // max(self.clip_length - 1, 1), 1)
        stride = min(int(rng.choice(self.strides)), max_stride)
        strided_frames = readable_frames[anchor_position % stride :: stride]
        clip_start = anchor_position // stride - int(rng.integers(self.clip_length))
        clip_start = max(min(clip_start, len(strided_frames) - self.clip_length), 0)
        frames = strided_frames[
            np.minimum(clip_start + np.arange(self.clip_length), len(strided_frames) - 1)
        ]
        return ClipIndex(video, tuple(frames.tolist()), (*seed, 2))
