"""Find and read a config, and build the model that it describes."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from traceback import walk_tb
from typing import Any

from mmdet.registry import MODELS
from mmengine import Config, DefaultScope

from mmocc.checkpoints.config_options import check_options
from mmocc.compat import get_configs_directory
from mmocc.models import VideoDetector
from mmocc.utils.errors import SETTING_ERRORS, InputError, get_first_line, wrap_errors
from mmocc.utils.migrations import migrate_settings


@contextmanager
def wrap_config_errors(
    source: str | Path, action: str, *extra_types: type[Exception]
) -> Iterator[None]:
    """As `wrap_errors`, around code that passes a user's config to MMDetection or MMEngine.

    Those libraries report a missing key or list entry as AttributeError or IndexError. These two
    types are converted only if raised there: in mmocc's code they indicate a bug.

    Args:
        source: The config that the message names.
        action: What failed, such as "cannot build its model".
        extra_types: The types to convert in addition to SETTING_ERRORS.
    """
    try:
        with wrap_errors(source, action, SETTING_ERRORS + extra_types):
            yield
    except (AttributeError, IndexError) as error:
        innermost_frame, _ = list(walk_tb(error.__traceback__))[-1]
        if innermost_frame.f_globals.get("__name__", "").startswith(("mmdet.", "mmengine.")):
            raise InputError(f"{source}: {action}: {get_first_line(error)}") from error
        raise


def list_shipped_configs() -> dict[str, Path]:
    """Return the path of each config in the package, by name."""
    return {path.stem: path for path in sorted(get_configs_directory().glob("[!_]*/[!_]*.py"))}


def find_config(name: str | Path) -> Path:
    """Return `name` if it is a file, or else the path of the shipped config of that name."""
    if Path(name).is_file():
        return Path(name)
    shipped_paths = list_shipped_configs()
    if str(name) in shipped_paths:
        return shipped_paths[str(name)]
    suggestions = get_close_matches(Path(name).stem, shipped_paths)
    hint = f" Did you mean {' or '.join(suggestions)}?" if suggestions else ""
    raise InputError(f"{name}: no such file, and no shipped config of that name.{hint}")


def read_config(name: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config file, which executes it.

    Args:
        name: A path, or the name of a shipped config.
        options: Overrides by dotted key, such as {"model.size": (480, 800)}.

    Returns:
        The config with `options` merged in. It has a `model`, and no version 1 setting.
    """
    path = find_config(name)
    with wrap_errors(path, "not a usable config", (Exception,)):  # It runs the user's code.
        config = Config.fromfile(path)
    if options:
        with wrap_config_errors(path, "not a usable config"):
            check_options(config, options)
            config.merge_from_dict(dict(options))
    try:
        migrate_settings(config.to_dict(), reject=True)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(config.get("model"), dict):
        raise InputError(f"{path}: this config has no model.")
    return config


def iterate_nested_dicts(value: object) -> Iterator[dict[str, Any]]:
    """Yield every dict in nested dicts, lists and tuples, parents first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from iterate_nested_dicts(item)


def build_model(
    model_config: Mapping[str, Any], classes: Sequence[str], source: str | Path
) -> VideoDetector:
    """Build a model without loading any weights.

    Args:
        model_config: The `model` of a config. It is not modified.
        classes: The class names, whose count replaces each `num_classes` of the detector.
        source: The config that errors name.

    Returns:
        The model, on the CPU.
    """
    if "backbone" in model_config and "detector" not in model_config:
        raise InputError(
            f"{source}: its model is a plain MMDetection detector. Wrap it as "
            "VideoDetector(detector=...): see docs/architecture.md."
        )
    with (
        # ImportError: a component's optional dependency. RuntimeError: an invalid tensor size.
        wrap_config_errors(source, "cannot build its model", ImportError, RuntimeError),
        DefaultScope.overwrite_default_scope("mmdet"),
    ):
        model_config = copy.deepcopy(dict(model_config))
        # A region proposal network is class-agnostic.
        detector_config = {**model_config.get("detector", {}), "rpn_head": None}
        for component in iterate_nested_dicts(list(detector_config.values())):
            if "num_classes" in component:
                component["num_classes"] = len(classes)
        return MODELS.build({**model_config, "classes": classes})
