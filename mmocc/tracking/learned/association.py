"""One association stage over all scores: two pair networks, then optimal assignment.

The screening network scores each candidate pair alone. The matching network scores the plausible
ones again, given their competitors and the track that competes most for the same detection.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from mmocc.structures import FloatArray, IntArray
from mmocc.tracking.learned import pair_features
from mmocc.tracking.learned.pair_features import PAIR, CandidatePairs
from mmocc.tracking.learned.tracker_networks import Perceptron

_MIN_SCREENING_LOGIT = -5.0

# The features of the best competing pair that the matching network receives.
_RIVAL_ROWS = np.r_[
    pair_features.INNOVATION.start : pair_features.TRACK_LOGITS.stop,
    pair_features.IOU,
    pair_features.APPEARANCE.start : pair_features.APPEARANCE.start + 2,
]
MATCHING_FEATURE_COUNT = PAIR.row_count + len(_RIVAL_ROWS) + 9


class ScoredPairs(NamedTuple):
    """The Q candidate pairs that pass screening."""

    pair_indices: IntArray  # (Q,) indices into the candidate pairs
    track_indices: IntArray  # (Q,)
    detection_indices: IntArray  # (Q,)
    features: FloatArray  # (MATCHING_FEATURE_COUNT, Q); the pair features come first
    probabilities: FloatArray  # (Q,) that the detection continues the track


def score_pairs(
    screening_network: Perceptron, matching_network: Perceptron, pairs: CandidatePairs
) -> ScoredPairs:
    """Estimate the match probability of each plausible pair.

    Args:
        screening_network: Maps pair features to a logit.
        matching_network: Maps pair features and those of competing pairs to a logit.
        pairs: The candidate pairs.

    Returns:
        The pairs that pass screening, with their probabilities.
    """
    logits = screening_network(pairs.features)[0]
    indices = (logits > _MIN_SCREENING_LOGIT).nonzero()[0]
    rows, columns = pairs.track_indices[indices], pairs.detection_indices[indices]
    logits, features = np.minimum(logits[indices], 12), pairs.features.take(indices, 1)
    if not len(indices):
        no_features = np.zeros((MATCHING_FEATURE_COUNT, 0), np.float32)
        return ScoredPairs(indices, rows, columns, no_features, logits)

    marginals, competition = compute_competition(rows, columns, logits)
    # The innovation that the other tracks share is camera motion.
    weighted = features[pair_features.INNOVATION][:2] * marginals
    common = (weighted.sum(1, keepdims=True) - weighted) / (marginals.sum() + 0.5 - marginals)
    rivals, has_rival = _find_best_rivals(columns, logits)
    rival_features = np.concatenate([features.take(_RIVAL_ROWS, 0), marginals[None]])
    rival_features = rival_features.take(rivals, 1) * has_rival
    context = [competition, marginals[None], common, features[pair_features.INNOVATION][:2]]
    context[-1] = np.abs(context[-1] - common)
    features = np.concatenate([features, rival_features, *context])
    return ScoredPairs(indices, rows, columns, features, expit(matching_network(features)[0]))


def compute_competition(
    rows: IntArray, columns: IntArray, logits: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Run one iteration of belief propagation for a one-to-one assignment.

    Args:
        rows: The row of each of P pairs, (P,).
        columns: The column of each pair, (P,).
        logits: The log odds of each pair, at most 12, (P,).

    Returns:
        The (P,) marginal probabilities, and (3, P) features: the logit, and the competition in
        the pair's row and column. A competitor that has a better alternative counts less.
    """
    odds = np.exp(logits.astype(np.float64))
    row_messages = odds / (np.bincount(rows, odds)[rows] - odds + 1)
    column_competition = np.bincount(columns, row_messages)[columns] - row_messages + 1
    column_messages = odds / column_competition
    row_totals = np.bincount(rows, column_messages)[rows] + 1
    log_terms = np.log([odds, row_totals - column_messages, column_competition], dtype=np.float32)
    return (column_messages / row_totals).astype(np.float32), log_terms * 0.3


def assign_pairs(
    rows: IntArray, columns: IntArray, gains: FloatArray, shape: tuple[int, int]
) -> IntArray:
    """Select the pairs with the highest total gain that use each row and column at most once.

    Args:
        rows: The row of each of P distinct pairs, (P,).
        columns: The column of each pair, (P,).
        gains: The gain of each pair, (P,). Only pairs with a positive gain are selected.
        shape: The numbers of rows and of columns.

    Returns:
        The indices of the selected pairs, ascending.
    """
    costs = np.zeros(shape)
    costs[rows, columns] = np.minimum(-gains, 0)
    assigned_rows, assigned_columns = linear_sum_assignment(costs)
    row_assignments = np.zeros(shape[0], np.int64)
    row_assignments[assigned_rows] = assigned_columns + 1
    return ((row_assignments[rows] == columns + 1) & (gains > 0)).nonzero()[0]


def _find_best_rivals(groups: IntArray, logits: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return for each element the best other one of its group, and 1 where there is one."""
    order = np.lexsort((-logits, groups))
    starts = groups[order].searchsorted(groups)
    indices = np.arange(len(groups))
    rivals = order.take(starts + (order[starts] == indices), mode="clip")
    return rivals, ((groups[rivals] == groups) & (rivals != indices)).astype(np.float32)
