"""Optimizes the tracker's networks on a replay buffer of rollouts."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mmocc.engine.tracker_training.gradient_step import GradientStep
from mmocc.engine.tracker_training.rollouts import Examples
from mmocc.engine.tracker_training.tracker_losses import (
    compute_pair_loss,
    compute_track_losses,
    replay_step,
)
from mmocc.engine.tracker_training.trainable_networks import TrainablePerceptron
from mmocc.engine.tracker_training.training_settings import TrainingSettings
from mmocc.structures import FloatArray
from mmocc.tracking.learned import track_filter
from mmocc.tracking.learned.observations import OBSERVATION
from mmocc.tracking.learned.tracker_networks import Weights


class NetworkOptimizer:
    """Holds the three online networks, their optimizers and the examples of the latest rounds."""

    def __init__(self, weights: Weights, settings: TrainingSettings) -> None:
        self._settings, device = settings, settings.device
        self._networks = {
            name: TrainablePerceptron(weights, name).to(device) for name in Examples._fields
        }
        self._buffers: dict[str, deque[Tensor]] = {
            name: deque(maxlen=settings.buffer_rounds) for name in Examples._fields
        }
        self._steps = {
            name: GradientStep(network, partial(compute_pair_loss, network))
            for name, network in self._networks.items()
            if name != "track"
        }
        self._steps["track"] = GradientStep(self._networks["track"], self._replay_window)
        matrices = (torch.from_numpy(matrix).to(device) for matrix in track_filter.MATRICES)
        self._matrices = track_filter.FilterMatrices(*matrices)
        boxes = torch.zeros(4, settings.lane_count, device=device)
        self._state = track_filter.initialize_filters(self._matrices, boxes)
        self._replay_step = replay_step
        if device != "cpu":
            self._replay_step = torch.compile(replay_step, dynamic=False)

    def add_examples(self, examples: Sequence[Examples]) -> None:
        """Add one round of rollouts to the buffer, replacing the oldest round."""
        for name, arrays in zip(Examples._fields, zip(*examples, strict=True), strict=True):
            self._buffers[name].append(
                torch.from_numpy(np.concatenate(arrays)).to(self._settings.device)
            )

    def optimize(self, learning_rate: float) -> dict[str, list[float]]:
        """Run one round of gradient steps, and return each network's mean losses."""
        pair_shape = self._settings.pair_steps, self._settings.pair_batch_size
        losses = {}
        for name, step in self._steps.items():
            step.learning_rate.fill_(learning_rate)
            rows = torch.cat(list(self._buffers[name]))
            if not len(rows):
                continue
            if name == "track":
                batches = self._iterate_windows(rows, self._settings.track_steps)
            else:
                indices = torch.randint(len(rows), pair_shape, device=rows.device)
                batches = (rows[batch] for batch in indices)
            values = torch.stack([step(batch) for batch in batches])
            losses[name] = values.mean(0).reshape(-1).tolist()
        return losses

    def export_weights(self) -> dict[str, FloatArray]:
        """Return the current weights."""
        exports = [network.export_weights() for network in self._networks.values()]
        return {name: array for export in exports for name, array in export.items()}

    def _iterate_windows(self, rows: Tensor, count: int) -> Iterator[Tensor]:
        """Yield consecutive (T, rows, B) windows. Each lane starts at a random track."""
        starts = rows[:, track_filter.IS_NEW.start].nonzero()[:, 0]
        cursors = starts[
            torch.randint(len(starts), (self._settings.lane_count,), device=rows.device)
        ]
        offsets = torch.arange(self._settings.window_size, device=rows.device)[:, None]
        for index in range(count):
            indices = (cursors + offsets + index * self._settings.window_size) % len(rows)
            yield rows[indices].transpose(1, 2).contiguous()

    def _replay_window(self, window: Tensor) -> Tensor:
        state, estimates = self._state.clone().requires_grad_(), []
        for step in window:
            observation = step[: OBSERVATION.row_count]
            state, estimate = self._replay_step(
                self._matrices, self._networks["track"], state, observation
            )
            estimates.append(estimate)
        self._state.copy_(state.detach())
        return compute_track_losses(
            torch.stack(estimates, 1), window.transpose(0, 1), self._settings.visibility_quantile
        )
