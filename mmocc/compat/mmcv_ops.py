"""The ops that mmcv-lite lacks, from torchvision, and patches for the compiled ones."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from mmocc.utils.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


class MissingExtension:
    """Imports as `mmcv._ext` a module whose every op raises an error that names it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name == "mmcv._ext" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _ExtensionStub(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _ExtensionStub(ModuleType):
    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith("__"):
            raise AttributeError(op)
        return lambda *args, **kwargs: _raise_missing_op(op)


def _raise_missing_op(op: str) -> NoReturn:
    raise InputError(f"This model uses the op {op}, which needs mmcv 2.1 with its compiled ops.")


def patch_ops(ops: ModuleType) -> None:
    """Patch the imported module `mmcv.ops`, for mmcv-lite or for compiled mmcv."""
    extension = sys.modules["mmcv._ext"]
    if isinstance(extension, _ExtensionStub):
        _use_torchvision(ops, extension)
    else:
        _patch_compiled_ops(ops, extension)


def _patch_compiled_ops(ops: Any, extension: Any) -> None:
    """Compiled RoIAlign misreads channels-last maps, and neither it nor NMS takes bfloat16."""
    import torch

    compiled_nms, compiled_roi_align = extension.nms, ops.roi_align

    def nms(boxes: Tensor, scores: Tensor, **settings: Any) -> Tensor:
        return compiled_nms(boxes.float(), scores.float(), **settings)

    def roi_align(features: Tensor, rois: Tensor, *settings: Any) -> Tensor:
        if features.dtype == torch.bfloat16:
            return roi_align(features.float(), rois.float(), *settings).bfloat16()
        return compiled_roi_align(features.contiguous(), rois.contiguous(), *settings)

    extension.nms = nms
    vars(sys.modules["mmcv.ops.roi_align"])["roi_align"] = ops.roi_align = roi_align


def _use_torchvision(ops: Any, extension: ModuleType) -> None:
    """Give `mmcv.ops` its NMS, RoIAlign and focal loss."""
    import torch
    import torchvision.ops as vision

    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        if offset:
            boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return vision.nms(boxes.float(), scores.float(), iou_threshold)

    def roi_align(
        features: Tensor,
        rois: Tensor,
        size: tuple[int, int],
        scale: float = 1.0,
        samples: int = 0,
        mode: str = "avg",
        aligned: bool = True,
    ) -> Tensor:
        if mode != "avg":
            _raise_missing_op(f"RoIAlign with pool_mode={mode!r}")
        return vision.roi_align(features, rois, size, scale, samples, aligned)

    def focal_loss(
        logits: Tensor, labels: Tensor, gamma: float, alpha: float, weight: None, reduction: str
    ) -> Tensor:
        # MMDetection's background label is the class count. It applies the weights later.
        targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
        return vision.sigmoid_focal_loss(logits, targets.to(logits), alpha, gamma, reduction)

    vars(extension)["nms"] = nms
    vars(sys.modules["mmcv.ops.roi_align"])["roi_align"] = ops.roi_align = roi_align
    ops.sigmoid_focal_loss = focal_loss
