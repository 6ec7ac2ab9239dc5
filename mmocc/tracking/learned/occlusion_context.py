"""How each track overlaps the others: evidence of occlusion, free space and duplicates."""

from __future__ import annotations

import numpy as np

from mmocc.structures import FloatArray
from mmocc.tracking.learned import track_filter, track_state
from mmocc.tracking.learned.box_encoding import find_intersecting_pairs
from mmocc.tracking.learned.feature_maps import create_basis, stack_rows
from mmocc.tracking.learned.track_state import TrackState

CONTEXT_FEATURE_COUNT = 10


def _build_matrices() -> tuple[FloatArray, FloatArray]:
    """Select the attributes of a track as the subject of a pair, and as its neighbor."""
    corners, boxes, velocity, history, derived = create_basis(
        4, 4, 4, track_state.HISTORY.row_count, 2
    )
    area, detected_confidence = derived
    one, age = history[track_state.CONSTANT], history[track_state.AGE]
    is_detected, confidence = history[track_state.WAS_DETECTED], history[track_state.CONFIDENCE]
    score = history[track_state.LAST_MATCH.start + 1]
    # A neighbor counts, with the weight, where its attribute exceeds the subject's.
    subject, neighbor, weights = zip(
        (one * 0, one, detected_confidence),  # Every detected box.
        (corners[3], corners[3], detected_confidence),  # Nearer, as its bottom edge is lower.
        (score - one * 1e-4, score, is_detected),  # A higher score.
        (age, age, confidence),  # Older.
        (-history[track_state.UNDETECTED_DURATION], -age, is_detected),  # Created since the loss.
        strict=True,
    )
    return (
        stack_rows([corners, area, *subject, velocity * 0, boxes, one * 0]),
        stack_rows([corners, area, *neighbor, velocity, boxes, one, *weights]),
    )


_SUBJECT_ATTRIBUTES, _NEIGHBOR_ATTRIBUTES = _build_matrices()


def compute_occlusion_context(
    tracks: TrackState, boxes: FloatArray, corners: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Describe the overlap of each of N tracks with the others.

    Args:
        tracks: At least one track, with the history updated for this frame's matches.
        boxes: Each track's detection or, without one, its forecast; encoded, (4, N).
        corners: The same boxes as corners.

    Returns:
        The (CONTEXT_FEATURE_COUNT, N) features, of which the first two are
        track_state.COVERAGE; and the (9, N) velocity, offset and weight of the occluders.
    """
    history = tracks.history
    area = np.exp(boxes[2:3] + boxes[3:])
    detected_confidence = history[track_state.WAS_DETECTED] * history[track_state.CONFIDENCE]
    velocity = tracks.filters[track_filter.VELOCITY]
    table = np.concatenate([corners, boxes, velocity, history, area, detected_confidence[None]])
    rows, columns = find_intersecting_pairs(corners, corners)
    subject = _SUBJECT_ATTRIBUTES.dot(table).take(rows, 1)
    neighbor = _NEIGHBOR_ATTRIBUTES.dot(table).take(columns, 1)

    shared = np.minimum(subject[2:4], neighbor[2:4]) - np.maximum(subject[:2], neighbor[:2])
    shared_area = shared[0] * shared[1] * (rows != columns)
    coverage = shared_area / subject[4]
    covering = (neighbor[5:10] > subject[5:10]) * neighbor[19:] * coverage
    coinciding = covering * (shared_area / neighbor[4])
    occluders = (neighbor[10:19] - subject[10:]) * (covering[0] * coverage)
    # Every box intersects itself, so no track's segment of the pairs is empty.
    starts = rows.searchsorted(np.arange(len(tracks)))
    sums = np.add.reduceat(np.concatenate([covering, coinciding, occluders]), starts, 1)
    return np.minimum(sums[:10], 1.5) * 2, sums[10:] / (sums[18] + 0.01)
