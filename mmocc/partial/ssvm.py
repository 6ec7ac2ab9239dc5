"""A structural SVM for the templates, by 1-slack cutting planes (Joachims, Finley and Yu, 2009).

An output is a window with its labels, or "no object", which scores 0. A positive's ground-truth
labels must outscore "no object" by a margin of 1, and other labels by a margin proportional to the
Hamming distance. "No object" must outscore a negative window's best labels by 1 - IoU. W is the
window count, and N the cell count of a window.
"""

import numpy as np
from scipy import sparse

from mmocc.partial.cell_features import FEATURE_CHANNELS, NO_SEGMENT
from mmocc.partial.min_cut import compute_cut_sizes, compute_minimum_cut
from mmocc.partial.templates import Templates
from mmocc.structures import BoolArray, FloatArray, IntArray
from mmocc.utils.optional_imports import import_optional

_LOSS_WEIGHT = 4.0  # the SVM's C, which multiplies the mean loss per positive
_MAX_LABEL_LOSS = 2.5  # the loss if every cell is mislabeled
_RELATIVE_TOLERANCE = 0.03
_MAX_ITERATIONS = 120
# Weights that are shared by all cells multiply sums over N cells. These factors bring them to the
# scale of the other weights, which determines how strongly they are regularized.
_SHARED_SCALE, _PAIRWISE_SCALE, _BIAS_SCALE = 0.15, 0.1, 3.0
_MAX_INACTIVE_ITERATIONS = 15  # A plane is dropped after this many with a zero dual variable.
_STEP_SIZE = 0.25


class StructuralSVM:
    """Stores the positives, the mined negatives, and the cutting planes that bound the risk.

    Args:
        features: Features of the positives, shape (W, N, FEATURE_CHANNELS).
        segments: Their segment ids, shape (W, N).
        is_visible: Their ground-truth labels, shape (W, N).
    """

    def __init__(self, features: FloatArray, segments: IntArray, is_visible: BoolArray) -> None:
        self._positives, self._labels = (features, segments), is_visible & (segments != NO_SEGMENT)
        self._cut_sizes = compute_cut_sizes(self._labels, segments)
        self._negatives, self._margins = (features[:0], segments[:0]), np.zeros(0)
        self._weights = np.zeros((features.shape[1] + 2) * FEATURE_CHANNELS + 2)
        # Each row is the constraint: risk >= offset - plane . weights.
        self._planes, self._offsets = np.zeros((0, len(self._weights))), np.zeros(0)
        self._gram_matrix, self._inactive_counts = np.zeros((0, 0)), np.zeros(0, int)

    def add_negatives(self, features: FloatArray, segments: IntArray, ious: FloatArray) -> None:
        """Add negative windows. They only increase the risk, so the planes remain valid.

        Args:
            features: Shape (W, N, FEATURE_CHANNELS).
            segments: Segment ids of shape (W, N).
            ious: IoU of each window with the object, shape (W,).
        """
        self._negatives = (
            np.concatenate([self._negatives[0], features]),
            np.concatenate([self._negatives[1], segments]),
        )
        self._margins = np.append(self._margins, 1 - ious)

    def fit_templates(self) -> Templates:
        """Add planes until the objective is near its lower bound, and return the best templates."""
        best_objective, weights = np.inf, self._weights
        for _ in range(_MAX_ITERATIONS):
            plane, offset = self._find_most_violated_constraint(weights)
            objective = weights @ weights / 2 + _LOSS_WEIGHT * (offset - plane @ weights)
            if objective < best_objective:
                best_objective, self._weights = objective, weights
            solution, lower_bound = self._solve_working_set(plane, offset)
            if best_objective - lower_bound < _RELATIVE_TOLERANCE * best_objective:
                break
            # The solution oscillates, so planes near the best weights are more informative.
            weights = self._weights + _STEP_SIZE * (solution - self._weights)
        return _unpack_templates(self._weights)

    def _find_most_violated_constraint(self, weights: FloatArray) -> tuple[FloatArray, float]:
        """Sum the most violated constraints of all examples, and divide by the positive count."""
        templates = _unpack_templates(weights)
        features, segments = self._positives
        labels, cell_count, cost = self._labels, segments.shape[1], templates.pairwise_cost
        base_scores, gains = templates.compute_unaries(features, segments)
        is_missed = base_scores + (gains * labels).sum(axis=1) - cost * self._cut_sizes < 1
        losses = np.where(labels, -1, segments != NO_SEGMENT) * np.float32(
            _MAX_LABEL_LOSS / cell_count
        )
        loss_augmented_cut = compute_minimum_cut(gains + losses, segments, cost)
        label_errors = labels.astype(np.float32) - loss_augmented_cut.is_visible
        plane = _sum_joint_features(
            features,
            labels * is_missed[:, None] + label_errors,
            is_missed,
            self._cut_sizes @ is_missed + (self._cut_sizes - loss_augmented_cut.cut_sizes).sum(),
        )
        offset = is_missed.sum() + np.abs(label_errors).sum() * _MAX_LABEL_LOSS / cell_count

        features, segments = self._negatives
        base_scores, gains = templates.compute_unaries(features, segments)
        indices = np.flatnonzero(base_scores + gains.clip(0).sum(axis=1) > -self._margins)
        cut = compute_minimum_cut(gains[indices], segments[indices], cost)
        is_violated = base_scores[indices] + cut.scores > -self._margins[indices]
        indices = indices[is_violated]
        plane -= _sum_joint_features(
            features[indices],
            cut.is_visible[is_violated],
            np.ones(len(indices), bool),
            float(cut.cut_sizes[is_violated].sum()),
        )
        return plane / len(labels), (offset + self._margins[indices].sum()) / len(labels)

    def _solve_working_set(self, plane: FloatArray, offset: float) -> tuple[FloatArray, float]:
        """Add a plane, and return the optimal weights under all planes and their objective."""
        keep_mask = self._inactive_counts < _MAX_INACTIVE_ITERATIONS
        self._planes = np.vstack([self._planes[keep_mask], plane])
        self._offsets = np.append(self._offsets[keep_mask], offset)
        self._gram_matrix = np.pad(self._gram_matrix[keep_mask][:, keep_mask], (0, 1))
        self._gram_matrix[-1] = self._gram_matrix[:, -1] = self._planes @ plane
        dual_variables, cost_multiplier, objective = _solve_dual(
            self._gram_matrix, self._offsets, self._planes[:, -2]
        )
        self._inactive_counts = np.where(
            dual_variables > 1e-5 * _LOSS_WEIGHT,
            0,
            np.append(self._inactive_counts[keep_mask], 0) + 1,
        )
        weights = dual_variables @ self._planes
        weights[-2] = max(weights[-2] + cost_multiplier, 0)
        return weights, objective


def _solve_dual(
    gram_matrix: FloatArray, offsets: FloatArray, pairwise_terms: FloatArray
) -> tuple[FloatArray, float, float]:
    """Return the planes' dual variables, the multiplier of `pairwise_cost >= 0`, and the value."""
    clarabel = import_optional("clarabel", "partial")
    variable_count = len(offsets) + 1
    hessian = np.block([[gram_matrix, pairwise_terms[:, None]], [pairwise_terms, 1]])
    constraints = np.vstack([-np.eye(variable_count), np.append(np.ones(len(offsets)), 0)])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix(np.triu(hessian)),
        np.append(-offsets, 0),
        sparse.csc_matrix(constraints),
        np.append(np.zeros(variable_count), _LOSS_WEIGHT),
        [clarabel.NonnegativeConeT(variable_count + 1)],
        settings,
    ).solve()
    return np.array(solution.x[:-1]), solution.x[-1], -solution.obj_val


def _unpack_templates(weights: FloatArray) -> Templates:
    """Unpack the per-cell, shared and occluder weights, the pairwise cost and the bias."""
    rows = weights[:-2].reshape(-1, FEATURE_CHANNELS).astype(np.float32)
    return Templates(
        object_weights=rows[:-2] + rows[-2] * _SHARED_SCALE,
        occluder_weights=rows[-1] * _SHARED_SCALE,
        pairwise_cost=float(weights[-2] * _PAIRWISE_SCALE),
        bias=float(weights[-1] * _BIAS_SCALE),
    )


def _sum_joint_features(
    features: FloatArray, labels: FloatArray | BoolArray, has_object: BoolArray, cut_size: float
) -> FloatArray:
    """Return the vector whose dot product with the weights is the windows' total score."""
    cell_labels = np.ascontiguousarray(labels.T, np.float32)[:, None]
    cell_sums = (cell_labels @ features.transpose(1, 0, 2))[:, 0]
    flat_features = features.reshape(len(features), cell_sums.size)
    total = (has_object.astype(np.float32) @ flat_features).reshape(cell_sums.shape).sum(axis=0)
    shared = np.concatenate([cell_sums.sum(axis=0), total - cell_sums.sum(axis=0)]) * _SHARED_SCALE
    return np.concatenate(
        [cell_sums.ravel(), shared, [-cut_size * _PAIRWISE_SCALE, has_object.sum() * _BIAS_SCALE]]
    )
