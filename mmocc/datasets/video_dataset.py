"""The test data set: entire videos."""

from mmdet.registry import DATASETS
from torch.utils.data import Dataset

from mmocc.structures import Labels, Video


@DATASETS.register_module()
class VideoDataset(Dataset[Video]):
    """One sample for each video, so that ranks split by video. It decodes no frames.

    Args:
        labels: The videos. Those without a labeled frame are skipped.
    """

    def __init__(self, *, labels: Labels) -> None:
        self.videos = [video for video in labels.videos if len(video.frame_ids)]
        self.metainfo = {"classes": labels.classes}

    def __len__(self) -> int:
        return len(self.videos)

    def __getitem__(self, index: int) -> Video:
        return self.videos[index]
