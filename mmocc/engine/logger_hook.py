"""Console logging of training runs."""

from time import monotonic
from typing import Any
from uuid import uuid4

from mmengine.hooks import LoggerHook
from mmengine.logging import MMLogger
from mmengine.runner import Runner

MAX_LOG_INTERVAL_SECONDS = 15.0


class ProgressLoggerHook(LoggerHook):
    """A LoggerHook that also logs after MAX_LOG_INTERVAL_SECONDS, and at the last step."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.last_log_time, self.step_count = monotonic(), 0

    def before_train(self, runner: Runner) -> None:
        self.step_count = runner.max_iters

    def every_n_inner_iters(self, batch_idx: int, n: int) -> bool:
        """Return whether to log step `batch_idx`, given the config's log interval `n`."""
        if is_due := (
            monotonic() - self.last_log_time >= MAX_LOG_INTERVAL_SECONDS
            or batch_idx + 1 == self.step_count
            or super().every_n_inner_iters(batch_idx, n)
        ):
            self.last_log_time = monotonic()
        return is_due


def create_unique_name(stem: str) -> str:
    """Append a random suffix: MMEngine shares loggers, message hubs and visualizers by name."""
    return f"{stem}_{uuid4().hex[:6]}"


def silence_mmengine() -> None:
    """Log only MMEngine's errors, until the next runner creates its logger."""
    MMLogger.get_instance(create_unique_name("mmocc"), log_level="ERROR")
