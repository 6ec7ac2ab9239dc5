"""Train a model through all the stages of its config."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from mmengine import dist
from mmengine.runner import set_random_seed

from mmocc.apis.test import run_test_loop
from mmocc.apis.training_data import load_training_data
from mmocc.checkpoints.checkpoint_format import (
    Checkpoint,
    check_config_is_serializable,
    load_weights_strict,
    read_checkpoint,
    write_checkpoint,
)
from mmocc.checkpoints.config_loading import build_model, read_config, wrap_config_errors
from mmocc.checkpoints.fine_tuning import load_fine_tuning_weights
from mmocc.engine.config_validation import (
    validate_model,
    validate_stage_config,
    validate_test_config,
)
from mmocc.engine.logger_hook import silence_mmengine
from mmocc.engine.runner import init_distributed
from mmocc.engine.stages import build_stage_configs, get_optimization_settings, train_stage
from mmocc.engine.train_loop import TrainingState
from mmocc.engine.work_directory import WorkDirectory, get_step_counts
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")

# What MMEngine raises for a missing or corrupt file in an `init_cfg`.
_WEIGHT_FILE_ERRORS = (EOFError, ImportError, OSError, RuntimeError, UnpicklingError)


def train(
    config: str | Path,
    data: str | Path | None = None,
    *,
    work_dir: str | Path | None = None,
    init: str | Path | None = None,
    steps: int | None = None,
    resume: bool | str | Path = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = "none",
    overwrite: bool = False,
) -> Path:
    """Train a model, and evaluate it on the validation labels if there are any.

    Args:
        config: A config file, or the name of a shipped config.
        data: The directory of train.json and val.json. The default is the config's `data_root`.
        work_dir: The directory for logs and checkpoints. The default is work_dirs/CONFIG.
        init: A checkpoint to fine-tune.
        steps: Rescale every stage and its schedule to this many steps.
        resume: True to resume from last.pth in `work_dir`, or the checkpoint to resume from.
        amp: Whether to use mixed precision.
        auto_scale_lr: Whether to scale the learning rate with the total batch size.
        cfg_options: Config overrides by dotted key.
        launcher: "none", "pytorch", "slurm" or "mpi".
        overwrite: Whether to replace a finished model.pth, once the new one is complete.

    Returns:
        The path of model.pth.
    """
    options = {**(cfg_options or {}), **({"auto_scale_lr.enable": True} if auto_scale_lr else {})}
    run_config = read_config(config, options)
    check_config_is_serializable(run_config.to_dict(), config)
    if steps is not None and steps < 1:
        raise InputError(f"`steps` must be 1 or more, not {steps}.")
    if "stages" not in run_config:
        raise InputError(f"{config}: this config has no stages to train.")
    with wrap_config_errors(config, "cannot train"):
        stages = build_stage_configs(read_config(config), options, steps=steps, amp=amp)
    work_dir = work_dir or run_config.get("work_dir") or Path("work_dirs", Path(config).stem)
    init = init or run_config.get("load_from")
    work_directory = WorkDirectory(Path(work_dir), resume, init=init, overwrite=overwrite)
    resume_checkpoint = work_directory.resume_checkpoint
    init_checkpoint = read_checkpoint(init) if init and not resume_checkpoint else None

    init_distributed(launcher, run_config)
    training_data = load_training_data(run_config, data)
    classes = training_data.train.classes
    set_random_seed(run_config.get("randomness", {}).get("seed"))
    model = build_model(run_config.model, classes, config)
    if resume_checkpoint:
        work_directory.check_resume_settings(stages, classes)
        load_weights_strict(model, resume_checkpoint.state_dict, work_directory.resume_path)
    else:
        if init_checkpoint:  # It includes the backbone, so skip the download.
            model.backbone_weights = model.detector.backbone.init_cfg = None
        silence_mmengine()  # It would log every tensor.
        with wrap_config_errors(config, "cannot get its initial weights", *_WEIGHT_FILE_ERRORS):
            model.init_weights()
        if init_checkpoint:
            load_fine_tuning_weights(model, init_checkpoint, init)
    validate_model(model, config)
    for stage in stages.values():
        validate_stage_config(model, stage, training_data.get_stage_labels(stage), config)
    validate_test_config(run_config, config)
    work_directory.prepare_run()

    def create_checkpoint(training: TrainingState | None = None) -> Checkpoint:
        weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
        return Checkpoint(run_config.to_dict(), classes, weights, training)

    @dist.master_only
    def save_checkpoint(stage: str, loop_state: TrainingState) -> None:
        training = {
            **loop_state,
            "recipe": get_optimization_settings(stages[stage]),
            "stage": stage,
            "plan": get_step_counts(stages),
        }
        write_checkpoint(create_checkpoint(training), work_directory.last_path)

    training_state = resume_checkpoint.training if resume_checkpoint else None
    for stage_number, (name, stage) in enumerate(stages.items(), 1):
        if training_state and training_state["stage"] != name:
            continue
        if dist.is_main_process():
            logger.info(f"Stage {stage_number} of {len(stages)}, {name}: {stage.steps} steps")
        train_stage(
            model,
            stage,
            training_data.get_stage_labels(stage),
            work_dir=work_directory.path / name,
            launcher=launcher,
            resume_state=training_state,
            save_checkpoint=partial(save_checkpoint, name),
        )
        training_state = None
    work_directory.write_model(create_checkpoint())
    dist.barrier()
    if training_data.val is not None and run_config.get("validate", True):
        dist.broadcast_object_list(weights := [model.cpu().state_dict()])
        model.load_state_dict(weights[0])  # Running statistics differ between ranks.
        run_test_loop(
            model,
            run_config,
            training_data.val,
            work_dir=work_directory.path / "val",
            launcher=launcher,
        )
    work_directory.remove_last_checkpoint()
    return work_directory.model_path
