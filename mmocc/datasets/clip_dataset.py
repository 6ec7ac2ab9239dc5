"""The training data set: short frame sequences with their labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import DATASETS, TRANSFORMS
from torch.utils.data import Dataset

from mmocc.datasets.frame_cache import FrameCache
from mmocc.structures import Labels, Objects
from mmocc.structures.clips import Clip, ClipBatch


class ClipIndex(NamedTuple):
    """Fully determines a sample, so that it is the same in any worker, rank or resumed run."""

    video: int  # An index into ClipDataset.videos.
    frames: tuple[int, ...]  # Ascending; the last is repeated to pad a short video.
    seed: tuple[int, ...]


@DATASETS.register_module()
class ClipDataset(Dataset[Clip]):
    """Clips decoded directly from the labeled videos, indexed by ClipIndex.

    Args:
        labels: The videos and their labels.
        size: Frames are resized to fit these two side lengths, in either orientation.
        pipeline: Configs of the clip transforms, in order.
        cache_gb: GiB of resized frames that each loader worker caches for overlapping clips.
    """

    def __init__(
        self,
        *,
        labels: Labels,
        size: Sequence[int],
        pipeline: Sequence[dict[str, Any]] = (),
        cache_gb: float = 2.0,
    ) -> None:
        self.videos = labels.videos
        self.metainfo = {"classes": labels.classes}
        self.pipeline: list[Callable[[Clip, np.random.Generator], Clip]] = [
            TRANSFORMS.build(transform_config) for transform_config in pipeline
        ]
        self.cache = FrameCache(labels.videos, size=size, max_bytes=int(cache_gb * 2**30))

    def __len__(self) -> int:
        return sum(len(video.frame_ids) for video in self.videos)

    def __getitem__(self, index: ClipIndex) -> Clip:
        video = self.videos[index.video]
        images, scales = zip(*self.cache.read_frames(index.video, index.frames), strict=True)
        labeled = np.isin(index.frames, video.frame_ids)
        labeled[1:] &= np.diff(index.frames) > 0
        frame_objects = [video.get_objects(frame) for frame in index.frames]
        objects = Objects.concatenate(frame_objects)
        frames = np.repeat(np.arange(len(frame_objects)), list(map(len, frame_objects)))
        objects = replace(objects, boxes=objects.boxes * scales[0], frames=frames)
        clip = Clip(np.stack(images), objects, labeled)
        rng = np.random.default_rng(index.seed)
        for transform in self.pipeline:
            clip = transform(clip, rng)
        return clip


def collate_clips(clips: Sequence[Clip]) -> ClipBatch:
    """Batch clips, padding their frames with zeros at the bottom and right.

    Args:
        clips: B clips of T frames each.

    Returns:
        A batch with images of shape (B, T, max H, max W, 3).
    """
    shapes = tuple((clip.images.shape[1], clip.images.shape[2]) for clip in clips)
    height, width = np.max(shapes, axis=0)
    images = np.zeros((len(clips), len(clips[0].images), height, width, 3), np.uint8)
    for padded, clip, shape in zip(images, clips, shapes, strict=True):
        padded[:, : shape[0], : shape[1]] = clip.images
    labeled = np.stack([clip.labeled for clip in clips])
    return ClipBatch(images, shapes, tuple(clip.objects for clip in clips), labeled)
