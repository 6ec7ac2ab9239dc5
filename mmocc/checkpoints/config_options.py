"""Reject config overrides whose key no component would read."""

import inspect
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from mmdet import registry
from mmengine import Config, Registry
from mmengine.runner import LogProcessor
from torch.utils.data import DataLoader

from mmocc.tracking.tracker_factory import DEFAULT_TRACKER_TYPE
from mmocc.utils.errors import InputError
from mmocc.utils.migrations import RENAMES

# Top-level keys that are valid even if the config omits them. A stage cannot override a run key.
_STAGE_KEYS = {
    "steps",
    "memory",
    "window",
    "save_every",
    "auto_scale_lr",
    "param_scheduler",
    "custom_hooks",
    "log_level",
    "randomness",
    "stills",
    "sync_bn",
    "visualizer",
}
_RUN_KEYS = {"model", "stages", "data_root", "work_dir", "load_from", "validate", "test_evaluator"}
_REGISTRIES = [value for value in vars(registry).values() if isinstance(value, Registry)]


def _get_parameter_names(component_class: type) -> set[str]:
    """Return the constructor parameters of a class and of its base classes."""
    constructors = (vars(base).get("__init__") for base in component_class.__mro__)
    signatures = map(inspect.signature, filter(inspect.isfunction, constructors))
    return {name for signature in signatures for name in signature.parameters}


_OPTIONAL_KEYS_BY_PREFIX = {
    "": _STAGE_KEYS | _RUN_KEYS,
    "auto_scale_lr.": {"enable", "base_batch_size"},
    "log_processor.": _get_parameter_names(LogProcessor),
    "optim_wrapper.": {"type", "constructor", "paramwise_cfg", "accumulative_counts", "clip_grad"},
    "randomness.": {"seed", "deterministic"},
    "train_dataloader.": _get_parameter_names(DataLoader),
}


def merge_stage_config(config: Config, stage_name: str) -> Config:
    """Build the config of one stage.

    Args:
        config: The complete config, which is not modified.
        stage_name: A key of `config.stages`.

    Returns:
        A copy of `config` with that stage's keys merged in.
    """
    merged = Config(config.to_dict())
    merged.merge_from_dict({**config.to_dict()["stages"][stage_name]}, allow_list_keys=False)
    return merged


def check_options(config: Config, options: Mapping[str, Any]) -> None:
    """Raise InputError for a key that is not in the config, a stage or a component's parameters.

    Args:
        config: The config before the overrides are merged.
        options: Overrides by dotted key.
    """
    stages = {name: merge_stage_config(config, name) for name in config.get("stages", {})}
    for key in options:
        stage_prefix, candidates, segments = "", [config, *stages.values()], key.split(".")
        if segments[0] == "stages" and len(segments) > 2 and segments[1] in stages:
            _, stage_name, *segments = segments
            stage_prefix, candidates = f"stages.{stage_name}.", [stages[stage_name]]
            if segments[0] in _RUN_KEYS:
                raise InputError(f"`cfg_options` {key}: all stages share {segments[0]}.")
        failures = [
            _find_unknown_segment(candidate.to_dict(), segments, stage_prefix, options)
            for candidate in candidates
        ]
        if all(failures):
            depth, valid_keys = max(filter(None, failures), key=lambda failure: failure[0])
            new_names = {renames.get(segments[depth]) for renames in RENAMES.values()} & valid_keys
            matches = [*new_names, *get_close_matches(segments[depth], valid_keys, n=1)]
            hint = f"Did you mean {matches[0]}?" if matches else "Add new keys in a config file."
            raise InputError(f"`cfg_options` {key}: there is no setting {segments[depth]}. {hint}")


def _find_unknown_segment(
    node: Any, segments: list[str], stage_prefix: str, options: Mapping[str, Any]
) -> tuple[int, set[str]] | None:
    """Return the index of a dotted key's first invalid segment, and the keys valid there."""
    prefix = ""
    for depth, segment in enumerate(segments):
        if isinstance(node, list | tuple):
            node = {str(index): item for index, item in enumerate(node)}
        if node is None:
            return None  # A new component, whose constructor validates its settings.
        if not isinstance(node, dict):
            return depth, set()
        if segment not in node and segment != "_delete_":
            valid_keys = {*node, *_OPTIONAL_KEYS_BY_PREFIX.get(prefix, ())}
            default_type = DEFAULT_TRACKER_TYPE if prefix.endswith("tracker.") else None
            type_name = options.get(f"{stage_prefix}{prefix}type", node.get("type", default_type))
            if type_name:
                entries = (table.get(str(type_name)) for table in _REGISTRIES)
                if not (component_classes := list(filter(inspect.isclass, entries))):
                    return None
                valid_keys = valid_keys.union(*map(_get_parameter_names, component_classes))
            if segment not in valid_keys:
                return depth, valid_keys
        prefix = f"{prefix}{segment}."
        node = node.get(segment, {} if prefix in _OPTIONAL_KEYS_BY_PREFIX else None)
    return None
