"""An MMDetection detector with a temporal neck between its features and its heads.

Shapes: B videos of T frames; images are RGB uint8 (B, T, H, W, 3) at the network's input size.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.structures import InstanceData
from torch import Tensor

from mmocc.inference.chunked_seq_nms import ChunkedSeqNMS
from mmocc.models.backbones.pretrained import load_backbone
from mmocc.models.detectors.data_samples import create_labeled_sample, predict_instances
from mmocc.models.detectors.inference_optimization import optimize_backbone, optimize_proposal_nms
from mmocc.models.detectors.preprocessing import normalize_images
from mmocc.models.heads.visibility import VisibilityHead
from mmocc.models.necks import BidirectionalNeck, Features, State, TemporalNeck
from mmocc.models.trackers import ObjectMemory
from mmocc.models.trackers.memory_rollout import RolloutState, compute_rollout_losses
from mmocc.structures.clips import ClipBatch
from mmocc.tracking.interface import FrameTracker
from mmocc.tracking.tracker_factory import DEFAULT_TRACKER_TYPE

Losses = dict[str, Any]
Settings = dict[str, Any]
type RowIndex = slice | np.ndarray  # Selects frames on the first axis of a tensor.
# Carried without gradients between the windows of a training clip. It starts as an empty dict.
type WindowState = State | RolloutState


@MODELS.register_module()
class VideoDetector(BaseModel):
    """With `temporal=None`, its losses and predictions equal the wrapped detector's.

    It holds the tracker, so that one checkpoint has both, but `predict` does not run it:
    `create_pipeline` composes the two.

    Args:
        detector: Any one-stage or two-stage MMDetection detector.
        size: Frames are resized to fit these two side lengths, in either orientation.
        temporal: The temporal neck.
        visibility: A head that predicts each detection's visible fraction.
        tracker: The tracker. Its `type` is KalmanTracker by default, or ObjectMemory.
        seq_nms: Settings of Seq-NMS, which then replaces the detector's NMS.
        backbone_weights: A Hugging Face repository or a safetensors file to start training from.
        classes: The class names.
    """

    resizes_frames = False  # Whether `predict` takes source frames and resizes them itself.
    key_interval = 1  # The period of its most expensive frames.

    def __init__(
        self,
        *,
        detector: Settings,
        size: Sequence[int],
        temporal: Settings | None = None,
        visibility: Settings | None = None,
        tracker: Settings | None = None,
        seq_nms: Settings | None = None,
        backbone_weights: str | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.seq_nms = None if seq_nms is None else ChunkedSeqNMS(**seq_nms)
        detector = self.seq_nms.disable_detector_nms(detector) if self.seq_nms else detector
        self.detector = MODELS.build(
            ConfigDict({"data_preprocessor": {"type": "DetDataPreprocessor"}, **detector})
        )
        self.temporal: TemporalNeck | None = MODELS.build(temporal) if temporal else None
        self.visibility: VisibilityHead | None = MODELS.build(visibility) if visibility else None
        self.size, self.classes, self.backbone_weights = (
            tuple(size),
            tuple(classes),
            backbone_weights,
        )
        self.tracker_config = {"type": DEFAULT_TRACKER_TYPE, **(tracker or {})}
        is_trainable = issubclass(MODELS.get(self.tracker_config["type"]) or object, ObjectMemory)
        if is_trainable and (temporal or not self.causal):
            raise ValueError("ObjectMemory needs a causal detector with temporal=None.")
        self.tracker: FrameTracker = MODELS.build(
            self.tracker_config | ({"num_classes": max(len(classes), 1)} if is_trainable else {})
        )
        self.train_memory = True  # A training stage sets False to train the frame detector alone.

    @property
    def needs_future_frames(self) -> bool:
        """Whether a video must go through `predict_video` instead of `predict`."""
        return self.temporal is not None and not self.temporal.causal

    @property
    def causal(self) -> bool:
        """Whether a frame's final detections are independent of later frames."""
        return self.seq_nms is None and not self.needs_future_frames

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return next(self.parameters()).device

    def init_weights(self) -> None:
        """Initialize the detector, and load `backbone_weights` if set."""
        if self.backbone_weights is not None:
            self.detector.backbone.init_cfg = None  # MMDetection's configs name a download there.
        self.detector.init_weights()
        if self.backbone_weights is not None:
            load_backbone(self.detector.backbone, self.backbone_weights)

    def set_input_size(self, size: tuple[int, int]) -> None:
        """Resize frames to fit (height, width) `size` from now on."""
        self.size = size

    def optimize_for_inference(self, amp: bool = False) -> None:
        """Fold batch norms and, with `amp`, use a 16-bit backbone. It cannot train afterward."""
        optimize_backbone(getattr(self.detector, "backbone", None), amp)
        optimize_proposal_nms(getattr(self.detector, "rpn_head", None))

    def preprocess(self, images: Tensor) -> Tensor:
        """Normalize and pad frames, on the model's device.

        Args:
            images: RGB uint8 tensor of shape (N, H, W, 3).

        Returns:
            Inputs of shape (N, 3, H', W').
        """
        return normalize_images(images.to(self.device), self.detector.data_preprocessor)

    def extract_features(self, images: Tensor) -> tuple[Tensor, Features]:
        """Compute single-frame features.

        Args:
            images: RGB uint8 tensor of shape (N, H, W, 3).

        Returns:
            The inputs from `preprocess`, and their feature levels.
        """
        inputs = self.preprocess(images)
        return inputs, tuple(self.detector.extract_feat(inputs))

    def apply_temporal_neck(
        self, features: Features, video_count: int, state: State
    ) -> tuple[Features, State]:
        """Run the temporal neck, if it is enabled.

        Args:
            features: Levels of shape (B * T, C, H, W).
            video_count: B.
            state: The neck's previous state.

        Returns:
            Levels of the same shapes, and the next state.
        """
        if self.temporal is None or (self.training and not self.train_memory):
            return features, state
        clips = tuple(level.unflatten(0, (video_count, -1)) for level in features)
        levels, state = self.temporal(clips, state)
        return tuple(level.flatten(0, 1) for level in levels), state

    def bind_features(self, features: Features) -> BaseDetector:
        """Return a shallow copy of the wrapped detector whose `extract_feat` gives `features`."""
        detector = copy.copy(self.detector)
        detector.extract_feat = lambda inputs: features
        return detector

    def bind_training_features(
        self, features: Features, rows: RowIndex, clips: ClipBatch, inputs: Tensor
    ) -> BaseDetector:
        """As `bind_features`, for the labeled `rows` of the clips' B * T frames."""
        return self.bind_features(tuple(level[rows] for level in features))

    def forward(self, clips: ClipBatch, state: WindowState) -> tuple[Losses, WindowState]:
        """As `loss`. DistributedDataParallel must enter the training pass through `forward`."""
        return self.loss(clips, state)

    def loss(self, clips: ClipBatch, state: Any) -> tuple[Losses, WindowState]:
        """Compute the losses of one window of clips.

        A trainable tracker and the detector train in separate stages, chosen by `train_memory`.

        Args:
            clips: B clips of T frames.
            state: The previous window's WindowState.

        Returns:
            The losses by name, and the state for the next window.
        """
        if self.train_memory and isinstance(self.tracker, ObjectMemory):
            with torch.autocast(self.device.type, enabled=False):  # Boxes need float32.
                return compute_rollout_losses(self.tracker, clips, state or None)
        if not clips.labeled.any():
            # The heads must still run, since some of them synchronize with the other ranks.
            losses, state = self.loss(replace(clips, labeled=~clips.labeled), state)
            return {"loss_unlabeled": self.parse_losses(losses)[0] * 0}, state
        inputs, frame_features = self.extract_features(torch.from_numpy(clips.images).flatten(0, 1))
        features, state = self.apply_temporal_neck(frame_features, len(clips), state)
        samples = [
            create_labeled_sample(
                clips.shapes[clip], inputs, clips.objects[clip][clips.objects[clip].frames == frame]
            )
            for clip, frame in np.argwhere(clips.labeled)
        ]
        rows: RowIndex = slice(None) if clips.labeled.all() else np.flatnonzero(clips.labeled)
        detector = self.bind_training_features(features, rows, clips, inputs)
        losses = detector.loss(inputs[rows], samples)
        if self.visibility is not None:
            losses["loss_visibility"] = self.visibility.loss(
                frame_features[0][rows],
                [sample.gt_instances.bboxes for sample in samples],
                torch.cat([sample.gt_instances.visibility for sample in samples]),
            )
        return losses, {name: tensor.detach() for name, tensor in state.items()}

    def predict(self, images: Tensor, state: State) -> tuple[list[InstanceData], State]:
        """Detect objects in consecutive frames.

        Args:
            images: RGB uint8 tensor of shape (B, T, H, W, 3).
            state: The previous call's state, or an empty dict at the start of the videos.

        Returns:
            B * T results in video-major order, in the pixels of `images`, and the next state.
        """
        inputs, frame_features = self.extract_features(images.flatten(0, 1))
        features, state = self.apply_temporal_neck(frame_features, len(images), state)
        return self._predict_from_features(
            inputs, frame_features, features, images.shape[2:4]
        ), state

    def predict_video(self, frames: Iterator[Tensor]) -> Iterator[InstanceData]:
        """Detect objects in a whole video, if `needs_future_frames`.

        Args:
            frames: One or more RGB uint8 tensors of shape (1, H, W, 3).

        Returns:
            One result for each frame. Its `memory` metainfo is the neck's first output level.
        """
        assert isinstance(self.temporal, BidirectionalNeck)
        first = next(frames)
        inputs = self.preprocess(first)  # The heads use only its shape, which all frames share.
        extracted = (self.extract_features(frame)[1] for frame in chain([first], frames))
        for frame_features, features in self.temporal.process_video(extracted):
            (result,) = self._predict_from_features(
                inputs, frame_features, features, first.shape[1:3]
            )
            result.set_metainfo({"memory": features[0]})
            yield result

    def _predict_from_features(
        self, inputs: Tensor, frame_features: Features, features: Features, shape: Sequence[int]
    ) -> list[InstanceData]:
        results = predict_instances(self.bind_features(features), inputs, shape)
        if self.visibility is not None and self.visibility.is_trained:
            logits = self.visibility(frame_features[0], [result.bboxes for result in results])
            parts = logits.sigmoid().split([len(result) for result in results])
            for result, visibility in zip(results, parts, strict=True):
                result.visibility = visibility
        return results
