"""Refine a detection's visibility labels with context that a minimum cut cannot represent.

The cut couples a cell only to its own segment. A small network also uses the labels of neighboring
cells and of similarly colored cells, and whether the cell's color or segment extends outside the
silhouette, as an occluder's does. It changes masks and visibility, never boxes or scores. N is the
window's cell count.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist
from scipy.special import expit

from mmocc.partial.cell_features import INSIDE_CHANNEL, NO_SEGMENT, CellGrid
from mmocc.partial.fhog import FHOG_CHANNELS
from mmocc.partial.templates import Templates
from mmocc.partial.window import Window
from mmocc.structures import BoolArray, FloatArray

CONTEXT_MARGIN = 2  # cells around the window
CONTEXT_FEATURE_COUNT = 29
_HIDDEN_UNITS, _STEP_COUNT, _BATCH_SIZE, _LEARNING_RATE = 24, 1000, 512, 0.01
_GAIN_SCALE = 0.03  # A cell with this gain is visible with high confidence.


def select_window_cells(window: Window, array: np.ndarray) -> np.ndarray:
    """Remove the context around a window.

    Args:
        window: A window of N cells.
        array: Shape (rows, columns, ...), which spans the window and CONTEXT_MARGIN.

    Returns:
        Shape (N, ...).
    """
    return array[CONTEXT_MARGIN:, CONTEXT_MARGIN:][window.cells]


class ContextEncoder:
    """Computes the input features of `VisibilityNetwork`.

    Args:
        window: The detection window.
        templates: The model that provides the initial labels.
    """

    def __init__(self, window: Window, templates: Templates) -> None:
        self._window, self._templates = window, templates
        self._exterior_cells = np.nonzero(np.pad(window.coverage, CONTEXT_MARGIN) < 0.1)
        positions = np.column_stack(window.cells)
        dy, dx = (positions - positions[:, None]).transpose(2, 0, 1)
        squared_distances = dy**2 + dx**2
        vertical_kernel = np.exp(-(dx**2) / 2 - np.abs(dy) / 4)
        self._spatial_kernels = np.array(
            [
                np.exp(-squared_distances / 3),
                np.exp(-squared_distances / 18),
                vertical_kernel * (dy >= 0),
                vertical_kernel * (dy <= 0),
            ],
            np.float32,
        )
        bandwidths = np.reshape((12, 100, 40), (3, 1, 1))
        self._bilateral_falloffs = np.exp(-squared_distances / bandwidths).astype(np.float32)
        self._exterior_falloff = _compute_gaussian_kernel(
            positions + CONTEXT_MARGIN, np.column_stack(self._exterior_cells), 40
        )

    def encode_grid(self, grid: CellGrid) -> FloatArray:
        """Return the (N, CONTEXT_FEATURE_COUNT) features of a window's grid with CONTEXT_MARGIN."""
        window = self._window
        features = select_window_cells(window, grid.features)
        segments = select_window_cells(window, grid.segments)
        gains = self._templates.compute_unaries(features[None], segments[None])[1][0]
        labels = self._templates.infer_labels(features[None], segments[None]).is_visible[0]
        evidence = np.column_stack([np.tanh(gains / _GAIN_SCALE), labels]).astype(np.float32)

        grid_colors = _convert_to_log_opponent(grid.colors)
        colors = select_window_cells(window, grid_colors)
        bilateral_kernels = (
            _compute_gaussian_kernel(colors, colors, 0.08) * self._bilateral_falloffs
        )
        exterior_kernel = _compute_gaussian_kernel(colors, grid_colors[self._exterior_cells], 0.05)
        exterior_similarity = (exterior_kernel * self._exterior_falloff).sum(axis=1)
        interior_similarity = bilateral_kernels[2].sum(axis=1)
        is_same_segment = segments == segments[:, None]
        interior_counts = is_same_segment.sum(axis=1)
        exterior_counts = (grid.segments[self._exterior_cells] == segments[:, None]).sum(axis=1)
        smoothed_evidence = [
            weights @ evidence / weights.sum(axis=1, keepdims=True)
            for weights in (*self._spatial_kernels, *bilateral_kernels[:2], is_same_segment)
        ]
        return np.column_stack(
            [
                evidence,
                *smoothed_evidence,
                features[:, FHOG_CHANNELS:INSIDE_CHANNEL] * 4,
                np.log(interior_similarity) / 4,
                np.log(interior_counts) / 4,
                exterior_similarity / (exterior_similarity + interior_similarity),
                exterior_counts / (exterior_counts + interior_counts),
                window.coverage[window.cells],
                window.cells[0] / window.size[1],
                np.abs(window.cells[1] + 0.5 - window.size[0] / 2) / window.size[0],
                np.ones(len(labels)),
            ]
        ).astype(np.float32)


@dataclass(frozen=True, eq=False)
class VisibilityNetwork:
    """A perceptron with one hidden layer that classifies cells as visible or occluded."""

    hidden_weights: FloatArray  # (CONTEXT_FEATURE_COUNT, hidden units)
    output_weights: FloatArray  # (hidden units,)

    def predict_visibility(self, window: Window, grid: CellGrid, context: FloatArray) -> FloatArray:
        """Predict the probability that each cell is visible.

        Args:
            window: The detection window.
            grid: The window's cells with CONTEXT_MARGIN.
            context: The output of `ContextEncoder.encode_grid`.

        Returns:
            Probabilities of shape (N,), which are 0 outside the image.
        """
        probabilities = expit(np.maximum(context @ self.hidden_weights, 0) @ self.output_weights)
        return np.where(select_window_cells(window, grid.segments) == NO_SEGMENT, 0, probabilities)


def fit_visibility_network(
    rng: Generator, context: FloatArray, is_visible: BoolArray
) -> VisibilityNetwork:
    """Minimize the logistic loss with Adam.

    Args:
        rng: Random number generator.
        context: Features of M cells, shape (M, CONTEXT_FEATURE_COUNT).
        is_visible: Their ground-truth labels, shape (M,).

    Returns:
        The trained network.
    """
    weights = [
        rng.normal(0, 0.3, (CONTEXT_FEATURE_COUNT, _HIDDEN_UNITS)),
        rng.normal(0, 0.1, _HIDDEN_UNITS),
    ]
    moments = [np.zeros((2, *weight.shape)) for weight in weights]
    for step in range(_STEP_COUNT):
        batch = rng.integers(len(context), size=_BATCH_SIZE)
        activations = np.maximum(context[batch] @ weights[0], 0)
        errors = (expit(activations @ weights[1]) - is_visible[batch]) / _BATCH_SIZE
        hidden_errors = np.outer(errors, weights[1]) * (activations > 0)
        gradients = context[batch].T @ hidden_errors, errors @ activations
        for weight, gradient, (mean, mean_square) in zip(weights, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            mean_square += 0.01 * (gradient**2 - mean_square)
            weight -= (
                _LEARNING_RATE * (1 - step / _STEP_COUNT) * mean / (np.sqrt(mean_square) + 1e-8)
            )
    return VisibilityNetwork(*(weight.astype(np.float32) for weight in weights))


def _convert_to_log_opponent(colors: np.ndarray) -> FloatArray:
    """Convert RGB to log intensity and two chroma axes, which are nearly invariant to shading."""
    log_colors = np.log(colors + np.float32(12))
    return log_colors @ np.array([(1 / 3, 1 / 3, 1 / 3), (1.5, 0, -1.5), (-1.5, 3, -1.5)]).T


def _compute_gaussian_kernel(
    points: np.ndarray, other_points: np.ndarray, bandwidth: float
) -> FloatArray:
    return np.exp(cdist(points, other_points, "sqeuclidean").astype(np.float32) / -bandwidth)
