"""Multi-stage training. A stage's config is the whole config with the stage's keys merged in."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import DATASETS
from mmengine import Config

from mmocc.checkpoints.config_options import merge_stage_config
from mmocc.datasets import collate_clips
from mmocc.engine.runner import VideoRunner
from mmocc.engine.schedulers import rescale_schedulers
from mmocc.engine.train_loop import StageLoop, TrainingState
from mmocc.models import VideoDetector
from mmocc.structures import Labels
from mmocc.utils.atomic import annotate_disk_full_errors


def build_stage_configs(
    config: Config, options: Mapping[str, Any], *, steps: int | None, amp: bool
) -> dict[str, Config]:
    """Resolve the config of each stage.

    Args:
        config: The config without `options` merged in.
        options: Overrides by dotted key, which take precedence over a stage's keys.
        steps: If not None, rescale every stage and its schedule to this many steps.
        amp: Whether to use mixed precision.

    Returns:
        The configs by stage name, in training order, without the stages of zero steps.
    """
    stages = {}
    for name in config.stages:
        stage = merge_stage_config(config, name)
        original_steps = stage.get("steps")
        for key_prefix in ("", f"stages.{name}."):
            overrides = {
                key.removeprefix(key_prefix): value
                for key, value in options.items()
                if key.startswith(key_prefix)
            }
            stage.merge_from_dict(overrides)
        _check_counts(name, stage)
        if stage.steps == 0:
            continue
        stage.steps = stage.steps if steps is None else steps
        schedule: Any = stage.get("param_scheduler") or []
        schedule = [schedule] if "type" in schedule else schedule
        stage.param_scheduler = rescale_schedulers(
            schedule, original_steps or stage.steps, stage.steps
        )
        if amp:
            stage.optim_wrapper["type"] = (
                "AmpOptimWrapper" if torch.cuda.is_available() else "CpuAmpOptimWrapper"
            )
        stages[name] = stage
    if not stages:
        raise ValueError("no stage has any steps.")
    return stages


def _check_counts(name: str, stage: Config) -> None:
    counts = {
        "steps": (stage.get("steps"), 0),
        "window": (stage.get("window") or 0, 0),
        "save_every": (stage.get("save_every", 1), 1),
        "train_dataloader.batch_size": ({**stage.train_dataloader}.get("batch_size"), 1),
    }
    if (lr_scaling := {**(stage.get("auto_scale_lr") or {})}).get("enable"):
        counts["auto_scale_lr.base_batch_size"] = lr_scaling.get("base_batch_size"), 1
    for key, (count, min_count) in counts.items():
        if not isinstance(count, int) or count < min_count:
            raise ValueError(
                f"stages.{name}.{key} must be an integer of at least {min_count}, not {count!r}."
            )


def get_optimization_settings(stage: Config) -> dict[str, Any]:
    """Return a stage's optimizer and scheduler settings, which must not change on resume."""
    settings = stage.to_dict()
    return {
        "optim_wrapper.optimizer": settings["optim_wrapper"]["optimizer"],
        "param_scheduler": settings["param_scheduler"],
    }


def build_dataloader_config(
    model: VideoDetector, stage: Config, labels: Labels, *, step: int
) -> dict[str, Any]:
    """Build a stage's data set, and return the argument for `Runner.build_dataloader`.

    Args:
        model: Its `size` is the frame size of the data set.
        stage: The stage's config.
        labels: The training labels.
        step: The number of batches to skip.

    Returns:
        The stage's `train_dataloader`, with the built data set and the collate function.
    """
    loader_config = stage.train_dataloader.to_dict()
    loader_config["dataset"] = DATASETS.build(
        {**loader_config["dataset"], "labels": labels, "size": model.size}
    )
    loader_config["sampler"]["start"] = step * loader_config["batch_size"]
    return {**loader_config, "collate_fn": collate_clips}


def train_stage(
    model: VideoDetector,
    stage: Config,
    labels: Labels,
    *,
    work_dir: Path,
    launcher: str,
    resume_state: TrainingState | None,
    save_checkpoint: Callable[[TrainingState], None],
) -> None:
    """Train `model` in place for one stage.

    Args:
        model: An initialized model.
        stage: The stage's config, from `build_stage_configs`.
        labels: The training labels.
        work_dir: The directory for the stage's logs.
        launcher: As in `init_distributed`.
        resume_state: The state to resume from, or None to start at step 0.
        save_checkpoint: Called every `save_every` steps and after the last step.
    """
    model.train_memory = stage.get("memory", True)
    with annotate_disk_full_errors(work_dir):  # Writing a log can fill the disk.
        VideoRunner(
            model,
            stage,
            work_dir,
            launcher,
            train_dataloader=build_dataloader_config(
                model, stage, labels, step=resume_state["step"] if resume_state else 0
            ),
            train_cfg={
                "type": StageLoop,
                "max_iters": stage.steps,
                "resume_state": resume_state,
                "save_checkpoint": save_checkpoint,
            },
            optim_wrapper=stage.optim_wrapper,
            param_scheduler=stage.param_scheduler,
            auto_scale_lr=stage.get("auto_scale_lr"),
        ).train()
