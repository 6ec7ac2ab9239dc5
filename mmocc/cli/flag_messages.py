"""Rewrite the parameter names in library messages as command-line flags."""

import logging
import re

from mmocc.utils.terminal import escape_control_characters

# Parameters whose flag is not the name with hyphens.
_FLAGS = {
    "format": "--from",
    "from_format": "--from",
    "to_format": "--to",
    "rename": "--map",
    "sheet": "--out",
    "memory=False": "--no-memory",
}
_ARGUMENT = r"[a-z][a-z0-9_]*(?:=[^`,()]+)?"
_REFERENCE = re.compile(rf"`(?:({_ARGUMENT})|([a-z_]+)\(((?:{_ARGUMENT}(?:, {_ARGUMENT})*)?)\))`")


def convert_parameters_to_flags(message: str) -> str:
    """Return `message` with each backticked parameter or call in command-line form.

    For example, `show_dir` becomes --show-dir, `overwrite=True` becomes --overwrite, and
    `convert(val=0.2)` becomes `mmocc convert --val 0.2`.
    """

    def convert_reference(match: re.Match[str]) -> str:
        if match[1]:
            return _format_flag(match[1])
        flags = map(_format_flag, filter(None, match[3].split(", ")))
        return f"`{' '.join(['mmocc', *match[2].split('_'), *flags])}`"

    return _REFERENCE.sub(convert_reference, message)


def _format_flag(argument: str) -> str:
    name, _, value = argument.partition("=")
    flag = _FLAGS.get(argument) or _FLAGS.get(name) or f"--{name.replace('_', '-')}"
    value = value.strip("'\"")
    return flag if value in ("", "True", "False") else f"{flag} {value}"


class FlagFormatter(logging.Formatter):
    """Applies `convert_parameters_to_flags` to log records."""

    def format(self, record: logging.LogRecord) -> str:
        return convert_parameters_to_flags(super().format(record))


def format_error(message: str) -> str:
    """Return the one line that the command prints for an error."""
    return f"mmocc: {escape_control_characters(convert_parameters_to_flags(message))}"
