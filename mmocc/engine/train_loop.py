"""The training loop of one stage."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from mmengine import dist
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper, _ParamScheduler
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import Tensor, nn

from mmocc.engine.schedulers import PlateauLR
from mmocc.structures.clips import ClipBatch
from mmocc.utils.errors import InputError

TrainingState = dict[str, Any]  # The step count, and the optimizer and scheduler states.


def _filter_serializable(state: dict[str, Any]) -> dict[str, Any]:
    """Drop the constants of a scheduler's state that `weights_only` loading would reject."""
    return {
        key: value
        for key, value in state.items()
        if not (callable(value) or isinstance(value, Counter))
    }


def run_training_step(
    model: nn.Module, clips: ClipBatch, optim_wrapper: OptimWrapper, window: int | None = None
) -> dict[str, Tensor]:
    """Take one optimizer step for each window of the clips (truncated backpropagation).

    Args:
        model: A VideoDetector, possibly inside DistributedDataParallel.
        clips: B clips of T frames.
        optim_wrapper: The optimizer.
        window: Frames per optimizer step. The default is T.

    Returns:
        The mean of each loss over the windows.
    """
    window, logs = window or clips.length, defaultdict(list)
    state: object = {}
    parse_losses = cast(BaseModel, getattr(model, "module", model)).parse_losses
    for start in range(0, clips.length, window):
        with optim_wrapper.optim_context(model):
            losses, state = model(clips.slice_window(start, start + window), state)
        total_loss, named_losses = parse_losses(losses)
        optim_wrapper.update_params(total_loss)
        for name, value in named_losses.items():
            logs[name].append(value.detach())
    return {name: torch.stack(values).mean() for name, values in logs.items()}


class StageLoop(IterBasedTrainLoop):
    """Seeds each step from its index, so that a resumed run equals an uninterrupted one.

    Args:
        runner: The stage's runner.
        dataloader: The result of `build_dataloader_config`.
        max_iters: The stage's step count.
        resume_state: The state to resume from, or None to start at step 0.
        save_checkpoint: Called every `save_every` steps and after the last step.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        *,
        max_iters: int,
        resume_state: TrainingState | None,
        save_checkpoint: Callable[[TrainingState], None],
    ) -> None:
        super().__init__(runner, dataloader, max_iters)
        self.resume_state, self.save_checkpoint = resume_state, save_checkpoint
        self._iter = resume_state["step"] if resume_state else 0

    def run(self) -> None:
        """Train from the resumed step to the end of the stage."""
        runner = self.runner
        if self.resume_state:
            runner.optim_wrapper.load_state_dict(self.resume_state["optimizer"])
            for scheduler, state in zip(
                self.schedulers, self.resume_state["schedulers"], strict=True
            ):
                scheduler.load_state_dict(state)
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")
        try:
            self._run_steps()
        finally:  # Stop the loader workers, whose frame caches would outlive the stage.
            del self.dataloader_iterator
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")

    def _run_steps(self) -> None:
        runner, optimizer = self.runner, self.runner.optim_wrapper
        first_step, is_save_due = self._iter, False
        runner.model.train()
        while self._iter < self._max_iters and not self.stop_training:
            clips = self._load_next_batch()
            if self._iter == first_step:  # Gradient accumulation counts windows, not steps.
                window_count = math.ceil(clips.length / (runner.cfg.get("window") or clips.length))
                optimizer.initialize_count_status(
                    runner.model, first_step * window_count, self._max_iters * window_count
                )
            if not runner.model.training:  # A hook switched it to evaluation mode.
                runner.model.train()
            self.run_iter(clips)
            is_save_due |= self._iter % runner.cfg.get("save_every", 500) == 0
            # A checkpoint has no gradients, so defer it until the accumulated ones are applied.
            is_last_step = self._iter == self._max_iters or self.stop_training
            if is_last_step or (is_save_due and optimizer.should_update()):
                self._save_training_state()
                is_save_due = False

    @property
    def schedulers(self) -> list[_ParamScheduler]:
        return self.runner.param_schedulers or []

    def run_iter(self, data_batch: ClipBatch) -> None:
        """Train on one batch of clips. Raise InputError if the loss is not finite."""
        runner = self.runner
        seed = np.random.SeedSequence([runner.seed, runner.rank, self._iter]).generate_state(1)[0]
        torch.manual_seed(int(seed))
        np.random.seed(seed)
        runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=data_batch)
        logs = run_training_step(
            runner.model, data_batch, runner.optim_wrapper, runner.cfg.get("window")
        )
        dist.all_reduce(logs["loss"], "mean")
        if not math.isfinite(loss := float(logs["loss"])):
            raise self._create_divergence_error(f"the loss is {loss} at step {self._iter + 1}")
        for scheduler in self.schedulers:
            if isinstance(scheduler, PlateauLR):
                scheduler.record_loss(loss)
        runner.call_hook(
            "after_train_iter", batch_idx=self._iter, data_batch=data_batch, outputs=logs
        )
        self._iter += 1

    def _load_next_batch(self) -> ClipBatch:
        try:
            return next(self.dataloader_iterator)
        except InputError as error:  # A loader worker prepends its traceback to the message.
            raise InputError(str(error).rpartition("InputError: ")[2].strip()) from error

    def _create_divergence_error(self, cause: str) -> InputError:
        return InputError(
            f"{self.runner.work_dir}: {cause}. Lower optim_wrapper.optimizer.lr with `cfg_options`."
        )

    def _save_training_state(self) -> None:
        # The loss shows divergence one step later, after the last valid checkpoint is replaced.
        if not all(weights.isfinite().all() for weights in self.runner.model.parameters()):
            raise self._create_divergence_error(
                f"the weights are not finite after step {self._iter}"
            )
        self.save_checkpoint(
            {
                "step": self._iter,
                "optimizer": self.runner.optim_wrapper.state_dict(),
                "schedulers": [
                    _filter_serializable(scheduler.state_dict()) for scheduler in self.schedulers
                ],
            }
        )
