"""Records of the causal tracker's passes over a whole video, forward and backward in time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmocc.structures import UNKNOWN, FloatArray, IntArray
from mmocc.tracking.learned import observations, track_filter, track_state
from mmocc.tracking.learned.feature_maps import RowLayout
from mmocc.tracking.learned.scene_statistics import SCENE_FEATURE_COUNT
from mmocc.tracking.learned.tracker_core import FrameInput, StepResult, TrackerCore, TrackerModel

# The rows of TrackingPass.values.
ESTIMATE = RowLayout()
BOX = ESTIMATE.allocate_rows(4)  # Encoded.
LOGITS = ESTIMATE.allocate_rows(3)  # Existence, confidence, visibility.
CENTER_VARIANCE = ESTIMATE.allocate_rows(2)
AVERAGE_SIZE = ESTIMATE.allocate_rows(2)
VELOCITY = ESTIMATE.allocate_rows(4)  # In the direction of the pass.
VELOCITY_VARIANCE = ESTIMATE.allocate_rows(1).start
AGE = ESTIMATE.allocate_rows(1).start
MATCH_PROBABILITY = ESTIMATE.allocate_rows(1).start
CONFIDENCE_LOGIT, VISIBILITY_LOGIT = LOGITS.start + 1, LOGITS.start + 2

_MIN_RECORDED_CONFIDENCE = 0.02


@dataclass(frozen=True)
class TrackingPass:
    """R estimates, ordered by track and then in the direction of the pass, of M detections."""

    frames: IntArray  # (R,)
    serial_numbers: IntArray  # (R,)
    detection_indices: IntArray  # (R,) into all detections of the video, or UNKNOWN
    values: FloatArray  # (ESTIMATE.row_count, R)
    detection_rows: IntArray  # (M,) the estimate of each detection
    successors: IntArray  # (M,) the next detection of the same track in this pass, or UNKNOWN


@dataclass(frozen=True)
class TrackedVideo:
    """T frames with M detections, and both passes over them."""

    inputs: Sequence[FrameInput]
    timestamps: FloatArray  # (T,) seconds
    bounds: FloatArray  # (4, 1) the corners of the image
    detection_frames: IntArray  # (M,) ascending
    labels: IntArray  # (M,)
    scene_features: FloatArray  # (SCENE_FEATURE_COUNT, T)
    forward: TrackingPass
    backward: TrackingPass


class PassRecorder:
    """Collects the results of a TrackerCore."""

    def __init__(self) -> None:
        self.scene_features: list[FloatArray] = []
        self._indices = [np.zeros((3, 0), np.int64)]
        self._values = [np.zeros((ESTIMATE.row_count, 0), np.float32)]

    def add_frame(self, frame: int, core: TrackerCore, result: StepResult | None) -> None:
        """Record the `result` of the latest `core.step`, which processed the index `frame`."""
        if result is None:
            self.scene_features.append(np.zeros(SCENE_FEATURE_COUNT, np.float32))
            return
        self.scene_features.append(result.observation[observations.SCENE, 0].copy())
        tracks, detections = core.tracks, result.detection_indices
        is_recorded = (detections >= 0) | (result.probabilities[1] > _MIN_RECORDED_CONFIDENCE)
        values = [
            *result.estimates[:3],
            tracks.filters[track_filter.AVERAGE_BOX.start + 2 : track_filter.VELOCITY.stop],
            tracks.filters[track_filter.VELOCITY_VARIANCE][:1],
            tracks.history[track_state.AGE, None],
            result.observation[observations.MATCH_PROBABILITY, None],
        ]
        indices = np.array([np.full(len(tracks), frame), tracks.serial_numbers, detections])
        self._indices.append(indices[:, is_recorded])
        self._values.append(np.concatenate(values)[:, is_recorded])

    def build_pass(self, detection_starts: IntArray) -> TrackingPass:
        """Return the record, given the (T + 1,) index of each frame's first detection."""
        indices = np.concatenate(self._indices, 1)
        order = np.argsort(indices[1], kind="stable")
        frames, serial_numbers, detections = indices[:, order]
        rows = (detections >= 0).nonzero()[0]
        detections[rows] += detection_starts[frames[rows]]
        detection_rows, successors = np.full((2, detection_starts[-1]), UNKNOWN)
        detection_rows[detections[rows]] = rows
        is_continued = serial_numbers[rows[:-1]] == serial_numbers[rows[1:]]
        successors[detections[rows[:-1][is_continued]]] = detections[rows[1:][is_continued]]
        values = np.concatenate(self._values, 1)[:, order]
        return TrackingPass(frames, serial_numbers, detections, values, detection_rows, successors)


def run_backward_pass(
    model: TrackerModel, inputs: Sequence[FrameInput], core: TrackerCore, forward: PassRecorder
) -> TrackedVideo:
    """Track a video from its last frame to its first.

    Args:
        model: The networks and settings.
        inputs: The input of each frame; at least one.
        core: The tracker of the forward pass, after the last frame.
        forward: The record of the forward pass.

    Returns:
        Both passes.
    """
    backward_core, backward = TrackerCore(model, core.image_size), PassRecorder()
    for index in reversed(range(len(inputs))):
        later = inputs[min(index + 1, len(inputs) - 1)]
        transform = later.camera_transform if index + 1 < len(inputs) else None
        if transform is not None:
            transform = np.linalg.pinv(np.vstack([transform, [0, 0, 1]]))[:2]
        frame = replace(
            inputs[index],
            time_step=later.time_step,
            is_scene_cut=later.is_scene_cut,
            camera_transform=transform,
            measure_motion=None,
        )
        backward.add_frame(index, backward_core, backward_core.step(frame))
    counts = [len(frame.labels) for frame in inputs]
    starts = np.cumsum([0, *counts])
    return TrackedVideo(
        inputs,
        np.cumsum([frame.time_step for frame in inputs]),
        core.bounds,
        np.repeat(np.arange(len(inputs)), counts),
        np.concatenate([frame.labels for frame in inputs]),
        np.array(forward.scene_features).T,
        forward.build_pass(starts),
        backward.build_pass(starts),
    )
