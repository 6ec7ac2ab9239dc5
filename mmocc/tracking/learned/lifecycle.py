"""Creation, bookkeeping and removal of tracks."""

from __future__ import annotations

import numpy as np

from mmocc.structures import UNKNOWN, FloatArray, IntArray
from mmocc.tracking.learned import track_state
from mmocc.tracking.learned.track_filter import MATRICES, initialize_filters
from mmocc.tracking.learned.track_state import FrameDetections, TrackState

_NEW_TRACK_CONFIDENCE = 0.3
_MATCH_TIME_CONSTANT = 1.0  # Seconds.
_MAX_LABEL_VOTES = 15.0
_MAX_AGE = 10.0  # Seconds.
_DESCRIPTOR_TIME_CONSTANT = 2.0  # Seconds.
_MIN_EXISTENCE_LOGIT = -3.5
_MIN_DETECTED_EXISTENCE_LOGIT = -5.0


def append_tracks(
    tracks: TrackState, detections: FrameDetections, indices: IntArray, first_serial_number: int
) -> TrackState:
    """Return `tracks` followed by one tentative track for each detection in `indices`."""
    count = len(indices)
    filters = initialize_filters(MATRICES, detections.table[:4].take(indices, 1))
    history = np.zeros((track_state.HISTORY.row_count, count), np.float32)
    history[track_state.CONSTANT] = 1
    history[track_state.CONFIDENCE] = _NEW_TRACK_CONFIDENCE
    serial_numbers = np.arange(first_serial_number, first_serial_number + count)
    descriptors = tracks.descriptors
    if descriptors is not None:
        padding = np.zeros((*descriptors.shape[:2], count), np.float32)
        descriptors = np.concatenate([descriptors, padding], 2)
    return TrackState(
        np.concatenate([tracks.filters, filters], 1),
        np.concatenate([tracks.history, history], 1),
        np.concatenate([tracks.serial_numbers, serial_numbers]),
        np.concatenate([tracks.track_ids, [UNKNOWN] * count]),
        np.concatenate([tracks.labels, detections.labels[indices]]),
        descriptors,
    )


def record_matches(
    history: FloatArray, is_detected: FloatArray, matches: FloatArray, time_step: float
) -> None:
    """Update the history of N tracks in place, after a frame on which the detector ran.

    Args:
        history: Shape (HISTORY.row_count, N).
        is_detected: 1 for each track that has a detection, else 0, (N,).
        matches: The score rank, score and match probability of the detections, (3, N).
        time_step: Seconds since the previous frame.
    """
    age, average = history[track_state.AGE], history[track_state.AVERAGE_MATCH]
    np.minimum(age, _MAX_AGE, out=age)
    window = np.minimum(age, _MATCH_TIME_CONSTANT) + time_step
    average += (matches - average) * (is_detected * time_step / window)
    is_matched = is_detected.astype(bool)
    np.copyto(history[track_state.LAST_MATCH], matches, where=is_matched)
    history[track_state.UNDETECTED_DURATION][is_matched] = 0
    history[track_state.WAS_DETECTED] = is_detected
    history[track_state.LABEL_VOTES] += is_detected


def record_label_mismatches(tracks: TrackState, rows: IntArray, labels: IntArray) -> None:
    """Count K `labels` against those of the tracks at `rows`, after `record_matches`.

    This is the Boyer-Moore majority vote, capped so that a persistent change takes effect.
    """
    votes = np.minimum(tracks.history[track_state.LABEL_VOTES, rows], _MAX_LABEL_VOTES) - 2
    tracks.labels[rows[votes < 0]] = labels[votes < 0]
    tracks.history[track_state.LABEL_VOTES, rows] = np.abs(votes)


def update_descriptors(
    tracks: TrackState,
    rows: IntArray,
    descriptors: FloatArray,
    visibility: FloatArray,
    time_step: float,
) -> None:
    """Add (D, K) descriptors to the tracks at `rows`, weighted by their (K,) visibility."""
    if tracks.descriptors is None:
        tracks.descriptors = np.zeros((2, len(descriptors), len(tracks)), np.float32)
    weights = (visibility**3 + 0.01) * time_step
    total_weights = tracks.history[track_state.DESCRIPTOR_WEIGHT, rows] + weights
    average = tracks.descriptors[0].take(rows, 1)
    average += (descriptors - average) * (weights / total_weights)
    average /= np.sqrt((average * average).sum(0)) + 1e-9
    tracks.descriptors[0][:, rows] = average
    tracks.descriptors[1][:, rows] = descriptors
    capped_weights = np.minimum(total_weights, _DESCRIPTOR_TIME_CONSTANT)
    tracks.history[track_state.DESCRIPTOR_WEIGHT, rows] = capped_weights


def remove_tracks(tracks: TrackState, time_step: float, timeout: float, limit: int) -> TrackState:
    """Remove the tracks that are improbable, timed out, or in excess of `limit`.

    Args:
        tracks: The tracks after the previous frame.
        time_step: Seconds from the previous frame to the current one.
        timeout: Seconds without a detection after which a track is removed. A track that was
            detected on the previous frame is exempt, unless `time_step` exceeds one second.
        limit: The maximum number of tracks. The least probable ones are removed first.

    Returns:
        The remaining tracks.
    """
    history = tracks.history
    logits = history[track_state.LOGITS.start]
    durations = history[track_state.UNDETECTED_DURATION]
    max_duration = max(timeout - time_step, 0) if time_step <= max(timeout, 1) else -1
    is_probable = logits > np.where(durations, _MIN_EXISTENCE_LOGIT, _MIN_DETECTED_EXISTENCE_LOGIT)
    indices = (is_probable & (durations <= max_duration)).nonzero()[0]
    if len(indices) > limit:
        indices = np.sort(indices[np.argsort(-logits[indices], kind="stable")[:limit]])
    return tracks if len(indices) == len(tracks) else tracks.select_tracks(indices)
