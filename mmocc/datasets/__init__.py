"""Data sets, samplers and transforms, registered in MMDetection's registries."""

import mmocc.compat  # noqa: F401  # Must precede the import of MMDetection.
from mmocc.datasets import occlusion_transforms, transforms
from mmocc.datasets.clip_dataset import ClipDataset, ClipIndex, collate_clips
from mmocc.datasets.sampler import VIDSequenceSampler
from mmocc.datasets.video_dataset import VideoDataset

__all__ = [
    "ClipDataset",
    "ClipIndex",
    "VIDSequenceSampler",
    "VideoDataset",
    "collate_clips",
    "occlusion_transforms",
    "transforms",
]
