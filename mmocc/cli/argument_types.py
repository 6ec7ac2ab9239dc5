"""Argument parsing that several commands use."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any


def create_pair_parser[T](
    number_type: Callable[[str], T], separator: str, example: str
) -> Callable[[str], tuple[T, T]]:
    """Create an argparse type for two numbers. A single number is used for both.

    Args:
        number_type: int or float.
        separator: A regular expression between the numbers.
        example: A valid value, for the error message.

    Returns:
        A function from the argument's text to the pair.
    """

    def parse_pair(text: str) -> tuple[T, T]:
        try:
            numbers = [number_type(part) for part in re.split(separator, text, maxsplit=1)]
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not of the form {example}") from None
        return numbers[0], numbers[-1]

    return parse_pair


def get_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the parsed arguments without the command names, as keyword arguments for the API."""
    return {
        name: value for name, value in vars(args).items() if name not in ("command", "subcommand")
    }


def add_subcommand(
    subcommands: argparse._SubParsersAction, name: str, summary: str
) -> argparse.ArgumentParser:
    """Add a nested command. Omitted options are not passed on, so the API's defaults apply."""
    return subcommands.add_parser(
        name, help=summary, description=summary, argument_default=argparse.SUPPRESS
    )


def parse_input(argument: str) -> str | int:
    """Return a camera index, or else the path or URL."""
    # Longer numbers are paths: KITTI's image directories are named 0000, 0001 and so on.
    return (
        int(argument)
        if argument.isdecimal() and len(argument) < 3 and not os.path.exists(argument)
        else argument
    )


def parse_names(text: str) -> list[str]:
    """Split a comma-separated list."""
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_frame_range(text: str) -> tuple[int, int | None]:
    """Parse A:B, where either number may be omitted."""
    if not (match := re.fullmatch(r"(\d*):(\d*)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range of frames such as 0:350 or 350:")
    return int(match[1] or 0), int(match[2]) if match[2] else None
