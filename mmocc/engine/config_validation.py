"""Build and run each part of a config once, so that an invalid setting fails before training."""

import copy
import logging
from pathlib import Path

import cv2
import numpy as np
from mmdet.registry import HOOKS, LOG_PROCESSORS, OPTIMIZERS, PARAM_SCHEDULERS
from mmengine import Config, DefaultScope
from mmengine.device import get_device
from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from mmengine.visualization import Visualizer

from mmocc.checkpoints.config_loading import wrap_config_errors
from mmocc.engine.runner import get_default_hooks
from mmocc.engine.stages import build_dataloader_config
from mmocc.models import VideoDetector, create_pipeline
from mmocc.structures import Labels


def validate_model(model: VideoDetector, source: str | Path) -> None:
    """Run a copy of the model on one frame, to detect errors such as mismatched channel counts.

    Args:
        model: It is not modified.
        source: The config that errors name.
    """
    # torch raises RuntimeError for mismatched shapes.
    with wrap_config_errors(source, "its model does not run", RuntimeError):
        model_copy = copy.deepcopy(model).to(get_device()).eval()  # Some ops run on a GPU only.
        list(create_pipeline(model_copy).stream([np.zeros((64, 64, 3), np.uint8)]))


def validate_test_config(config: Config, source: str | Path) -> None:
    """Build the hooks and the evaluator of a test run.

    Args:
        config: The whole config.
        source: The config that errors name.
    """
    # ImportError: a hook's or metric's optional dependency.
    with (
        wrap_config_errors(source, "cannot test", ImportError),
        DefaultScope.overwrite_default_scope("mmdet"),
    ):
        _build_hooks(config)
        Evaluator(config.get("test_evaluator", []))


def validate_stage_config(
    model: VideoDetector, stage: Config, labels: Labels, source: str | Path
) -> None:
    """Build a stage's hooks, data loader, optimizer and schedulers, and load one clip.

    Args:
        model: The model to train.
        stage: The stage's config, from `build_stage_configs`.
        labels: The stage's training labels.
        source: The config that errors name.
    """
    # Transforms pass their settings to OpenCV, and a hook may need an optional dependency.
    with (
        wrap_config_errors(source, "cannot train", cv2.error, ImportError),
        DefaultScope.overwrite_default_scope("mmdet"),
    ):
        for hook in _build_hooks(stage):
            if type(hook).before_save_checkpoint is not Hook.before_save_checkpoint:
                logging.getLogger("mmocc").warning(
                    f"{source}: the state of {type(hook).__name__} is not saved in checkpoints."
                )
        loader = Runner.build_dataloader(
            build_dataloader_config(model, stage, labels, step=0), seed=0
        )
        loader.dataset[next(iter(loader.sampler))]
        if isinstance(type_name := stage.optim_wrapper.optimizer.type, str) and not OPTIMIZERS.get(
            type_name
        ):
            raise ValueError(f"{type_name} is not in the registry of optimizers.")
        optimizer = build_optim_wrapper(model, stage.optim_wrapper)
        for scheduler in stage.param_scheduler:
            PARAM_SCHEDULERS.build(scheduler, default_args={"optimizer": optimizer})


def _build_hooks(config: Config) -> list[Hook]:
    LOG_PROCESSORS.build({"type": "LogProcessor", **config.get("log_processor", {})})
    Visualizer.get_instance("mmocc_validation")  # MMDetection's hooks require an instance.
    hooks = [*get_default_hooks(config).values(), *(config.get("custom_hooks") or ())]
    return [
        HOOKS.build({key: value for key, value in hook.items() if key != "priority"})
        for hook in filter(None, hooks)
    ]
