"""Array type aliases, and the base class of column-oriented tables."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]  # RGB, (H, W, 3)
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]

UNKNOWN = -1  # The missing value of integer columns such as `occluded` and `track_ids`.


@dataclass(frozen=True, eq=False)
class ColumnTable:
    """A dataclass of arrays that share their first axis. An absent column is None."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> Self:
        return type(self)(*(None if col is None else col[rows] for col in vars(self).values()))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join one or more tables. A column that any of them lacks is absent from the result."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(
            *(
                None if any(array is None for array in column) else np.concatenate(column)
                for column in columns
            )
        )
