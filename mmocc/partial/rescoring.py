"""Refine and rescore a candidate box by a local search over positions and scales."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmocc.partial.cell_features import FeatureExtractor
from mmocc.partial.templates import Templates
from mmocc.partial.window import Window, WindowPositions
from mmocc.structures import FloatArray


class SearchStage(NamedTuple):
    """The windows to evaluate around the current best window."""

    perturbations: Sequence[tuple[float, float, float]]  # (dx, dy) in cells, and a scale factor
    radius: int  # After each perturbation, the window slides by up to this many cells.


# The pyramid quantizes position by up to half a cell, and scale by up to 7%.
FINE_SEARCH = (
    SearchStage([(0, 0, 1), (0.5, 0, 1), (0, 0.5, 1), (0.5, 0.5, 1)], 1),
    SearchStage([(shift, shift, scale) for shift in (0, 0.5) for scale in (1 / 1.06, 1.06)], 1),
)
# Other detectors' boxes are less accurate, and tend to exclude occluded parts.
WIDE_SEARCH = (SearchStage([(0, 0, 1.15**power) for power in (-1, 0, 1, 2)], 3), *FINE_SEARCH)


def refine_box(
    window: Window,
    templates: Templates,
    extractor: FeatureExtractor,
    box: FloatArray,
    stages: Sequence[SearchStage],
) -> tuple[FloatArray, float]:
    """Find the highest-scoring window near a box.

    Args:
        window: The detection window.
        templates: The model that scores windows.
        extractor: The image's feature extractor.
        box: The candidate as (x1, y1, x2, y2) in pixels.
        stages: The search stages, in order.

    Returns:
        The best window's box and score.
    """
    best_score = -np.inf
    for perturbations, radius in stages:
        center, cell_size = window.fit_to_box(box)
        grids = [
            window.extract_local_grid(
                extractor, center + np.multiply(cell_size, (dx, dy)), cell_size * scale, radius
            )
            for dx, dy, scale in perturbations
        ]
        positions = WindowPositions(window, grids)
        features, segments = positions.gather_cells(np.arange(len(positions.boxes)))
        scores = templates.infer_labels(features, segments).scores
        if scores.max() > best_score:
            box, best_score = positions.boxes[scores.argmax()], float(scores.max())
    return box, best_score
