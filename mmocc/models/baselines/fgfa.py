"""Flow-Guided Feature Aggregation (Zhu et al., ICCV 2017).

Shapes: N frames, each with R references; a level is (N, C, H, W).
"""

from collections import Counter
from collections.abc import Iterator
from itertools import batched, count, islice
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmocc.models.baselines.baseline import NonCausalBaseline
from mmocc.models.baselines.flow import FlowNetSimple
from mmocc.models.detectors.data_samples import predict_instances
from mmocc.models.detectors.video_detector import RowIndex, Settings
from mmocc.models.necks import Features
from mmocc.structures.clips import ClipBatch

_TRAINING_REFERENCE_COUNT = 2  # As in the paper. The softmax allows any count at test time.
_BATCH_PIXEL_COUNT = 2**21  # per batch of the flow network


class _EncodedFrame(NamedTuple):
    image: Tensor
    thumbnail: Tensor
    features: Features


@MODELS.register_module()
class FGFA(NonCausalBaseline):
    """Averages a frame's features with the flow-warped features of its neighbors.

    Args:
        channels: The channel count of the detector's features.
        flow: Settings of FlowNetSimple.
        radius: The number of reference frames on each side. The video is padded by repeating
            its first and last frames.
        settings: Those of Baseline.
    """

    def __init__(
        self, *, channels: int, flow: Settings | None = None, radius: int = 15, **settings: Any
    ) -> None:
        if radius < 0:
            raise ValueError(f"radius must be 0 or more, not {radius}.")
        super().__init__(**settings)
        self.flow, self.radius = FlowNetSimple(**flow or {}), radius
        self.embed = nn.Conv2d(channels, channels, 3, padding=1)

    def bind_clip_features(
        self, features: Features, rows: RowIndex, clips: ClipBatch, inputs: Tensor
    ) -> BaseDetector:
        """See Baseline. The references are randomly chosen frames of the clip."""
        length = clips.length
        thumbnails = self.flow.create_thumbnails(
            torch.from_numpy(clips.images).flatten(0, 1), inputs
        )
        indices = torch.arange(len(inputs))[rows]
        target_features = tuple(level[indices] for level in features)
        aligned, embeddings = [target_features], self._embed_features(target_features)
        similarities = [_compute_cosines(embeddings, embeddings)]
        for shift in (torch.randperm(length - 1)[:_TRAINING_REFERENCE_COUNT] + 1).tolist():
            reference_indices = indices - indices % length + (indices + shift) % length
            reference_features = tuple(level[reference_indices] for level in features)
            aligned.append(
                self.flow.propagate_features(
                    reference_features,
                    source=thumbnails[reference_indices],
                    target=thumbnails[indices],
                )
            )
            similarities.append(_compute_cosines(embeddings, self._embed_features(aligned[-1])))
        aggregated: list[Any] = []
        for level in range(len(target_features)):
            weights = torch.stack([cosines[level] for cosines in similarities]).softmax(0)
            aggregated.append(
                sum(weight * levels[level] for weight, levels in zip(weights, aligned, strict=True))
            )
        return self.bind_features(tuple(aggregated))

    def predict_video(self, frames: Iterator[Tensor]) -> Iterator[InstanceData]:
        """See VideoDetector. It buffers 2 * `radius` + 1 frames."""
        encoded_frames = enumerate(map(self._encode_frame, frames))
        window = dict(islice(encoded_frames, self.radius))
        for frame_index in count():
            window.update(islice(encoded_frames, 1))
            window.pop(frame_index - self.radius - 1, None)
            if frame_index not in window:
                return
            first, last = min(window), max(window)
            offsets = (offset for offset in range(-self.radius, self.radius + 1) if offset)
            repeat_counts = Counter(
                min(max(frame_index + offset, first), last) for offset in offsets
            )
            frame = window[frame_index]
            features = self._aggregate_features(
                frame, [(window[index], n) for index, n in repeat_counts.items()]
            )
            inputs = self.preprocess(frame.image)
            yield from predict_instances(
                self.bind_features(features), inputs, frame.image.shape[1:3]
            )

    def _encode_frame(self, image: Tensor) -> _EncodedFrame:
        inputs, features = self.extract_features(image)
        return _EncodedFrame(image, self.flow.create_thumbnails(image, inputs), features)

    def _embed_features(self, features: Features) -> Features:
        return tuple(F.normalize(self.embed(level), dim=1) for level in features)

    def _aggregate_features(
        self, frame: _EncodedFrame, references: list[tuple[_EncodedFrame, int]]
    ) -> Features:
        """Compute the softmax-weighted mean over (reference, repeat count) pairs incrementally.

        Cosines are at most 1, so their exponentials cannot overflow.
        """
        embeddings = self._embed_features(frame.features)
        weight_sums = [cosine.exp() for cosine in _compute_cosines(embeddings, embeddings)]
        feature_sums = [
            level * weight_sum
            for level, weight_sum in zip(frame.features, weight_sums, strict=True)
        ]
        batch_size = max(_BATCH_PIXEL_COUNT // frame.image[..., 0].numel(), 1)
        for batch in batched(references, batch_size):
            neighbors, repeat_counts = zip(*batch, strict=True)
            source = torch.cat([neighbor.thumbnail for neighbor in neighbors])
            reference_features = tuple(
                map(torch.cat, zip(*(neighbor.features for neighbor in neighbors), strict=True))
            )
            aligned = self.flow.propagate_features(
                reference_features, source=source, target=frame.thumbnail.expand_as(source)
            )
            aligned = tuple(x.contiguous(memory_format=torch.channels_last) for x in aligned)
            for level, cosine in enumerate(
                _compute_cosines(embeddings, self._embed_features(aligned))
            ):
                weights = cosine.exp() * cosine.new_tensor(repeat_counts).view(-1, 1, 1, 1)
                weight_sums[level] += weights.sum(0)
                for weight, warped in zip(weights, aligned[level], strict=True):
                    feature_sums[level].addcmul_(weight, warped)
        return tuple(
            feature_sum / weight_sum
            for feature_sum, weight_sum in zip(feature_sums, weight_sums, strict=True)
        )


def _compute_cosines(features1: Features, features2: Features) -> Features:
    """Return the (N, 1, H, W) dot products of each pair of L2-normalized levels."""
    return tuple((a * b).sum(1, keepdim=True) for a, b in zip(features1, features2, strict=True))
