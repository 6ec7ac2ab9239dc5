"""In-place inference optimizations. An optimized detector can no longer be trained."""

from dataclasses import dataclass
from typing import Any

import torch
from mmcv.cnn import fuse_conv_bn
from mmcv.ops import nms
from mmdet.models import ResNet, RPNHead
from torch import Tensor

from mmocc.models.backbones.vgg import VGG16

_NMS_BATCH_SIZE = 600  # boxes


def optimize_backbone(backbone: Any, amp: bool) -> None:
    """Fold a backbone's batch norms and convert it to channels-last.

    Args:
        backbone: Left unchanged unless it is a VGG16, or a ResNet without DCN or plugins.
        amp: Run it in 16 bits if the hardware supports that. Its outputs are cast to float32,
            because box regression and recurrent state need the precision.
    """
    is_plain_resnet = type(backbone) is ResNet and backbone.dcn is None and backbone.plugins is None
    if not (is_plain_resnet or type(backbone) is VGG16):
        return
    fuse_conv_bn(backbone).to(memory_format=torch.channels_last)
    device = next(backbone.parameters()).device
    if amp and (half_dtype := _get_native_half_dtype(device)) is not None:
        backbone.to(half_dtype).register_forward_pre_hook(
            lambda _, inputs: inputs[0].to(half_dtype)
        )
        backbone.register_forward_hook(lambda _, __, levels: tuple(x.float() for x in levels))


def _get_native_half_dtype(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    # Other CPUs emulate bfloat16, which is slower than float32.
    has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if device.type == "cpu" and has_bfloat16 else None


def optimize_proposal_nms(head: Any) -> None:
    """Make an RPNHead on the CPU stop its NMS at `max_per_img` boxes. Ignore any other head."""
    if type(head) is not RPNHead or not next(head.parameters()).is_cpu:  # GPU NMS is parallel.
        return
    test_config = head.test_cfg
    if test_config and is_plain_nms(test_config.get("nms")) and test_config.max_per_img > 0:
        test_config.nms = {**test_config.nms, "type": EarlyStoppingNMS(test_config.max_per_img)}


def is_plain_nms(settings: dict[str, Any] | None) -> bool:
    """Return whether an `nms` config is greedy NMS with only an IoU threshold."""
    settings = settings or {}
    nms_type = settings.get("type", "nms")
    is_greedy = nms_type == "nms" or isinstance(nms_type, EarlyStoppingNMS)
    return is_greedy and settings.keys() - {"type"} == {"iou_threshold"}


@dataclass(frozen=True)
class EarlyStoppingNMS:
    """Returns a prefix of the results of mmcv's `nms`, stopping once it has `max_count` boxes.

    The prefix is exact, because a box never suppresses one with a higher score.
    """

    max_count: int

    def __call__(
        self, boxes: Tensor, scores: Tensor, iou_threshold: float
    ) -> tuple[Tensor, Tensor]:
        """Run NMS.

        Args:
            boxes: (N, 4) as x1, y1, x2, y2.
            scores: (N,)
            iou_threshold: A box is suppressed above this IoU with a higher-scoring one.

        Returns:
            The (K, 5) boxes with their scores, and their (K,) indices, by descending score.
        """
        order = scores.argsort(descending=True, stable=True)
        keep_indices = order[:0]
        for batch in order.split(_NMS_BATCH_SIZE):
            candidates = torch.cat([keep_indices, batch])
            scored_boxes, local_indices = nms(boxes[candidates], scores[candidates], iou_threshold)
            keep_indices = candidates[local_indices]
            if len(keep_indices) >= self.max_count:
                break
        return scored_boxes, keep_indices
