"""Faster R-CNN's two stages with data-independent shapes, so that they form one graph.

The layers, anchors and box coders are MMDetection's. Only the selection of boxes is reimplemented,
with masks and `topk`. A row with score 0 is padding.

Shapes: one frame; G groups (levels or classes) of R boxes each. NMS runs within each group.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmcv.ops import RoIAlign
from mmdet.models import (
    BaseDetector,
    ConvFCBBoxHead,
    FasterRCNN,
    RPNHead,
    SingleRoIExtractor,
    StandardRoIHead,
)
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmengine import ConfigDict
from torch import Tensor
from torchvision.ops import roi_align

from mmocc.deploy.static_nms import compute_nms_mask
from mmocc.models.detectors.inference_optimization import is_plain_nms
from mmocc.models.necks import Features
from mmocc.models.tensor_table import BoxPredictions

Shape = Sequence[int]  # The frame's height and width. They are tensors during tracing.


def find_unsupported_component(detector: BaseDetector) -> str | None:
    """Return the name of a component that `predict_static` does not reproduce, or None."""
    if type(detector) is not FasterRCNN:
        return type(detector).__name__
    rpn, roi_head = detector.rpn_head, detector.roi_head
    for component, expected_type in ((rpn, RPNHead), (roi_head, StandardRoIHead)):
        if type(component) is not expected_type:
            return type(component).__name__
    extractor = roi_head.bbox_roi_extractor
    for component, expected_type in (
        (extractor, SingleRoIExtractor),
        (extractor.roi_layers[0], RoIAlign),
        (roi_head.bbox_head, ConvFCBBoxHead),
    ):
        if not isinstance(component, expected_type):
            return type(component).__name__
    options = {
        "a softmax proposal head": not rpn.use_sigmoid_cls,
        "a shared head": roi_head.with_shared_head,
        "a mask head": roi_head.with_mask,
        "max RoIAlign": extractor.roi_layers[0].pool_mode != "avg",
        "a custom class activation": roi_head.bbox_head.custom_cls_channels,
        "a non-default NMS": not all(
            is_plain_nms(component.test_cfg.nms) for component in (rpn, roi_head)
        ),
    }
    return next((name for name, is_used in options.items() if is_used), None)


def predict_static(detector: BaseDetector, features: Features, shape: Shape) -> BoxPredictions:
    """Run both stages on one frame.

    Args:
        detector: A Faster R-CNN without unsupported components.
        features: Levels of shape (1, C, H, W).
        shape: The frame's (height, width) before padding.

    Returns:
        `max_per_img` rows in input pixels, by descending score.
    """
    roi_head, test_config = detector.roi_head, detector.roi_head.test_cfg
    proposals = _predict_proposals(detector.rpn_head, features, shape)
    logits, deltas = roi_head.bbox_head(
        _pool_rois(roi_head.bbox_roi_extractor, features, proposals.boxes)
    )
    scores = logits.softmax(1)[:, :-1].T * (proposals.scores > 0)
    boxes = _decode_boxes(roi_head.bbox_head.bbox_coder, proposals.boxes, deltas, shape)
    boxes = boxes.transpose(0, 1).expand(roi_head.bbox_head.num_classes, -1, -1)
    return _apply_nms(boxes, scores * (scores > test_config.score_thr), test_config)


def _predict_proposals(rpn: RPNHead, features: Features, shape: Shape) -> BoxPredictions:
    test_config = rpn.test_cfg
    logits, deltas = rpn(features)
    sizes = [level.shape[2:] for level in logits]
    anchors = rpn.prior_generator.grid_priors(sizes, device=logits[0].device)
    boxes, scores = [], []
    for logit, delta, anchor in zip(logits, deltas, anchors, strict=True):
        # ONNX Runtime's Sigmoid rounds tiny values to 0, which would mark them as padding.
        probabilities = 1 / (1 + (-logit[0].permute(1, 2, 0).flatten()).exp())
        score, indices = _select_top_scores(probabilities, test_config.nms_pre)
        delta = delta[0].permute(1, 2, 0).reshape(-1, 4)[indices]
        box = _decode_boxes(rpn.bbox_coder, anchor[indices], delta, shape)[:, 0]
        boxes.append(box)
        scores.append(score * ((box[:, 2:] - box[:, :2]).amin(1) > test_config.min_bbox_size))
    return _apply_nms(torch.stack(boxes), torch.stack(scores), test_config)


def _pool_rois(extractor: SingleRoIExtractor, features: Features, boxes: Tensor) -> Tensor:
    rois = F.pad(boxes, [1, 0])
    pooled = [
        roi_align(
            level, rois, layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned
        )
        for layer, level in zip(extractor.roi_layers, features, strict=False)
    ]
    selected = pooled[0]
    for level_index, level_pooled in enumerate(pooled[1:], 1):
        is_assigned = extractor.map_roi_levels(rois, len(pooled)) == level_index
        selected = torch.where(is_assigned[:, None, None, None], level_pooled, selected)
    return selected


def _decode_boxes(coder: DeltaXYWHBBoxCoder, boxes: Tensor, deltas: Tensor, shape: Shape) -> Tensor:
    """Return boxes of shape (R, 1 or classes, 4), clipped to `shape` if the coder clips."""
    boxes = coder.decode(boxes, deltas).view(boxes.shape[0], -1, 4)
    if not coder.clip_border:
        return boxes
    zero = boxes.new_zeros(())
    return torch.minimum(boxes.relu(), torch.stack([zero + shape[1], zero + shape[0]] * 2))


def _apply_nms(boxes: Tensor, scores: Tensor, test_config: ConfigDict) -> BoxPredictions:
    keep_mask = compute_nms_mask(
        boxes, scores, test_config.nms.iou_threshold, test_config.max_per_img
    )
    score, indices = _select_top_scores((scores * keep_mask).flatten(), test_config.max_per_img)
    return BoxPredictions(
        boxes.reshape(-1, 4)[indices], score, indices // scores.shape[1], torch.zeros_like(indices)
    )


def _select_top_scores(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `count` highest scores and their indices, padded with zeros if needed."""
    top_scores, indices = F.pad(scores, [0, count]).topk(count)
    return top_scores, indices * (indices < scores.shape[0])
