"""The checkpoint file: weights, config and classes as plain data that is never executed."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS, WEIGHT_INITIALIZERS
from torch import Tensor, nn

from mmocc.checkpoints.config_loading import build_model, iterate_nested_dicts
from mmocc.models import VideoDetector
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError, wrap_errors
from mmocc.utils.migrations import migrate_settings, migrate_weight_name

CHECKPOINT_FORMAT_VERSION = 2

# MMDetection executes, unpickles or downloads the values of these settings.
_UNSAFE_SETTINGS = {"teacher_config", "teacher_ckpt", "warp_mode", "lang_model_name"}
_FILE_LOADING_TYPES = {"AppearanceFreeLink", "BertModel"}
# The entries of Checkpoint.training. "plan" has each stage's step count, and "recipe" has the
# current stage's optimizer and scheduler settings.
_TRAINING_STATE_TYPES = {
    "stage": str,
    "step": int,
    "plan": dict,
    "recipe": dict,
    "optimizer": dict,
    "schedulers": list,
}


@dataclass(frozen=True)
class Checkpoint:
    """The contents of a checkpoint file. The field names are its keys."""

    config: dict[str, Any]
    classes: Sequence[str]
    state_dict: dict[str, Tensor]
    training: dict[str, Any] | None = None  # The state to resume from; None in a finished model.


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write `checkpoint` to `path` atomically, in the current format version."""
    # Serialize to memory first, since torch reports a full disk as a corrupt archive.
    torch.save({"mmocc": CHECKPOINT_FORMAT_VERSION, **vars(checkpoint)}, buffer := BytesIO())
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(buffer.getbuffer())
        file.flush()
        os.fsync(file.fileno())


def read_checkpoint(path: str | Path, *, error_hint: str = "") -> Checkpoint:
    """Read a checkpoint of any released format version.

    Args:
        path: The checkpoint file.
        error_hint: Appended to the error message if the file is not an mmocc checkpoint.

    Returns:
        Its contents on the CPU, with settings and weight names migrated to the current version.
    """
    with open(path, "rb") as file:
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # The unpickler has no common exception type.
            raise InputError(
                f"{path}: not an mmocc checkpoint: it is corrupt, or contains more than plain "
                f"data.{error_hint}"
            ) from error
    match content:
        case {"mmocc": int(version)} if version > CHECKPOINT_FORMAT_VERSION:
            raise InputError(
                f"{path}: checkpoint format {version} needs a newer mmocc. This one reads up to "
                f"format {CHECKPOINT_FORMAT_VERSION}."
            )
        case {
            "mmocc": int(version),
            "config": {"model": dict()} as config,
            "classes": [*classes],
            "state_dict": dict(weights),
        } if version >= 1 and _has_valid_types(classes, weights, content.get("training")):
            if version == 1:
                with wrap_errors(path, "its config is corrupt", (RecursionError,)):
                    config = migrate_settings(config)
                weights = {migrate_weight_name(name): tensor for name, tensor in weights.items()}
            return Checkpoint(dict(config), tuple(classes), weights, content.get("training"))
    raise InputError(f"{path}: not an mmocc checkpoint.{error_hint}")


def _has_valid_types(classes: Sequence[Any], weights: Mapping[Any, Any], training: Any) -> bool:
    is_training_valid = training is None or (
        isinstance(training, dict)
        and all(isinstance(training.get(key), cls) for key, cls in _TRAINING_STATE_TYPES.items())
    )
    return (
        is_training_valid
        and all(isinstance(name, str) for name in [*classes, *weights])
        and all(isinstance(tensor, Tensor) for tensor in weights.values())
    )


def check_config_is_serializable(config: object, source: str | Path) -> None:
    """Raise InputError if a config has a value that `read_checkpoint` could not load.

    Args:
        config: Nested dicts, lists and tuples.
        source: The file that errors name.
    """
    if isinstance(config, dict | list | tuple):
        for item in config.values() if isinstance(config, dict) else config:
            check_config_is_serializable(item, source)
    elif type(config) not in (str, int, float, bool, type(None)):
        raise InputError(f"{source}: {config!r} is not plain data. Name components by string.")


def restore_model(checkpoint: Checkpoint, source: str | Path) -> VideoDetector:
    """Build the model of a checkpoint's stored config, and load its weights.

    Args:
        checkpoint: An untrusted checkpoint.
        source: The file that errors name.

    Returns:
        The model, on the CPU.
    """
    check_config_is_safe(checkpoint.config["model"], source)
    model = build_model(checkpoint.config["model"], checkpoint.classes, source)
    load_weights_strict(model, checkpoint.state_dict, source)
    return model


def check_config_is_safe(model_config: Mapping[str, Any], source: str | Path) -> None:
    """Raise InputError if building a model could run unregistered code or open another file.

    Args:
        model_config: The `model` of an untrusted config.
        source: The file that errors name.
    """
    registered_types = {"nms", "soft_nms", "RoIAlign", "RoIPool"}  # MMCV's ops have no registry.
    for registry in (MODELS, TASK_UTILS, WEIGHT_INITIALIZERS):
        registry.import_from_location()
        registry.parent.import_from_location()
        registered_types |= {*registry.module_dict, *registry.parent.module_dict}
    with wrap_errors(source, "its config is corrupt", (RecursionError,)):
        components = list(iterate_nested_dicts(model_config))
    for component in components:
        if unsafe_keys := _UNSAFE_SETTINGS & component.keys():
            raise InputError(
                f"{source}: its config sets {unsafe_keys.pop()}, which would run code."
            )
        type_name = str(component.get("type")).removeprefix("mmdet.")
        if type_name in _FILE_LOADING_TYPES:
            raise InputError(
                f"{source}: its config uses {type_name}, which would open another file."
            )
        if component.get("_scope_", "mmdet") != "mmdet" or (
            "type" in component and type_name not in registered_types
        ):
            raise InputError(
                f"{source}: it uses {component.get('type')!r}, which is not registered. Pass its "
                "config instead, with load_from set to this file."
            )


def load_weights_strict(
    model: nn.Module, weights: Mapping[str, Tensor], source: str | Path
) -> None:
    """Load a state dict, or raise InputError if any name or shape differs from the model's.

    Args:
        model: Modified in place.
        weights: The state dict.
        source: The file that errors name.
    """
    expected = {name: tensor.shape for name, tensor in model.state_dict().items()}
    actual = {name: getattr(tensor, "shape", None) for name, tensor in weights.items()}
    if mismatched := [name for name in expected | actual if expected.get(name) != actual.get(name)]:
        raise InputError(
            f"{source}: its weights do not fit the model: {len(mismatched)} are missing, "
            f"unexpected or of another shape, such as {mismatched[0]}. Was it trained with "
            "another config?"
        )
    model.load_state_dict(weights)
