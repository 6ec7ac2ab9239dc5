"""Learning rate schedules: rescaling to another length, and reduction on a plateau."""

from collections.abc import Sequence
from math import ceil, inf
from typing import Any

from mmdet.registry import PARAM_SCHEDULERS
from mmengine.optim import OptimWrapper, _ParamScheduler
from torch.optim import Optimizer

_STEP_VALUED_KEYS = {"begin", "end", "T_max", "step_size", "period", "total_steps"}


def rescale_schedulers(
    schedulers: Sequence[dict[str, Any]], original_steps: int, steps: int
) -> list[dict[str, Any]]:
    """Rescale a schedule to another number of steps.

    Args:
        schedulers: Scheduler configs. One without `end` lasts to the last step, as in MMEngine.
        original_steps: The step count that `schedulers` was written for.
        steps: The new step count.

    Returns:
        New configs, without the schedulers that would last one step or less.
    """
    rescaled, factor = [], steps / original_steps
    for scheduler in map(dict, schedulers):
        if scheduler.setdefault("by_epoch", False):
            raise ValueError(f"{scheduler['type']} has by_epoch=True, but a stage counts steps.")
        for key in _STEP_VALUED_KEYS & scheduler.keys():
            scheduler[key] = ceil(scheduler[key] * factor - 1e-9)
        if "milestones" in scheduler:
            scheduler["milestones"] = [ceil(step * factor) for step in scheduler["milestones"]]
        if "begin" in scheduler:
            scheduler.setdefault("end", steps)
        if scheduler.get("end", inf) - scheduler.get("begin", 0) > 1:
            rescaled.append(scheduler)
    return rescaled


@PARAM_SCHEDULERS.register_module()
class PlateauLR(_ParamScheduler):
    """Reduces the learning rate when the training loss stops decreasing.

    Args:
        optimizer: The optimizer to schedule.
        period: The number of steps to average the loss over.
        patience: The number of consecutive periods without improvement before a reduction.
        threshold: The minimum relative decrease of the mean loss that counts as improvement.
        factor: The multiplier of the learning rate.
        drops: The maximum number of reductions.
        kwargs: Passed to MMEngine's scheduler base class.
    """

    def __init__(
        self,
        optimizer: Optimizer | OptimWrapper,
        *,
        period: int,
        patience: int = 2,
        threshold: float = 0.01,
        factor: float = 0.1,
        drops: int = 1,
        **kwargs: Any,
    ) -> None:
        self.period, self.patience, self.threshold = period, patience, threshold
        self.factor, self.drops = factor, drops
        self.losses: list[float] = []
        # Checkpoints store these names: the best mean loss, and the periods since it improved.
        self.best, self.stalls = inf, 0
        super().__init__(optimizer, "lr", **{**kwargs, "by_epoch": False})

    def record_loss(self, loss: float) -> None:
        """Record the training loss of one step."""
        self.losses.append(loss)

    def _get_value(self) -> list[float]:
        factor = 1.0
        if len(self.losses) >= self.period:
            mean_loss, self.losses = sum(self.losses) / len(self.losses), []
            if mean_loss < self.best * (1 - self.threshold):
                self.best, self.stalls = mean_loss, 0
            else:
                self.stalls += 1
            if self.stalls >= self.patience and self.drops:
                factor, self.drops, self.best, self.stalls = self.factor, self.drops - 1, inf, 0
        return [group["lr"] * factor for group in self.optimizer.param_groups]
