"""Builds the rows of linked tracks: smoothed detections, filled gaps and extended ends."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from mmocc.structures import UNKNOWN, FloatArray, IntArray
from mmocc.structures.boxes import compute_iou
from mmocc.tracking.learned import offline_passes
from mmocc.tracking.learned.box_encoding import compute_camera_shift, decode_boxes
from mmocc.tracking.learned.feature_maps import RowLayout
from mmocc.tracking.learned.offline_passes import BOX, TrackedVideo, TrackingPass
from mmocc.tracking.learned.scene_statistics import SCENE_FEATURE_COUNT

# The rows of CandidateRows.values.
ROW = RowLayout()
ROW_BOX = ROW.allocate_rows(4)  # Encoded.
CENTER_VARIANCE = ROW.allocate_rows(2)
VISIBILITY_LOGIT = ROW.allocate_rows(1).start
PASS_LOGITS = ROW.allocate_rows(2)  # The confidence of the forward and of the backward pass.
LINK_PROBABILITY = ROW.allocate_rows(1).start
DISAGREEMENT = ROW.allocate_rows(1).start  # Between the passes, or a forecast and the gap's end.

ROW_FEATURE_COUNT = 20 + SCENE_FEATURE_COUNT

_ABSENT_LOGIT = -5.0
_MIN_EXTENSION_LOGIT = -2.0


class CandidateRows(NamedTuple):
    """R rows that the offline tracker may return, ordered by frame."""

    frames: IntArray  # (R,)
    # (2, R) the nearest detection of the row's track at or before it, and at or after it. It is
    # UNKNOWN beyond the track's ends.
    anchors: IntArray
    values: FloatArray  # (ROW.row_count, R)


def build_candidate_rows(
    video: TrackedVideo, tracks: IntArray, link_probabilities: FloatArray
) -> CandidateRows:
    """Estimate the box of each track in every frame from before its start to after its end.

    Args:
        video: The two passes.
        tracks: The track of each detection, (M,).
        link_probabilities: For each detection, that of the link to its track's next one, (M,).

    Returns:
        The rows.
    """
    forward, backward, frames = video.forward, video.backward, video.detection_frames
    first, second = (each.values[:, each.detection_rows] for each in (forward, backward))
    detected = np.ones((ROW.row_count, len(frames)), np.float32)
    variances = first[offline_passes.CENTER_VARIANCE], second[offline_passes.CENTER_VARIANCE]
    fractions = variances[0] / (variances[0] + variances[1])
    detected[ROW_BOX] = first[BOX] + (second[BOX] - first[BOX]) * np.tile(fractions, (2, 1))
    detected[CENTER_VARIANCE] = np.minimum(*variances)
    detected[VISIBILITY_LOGIT] = (first + second)[offline_passes.VISIBILITY_LOGIT] / 2
    detected[PASS_LOGITS] = [each[offline_passes.CONFIDENCE_LOGIT] for each in (first, second)]
    detected[DISAGREEMENT] = _compute_distance(first[BOX], second[BOX])
    parts = [(frames, np.tile(np.arange(len(frames)), (2, 1)), detected)]

    order = np.argsort(tracks, kind="stable")
    is_same = tracks[order[1:]] == tracks[order[:-1]]
    has_gap = is_same & (np.diff(frames[order]) > 1)
    for before, after in zip(order[:-1][has_gap], order[1:][has_gap], strict=True):
        values = _fill_gap(video, before, after, detected[:, before], detected[:, after])
        values[LINK_PROBABILITY] = link_probabilities[before]
        anchors = np.repeat([[before], [after]], values.shape[1], 1)
        parts.append((np.arange(frames[before] + 1, frames[after]), anchors, values))
    ends = order[np.append(~is_same, True)], order[np.append(True, ~is_same)]
    for direction, each in enumerate((forward, backward)):
        for detection in ends[direction]:
            rows = _find_forecast_rows(each, detection, len(video.inputs))
            rows = rows[each.values[offline_passes.CONFIDENCE_LOGIT, rows] > _MIN_EXTENSION_LOGIT]
            if len(rows):
                anchors = np.full((2, len(rows)), UNKNOWN)
                anchors[direction] = detection
                parts.append((each.frames[rows], anchors, _copy_forecast(each, rows, direction)))
    frames, anchors, values = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
    order = np.lexsort((tracks[anchors.max(0)], frames))
    return CandidateRows(frames[order], anchors[:, order], values[:, order])


def compute_row_features(video: TrackedVideo, tracks: IntArray, rows: CandidateRows) -> FloatArray:
    """Return the (ROW_FEATURE_COUNT, R) input of the network that scores `rows`."""
    anchors, values = rows.anchors, rows.values
    is_detected, row_tracks = anchors[0] == anchors[1], tracks[anchors.max(0)]
    anchor_times = video.timestamps[video.detection_frames[anchors]]
    durations = np.where(anchors >= 0, np.abs(anchor_times - video.timestamps[rows.frames]), 10)
    confidence = expit(values[PASS_LOGITS].mean(0))
    counts = np.bincount(row_tracks, is_detected)[row_tracks]
    support = np.bincount(row_tracks, confidence * is_detected)[row_tracks]
    anchor_confidence = np.zeros(len(tracks) + 1)
    anchor_confidence[anchors[0, is_detected]] = confidence[is_detected]

    corners = decode_boxes(values[ROW_BOX])
    overlaps = np.zeros((3, len(rows.frames)))
    starts = rows.frames.searchsorted(np.arange(len(video.inputs) + 1))
    for frame_rows in map(slice, starts[:-1], starts[1:]):
        matrix = compute_iou(corners.T[frame_rows], corners.T[frame_rows])
        np.fill_diagonal(matrix, 0)
        is_longer = support[frame_rows] > support[frame_rows, None]
        weights = is_detected[frame_rows] * confidence[frame_rows]
        for index, mask in enumerate((weights, is_longer * weights, is_longer)):
            overlaps[index, frame_rows] = (matrix * mask).max(1, initial=0)
    border_offsets = (corners - video.bounds) / np.exp(values[ROW_BOX][[2, 3, 2, 3]])
    features: list[ArrayLike] = [
        [is_detected, *(anchors < 0)],
        values[VISIBILITY_LOGIT : PASS_LOGITS.stop] * 0.3,
        logit(values[LINK_PROBABILITY].clip(0.01, 0.99)) * 0.3,
        np.log(values[DISAGREEMENT] + 0.02) * 0.5,
        np.log(values[CENTER_VARIANCE].sum(0) + 1e-4) * 0.3 + 1,
        np.log(np.sort(durations, 0) + 0.03) * 0.5,
        [np.log(np.minimum(counts, 100)) * 0.5, support / counts * 2],
        [anchor_confidence[anchors].min(0) * 2, anchor_confidence[anchors].max(0) * 2],
        overlaps * 3,
        np.tanh((border_offsets * [[1], [1], [-1], [-1]]).min(0) * 2),
        values[ROW_BOX][2] - values[ROW_BOX][3],
        video.scene_features[:, rows.frames],
    ]
    return np.vstack(features).astype(np.float32)


def _fill_gap(
    video: TrackedVideo, before: int, after: int, start: FloatArray, end: FloatArray
) -> FloatArray:
    """Interpolate between two detections, whose row values are `start` and `end`.

    Each path (the camera's motion and the forecast of either pass) is bent to meet both
    detections. A forecast that nearly meets the other end anyway gets a high weight, so an object
    that its occluder carries is not moved along a straight line.
    """
    first_frame, last_frame = video.detection_frames[[before, after]]
    times = video.timestamps[first_frame : last_frame + 1]
    fractions = (times - times[0]) / (times[-1] - times[0])
    values = start[:, None] + (end - start)[:, None] * fractions[1:-1]
    values[PASS_LOGITS] = _ABSENT_LOGIT
    values[VISIBILITY_LOGIT] = -1.5
    count = values.shape[1]
    path = [start[ROW_BOX, None]]
    for frame in video.inputs[first_frame + 1 : last_frame + 1]:
        transform = frame.camera_transform
        path.append(
            path[-1] if transform is None else path[-1] + compute_camera_shift(path[-1], transform)
        )
    paths = [np.hstack(path)]
    variances = values[CENTER_VARIANCE] + 0.05 * (times[1:-1] - times[0]) * (1 - fractions[1:-1])
    for direction, (each, detection) in enumerate(
        ((video.forward, before), (video.backward, after))
    ):
        rows, step = _find_forecast_rows(each, detection, count), 1 - 2 * direction
        forecast, covered = _copy_forecast(each, rows, direction), values[:, ::step][:, : len(rows)]
        is_better = forecast[PASS_LOGITS].max(0) > covered[PASS_LOGITS].max(0)
        covered[VISIBILITY_LOGIT, is_better] = forecast[VISIBILITY_LOGIT, is_better]
        covered[PASS_LOGITS.start + direction] = forecast[PASS_LOGITS.start + direction]
        covered_variances = variances[:, ::step][:, : len(rows)]
        np.minimum(covered_variances, forecast[CENTER_VARIANCE], out=covered_variances)
        if len(rows) == count:
            boxes = each.values[BOX, rows[0] - 1 : rows[-1] + 1]
            paths.append(np.hstack([boxes, 2 * boxes[:, -1:] - boxes[:, -2:-1]])[:, ::step])
    all_paths = np.array(paths)
    start_errors = start[ROW_BOX, None] - all_paths[..., :1]
    end_errors = end[ROW_BOX, None] - all_paths[..., -1:]
    all_paths = all_paths + start_errors + (end_errors - start_errors) * fractions
    errors = np.hypot(*((end_errors - start_errors)[:, :2, 0] / np.exp(end[2:4])).T)
    weights = 1 / (errors + 0.3) ** 2
    values[ROW_BOX] = np.tensordot(weights / weights.sum(), all_paths, 1)[:, 1:-1]
    values[CENTER_VARIANCE], values[DISAGREEMENT] = variances, errors.min()
    return values.astype(np.float32)


def _find_forecast_rows(tracking_pass: TrackingPass, detection: int, max_count: int) -> IntArray:
    """Return the estimates of the consecutive undetected frames that follow `detection`."""
    row = tracking_pass.detection_rows[detection]
    serial_numbers, frames = tracking_pass.serial_numbers, tracking_pass.frames
    stop = min(serial_numbers.searchsorted(serial_numbers[row], "right"), row + 1 + max_count)
    rows = np.arange(row + 1, stop)
    is_forecast = np.abs(frames[rows] - frames[row]) == rows - row
    return rows[
        np.logical_and.accumulate(is_forecast & (tracking_pass.detection_indices[rows] < 0))
    ]


def _copy_forecast(tracking_pass: TrackingPass, rows: IntArray, direction: int) -> FloatArray:
    """Convert estimates of the forward (`direction` 0) or backward (1) pass to row values."""
    estimates = tracking_pass.values[:, rows]
    values = np.zeros((ROW.row_count, len(rows)), np.float32)
    values[ROW_BOX] = estimates[BOX]
    values[CENTER_VARIANCE] = estimates[offline_passes.CENTER_VARIANCE]
    values[VISIBILITY_LOGIT] = estimates[offline_passes.VISIBILITY_LOGIT]
    values[PASS_LOGITS] = _ABSENT_LOGIT
    values[PASS_LOGITS.start + direction] = estimates[offline_passes.CONFIDENCE_LOGIT]
    return values


def _compute_distance(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the distance between (4, N) encoded boxes, relative to their size."""
    differences = np.abs(first - second)
    return (differences[:2] / np.exp(first[2:]) + differences[2:]).sum(0)
