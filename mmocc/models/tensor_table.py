"""Column-oriented tables of tensors, with row operations that can be exported and compiled.

Row counts are read from `shape`, since the ONNX tracer records `len` as a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

type ColumnFunction = Callable[[Tensor], Tensor]
# Takes a row mask and an upper bound on its count, and returns a function that gathers those rows
# in order. It may append padding rows of zeros, to keep shapes independent of the data.
type RowSelector = Callable[[Tensor, int], ColumnFunction]


@dataclass(frozen=True, eq=False)
class TensorTable:
    """A dataclass of tensors that share their first axis."""

    @classmethod
    def get_field_names(cls) -> tuple[str, ...]:
        """Return the names in order. `dataclasses.fields(cls)` would be a Dynamo graph break."""
        return cls.__match_args__

    def get_columns(self) -> dict[str, Tensor]:
        """Return the fields by name."""
        return {name: getattr(self, name) for name in self.get_field_names()}

    def map_columns(self, function: ColumnFunction) -> Self:
        """Return a table of `function` applied to every column."""
        return type(self)(*[function(column) for column in self.get_columns().values()])

    def take_rows(self, indices: Tensor) -> Self:
        """Return the rows at `indices`."""
        return self.map_columns(lambda column: column.index_select(0, indices))

    @classmethod
    def concatenate(cls, parts: Sequence[TensorTable]) -> Self:
        """Join tables that each have at least the fields of `cls`."""
        names = cls.get_field_names()
        return cls(*[torch.cat([getattr(part, name) for part in parts]) for name in names])


@dataclass(frozen=True, eq=False)
class BoxPredictions(TensorTable):
    """M detections in a batch of videos. A row with score 0 is padding."""

    boxes: Tensor  # (M, 4) x1, y1, x2, y2
    scores: Tensor  # (M,)
    labels: Tensor  # (M,)
    video_indices: Tensor  # (M,) indices into the batch


def pad_rows(column: Tensor, row_count: int = 1) -> Tensor:
    """Append rows of zeros.

    Args:
        column: Shape (N, ...).
        row_count: The number of rows to append.

    Returns:
        Shape (N + row_count, ...).
    """
    return F.pad(column, [0, 0] * (column.dim() - 1) + [0, row_count])


def get_row_indices(column: Tensor) -> Tensor:
    """Return 0, 1, ... for each row."""
    return torch.arange(column.shape[0], device=column.device)


def select_exact_rows(mask: Tensor, max_count: int = 0) -> ColumnFunction:
    """A RowSelector without padding. It synchronizes the host with the device.

    Args:
        mask: (N,) mask of the rows to select.
        max_count: Unused.

    Returns:
        A function that gathers exactly those rows.
    """
    indices = mask.nonzero()[:, 0]
    return lambda column: column.index_select(0, indices)


def select_padded_rows(mask: Tensor, max_count: int | Tensor) -> ColumnFunction:
    """A RowSelector with a fixed output shape, which needs no synchronization.

    Args:
        mask: (N,) mask of the rows to select.
        max_count: The output's row count, at most N.

    Returns:
        A function that gathers those rows, followed by rows of zeros.
    """
    indices = (mask.float() - 1e-5 * get_row_indices(mask)).topk(max_count).indices  # type: ignore[arg-type]
    is_valid = mask.index_select(0, indices)
    return lambda column: (
        column.index_select(0, indices)
        * is_valid.to(column.dtype).view(-1, *[1] * (column.dim() - 1))
    )


def select_nonempty_rows(mask: Tensor, max_count: int) -> ColumnFunction:
    """A RowSelector for ONNX runtimes, which mishandle empty tensors.

    Args:
        mask: (N,) mask of the rows to select.
        max_count: Unused.

    Returns:
        A function that gathers those rows, or one row of zeros if there are none.
    """
    return select_padded_rows(mask, mask.sum().clamp(min=1))


def compute_ranks_per_video(video_indices: Tensor, priorities: Tensor) -> Tensor:
    """Rank the rows of each video by descending priority, with ties in row order.

    Args:
        video_indices: Shape (N,).
        priorities: Shape (N,).

    Returns:
        0-based ranks of shape (N,).
    """
    indices = get_row_indices(video_indices)
    wins_tie = (priorities == priorities[:, None]) & (indices < indices[:, None])
    is_same_video = video_indices == video_indices[:, None]
    return (((priorities > priorities[:, None]) | wins_tie) & is_same_video).sum(1)
