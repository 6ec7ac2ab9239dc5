"""Non-maximum suppression as a mask, whose shape does not depend on the boxes.

Shapes: G groups of R boxes. NMS runs within each group. A box with score 0 is padding.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_iou

_ITERATION_COUNT = 32


def compute_nms_mask(boxes: Tensor, scores: Tensor, iou_threshold: float, max_count: int) -> Tensor:
    """Run greedy NMS on each group.

    Args:
        boxes: (G, R, 4) as x1, y1, x2, y2.
        scores: (G, R)
        iou_threshold: A box is suppressed above this IoU with a higher-scoring one.
        max_count: Retained boxes beyond this count in a group may be left out of the mask.

    Returns:
        Float tensor of shape (G, R): 1 for a retained box, and 0 for any other.
    """
    if not torch.onnx.is_in_onnx_export():
        return torch.stack(
            [
                _compute_mask_iteratively(*group, iou_threshold)
                for group in zip(boxes, scores, strict=True)
            ]
        )
    group_indices, _, box_indices = _OnnxNms.apply(
        boxes, scores[:, None], iou_threshold, max_count
    ).unbind(1)
    # Prepend a dummy index, because ONNX runtimes mishandle empty tensors.
    flat_indices = F.pad(group_indices * scores.shape[1] + box_indices + 1, [1, 0])
    return F.pad(0 * scores.flatten(), [1, 0]).scatter(0, flat_indices, 1.0)[1:].view_as(scores)


def _compute_mask_iteratively(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Compute greedy NMS by fixed-point iteration. Each pass resolves one link of a chain."""
    order = scores.argsort(descending=True, stable=True)
    suppresses = (box_iou(boxes[order], boxes[order]) > iou_threshold).triu(1).to(scores.dtype)
    keep_mask = torch.ones_like(scores)
    for _ in range(_ITERATION_COUNT):
        keep_mask = (keep_mask @ suppresses == 0).to(scores.dtype)
    return torch.empty_like(keep_mask).scatter(0, order, keep_mask)


class _OnnxNms(torch.autograd.Function):
    """Exports as NonMaxSuppression with an output limit, which torchvision's `nms` omits."""

    @staticmethod
    def forward(
        context: Any, boxes: Tensor, scores: Tensor, iou_threshold: float, max_count: int
    ) -> Tensor:
        return torch.zeros(2, 3, dtype=torch.long)  # Tracing ignores these values.

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, iou_threshold: float, max_count: int) -> Any:
        constants = (
            graph.op("Constant", value_t=torch.tensor([x]))
            for x in (max_count, float(iou_threshold), 1e-30)
        )
        return graph.op("NonMaxSuppression", boxes, scores, *constants)
