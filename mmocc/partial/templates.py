"""The segmentation-aware model (after Gao, Packer and Koller, 2011).

The score of a window with visibility labels is

    bias + sum over visible cells of object_weights[cell] . features
         + sum over other cells of occluder_weights . features - pairwise_cost * cut_size,

where `cut_size` counts the pairs of cells with the same segment and different labels. The inside
flag gives each cell a prior, and the outside flag counts the cells outside the image. W is the
window count, and N the cell count of a window.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from mmocc.partial.cell_features import NO_SEGMENT
from mmocc.partial.lazy_nms import compute_nms_indices
from mmocc.partial.min_cut import CutResult, compute_minimum_cut
from mmocc.partial.window import WindowPositions, correlate_cells
from mmocc.structures import FloatArray, IntArray

# The cells outside the image form one segment, so a negative gain makes none of them visible.
_OUTSIDE_GAIN = -1.0


@dataclass(frozen=True, eq=False)
class Templates:
    """The parameters of the segmentation-aware model."""

    object_weights: FloatArray  # (N, FEATURE_CHANNELS)
    occluder_weights: FloatArray  # (FEATURE_CHANNELS,)
    pairwise_cost: float  # non-negative
    bias: float

    def compute_unaries(
        self, features: FloatArray, segments: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Compute the unary terms of the score.

        Args:
            features: Shape (W, N, FEATURE_CHANNELS).
            segments: Segment ids of shape (W, N).

        Returns:
            The (W,) scores with every cell occluded, and the (W, N) gains of visible cells.
        """
        flat_features = features.reshape(-1, len(self.occluder_weights))
        occluder_scores = (flat_features @ self.occluder_weights).reshape(segments.shape)
        gains = np.einsum("wnc,nc->wn", features, self.object_weights) - occluder_scores
        gains[segments == NO_SEGMENT] = _OUTSIDE_GAIN
        return occluder_scores.sum(axis=1) + self.bias, gains

    def infer_labels(self, features: FloatArray, segments: IntArray) -> CutResult:
        """Find the best visibility labels of each window.

        Args:
            features: Shape (W, N, FEATURE_CHANNELS).
            segments: Segment ids of shape (W, N).

        Returns:
            The labels, with each window's total score.
        """
        base_scores, gains = self.compute_unaries(features, segments)
        cut = compute_minimum_cut(gains, segments, self.pairwise_cost)
        return cut._replace(scores=cut.scores + base_scores)

    def compute_upper_bounds(self, positions: WindowPositions) -> FloatArray:
        """Return the (W,) scores without the pairwise term, which bound the scores from above."""
        responses = [
            correlate_cells(
                self.object_weights,
                positions.window.cells,
                positions.window.size[::-1],
                grid.features,
                grid.features @ self.occluder_weights,
            )
            for grid in positions.grids
        ]
        return np.concatenate(responses, axis=None) + self.bias

    def find_best_windows(
        self,
        positions: WindowPositions,
        max_count: int,
        *,
        score_threshold: float = -np.inf,
        penalty: FloatArray | float = 0,
        executor: Executor | None = None,
    ) -> IntArray:
        """Find the best windows after NMS, with the same result as an exhaustive search.

        Args:
            positions: The windows to search.
            max_count: Maximum number of windows to return.
            score_threshold: A window's score must exceed this.
            penalty: Subtracted from the scores. A scalar, or shape (W,).
            executor: If set, each batch of minimum cuts is split between two of its threads.

        Returns:
            Indices into `positions`, by descending score.
        """
        bounds = self.compute_upper_bounds(positions)
        penalties = np.broadcast_to(penalty, bounds.shape)

        def score_windows(indices: IntArray) -> FloatArray:
            return self.infer_labels(*positions.gather_cells(indices)).scores - penalties[indices]

        def score_batch(indices: IntArray) -> FloatArray:
            if executor is None:
                return score_windows(indices)
            return np.concatenate([*executor.map(score_windows, np.array_split(indices, 2))])

        return compute_nms_indices(
            positions.boxes,
            bounds - penalties,
            max_count,
            score_threshold=score_threshold,
            compute_exact_scores=score_batch,
        )
