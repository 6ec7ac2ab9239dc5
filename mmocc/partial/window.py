"""The sliding window and its feature pyramid.

Points and sizes are (x, y). W is the window count, and N the cell count of a window.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmocc.partial.cell_features import CellGrid, FeatureExtractor
from mmocc.partial.fhog import CELL_SIZE
from mmocc.structures import FloatArray, IntArray
from mmocc.structures.boxes import compute_area
from mmocc.synth.sprites import Pixels, Sprite

BOX_CELL_COUNT = 280  # The area of the object's box in cells, for any aspect ratio.
MAX_TRUNCATION = 0.4  # The fraction of a window that may lie outside each edge of the image.
SEGMENTATION_STRIDE = 0.42  # The side of a segmented pixel, in cells of the finest level.
_LEVELS_PER_OCTAVE = 5
_DEFAULT_MIN_AREA_FRACTION = 0.02  # of the image, for the smallest box


@dataclass(frozen=True, eq=False)
class Window:
    """A grid of cells with the object's box at its center and a margin of at least half a cell.

    Attributes:
        silhouette: uint8 mask of the box, at CELL_SIZE pixels per cell: 255 on the object.
    """

    silhouette: Pixels

    @classmethod
    def from_sprites(cls, sprites: Sequence[Sprite]) -> Window:
        """Return the window of the sprites' mean shape."""
        ratio = np.exp(np.mean([np.log(sprite.size[0] / sprite.size[1]) for sprite in sprites]))
        box_size = np.sqrt([BOX_CELL_COUNT * ratio, BOX_CELL_COUNT / ratio])
        size = np.rint(CELL_SIZE * box_size).astype(int).tolist()
        masks = [cv2.resize(sprite.mask, size, interpolation=cv2.INTER_AREA) for sprite in sprites]
        mean_mask = np.mean(masks, axis=0)
        return cls((mean_mask >= 0.4 * mean_mask.max()) * np.uint8(255))

    @cached_property
    def box_size(self) -> FloatArray:
        """The box's (width, height) in cells."""
        return np.array(self.silhouette.shape[::-1]) / CELL_SIZE

    @cached_property
    def size(self) -> IntArray:
        """The window's (columns, rows)."""
        return np.ceil(self.box_size).astype(int) + 1

    @cached_property
    def coverage(self) -> FloatArray:
        """The fraction of each cell that is in the silhouette, shape (rows, columns)."""
        paddings = self.size[::-1] * CELL_SIZE - self.silhouette.shape
        padded = np.pad(self.silhouette, [(total // 2, total - total // 2) for total in paddings])
        return padded.reshape(self.size[1], CELL_SIZE, -1, CELL_SIZE).mean(axis=(1, 3)) / 255

    @cached_property
    def cells(self) -> tuple[IntArray, ...]:
        """The rows and columns of the N cells that overlap the silhouette and so have labels."""
        return np.nonzero(self.coverage)

    @cached_property
    def nearest_cell_indices(self) -> IntArray:
        """For each of the (rows, columns) cells, the index of the nearest of the N `cells`."""
        offsets = np.indices(self.coverage.shape)[..., None] - np.array(self.cells)[:, None, None]
        return np.square(offsets).sum(axis=0).argmin(axis=2)

    def compute_boxes(self, corners: FloatArray, cell_size: float) -> FloatArray:
        """Convert window positions to object boxes.

        Args:
            corners: The windows' top left corners in pixels, of shape (..., 2).
            cell_size: The side length of a cell in pixels.

        Returns:
            Boxes of shape (..., 4), in pixels.
        """
        centers, half_size = corners + cell_size * self.size / 2, cell_size * self.box_size / 2
        return np.concatenate([centers - half_size, centers + half_size], axis=-1)

    def compute_min_cell_size(self, image_size: IntArray, min_side: float | None = None) -> float:
        """Compute the cell size of the finest pyramid level.

        Args:
            image_size: (width, height) in pixels.
            min_side: The box's longer side at that level, in pixels. By default, the box has 2%
                of the image's area.

        Returns:
            The cell size in pixels.
        """
        if min_side is None:
            min_area = _DEFAULT_MIN_AREA_FRACTION * np.prod(image_size, dtype=float)
            return float(np.sqrt(min_area / self.box_size.prod()))
        return min_side / float(self.box_size.max())

    def compute_pyramid_cell_sizes(self, image_size: IntArray, min_cell_size: float) -> FloatArray:
        """Compute the cell size of each pyramid level.

        Args:
            image_size: (width, height) in pixels.
            min_cell_size: The first level's cell size in pixels.

        Returns:
            Ascending cell sizes in pixels, until the box exceeds the image.
        """
        octave_count = np.log2((image_size / self.box_size).min() * 1.1 / min_cell_size)
        level_count = max(int(octave_count * _LEVELS_PER_OCTAVE), 0) + 1
        return min_cell_size * 2 ** (np.arange(level_count) / _LEVELS_PER_OCTAVE)

    def fit_to_box(self, box: FloatArray) -> tuple[FloatArray, float]:
        """Return the center and cell size, in pixels, that match the center and area of `box`."""
        return (box[:2] + box[2:]) / 2, float(np.sqrt(compute_area(box) / self.box_size.prod()))

    def extract_image_grid(self, extractor: FeatureExtractor, cell_size: float) -> CellGrid:
        """Extract the cell features of an entire image.

        Args:
            extractor: The image's feature extractor.
            cell_size: The side length of a cell in pixels.

        Returns:
            The grid, padded on each edge by MAX_TRUNCATION of the window.
        """
        padding = np.ceil(self.size * MAX_TRUNCATION).astype(int)
        grid_size = np.ceil(extractor.image_size / cell_size).astype(int) + 2 * padding
        return extractor.extract_grid(
            -padding * cell_size, cell_size, np.maximum(grid_size, self.size)
        )

    def extract_local_grid(
        self, extractor: FeatureExtractor, center: FloatArray, cell_size: float, margin: int
    ) -> CellGrid:
        """Extract the cells of one window and a margin.

        Args:
            extractor: The image's feature extractor.
            center: The window's center, in pixels.
            cell_size: Side of a cell, in pixels.
            margin: Number of additional cells on each side.

        Returns:
            A grid of size `size + 2 * margin`.
        """
        grid_size = self.size + 2 * margin
        return extractor.extract_grid(center - grid_size * cell_size / 2, cell_size, grid_size)


class WindowPositions:
    """Every position of a window on several grids, indexed by grid and then in row-major order.

    Args:
        window: The detection window.
        grids: The grids to slide it over.
    """

    def __init__(self, window: Window, grids: Sequence[CellGrid]) -> None:
        self.window, self.grids = window, grids
        self._shapes = [np.array(grid.segments.shape) - window.size[::-1] + 1 for grid in grids]
        self._start_indices = np.cumsum([0, *map(np.prod, self._shapes)])

    @cached_property
    def boxes(self) -> FloatArray:
        """The object's box at each position, shape (W, 4), in pixels."""
        boxes = [
            self.window.compute_boxes(
                np.indices(shape[::-1]).T * grid.cell_size + grid.origin, grid.cell_size
            )
            for grid, shape in zip(self.grids, self._shapes, strict=True)
        ]
        return np.concatenate([grid_boxes.reshape(-1, 4) for grid_boxes in boxes])

    def gather_cells(self, indices: IntArray) -> tuple[FloatArray, IntArray]:
        """Gather the cells of windows.

        Args:
            indices: Ascending position indices, shape (W,).

        Returns:
            Features of shape (W, N, FEATURE_CHANNELS), and segment ids of shape (W, N).
        """
        features, segments = [], []
        indices_by_grid = np.split(indices, np.searchsorted(indices, self._start_indices[1:-1]))
        for grid, shape, start_index, grid_indices in zip(
            self.grids, self._shapes, self._start_indices[:-1], indices_by_grid, strict=True
        ):
            rows, columns = np.divmod(grid_indices[:, None] - start_index, shape[1])
            width = grid.segments.shape[1]
            cells = rows * width + columns + (self.window.cells[0] * width + self.window.cells[1])
            features.append(grid.features.reshape(grid.segments.size, -1).take(cells, axis=0))
            segments.append(grid.segments.take(cells))
        return np.concatenate(features), np.concatenate(segments)


def correlate_cells(
    weights: FloatArray,
    cells: Sequence[IntArray],
    filter_shape: Sequence[int] | IntArray,
    features: FloatArray,
    min_responses: FloatArray | None = None,
) -> FloatArray:
    """Cross-correlate a sparse filter with a feature map.

    Args:
        weights: The filter, shape (N, C).
        cells: The rows and the columns of the filter's N cells.
        filter_shape: (rows, columns) of the window that contains those cells.
        features: Shape (rows, columns, C).
        min_responses: Lower bound of the response of each cell, shape (rows, columns).

    Returns:
        The response at each position where the window is inside the feature map, as a 2D array.
    """
    row_count, column_count, channel_count = features.shape
    offsets = (cells[0] * column_count + cells[1]).tolist()
    output = np.zeros(row_count * column_count, np.float32)
    valid_output = output[: len(output) - max(offsets)]
    for start in range(0, len(offsets), 36):  # The responses of 36 cells fit in the CPU cache.
        responses = weights[start : start + 36] @ features.reshape(-1, channel_count).T
        if min_responses is not None:
            np.maximum(responses, min_responses.ravel(), out=responses)
        for response, offset in zip(responses, offsets[start:], strict=False):
            valid_output += response[offset : offset + len(valid_output)]
    return output.reshape(row_count, column_count)[
        : row_count - filter_shape[0] + 1, : column_count - filter_shape[1] + 1
    ]
