"""Gating of track-detection pairs, and the features that describe them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mmocc.structures import FloatArray, IntArray
from mmocc.tracking.learned import track_filter, track_state
from mmocc.tracking.learned.box_encoding import find_intersecting_pairs
from mmocc.tracking.learned.feature_maps import RowLayout, compress_range, create_basis, stack_rows
from mmocc.tracking.learned.scene_statistics import SCENE_FEATURE_COUNT, SceneStatistics
from mmocc.tracking.learned.track_state import FrameDetections, TrackState

PAIR = RowLayout()
EDGE_OFFSETS = PAIR.allocate_rows(4)
LAST_MEASUREMENT_OFFSET = PAIR.allocate_rows(4)
NORMALIZED_INNOVATION = PAIR.allocate_rows(4)
INNOVATION = PAIR.allocate_rows(4)
AVERAGE_BOX_OFFSET = PAIR.allocate_rows(4)
VELOCITY = PAIR.allocate_rows(4)
DURATIONS = PAIR.allocate_rows(2)
TRACK_LOGITS = PAIR.allocate_rows(3)
TRACK_HISTORY = PAIR.allocate_rows(track_state.HISTORY.row_count - track_state.LOGITS.stop)
LOG_DEVIATIONS = PAIR.allocate_rows(4)
ASPECT_RATIO = PAIR.allocate_rows(1)
SCORES = PAIR.allocate_rows(track_state.SCORE_FEATURE_COUNT)
IOU = PAIR.allocate_rows(1).start
LABEL_MISMATCH = PAIR.allocate_rows(1).start
APPEARANCE = PAIR.allocate_rows(4)
SCENE = PAIR.allocate_rows(SCENE_FEATURE_COUNT)

_GATE_DEVIATIONS = 5.0
_MIN_GATE_RADIUS, _MAX_GATE_RADIUS = 0.7, 6.0  # Box sizes.
_MAX_LOG_HEIGHT_RATIO = 1.3
_EDGE_GAIN = 2.5
_FILTER_ROW_COUNT = track_filter.POSITION_VARIANCE.stop


class CandidatePairs(NamedTuple):
    """P pairs of a track and a detection within its gate."""

    track_indices: IntArray  # (P,) ascending
    detection_indices: IntArray  # (P,)
    features: FloatArray  # (PAIR.row_count, P)
    appearance_distances: FloatArray | None  # (P,) log cosine distance to the latest descriptor


def _build_matrices() -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Express each feature as (detection term - track term) * exp(log scale of the track)."""
    state, history, logs, sizes = create_basis(
        _FILTER_ROW_COUNT, track_state.HISTORY.row_count, 6, 2
    )
    (detection,) = create_basis(track_state.DETECTION.row_count)
    mean, one = state[track_filter.MEAN], history[[track_state.CONSTANT]]
    box, corners = detection[track_state.DETECTION_BOX], detection[track_state.DETECTION_CORNERS]
    log_arguments = [
        state[track_filter.POSITION_VARIANCE] + track_filter.VARIANCE_FLOOR * one,
        history[:2] + 0.03 * one,
    ]
    log_units = mean[[2, 3, 2, 3]] * [[1], [1], [0], [0]]
    track_corners = np.vstack([mean[:2] - sizes / 2, mean[:2] + sizes / 2])
    inward = np.array([[1], [1], [-1], [-1]]) * _EDGE_GAIN
    unscaled = np.vstack(
        [
            logs[4:] * 0.2 + one * 0.15,
            history[track_state.LOGITS] * 0.12,
            history[track_state.LOGITS.stop :] * 0.25,
            logs[:4] * 0.12 + one * 0.5,
            (mean[2:3] - mean[3:]) * 0.4,
        ]
    )
    terms = [
        (corners * inward, track_corners * inward, -mean[[2, 3, 2, 3]]),
        (box * 2, state[track_filter.LAST_MEASUREMENT] * 2, -log_units),
        (box * 0.25, mean * 0.25, -log_units - logs[:4] / 2),
        (box * 2.5, mean * 2.5, -log_units),
        (box * 1.2, state[track_filter.AVERAGE_BOX] * 1.2, -log_units),
        (box * 0, state[track_filter.VELOCITY] * -0.6, -log_units),
        (np.zeros((len(unscaled), len(detection))), -unscaled, unscaled * 0),
        (detection[track_state.DETECTION_SCORES] * 0.3, mean * 0, mean * 0),
        # Not a feature: the detection's size relative to the track's.
        (corners[2:] - corners[:2], sizes * 0, -mean[2:]),
    ]
    detection_terms, track_terms, log_scales = zip(*terms, strict=True)
    return (
        stack_rows(log_arguments)[:, :-8].copy(),
        stack_rows(detection_terms),
        stack_rows(track_terms),
        stack_rows(log_scales),
    )


_LOG_ARGUMENTS, _DETECTION_TERMS, _TRACK_TERMS, _LOG_SCALES = _build_matrices()


def build_candidate_pairs(
    tracks: TrackState,
    detections: FrameDetections,
    scene_features: FloatArray,
    statistics: SceneStatistics,
) -> CandidatePairs:
    """Gate the pairs, and compute their features.

    Args:
        tracks: The tracks, predicted to this frame.
        detections: This frame's detections.
        scene_features: Shape (SCENE_FEATURE_COUNT, 1).
        statistics: Provides the typical appearance distances.

    Returns:
        The pairs within the gates.
    """
    filters, boxes = tracks.filters, detections.table[:4, :-1]
    centers, sizes = filters[:2], np.exp(filters[2:4])
    radii = np.sqrt(filters[track_filter.POSITION_VARIANCE][:2]) * _GATE_DEVIATIONS
    radii = np.minimum(radii + _MIN_GATE_RADIUS, _MAX_GATE_RADIUS) * sizes
    gates = np.concatenate([centers - radii, centers + radii])
    rows, columns = find_intersecting_pairs(gates, np.concatenate([boxes[:2]] * 2))
    has_similar_size = np.abs(filters[3][rows] - boxes[3][columns]) < _MAX_LOG_HEIGHT_RATIO
    rows, columns = rows[has_similar_size], columns[has_similar_size]

    table = np.concatenate([filters[:_FILTER_ROW_COUNT], tracks.history])
    table = np.concatenate([table, np.log(_LOG_ARGUMENTS.dot(table)), sizes])
    offsets = _DETECTION_TERMS.dot(detections.table).take(columns, 1)
    offsets -= _TRACK_TERMS.dot(table).take(rows, 1)
    offsets *= np.exp(_LOG_SCALES.dot(table)).take(rows, 1)
    features = np.zeros((PAIR.row_count, len(rows)), np.float32)
    np.multiply(compress_range(offsets[:-2]), 4, out=features[:IOU])

    insets = np.maximum(offsets[EDGE_OFFSETS], 0)
    shared = np.maximum(1 - (insets[:2] + insets[2:]) / _EDGE_GAIN, 0)
    shared_area = shared[0] * shared[1]
    features[IOU] = 3 * shared_area / (offsets[-2] * offsets[-1] + 1 - shared_area)
    features[LABEL_MISMATCH] = tracks.labels[rows] != detections.labels[columns]
    features[SCENE] = scene_features
    if tracks.descriptors is None or detections.descriptors is None:
        return CandidatePairs(rows, columns, features, None)

    similarities = (detections.descriptors.T @ tracks.descriptors)[:, columns, rows]
    distances = np.log(np.maximum(1.003 - similarities, 0.003))
    match_distance, mismatch_distance = statistics.get_appearance_distances()
    appearance = features[APPEARANCE]
    appearance[:2] = distances - mismatch_distance
    appearance[2] = distances[0] - match_distance
    appearance[3] = mismatch_distance - match_distance
    appearance *= (tracks.history[track_state.DESCRIPTOR_WEIGHT][rows] > 0) * 0.6
    return CandidatePairs(rows, columns, features, distances[1])
