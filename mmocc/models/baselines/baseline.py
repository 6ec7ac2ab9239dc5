"""Base classes of the baselines. Images are RGB uint8 at the network's input size."""

from typing import Any

from mmdet.models import BaseDetector
from mmengine.structures import InstanceData
from torch import Tensor

from mmocc.models.detectors.video_detector import RowIndex, VideoDetector
from mmocc.models.necks import Features, State
from mmocc.models.trackers import ObjectMemory
from mmocc.structures.clips import ClipBatch


class Baseline(VideoDetector):
    """A detector that aggregates the features of other frames, without a recurrent memory.

    Args:
        settings: Those of VideoDetector, except `temporal`, `visibility` and an ObjectMemory.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if self.temporal or self.visibility or isinstance(self.tracker, ObjectMemory):
            raise ValueError(
                f"{type(self).__name__} takes no temporal neck, visibility head or ObjectMemory."
            )

    def bind_training_features(
        self, features: Features, rows: RowIndex, clips: ClipBatch, inputs: Tensor
    ) -> BaseDetector:
        """See VideoDetector. A stage with `train_memory=False` uses single-frame features."""
        if self.training and not self.train_memory:
            return super().bind_training_features(features, rows, clips, inputs)
        return self.bind_clip_features(features, rows, clips, inputs)

    def bind_clip_features(
        self, features: Features, rows: RowIndex, clips: ClipBatch, inputs: Tensor
    ) -> BaseDetector:
        """Aggregate each frame's features with those of the other frames of its clip.

        Args:
            features: Levels of shape (B * T, C, H, W).
            rows: Selects the labeled frames among the B * T.
            clips: B clips of T frames.
            inputs: The preprocessed frames, of shape (B * T, 3, H, W).

        Returns:
            A detector whose heads receive the aggregated features of the labeled frames.
        """
        raise NotImplementedError


class NonCausalBaseline(Baseline):
    """A baseline that needs later frames, and implements `predict_video`."""

    needs_future_frames = True

    def predict(self, images: Tensor, state: State) -> tuple[list[InstanceData], State]:
        """See VideoDetector. Each clip is treated as a complete video, so the state is empty."""
        return [result for clip in images for result in self.predict_video(iter(clip[:, None]))], {}
