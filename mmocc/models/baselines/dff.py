"""Deep Feature Flow (Zhu et al., CVPR 2017).

Shapes: B videos of T frames.
"""

from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from mmocc.models.baselines.baseline import Baseline
from mmocc.models.baselines.flow import FlowNetSimple
from mmocc.models.detectors.data_samples import predict_instances
from mmocc.models.detectors.video_detector import RowIndex, Settings
from mmocc.models.necks import Features, State
from mmocc.structures.clips import ClipBatch


@MODELS.register_module()
class DFF(Baseline):
    """Runs the backbone on key frames only, and warps their features by optical flow.

    Args:
        flow: Settings of FlowNetSimple.
        key_interval: The number of frames from one key frame to the next.
        settings: Those of Baseline.
    """

    def __init__(
        self, *, flow: Settings | None = None, key_interval: int = 10, **settings: Any
    ) -> None:
        if key_interval < 1:
            raise ValueError(f"key_interval must be 1 or more, not {key_interval}.")
        super().__init__(**settings)
        self.flow, self.key_interval = FlowNetSimple(**flow or {}), key_interval

    def bind_clip_features(
        self, features: Features, rows: RowIndex, clips: ClipBatch, inputs: Tensor
    ) -> BaseDetector:
        """See Baseline. Each clip's first frame is its key frame."""
        indices = torch.arange(len(inputs), device=inputs.device)
        non_key_indices = indices[indices % clips.length > 0]
        if len(non_key_indices):
            key_indices = non_key_indices - non_key_indices % clips.length
            thumbnails = self.flow.create_thumbnails(
                torch.from_numpy(clips.images).flatten(0, 1), inputs
            )
            warped_levels = self.flow.propagate_features(
                tuple(level[key_indices] for level in features),
                source=thumbnails[key_indices],
                target=thumbnails[non_key_indices],
            )
            features = tuple(
                level.index_copy(0, non_key_indices, warped.to(level))
                for level, warped in zip(features, warped_levels, strict=True)
            )
        return self.bind_features(tuple(level[rows] for level in features))

    def predict(self, images: Tensor, state: State) -> tuple[list[InstanceData], State]:
        """See VideoDetector. The state holds the last key frame's features and thumbnail."""
        frame_results = []
        for frame in images.unbind(1):
            inputs, thumbnails = self.preprocess_inputs(frame)
            if not state or state["key_age"] + 1 >= self.key_interval:
                features, state = self.encode_key_frame(inputs, thumbnails)
                state["key_age"] = torch.tensor(0)
            else:
                features, state = (
                    self.warp_key_features(thumbnails, state),
                    {**state, "key_age": state["key_age"] + 1},
                )
            frame_results.append(
                predict_instances(self.bind_features(features), inputs, frame.shape[1:3])
            )
        return [result for video in zip(*frame_results, strict=True) for result in video], state

    def preprocess_inputs(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Prepare frames for both networks.

        Args:
            frames: RGB uint8 tensor of shape (N, H, W, 3).

        Returns:
            The backbone's (N, 3, H', W') inputs and the flow network's (N, 3, h, w) thumbnails.
        """
        inputs = self.preprocess(frames)
        return inputs, self.flow.create_thumbnails(frames, inputs)

    def encode_key_frame(self, inputs: Tensor, thumbnails: Tensor) -> tuple[Features, State]:
        """Run the backbone on a key frame.

        Args:
            inputs: Backbone inputs of shape (N, 3, H, W).
            thumbnails: Flow network inputs of shape (N, 3, H / 2, W / 2).

        Returns:
            The feature levels, and the state that `warp_key_features` takes.
        """
        features = tuple(self.detector.extract_feat(inputs))
        levels = {f"{index}.key": level for index, level in enumerate(features)}
        return features, {**levels, "thumbnail": thumbnails}

    def warp_key_features(self, thumbnails: Tensor, state: State) -> Features:
        """Warp the key frame's features to other frames.

        Args:
            thumbnails: The target frames, of shape (N, 3, h, w).
            state: The key frame's features and thumbnail.

        Returns:
            Levels of shape (N, C, H, W).
        """
        key_levels = tuple(level for name, level in state.items() if name.endswith(".key"))
        return self.flow.propagate_features(
            key_levels, source=state["thumbnail"], target=thumbnails
        )
