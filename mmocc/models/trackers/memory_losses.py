"""The object memory's losses. A row is one track on one frame; there are K rows."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmocc.models.box_ops import compute_iou, get_box_centers, get_box_scales
from mmocc.models.tensor_table import TensorTable
from mmocc.models.trackers.memory_state import TrackForecast, TrackUpdate

_HEAT_MAP_SIGMA = 0.15  # object scales
_GATING_QUANTILE = 0.98
_ABSENT_WEIGHT = 3  # A box on an absent object is the worse error.


@dataclass(frozen=True, eq=False)
class TrackTargets(TensorTable):
    """Each track's corrected box, with its ground truth before and after association."""

    boxes: Tensor  # (K, 4) the track's own, after correction
    is_detected: Tensor  # (K,)
    forecast_targets: Tensor  # (K, 4) of the object that it followed before association
    has_forecast_target: Tensor  # (K,)
    box_targets: Tensor  # (K, 4) of the object that it follows after association
    has_box_target: Tensor  # (K,)
    is_absent: Tensor  # (K,) that object has left, or the track is a false positive
    visibility_targets: Tensor  # (K,)


def compute_memory_losses(
    forecast: TrackForecast, update: TrackUpdate, targets: TrackTargets, cell_offsets: Tensor
) -> dict[str, Tensor]:
    """Compute the losses over K rows.

    Args:
        forecast: The predictions before association.
        update: The predictions after association.
        targets: The ground truth.
        cell_offsets: (G * G, 2) template cell positions in object scales.

    Returns:
        Scalar losses, and `occluded_recall`, which is only logged: the fraction of undetected
        tracks whose box has an IoU above 0.5.
    """
    is_detected, has_target = targets.is_detected, targets.has_box_target
    forecast_weights = targets.has_forecast_target * torch.where(is_detected, 0.3, 1.0)
    target_centers = get_box_centers(targets.forecast_targets)
    scales = get_box_scales(forecast.previous_boxes)

    motion = (target_centers - get_box_centers(forecast.previous_boxes)) / scales
    # Every second hypothesis is unsupervised, so it can follow an occluder that only passes by.
    hypothesis_errors = (forecast.motion_hypotheses[:, ::2] - motion[:, None]).abs().sum(2)
    squared_distances = (cell_offsets - motion[:, None]).square().sum(2)
    heat_map_targets = (-squared_distances / (2 * _HEAT_MAP_SIGMA**2)).softmax(1)
    heat_map_losses = F.kl_div(forecast.center_log_probs, heat_map_targets, reduction="none").sum(1)
    is_in_template = motion.abs().amax(1) < cell_offsets.max()

    forecast_errors = (get_box_centers(forecast.boxes) - target_centers) / scales
    residuals = (forecast_errors.detach().norm(dim=1) + 0.1).log() - forecast.log_gating_radii
    pinball_losses = residuals * (_GATING_QUANTILE - (residuals < 0).float())
    box_errors = (targets.boxes - targets.box_targets) / get_box_scales(targets.boxes.detach())
    iou = compute_iou(targets.boxes.detach(), targets.box_targets)
    correctness = (20 * (iou - 0.5)).sigmoid() * has_target
    confidence_losses, visibility_losses = (
        F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        for logits, target in (
            (update.confidence_logits, correctness),
            (update.visibility_logits, targets.visibility_targets),
        )
    )
    heat_map_weights = targets.has_forecast_target & ~is_detected & is_in_template
    confidence_weights = has_target + _ABSENT_WEIGHT * targets.is_absent
    hypothesis_losses = (hypothesis_errors / 0.1).log1p().mean(1)
    return {
        "loss_forecast": _compute_mean(_compute_robust_loss(forecast_errors), forecast_weights),
        "loss_hypotheses": 0.15 * _compute_mean(hypothesis_losses, forecast_weights),
        "loss_heat_map": 0.3 * _compute_mean(heat_map_losses, heat_map_weights),
        "loss_gating": 0.5 * _compute_mean(pinball_losses, targets.has_forecast_target),
        "loss_box": 0.2 * _compute_mean(_compute_robust_loss(box_errors), has_target & is_detected),
        "loss_confidence": 0.5 * _compute_mean(confidence_losses, confidence_weights),
        "loss_visibility": 0.3 * _compute_mean(visibility_losses, has_target),
        "occluded_recall": _compute_mean(correctness, has_target & ~is_detected),
    }


def _compute_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _compute_robust_loss(errors: Tensor) -> Tensor:
    """A Cauchy loss, steepest near IoU 0.5, so that a lost track contributes little gradient."""
    return (errors.abs().sum(1) / 0.25 + 0.2).square().log1p() / 2
