"""One optimizer step of a small network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mmocc.engine.tracker_training.trainable_networks import TrainablePerceptron

_WEIGHT_DECAY = 0.03
_MOMENTUM = 0.9


class GradientStep:
    """Updates the hidden layers by Muon and the rest by AdamW. On CUDA it runs as a graph."""

    def __init__(self, network: TrainablePerceptron, compute_losses: Callable[[Tensor], Tensor]):
        self._parameters = list(network.parameters())
        self._network, self._compute_losses = network, compute_losses
        device = self._parameters[0].device
        self._is_cuda = device.type == "cuda"
        self.learning_rate = torch.tensor(1e-3, device=device)
        *self._hidden_weights, output_weight = network.weights
        self._momenta = [torch.zeros_like(weight) for weight in self._hidden_weights]
        groups: list[dict[str, Any]] = [
            {"params": [output_weight]},
            {"params": list(network.biases), "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups,
            self.learning_rate,
            betas=(0.9, 0.98),
            weight_decay=_WEIGHT_DECAY,
            fused=True,
            capturable=self._is_cuda,
        )
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Tensor) -> Tensor:
        """Update the network on `batch`, whose shape is constant, and return the losses."""
        if not self._is_cuda:
            return self._run_step(batch)
        if self._graph is None:
            self._batch = batch.clone()
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(3):
                    self._run_step(self._batch)
            torch.cuda.current_stream().wait_stream(stream)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._losses = self._run_step(self._batch)
        self._batch.copy_(batch)
        self._graph.replay()
        return self._losses.clone()

    def _run_step(self, batch: Tensor) -> Tensor:
        self._network.zero_grad()
        losses = self._compute_losses(batch)
        losses.sum().backward()
        for parameter in self._parameters:
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.step()
        with torch.no_grad():
            for weight, momentum in zip(self._hidden_weights, self._momenta, strict=True):
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                direction = _orthogonalize_matrix(weight.grad.lerp(momentum, _MOMENTUM))
                # This factor gives the update the magnitude of a typical AdamW update.
                direction *= 0.2 * max(weight.shape) ** 0.5
                weight -= self.learning_rate * (direction + _WEIGHT_DECAY * weight)
        return losses.detach()


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move the singular values near 1 by Newton-Schulz iterations.

    torch.optim.Muon does this in bfloat16, which is slow on most CPUs.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
