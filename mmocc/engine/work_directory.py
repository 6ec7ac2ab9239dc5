"""The checkpoints of a training run: which one it resumes from, and which it may replace."""

import logging
from collections.abc import Mapping
from pathlib import Path

from mmengine import Config, dist

from mmocc.checkpoints.checkpoint_format import Checkpoint, read_checkpoint, write_checkpoint
from mmocc.engine.schedulers import rescale_schedulers
from mmocc.engine.stages import get_optimization_settings
from mmocc.io.output_guard import Outputs
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")


class WorkDirectory:
    """Manages model.pth and last.pth. The latter remains until validation ends, for `resume`.

    Args:
        path: The directory.
        resume: True or "auto" to resume from its last.pth if that exists, or a checkpoint path.
        init: The checkpoint to fine-tune, which is never overwritten.
        overwrite: Whether to replace a finished model.pth.
    """

    def __init__(
        self, path: Path, resume: bool | str | Path, *, init: str | Path | None, overwrite: bool
    ) -> None:
        self.path, self.model_path, self.last_path = path, path / "model.pth", path / "last.pth"
        # MMDetection's "auto" means True.
        is_explicit_path = resume and resume not in (True, "auto")
        self.resume_path = Path(str(resume)) if is_explicit_path else self.last_path
        should_resume = is_explicit_path or (resume and self.last_path.exists())
        self.resume_checkpoint = read_checkpoint(self.resume_path) if should_resume else None
        self.resumes_from_last = self.resume_path.resolve() == self.last_path.resolve()
        self.has_finished_model = self.model_path.exists() and not overwrite
        if self.has_finished_model and not (
            self.resumes_from_last and _is_at_final_step(self.resume_checkpoint)
        ):
            raise InputError(
                f"{self.model_path}: a finished model already exists. Choose another `work_dir`, "
                "or pass `overwrite=True`."
            )
        self.outputs = Outputs(
            "train", [init, self.resume_path], overwrite=overwrite, replace_recorded=False
        )
        if not self.has_finished_model:
            self.outputs.check_file(self.model_path, [".pth"])
        if resume and not should_resume:
            logger.info(f"{self.last_path} does not exist, so training starts from step 0.")

    def check_resume_settings(self, stages: Mapping[str, Config], classes: tuple[str, ...]) -> None:
        """Raise InputError if the resumed run had other steps, classes, optimizer or schedule.

        Args:
            stages: This run's stage configs, by name.
            classes: This run's class names.
        """
        assert self.resume_checkpoint is not None
        if (training := self.resume_checkpoint.training) is None:
            raise InputError(
                f"{self.resume_path}: this is a finished model. Fine-tune it with `init`."
            )
        if (
            training["plan"] != get_step_counts(stages)
            or tuple(self.resume_checkpoint.classes) != classes
        ):
            raise InputError(
                f"{self.resume_path}: that run had the steps {training['plan']} and the classes "
                f"{list(self.resume_checkpoint.classes)}. Resume with the same `steps` and `data`."
            )
        stage, saved_settings = stages[training["stage"]], dict(training["recipe"])
        # Make each `end` explicit, as it is in the stage's schedule.
        saved_settings["param_scheduler"] = rescale_schedulers(
            saved_settings["param_scheduler"], stage.steps, stage.steps
        )
        for key, value in get_optimization_settings(stage).items():
            if saved_settings[key] != value:
                raise InputError(
                    f"{self.resume_path}: that run had {key}={saved_settings[key]}. Resume with "
                    "the same value, or fine-tune its weights with `init`."
                )

    @dist.master_only
    def prepare_run(self) -> None:
        """Remove stale temporary files, and back up a last.pth that this run does not resume."""
        for name in "last", "model":  # Temporary files of mmocc 0.2.0, which have no lock.
            for temporary_path in self.path.glob(f".{name}.*.draft.pth"):
                temporary_path.unlink()
        if self.last_path.exists() and not (self.resume_checkpoint and self.resumes_from_last):
            backup_path = self.last_path.rename(
                self.path / f"last-{self.last_path.stat().st_mtime_ns}.pth"
            )
            logger.info(f"Renamed the checkpoint of an unfinished run to {backup_path}.")

    @dist.master_only
    def write_model(self, checkpoint: Checkpoint) -> None:
        """Write `checkpoint` as model.pth, unless this run wrote it before it was interrupted."""
        # After an interrupted run with `overwrite`, the existing model is that of an earlier run.
        if self.has_finished_model and _has_equal_weights(
            read_checkpoint(self.model_path), checkpoint
        ):
            return
        with self.outputs.stage(self.model_path) as temporary_path:
            write_checkpoint(checkpoint, temporary_path)
        logger.info(f"Wrote {self.model_path}")

    @dist.master_only
    def remove_last_checkpoint(self) -> None:
        """Delete last.pth, once the run is complete."""
        self.last_path.unlink(missing_ok=True)


def get_step_counts(stages: Mapping[str, Config]) -> dict[str, int]:
    """Return each stage's number of steps, by name."""
    return {name: stage.steps for name, stage in stages.items()}


def _has_equal_weights(first: Checkpoint, second: Checkpoint) -> bool:
    return first.state_dict.keys() == second.state_dict.keys() and all(
        tensor.equal(second.state_dict[name]) for name, tensor in first.state_dict.items()
    )


def _is_at_final_step(checkpoint: Checkpoint | None) -> bool:
    training = checkpoint.training if checkpoint else None
    return training is not None and (
        (training["stage"], training["step"]) == list(training["plan"].items())[-1]
    )
