"""Sequence Level Semantics Aggregation (Wu et al., ICCV 2019).

Shapes: N regions of a frame attend to M regions of R reference frames; D is the box head's width.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import BaseDetector, ConvFCBBoxHead, StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmocc.models.baselines.baseline import NonCausalBaseline
from mmocc.models.baselines.disk_buffer import DiskTensorBuffer
from mmocc.models.baselines.temporal_roi_align import TemporalRoIAlign
from mmocc.models.detectors.data_samples import create_data_sample, predict_instances
from mmocc.models.detectors.video_detector import RowIndex, Settings
from mmocc.models.necks import Features
from mmocc.structures.clips import ClipBatch


class RegionAttention(nn.Module):
    """Multi-head attention whose keys and values can be cached.

    Args:
        width: D.
        heads: The number of attention heads, which must divide `width`.
    """

    def __init__(self, width: int, heads: int) -> None:
        if width % heads:
            raise ValueError(
                f"attention_heads={heads} does not divide the box head's width {width}."
            )
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        # Initialized to a near-zero output, so that a head trained on single frames stays valid.
        nn.init.normal_(self.out.weight, std=1e-3)
        nn.init.zeros_(self.out.bias)

    def compute_key_values(self, regions: Tensor) -> Tensor:
        """Project reference regions.

        Args:
            regions: Shape (M, D).

        Returns:
            Keys and values of shape (M, 2, D).
        """
        return torch.stack([self.key(regions), self.value(regions)], 1)

    def forward(self, regions: Tensor, key_values: Tensor) -> Tensor:
        """Attend to reference regions.

        Args:
            regions: Queries of shape (N, D).
            key_values: Shape (M, 2, D), from `compute_key_values`.

        Returns:
            The attention output, of shape (N, D).
        """
        parts = (self.query(regions), *key_values.unbind(1))
        per_head = (part.unflatten(1, (self.heads, -1)).transpose(0, 1)[None] for part in parts)
        return self.out(F.scaled_dot_product_attention(*per_head)[0].transpose(0, 1).flatten(1))


class _ReferenceFeatures(NamedTuple):
    """The cached tensors of reference frames, which do not depend on the query frame."""

    key_values: Tensor  # (M, layers, 2, D)
    maps: Tensor  # (R, C, H, W), the last level

    @classmethod
    def concatenate(cls, parts: Sequence[_ReferenceFeatures]) -> _ReferenceFeatures:
        """Concatenate the regions and the maps of `parts`."""
        return cls(*map(torch.cat, zip(*parts, strict=True)))


@MODELS.register_module()
class SELSA(NonCausalBaseline):
    """After each layer of the box head, a frame's regions attend to those of reference frames.

    Args:
        attention_heads: The number of attention heads.
        references: The number of evenly spaced reference frames, besides the frame itself.
        span: A longer video is split into chunks of this many frames, each buffered on disk.
        roi_align: Settings of TemporalRoIAlign, to apply it to a frame's pooled regions.
        settings: Those of Baseline.
    """

    def __init__(
        self,
        *,
        attention_heads: int = 16,
        references: int = 14,
        span: int = 3000,
        roi_align: Settings | None = None,
        **settings: Any,
    ) -> None:
        if min(references, span) < 1:
            raise ValueError(f"references={references} and span={span} must be 1 or more.")
        super().__init__(**settings)
        self.references, self.span = references, span
        head = _get_shared_fc_head(self.detector)
        self.attention = nn.ModuleList(
            RegionAttention(layer.out_features, attention_heads) for layer in head.shared_fcs
        )
        self.roi_align = None if roi_align is None else TemporalRoIAlign(**roi_align)

    def bind_clip_features(
        self, features: Features, rows: RowIndex, clips: ClipBatch, inputs: Tensor
    ) -> BaseDetector:
        """See Baseline. The references are all frames of the clip."""
        # References are proposals, because the sampled RoIs include the ground-truth boxes.
        shapes = [shape for shape in clips.shapes for _ in range(clips.length)]
        proposals = self._predict_proposals(features, shapes, inputs)
        key_values = self._compute_key_values(self._pool_regions(features, proposals))
        clip_indices = torch.arange(len(inputs), device=inputs.device)[rows] // clips.length

        def embed_regions(pooled: Tensor, frame_indices: Tensor) -> Tensor:
            outputs = []
            for index, maps in enumerate(features[-1].split(clips.length)):
                references = _ReferenceFeatures(
                    key_values[proposals[:, 0] // clips.length == index], maps
                )
                outputs.append(
                    self._apply_attention(pooled[clip_indices[frame_indices] == index], references)
                )
            return torch.cat(outputs)

        return self._bind_box_head(tuple(level[rows] for level in features), embed_regions)

    def predict_video(self, frames: Iterator[Tensor]) -> Iterator[InstanceData]:
        """See VideoDetector. It reads `span` frames before its first result."""
        for first in frames:
            with TemporaryFile() as file:
                chunk = DiskTensorBuffer(file)
                chunk.extend(chain([first], islice(frames, self.span - 1)))
                references = self._sample_references(chunk)
                for index in range(len(chunk)):
                    yield self._predict_frame(chunk[index], references)

    def _sample_references(self, chunk: DiskTensorBuffer) -> _ReferenceFeatures:
        indices = np.linspace(0, len(chunk) - 1, self.references).round().astype(int).tolist()
        encoded = {index: self._encode_reference(chunk[index]) for index in set(indices)}
        return _ReferenceFeatures.concatenate([encoded[index] for index in indices])

    def _encode_reference(self, image: Tensor) -> _ReferenceFeatures:
        inputs, features = self.extract_features(image)
        proposals = self._predict_proposals(features, [(image.shape[1], image.shape[2])], inputs)
        return _ReferenceFeatures(
            self._compute_key_values(self._pool_regions(features, proposals)), features[-1]
        )

    def _predict_frame(self, image: Tensor, references: _ReferenceFeatures) -> InstanceData:
        inputs, features = self.extract_features(image)

        def embed_regions(pooled: Tensor, frame_indices: Tensor) -> Tensor:
            self_reference = _ReferenceFeatures(self._compute_key_values(pooled), features[-1])
            return self._apply_attention(
                pooled, _ReferenceFeatures.concatenate([references, self_reference])
            )

        return predict_instances(
            self._bind_box_head(features, embed_regions), inputs, image.shape[1:3]
        )[0]

    def _bind_box_head(
        self, features: Features, embed_regions: Callable[[Tensor, Tensor], Tensor]
    ) -> BaseDetector:
        """As `bind_features`, with `embed_regions(pooled, frame_indices)` as the shared layers."""
        roi_head = copy.copy(self.detector.roi_head)

        def run_box_head(levels: Features, regions: Tensor) -> dict[str, Tensor]:
            pooled = self._pool_regions(levels, regions)
            x, head = embed_regions(pooled, regions[:, 0].long()), roi_head.bbox_head
            return {"cls_score": head.fc_cls(x), "bbox_pred": head.fc_reg(x), "bbox_feats": pooled}

        roi_head._bbox_forward = run_box_head
        detector = self.bind_features(features)
        # `setattr` would write to `_modules`, which shallow copies share.
        vars(detector)["roi_head"] = roi_head
        return detector

    @torch.no_grad()
    def _predict_proposals(
        self, features: Features, shapes: Sequence[tuple[int, int]], inputs: Tensor
    ) -> Tensor:
        """Return (M, 5) RoIs: the frame index and the box of each proposal."""
        samples = [create_data_sample(shape, inputs) for shape in shapes]
        results = self.detector.rpn_head.predict(features, samples, rescale=False)
        return bbox2roi([proposals.bboxes for proposals in results])

    def _pool_regions(self, features: Features, regions: Tensor) -> Tensor:
        extractor = self.detector.roi_head.bbox_roi_extractor
        return extractor(features[: extractor.num_inputs], regions)

    def _iterate_layers(self) -> Iterator[tuple[nn.Linear, Any]]:
        return zip(self.detector.roi_head.bbox_head.shared_fcs, self.attention, strict=True)

    def _compute_key_values(self, pooled: Tensor) -> Tensor:
        x, key_values = pooled.flatten(1), []
        for layer, attention in self._iterate_layers():
            key_values.append(attention.compute_key_values(x := layer(x)))
            x = x.relu()
        return torch.stack(key_values, 1)

    def _apply_attention(self, pooled: Tensor, references: _ReferenceFeatures) -> Tensor:
        if self.roi_align is not None and len(pooled):
            pooled = self.roi_align(pooled, references.maps)
        x = pooled.flatten(1)
        for layer_index, (layer, attention) in enumerate(self._iterate_layers()):
            x = layer(x)
            x = (x + attention(x, references.key_values[:, layer_index])).relu()
        return x


def _get_shared_fc_head(detector: nn.Module) -> ConvFCBBoxHead:
    roi_head: Any = getattr(detector, "roi_head", None)
    head = getattr(roi_head, "bbox_head", None)
    if type(roi_head) is StandardRoIHead and isinstance(head, ConvFCBBoxHead):
        extra_layers = [
            head.shared_convs,
            head.cls_convs,
            head.cls_fcs,
            head.reg_convs,
            head.reg_fcs,
        ]
        if head.shared_fcs and not any(
            [*extra_layers, head.with_avg_pool, roi_head.with_shared_head]
        ):
            return head
    raise ValueError("SELSA needs a Faster R-CNN whose box head has shared linear layers only.")
