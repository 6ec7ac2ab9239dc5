"""Assembles what the filter of each track observes in one frame."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mmocc.structures import FloatArray, IntArray
from mmocc.tracking.learned import lifecycle, pair_features, track_filter, track_state
from mmocc.tracking.learned.association import ScoredPairs
from mmocc.tracking.learned.box_encoding import decode_boxes
from mmocc.tracking.learned.feature_maps import RowLayout
from mmocc.tracking.learned.occlusion_context import (
    CONTEXT_FEATURE_COUNT,
    compute_occlusion_context,
)
from mmocc.tracking.learned.scene_statistics import SCENE_FEATURE_COUNT
from mmocc.tracking.learned.track_state import FrameDetections, TrackState

# The rows that follow those of track_filter.OBSERVATION.
OBSERVATION = RowLayout(track_filter.OBSERVATION.row_count)
SCORES = OBSERVATION.allocate_rows(track_state.SCORE_FEATURE_COUNT)
MATCH_PROBABILITY = OBSERVATION.allocate_rows(1).start
MATCH = OBSERVATION.allocate_rows(6)  # The pair's IoU, label mismatch and appearance features.
RIVAL_PROBABILITY = OBSERVATION.allocate_rows(1).start  # Of the track's other pairs.
DID_DETECTOR_RUN = OBSERVATION.allocate_rows(1).start
MOTION_SUPPORT = OBSERVATION.allocate_rows(1).start  # The weight of the other matched tracks.
FLOW_CONFIDENCE = OBSERVATION.allocate_rows(1).start
CONTEXT = OBSERVATION.allocate_rows(CONTEXT_FEATURE_COUNT)
SCENE = OBSERVATION.allocate_rows(SCENE_FEATURE_COUNT)

_FEATURE_OFFSET = (
    track_filter.FILTER_FEATURE_COUNT + track_filter.MEMORY_SIZE - track_filter.MEASUREMENT.stop
)
TRACK_FEATURE_COUNT = OBSERVATION.row_count + _FEATURE_OFFSET

# The track network's inputs that SceneStatistics averages: the innovation, the velocity, the
# common innovation of the center, and then rows of the observation.
STATISTIC_ROWS = np.r_[
    0:10,
    _FEATURE_OFFSET
    + np.r_[
        SCORES.start,
        SCORES.stop - 2 : SCORES.stop,
        MATCH.start + 1,
        CONTEXT.start + 1,
        CONTEXT.start + 5,
        track_filter.IS_DETECTED,
        DID_DETECTOR_RUN,
    ],
]

_MAX_FLOW_BOX_COUNT = 4  # For each frame: optical flow is the most expensive cue.

# Maps (K, 4) boxes in the previous frame to the (K, 2) displacement of their pixels and a (K,)
# confidence.
MotionCallback = Callable[[FloatArray], tuple[FloatArray, FloatArray]]


def create_observation(
    tracks: TrackState,
    detections: FrameDetections,
    detection_indices: IntArray,
    old_count: int,
    time_step: float,
    scene_features: FloatArray,
) -> FloatArray:
    """Create the observation with each track's detection. The other functions complete it.

    Args:
        tracks: N predicted tracks, with this frame's new tracks at the end.
        detections: The frame's detections.
        detection_indices: The detection of each track or UNKNOWN, (N,).
        old_count: The number of tracks that are not new.
        time_step: Seconds since the previous frame.
        scene_features: Shape (SCENE_FEATURE_COUNT, 1).

    Returns:
        Shape (OBSERVATION.row_count, N). Without a detection, the measurement is the forecast.
    """
    observation = np.zeros((OBSERVATION.row_count, len(tracks)), np.float32)
    assigned = detections.table.take(detection_indices, 1)
    observation[track_filter.CONSTANT] = 1
    observation[track_filter.TIME_STEP] = time_step
    observation[track_filter.DURATIONS] = tracks.history[:2]
    observation[track_filter.MEASUREMENT.start : track_filter.IS_DETECTED.stop] = assigned[:5]
    forecast = tracks.filters[track_filter.MEAN]
    np.copyto(observation[track_filter.MEASUREMENT], forecast, where=detection_indices < 0)
    observation[track_filter.IS_NEW, old_count:] = 1
    observation[SCORES] = assigned[track_state.DETECTION_SCORES]
    observation[SCENE] = scene_features
    return observation


def write_matches(observation: FloatArray, scored: ScoredPairs, matches: IntArray) -> None:
    """Write the features of the pairs at the indices `matches`."""
    rows = scored.track_indices[matches]
    observation[MATCH_PROBABILITY][rows] = scored.probabilities[matches] * 2
    match_features = scored.features[pair_features.IOU : pair_features.APPEARANCE.stop]
    observation[MATCH, rows] = match_features.take(matches, 1)
    totals = np.bincount(scored.track_indices, scored.probabilities, observation.shape[1])
    observation[RIVAL_PROBABILITY] = totals * 2 - observation[MATCH_PROBABILITY]


def write_common_motion(
    observation: FloatArray, tracks: TrackState, established: FloatArray, time_step: float
) -> None:
    """Write the mean innovation of the other tracks and the mean velocity of all.

    Both reveal camera motion without frames. `established` is the (N,) weight of each track.
    """
    mean = tracks.filters[track_filter.MEAN]
    # The IoU with the forecast discounts outliers; small boxes are the most precise in pixels.
    weights = established * observation[MATCH_PROBABILITY] * observation[MATCH.start]
    inverse_heights = np.exp(-mean[3])
    precisions = weights * inverse_heights
    innovations = observation[track_filter.MEASUREMENT] - mean
    other_sums = innovations.dot(precisions)[:, None] - innovations * precisions
    other_precision = np.abs(precisions.sum() - precisions)
    total_precision = other_precision + 2 * inverse_heights
    observation[track_filter.COMMON_INNOVATION] = other_sums / (total_precision * time_step)
    observation[MOTION_SUPPORT] = other_precision / total_precision
    velocity_sum = tracks.filters[track_filter.VELOCITY].dot(weights)
    observation[track_filter.SCENE_VELOCITY] = velocity_sum[:, None] / (weights.sum() + 0.1)


def record_detections(
    observation: FloatArray,
    tracks: TrackState,
    detections: FrameDetections,
    detection_indices: IntArray,
) -> None:
    """Update the history and the labels of `tracks`, on a frame on which the detector ran."""
    observation[DID_DETECTOR_RUN] = 1
    lifecycle.record_matches(
        tracks.history,
        observation[track_filter.IS_DETECTED.start],
        observation[SCORES.stop - 2 : MATCH_PROBABILITY + 1],
        observation.item(track_filter.TIME_STEP.start, 0),
    )
    rows = observation[MATCH.start + 1].nonzero()[0]
    if len(rows):
        lifecycle.record_label_mismatches(tracks, rows, detections.labels[detection_indices[rows]])


def write_context(observation: FloatArray, tracks: TrackState, bounds: FloatArray) -> None:
    """Write each box's relation to the other boxes and to the (4, 1) corners of the image."""
    boxes = observation[track_filter.MEASUREMENT]
    corners = decode_boxes(boxes)
    features, occluders = compute_occlusion_context(tracks, boxes, corners)
    observation[track_filter.BORDER_OFFSETS] = corners - bounds
    observation[track_filter.OCCLUDER_VELOCITY.start : track_filter.OCCLUDER_OFFSET.stop] = (
        occluders[:8]
    )
    observation[CONTEXT] = features
    tracks.history[track_state.COVERAGE] = features[:2]


def write_optical_flow(
    observation: FloatArray,
    tracks: TrackState,
    measure_motion: MotionCallback,
    previous_boxes: FloatArray,
) -> None:
    """Write the pixel motion in the encoded `previous_boxes` of a few undetected tracks."""
    rows = (observation[track_filter.IS_DETECTED.start] == 0).nonzero()[0]
    if not len(rows):
        return
    confidence = tracks.history[track_state.CONFIDENCE][rows]
    rows = rows[np.argsort(-confidence, kind="stable")[:_MAX_FLOW_BOX_COUNT]]
    displacements, confidence = measure_motion(decode_boxes(previous_boxes[:, rows]).T)
    residual = displacements.T - observation[track_filter.CAMERA_SHIFT][:2, rows]
    velocities = residual / observation.item(track_filter.TIME_STEP.start, 0)
    observation[track_filter.FLOW_VELOCITY][:2, rows] = velocities
    observation[FLOW_CONFIDENCE, rows] = confidence * 2
