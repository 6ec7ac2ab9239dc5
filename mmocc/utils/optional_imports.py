"""Dependencies that only some commands need."""

from importlib import import_module
from typing import Any

from mmocc.utils.errors import InputError


def import_optional(module: str, extra: str) -> Any:
    """Import `module`, or raise InputError with the command that installs the package `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, which is not installed. "
            f"In mmocc's source directory, run: pip install '.[{extra}]'"
        ) from error
