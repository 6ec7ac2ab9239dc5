"""The training samples that data sets pass to models.

Shapes: B clips of T frames, each H by W. Boxes are in the pixels of the clip's images.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmocc.structures import BoolArray, Objects


@dataclass(frozen=True, eq=False)
class Clip:
    """Consecutive or strided frames of one video, with their labels."""

    images: NDArray[np.uint8]  # (T, H, W, 3) RGB
    objects: Objects  # `frames` are indices into the clip
    labeled: BoolArray  # (T,) an unlabeled frame updates the memory but has no loss


@dataclass(frozen=True, eq=False)
class ClipBatch:
    """Clips of equal length."""

    images: NDArray[np.uint8]  # (B, T, H, W, 3), padded at the right and bottom to one size
    shapes: tuple[tuple[int, int], ...]  # each clip's (H, W) before padding
    objects: tuple[Objects, ...]
    labeled: BoolArray  # (B, T)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def length(self) -> int:
        """The number of frames T in each clip."""
        return self.images.shape[1]

    def slice_window(self, start: int, stop: int) -> ClipBatch:
        """Return frames `start` to `stop` - 1 of every clip, reindexed from 0."""
        selected = (
            objects[(objects.frames >= start) & (objects.frames < stop)] for objects in self.objects
        )
        shifted = tuple(replace(objects, frames=objects.frames - start) for objects in selected)
        return ClipBatch(
            self.images[:, start:stop], self.shapes, shifted, self.labeled[:, start:stop]
        )
