"""A deformable part model (Felzenszwalb, Girshick, McAllester and Ramanan, 2010).

Its features are FHOG and the flag of cells outside the image. The parts use the cell size of the
segmentation-aware window, and the root uses twice that. P is the part count, and C is DPM_CHANNELS.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmocc.partial.cell_features import OUTSIDE_CHANNEL, FeatureExtractor
from mmocc.partial.fhog import FHOG_CHANNELS
from mmocc.partial.window import MAX_TRUNCATION, Window, correlate_cells
from mmocc.structures import FloatArray, IntArray

DPM_CHANNELS = FHOG_CHANNELS + 1
_CHANNEL_INDICES = [*range(FHOG_CHANNELS), OUTSIDE_CHANNEL]
MAX_DISPLACEMENT = 4  # of a part along each axis, in cells
_DISPLACEMENTS = np.arange(-MAX_DISPLACEMENT, MAX_DISPLACEMENT + 1)
_DEFORMATION_FEATURES = np.stack([_DISPLACEMENTS**2, _DISPLACEMENTS]).astype(np.float32) / 10


class PyramidLevel(NamedTuple):
    """The features of an image region at the resolutions of the root and of the parts."""

    root_features: FloatArray  # (rows, columns, C)
    part_features: FloatArray  # (2 * rows, 2 * columns, C)
    boxes: FloatArray  # (root position rows, root position columns, 4), in pixels


def compute_root_size(window: Window) -> IntArray:
    """Return the root filter's (columns, rows)."""
    return (window.size + 1) // 2


def extract_pyramid_level(
    window: Window, extractor: FeatureExtractor, cell_size: float, center: FloatArray | None = None
) -> PyramidLevel:
    """Extract the DPM's features at one scale.

    Args:
        window: The detection window.
        extractor: The image's feature extractor.
        cell_size: Side of a part's cell, in image pixels.
        center: (x, y) in pixels. If set, the level has only the 3x3 root positions around it.
            Otherwise it spans the image, with padding for truncated objects.

    Returns:
        The features, and the box of each root position.
    """
    root_size = compute_root_size(window)
    if center is None:
        padding = np.ceil(root_size * MAX_TRUNCATION)
        origin = -padding * 2 * cell_size
        padded_size = np.ceil(extractor.image_size / (2 * cell_size)) + 2 * padding
        grid_size = np.maximum(padded_size, root_size).astype(int)
    else:
        grid_size = root_size + 2
        origin = center - grid_size * cell_size
    root_features, part_features = (
        extractor.extract_grid(origin, 2 * cell_size / scale, grid_size * scale).features.take(
            _CHANNEL_INDICES, axis=2
        )
        for scale in (1, 2)
    )
    positions = np.indices(grid_size - root_size + 1).T
    corners = origin + (2 * positions + root_size - window.size / 2) * cell_size
    return PyramidLevel(root_features, part_features, window.compute_boxes(corners, cell_size))


@dataclass(frozen=True, eq=False)
class DeformablePartModel:
    """The parameters of a DPM.

    Attributes:
        root_filter: Shape (rows, columns, C).
        part_filters: Shape (P, side, side, C).
        anchors: Each part's (row, column) without displacement, in part cells from the root's top
            left corner, shape (P, 2).
        deformation_costs: For each part and axis (y, x), the coefficients of displacement**2 / 10
            and displacement / 10, shape (P, 2, 2).
        bias: Constant term of the score.
    """

    root_filter: FloatArray
    part_filters: FloatArray
    anchors: IntArray
    deformation_costs: FloatArray
    bias: float

    def flatten_weights(self) -> FloatArray:
        """Return the vector whose dot product with the joint features is the score."""
        arrays = self.root_filter, self.part_filters, self.deformation_costs, np.float32(self.bias)
        return np.concatenate([array.ravel() for array in arrays])

    def replace_weights(self, weights: FloatArray) -> DeformablePartModel:
        """Build a model with the same anchors and other weights.

        Args:
            weights: A vector in the layout of `flatten_weights`.

        Returns:
            The new model.
        """
        sizes = [self.root_filter.size, self.part_filters.size, self.deformation_costs.size]
        root, parts, costs, bias = np.split(weights.astype(np.float32), np.cumsum(sizes))
        filters = root.reshape(self.root_filter.shape), parts.reshape(self.part_filters.shape)
        return DeformablePartModel(*filters, self.anchors, costs.reshape(-1, 2, 2), float(bias[0]))


class LevelResponse:
    """A model's `scores` at each root position of a level, maximized over part displacements.

    Args:
        model: The DPM.
        level: The features to score. `scores` has the shape of `level.boxes[..., 0]`.
    """

    def __init__(self, model: DeformablePartModel, level: PyramidLevel) -> None:
        self._model, self.level = model, level
        self.scores = _correlate_filter(model.root_filter, level.root_features) + model.bias
        part_responses = [
            np.pad(
                _correlate_filter(part_filter, level.part_features),
                MAX_DISPLACEMENT,
                constant_values=-np.inf,
            )
            for part_filter in model.part_filters
        ]
        self._parts = list(zip(part_responses, model.anchors, model.deformation_costs, strict=True))
        for response, (row, column), coefficients in self._parts:
            self.scores += _compute_distance_transform(
                response[row:, column:], coefficients, level.boxes.shape[:2]
            )

    def compute_joint_features(self, row: int, column: int) -> FloatArray:
        """Extract the features of a root position and its best part positions.

        Args:
            row: The root's top row, in cells.
            column: The root's left column, in cells.

        Returns:
            A vector in the layout of `flatten_weights`.
        """
        height, width = self._model.root_filter.shape[:2]
        side, span = self._model.part_filters.shape[1], len(_DISPLACEMENTS)
        appearance = [self.level.root_features[row : row + height, column : column + width]]
        deformation = []
        for response, anchor, coefficients in self._parts:
            top, left = anchor + (2 * row, 2 * column)
            costs = coefficients @ _DEFORMATION_FEATURES
            scores = response[top : top + span, left : left + span] - costs[0, :, None] - costs[1]
            y_index, x_index = divmod(scores.argmax(), span)
            top, left = top + _DISPLACEMENTS[y_index], left + _DISPLACEMENTS[x_index]
            appearance.append(self.level.part_features[top : top + side, left : left + side])
            deformation.append(-_DEFORMATION_FEATURES.T[[y_index, x_index]])
        return np.concatenate([*map(np.ravel, appearance + deformation), np.ones(1, np.float32)])


def _compute_distance_transform(
    response: FloatArray, coefficients: FloatArray, output_shape: tuple[int, ...]
) -> FloatArray:
    """Maximize the response minus the deformation cost, with a stride of 2 cells.

    `response` starts MAX_DISPLACEMENT cells above and to the left of the first output.
    """
    for costs, length in zip(coefficients @ _DEFORMATION_FEATURES, output_shape, strict=True):
        scores = [response[y : y + 2 * length : 2] - cost for y, cost in enumerate(costs)]
        response = np.max(scores, axis=0).T
    return response


def _correlate_filter(weights: FloatArray, features: FloatArray) -> FloatArray:
    height, width = weights.shape[:2]
    cells = np.divmod(np.arange(height * width), width)
    return correlate_cells(weights.reshape(height * width, -1), cells, (height, width), features)


class PyramidResponse:
    """The (K, 4) `boxes` and (K,) `scores` of several levels, by level and then in row-major order.

    Args:
        responses: The response of each level.
    """

    def __init__(self, responses: list[LevelResponse]) -> None:
        self._responses = responses
        self._start_indices = np.cumsum([0, *(response.scores.size for response in responses)])
        self.boxes = np.concatenate([response.level.boxes.reshape(-1, 4) for response in responses])
        self.scores = np.concatenate([response.scores.ravel() for response in responses])

    def compute_joint_features(self, index: int) -> FloatArray:
        """Return the feature vector of the position whose score is `scores[index]`."""
        level_index = np.searchsorted(self._start_indices, index, side="right") - 1
        response = self._responses[level_index]
        row, column = divmod(index - self._start_indices[level_index], response.scores.shape[1])
        return response.compute_joint_features(row, column)
