"""The losses of the pair networks, and of the filter replayed over recorded tracks."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mmocc.engine.tracker_training import identity_targets
from mmocc.tracking.learned import track_filter
from mmocc.tracking.learned.observations import OBSERVATION
from mmocc.tracking.learned.track_filter import FilterMatrices

_DEGREES_OF_FREEDOM = 3


def compute_pair_loss(network: nn.Module, rows: Tensor) -> Tensor:
    """Return the weighted cross-entropy of (B, features + 2) rows: features, label, weight."""
    rows = rows.float()
    logits = network(rows[:, :-2].T)[0]
    return binary_cross_entropy_with_logits(logits, rows[:, -2], rows[:, -1])


def replay_step(
    matrices: FilterMatrices, network: nn.Module, state: Tensor, observation: Tensor
) -> tuple[Tensor, Tensor]:
    """Advance B filters by one recorded observation, restarting those whose track is new.

    Returns:
        The new state, and (17, B) estimates: the box, the logits, the center variance, and the
        forecast with its variance.
    """
    time_step = observation[track_filter.TIME_STEP]
    camera_shift = observation[track_filter.CAMERA_SHIFT]
    state = torch.where(
        observation[track_filter.IS_NEW] > 0,
        track_filter.initialize_filters(matrices, observation[track_filter.MEASUREMENT]),
        track_filter.predict_filters(torch, state, time_step, camera_shift),
    )
    new_state, output = track_filter.update_filters(torch, matrices, network, state, observation)
    forecast = state[track_filter.MEAN], state[track_filter.POSITION_VARIANCE]
    return new_state, torch.cat([*output[:3], *forecast])


def compute_track_losses(estimates: Tensor, steps: Tensor, visibility_quantile: float) -> Tensor:
    """Compare replayed estimates with their targets.

    Args:
        estimates: The estimates of `replay_step` for T steps, (17, T, B).
        steps: The observation rows and target rows, (rows, T, B).
        visibility_quantile: The quantile of the visibility for undetected tracks.

    Returns:
        The box, forecast, error-scale, existence, confidence and visibility losses, (6,).
    """
    boxes, logits, center_variance, forecast, forecast_variance = estimates.split([4, 3, 2, 4, 4])
    targets = steps[OBSERVATION.row_count :]
    has_box = targets[identity_targets.HAS_BOX]
    true_boxes = torch.where(has_box > 0, targets[identity_targets.TARGET_BOX], boxes.detach())
    box_weights = has_box * (0.2 + 0.8 * targets[identity_targets.EXISTS])

    errors = (boxes - true_boxes) / _compute_units(true_boxes)
    size_ratios = errors[2:].clamp(-4, 4).exp()
    shared = torch.minimum(
        (1 + size_ratios) / 2 - errors[:2].abs(), size_ratios.clamp(max=1)
    ).relu()
    shared_area = shared[0] * shared[1]
    iou = shared_area / (1 + size_ratios[0] * size_ratios[1] - shared_area)
    box_loss = 4 * (1 - iou) + 0.5 * torch.log1p(4 * errors.abs()).sum(0)

    units = _compute_units(forecast.detach())
    forecast_loss = _compute_student_loss((forecast - true_boxes) / units, forecast_variance + 1e-4)
    forecast_loss = forecast_loss * (1 - steps[track_filter.IS_NEW.start])
    center_errors = ((boxes - true_boxes)[:2] / boxes[2:].exp()).detach()
    error_scale_loss = _compute_student_loss(center_errors, center_variance + 1e-6)

    # A soft threshold at IoU 0.5 lowers the variance of the gradient.
    is_accurate = torch.sigmoid((iou.detach() - 0.5) * 25) * targets[identity_targets.IS_REPORTABLE]
    is_correct = torch.maximum(is_accurate, targets[identity_targets.COVERS_OTHER_OBJECT])
    # The absolute error yields the median, which is 1 for an object that is probably in view.
    visibility_errors = logits[2].sigmoid() - targets[identity_targets.VISIBILITY]
    asymmetry = (1 - 2 * visibility_quantile) * (1 - steps[track_filter.IS_DETECTED.start])
    visibility_loss = visibility_errors.abs() + asymmetry * visibility_errors
    losses = [
        box_loss * box_weights,
        0.2 * forecast_loss * box_weights,
        0.05 * error_scale_loss * box_weights,
        binary_cross_entropy_with_logits(logits[0], targets[identity_targets.EXISTS]),
        2 * binary_cross_entropy_with_logits(logits[1], is_correct),
        (visibility_loss + 1e-3 * logits[2].square()) * box_weights,
    ]
    return torch.stack([loss.mean() for loss in losses])


def _compute_units(boxes: Tensor) -> Tensor:
    """Return the unit (width, height, 1, 1) of each coordinate of encoded boxes."""
    return torch.cat([boxes[2:].exp(), torch.ones_like(boxes[2:])])


def _compute_student_loss(errors: Tensor, variance: Tensor) -> Tensor:
    """Return the Student-t negative log-likelihood, up to a constant, summed over axis 0."""
    tail = torch.log1p(errors.square() / (variance * _DEGREES_OF_FREEDOM))
    return ((_DEGREES_OF_FREEDOM + 1) / 2 * tail + variance.log() / 2).sum(0)
