"""Collect the problems and warnings of one read, so that all of them can be reported together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from mmocc.io.text_parsers import RowLocator
from mmocc.structures import BoolArray
from mmocc.utils.errors import InputError

MAX_REPORTED_ROWS = 50  # Further rows with the same problem are only counted.


@dataclass
class ReadContext:
    """The options and messages of one read. Readers skip invalid records and report them here."""

    source: Path  # The file or directory that messages name
    fill_gaps: bool = False  # Whether to interpolate CVAT tracks through their outside intervals
    is_results: bool = False  # Whether the source is read as detections, not as ground truth
    default_class_name: str | None = None  # The class of a format that stores no class names
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def with_source(self, source: Path) -> Self:
        """Return a context that appends to the same lists, but whose messages name `source`."""
        return replace(self, source=source)

    def add_problem(self, message: str) -> None:
        """Record `message` as an error in the source."""
        self.problems.append(f"{self.source}: {message}")

    def add_warning(self, message: str) -> None:
        """Record `message` as non-fatal information about the source."""
        self.warnings.append(f"{self.source}: {message}")

    def reject_rows(self, is_invalid: BoolArray, locate_row: RowLocator, reason: str) -> BoolArray:
        """Record a problem for each invalid row.

        Args:
            is_invalid: Mask of shape (N,).
            locate_row: Maps a row index to the location of its record.
            reason: The message that follows the location.

        Returns:
            The mask of the valid rows, of shape (N,).
        """
        rows = np.flatnonzero(is_invalid).tolist()
        for row in rows[:MAX_REPORTED_ROWS]:
            self.add_problem(f"{locate_row(row)}: {reason}")
        if len(rows) > MAX_REPORTED_ROWS:
            self.add_problem(f"{len(rows) - MAX_REPORTED_ROWS:,} more records: {reason}")
        return ~is_invalid


def raise_first_problem(problems: Sequence[str]) -> None:
    """Raise InputError with the first of `problems`, unless there are none."""
    if problems:
        hint = " There are more problems: `check()` lists them." if len(problems) > 1 else ""
        raise InputError(problems[0] + hint)
