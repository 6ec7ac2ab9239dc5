"""Row layouts of packed arrays, and features that are computed by constant matrices.

A frame has few objects, so the tracker's time is the overhead of its NumPy calls. Most features
are therefore written as `offset * exp(log_scale)`, where both factors are linear in the rows of
one table, and all are computed by one matrix product. A matrix is built by applying the formula
to the rows of an identity matrix, which stand for the rows of the table.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmocc.structures import FloatArray

Array = Any  # numpy.ndarray or torch.Tensor


class RowLayout:
    """Allocates consecutive row slices of a packed array, from `row_count` on."""

    def __init__(self, row_count: int = 0) -> None:
        self.row_count = row_count

    def allocate_rows(self, count: int) -> slice:
        """Return the slice of the next `count` rows."""
        self.row_count += count
        return slice(self.row_count - count, self.row_count)


def create_basis(*row_counts: int) -> list[FloatArray]:
    """Return the blocks of an identity matrix, one for each array of a concatenated table."""
    return np.split(np.eye(sum(row_counts)), np.cumsum(row_counts)[:-1])


def stack_rows(blocks: Sequence[FloatArray]) -> FloatArray:
    """Return the float32 matrix with the rows of all `blocks`."""
    return np.vstack(blocks).astype(np.float32)


def compress_range(values: Array) -> Array:
    """Map values monotonically into (-1, 1), with slope 1 at 0."""
    return values / (abs(values) + 1)
