"""Read MMDetection and MMTracking checkpoints without executing any code in them."""

import re
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmocc.utils.errors import InputError


class _Placeholder:
    """Unpickled instead of an unused object, so that the object's code never runs."""

    def __init__(self, *args: Any) -> None:
        """Discard the pickled arguments."""

    def __setstate__(self, state: Any) -> None:
        """Discard the pickled state."""


# Replacements for the pickled globals of the log history and NumPy values beside the weights.
_SAFE_GLOBALS: list[Any] = [
    (OrderedDict, "mmengine.config.config.ConfigDict"),
    (OrderedDict, "mmcv.utils.config.ConfigDict"),
    (_Placeholder, "mmengine.logging.history_buffer.HistoryBuffer"),
    (_Placeholder, "builtins.getattr"),
    (_Placeholder, "builtins.bytes"),
    (_Placeholder, "numpy.dtype"),
    (_Placeholder, "numpy.ndarray"),
    *(
        (_Placeholder, f"numpy.{core}.multiarray.{name}")
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
]


@dataclass(frozen=True)
class OpenMMLabCheckpoint:
    """The parts of an MMDetection or MMTracking checkpoint that mmocc uses."""

    weights: dict[str, Tensor]
    classes: tuple[str, ...]  # Empty if the file has no class names.
    config: str = ""  # The source text of its training config, if the file has it.


def read_openmmlab_checkpoint(path: str | Path) -> OpenMMLabCheckpoint:
    """Read an OpenMMLab checkpoint or a bare state dict.

    Args:
        path: The checkpoint file.

    Returns:
        Its weights, on the CPU and without the "module." prefix, and its metadata.
    """
    with open(path, "rb") as file:
        try:
            with torch.serialization.safe_globals(_SAFE_GLOBALS):
                content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # The unpickler has no common exception type.
            unsafe_global = re.search(r"GLOBAL ([\w.]+)|Unsupported class ([\w.]+)", str(error))
            if unsafe_global is None:
                raise InputError(f"{path}: not a checkpoint, or a corrupt one.") from error
            raise InputError(
                f"{path}: opening it would run {unsafe_global[1] or unsafe_global[2]}. If you "
                "trust the file, save only its state_dict to a new file, and pass that."
            ) from error
    weights = _get_entry(content, "state_dict") or content
    if not (isinstance(weights, dict) and weights) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in weights.items()
    ):
        raise InputError(f"{path}: this file contains no state_dict of tensors.")
    state_dict: Any = OrderedDict(
        (name.removeprefix("module."), tensor) for name, tensor in weights.items()
    )
    # Layers read their version from _metadata to migrate old weight names.
    state_dict._metadata = getattr(weights, "_metadata", None)

    meta = _get_entry(content, "meta")
    dataset_meta = _get_entry(meta, "dataset_meta")
    names = (
        _get_entry(dataset_meta, "classes")
        or _get_entry(dataset_meta, "CLASSES")
        or _get_entry(meta, "CLASSES")
    )
    config = _get_entry(meta, "config")
    return OpenMMLabCheckpoint(
        state_dict, parse_class_names(names), config if isinstance(config, str) else ""
    )


def rename_weights(
    weights: Mapping[str, Tensor],
    renames: Sequence[tuple[str, str | Callable[[re.Match[str]], str]]],
) -> dict[str, Tensor]:
    """Rename the keys of a state dict.

    Args:
        weights: The state dict. It is not modified.
        renames: (pattern, replacement) pairs for `re.sub`, applied in order.

    Returns:
        The same tensors under their new names.
    """
    for pattern, replacement in renames:
        weights = {re.sub(pattern, replacement, name): value for name, value in weights.items()}
    return dict(weights)


def parse_class_names(value: object) -> tuple[str, ...]:
    """Normalize the class names of a config or checkpoint.

    Args:
        value: A list or tuple of names, or one string, as `("cat")` without its comma gives.

    Returns:
        The names, or an empty tuple if `value` has another type.
    """
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(names)
    return ()


def _get_entry(mapping: Any, key: str) -> Any:
    return mapping.get(key) if isinstance(mapping, dict) else None
