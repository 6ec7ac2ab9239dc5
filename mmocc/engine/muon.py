"""Muon (Jordan et al., 2024): momentum SGD with orthogonalized updates."""

from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor
from torch.optim.optimizer import ParamsT

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # Of the authors' quintic polynomial.
_NEWTON_SCHULZ_STEPS = 5


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Set a matrix's singular values to about 1, by Newton-Schulz iteration.

    Args:
        matrix: Shape (M, N), with singular value decomposition U S V'.

    Returns:
        Approximately U V', of shape (M, N).
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for weight matrices and kernels, and AdamW for other parameters, at equal update RMS.

    `torch.optim.Muon` does not support convolutions, and needs a second optimizer for biases.

    Args:
        params: The parameters or parameter groups.
        momentum: Muon's Nesterov momentum.
        settings: Passed to AdamW. `lr` and `weight_decay` also apply to Muon.
    """

    def __init__(self, params: ParamsT, *, momentum: float = 0.9, **settings: Any) -> None:
        super().__init__(params, **settings)
        self.momentum = momentum

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None or weight.dim() < 2 or min(weight.flatten(1).shape) == 1:
                    continue
                if not (state := self.state[weight]):
                    # AdamW's load_state_dict requires a step entry.
                    state.update(mean=torch.zeros_like(weight), step=torch.tensor(0.0))
                momentum_buffer = state["mean"].lerp_(weight.grad, 1 - self.momentum)
                update = orthogonalize_matrix(
                    weight.grad.lerp(momentum_buffer, self.momentum).flatten(1)
                )
                update_scale = 0.2 * max(update.shape) ** 0.5  # AdamW's update RMS is about 0.2.
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * update_scale)
                weight.grad = None  # So that AdamW skips it.
        super().step()
