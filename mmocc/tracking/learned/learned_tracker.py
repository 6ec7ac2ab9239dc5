"""The pretrained multi-object tracker."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Protocol

import numpy as np

from mmocc.structures import UNKNOWN, Detections, FloatArray, Image, IntArray
from mmocc.structures.adapters import convert_to_detections
from mmocc.tracking.learned import track_state
from mmocc.tracking.learned.box_encoding import decode_boxes
from mmocc.tracking.learned.scene_statistics import count_relevant_detections
from mmocc.tracking.learned.track_state import TrackState
from mmocc.tracking.learned.tracker_core import (
    FrameInput,
    StepResult,
    TrackerCore,
    TrackerModel,
    build_networks,
)
from mmocc.tracking.learned.tracker_networks import Weights, WeightsSource, load_weights
from mmocc.utils.errors import InputError

_MIN_TIME_STEP = 5e-4  # Seconds. A smaller difference is a repeated timestamp.
_MAX_COORDINATE = 1e9
_MIN_SIZE = 1e-9
_UNKNOWN_INDEX = np.array([UNKNOWN])
ERROR_QUANTILE = 1.19  # Bounds 68% of a Student-t variable with 3 degrees of freedom.


class CameraMotion(Protocol):
    """The change from the previous frame to the current one."""

    @property
    def camera_transform(self) -> FloatArray | None:
        """The (2, 3) affine transform of the background, in pixels; None if unknown."""

    @property
    def is_scene_cut(self) -> bool:
        """Whether the frame starts another shot."""


class Analyzer(Protocol):
    """A source of image cues, such as `FrameAnalyzer`. A cue that is None is not used."""

    def advance(self, frame: Image, foreground_boxes: FloatArray, /) -> CameraMotion:
        """Make `frame` the current frame. `foreground_boxes` are its (N, 4) detections."""

    def describe_boxes(self, boxes: FloatArray) -> FloatArray | None:
        """Return (N, D) unit-norm appearance descriptors of (N, 4) boxes in the current frame."""

    def measure_motion(self, boxes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (N, 2) displacement of (N, 4) previous-frame boxes and a (N,) confidence."""


class Tracker:
    """Tracks the objects of any detector through occlusion, causally.

    Args:
        frame_rate: Frames per second. It sets the time step where `update` has no timestamp.
        image_size: Height and width in pixels. If None, it is read from the first frame or,
            without frames, estimated from the extent of the detections.
        score_threshold: The minimum score of a returned row. A score is the probability that
            the box has an IoU of at least 0.5 with its object.
        match_threshold: The minimum probability with which a detection continues a track.
        lost_track_timeout: Seconds without a detection after which a track is removed. Most
            tracks are removed earlier, when their object has probably left.
        max_tracks: The maximum number of tracks that are carried to the next frame.
        weights: The path of a weights file, or its arrays by name. None is the pretrained set.
        analyzer: Extracts the cues from frames. None is a `FrameAnalyzer`. If it has a `reset`
            method, `reset` calls it.
    """

    def __init__(
        self,
        frame_rate: float = 30.0,
        image_size: tuple[int, int] | None = None,
        *,
        score_threshold: float = 0.45,
        match_threshold: float = 0.15,
        lost_track_timeout: float = 8.0,
        max_tracks: int = 2000,
        weights: WeightsSource = None,
        analyzer: Analyzer | None = None,
    ) -> None:
        _validate_range("frame_rate", frame_rate, 1e-3, 1e3)
        _validate_range("score_threshold", score_threshold, 0, 1)
        _validate_range("match_threshold", match_threshold, 0, 1)
        _validate_range("lost_track_timeout", lost_track_timeout, 0, 3600)
        if not isinstance(max_tracks, Integral) or max_tracks < 1:
            raise InputError(f"max_tracks={max_tracks!r}: expected a positive integer.")
        if image_size is not None:
            if np.shape(image_size) != (2,):
                raise InputError(f"image_size={image_size!r}: expected (height, width) or None.")
            for size in image_size:
                _validate_range("image_size", size, _MIN_SIZE, _MAX_COORDINATE)
        self.frame_rate: float = float(frame_rate)
        self.image_size: tuple[int, int] | None = image_size
        self.score_threshold: float = score_threshold
        self._weights: Weights = load_weights(weights)
        self._model: TrackerModel = TrackerModel(
            build_networks(self._weights), lost_track_timeout, max_tracks, match_threshold
        )
        self._custom_analyzer: Analyzer | None = analyzer
        self.reset()

    @property
    def state(self) -> TrackState:
        """All current tracks, including the tentative ones and those that are not returned."""
        return self._core.tracks

    def reset(self) -> None:
        """Prepare for another video. Track ids restart at 0.

        The state is replaced, so a shallow copy is independent after `reset`, except for an
        `analyzer` that was passed in. `frame_rate` and `image_size` may be assigned beforehand.
        """
        self._core: TrackerCore = TrackerCore(self._model, self.image_size)
        self._analyzer = self._custom_analyzer
        if self._analyzer is not None and hasattr(self._analyzer, "reset"):
            self._analyzer.reset()
        self._timestamp: float | None = None
        self._had_frame = False
        self._next_track_id = 0

    def update(
        self,
        detections: object,
        frame: Image | None = None,
        timestamp: float | None = None,
    ) -> Detections:
        """Track one frame.

        Args:
            detections: Any type that `convert_to_detections` takes.
                It holds boxes as x1, y1, x2, y2 in pixels and scores
                of any scale. Rows with an empty box or a non-finite value are ignored. None
                means that the detector did not run on this frame.
            frame: The RGB image, (H, W, 3). It enables camera-motion compensation, appearance,
                scene cuts and optical flow.
            timestamp: The frame's time in seconds. None, or a repeated value, is one frame
                after the previous call.

        Returns:
            One row for each object whose score is at least `score_threshold`, hidden ones
            included, in the order of the tracks' creation and with every optional column.
        """
        frame_input, input_indices = self._prepare_input(detections, frame, timestamp)
        return self._select_output(self._core.step(frame_input), input_indices)

    def _prepare_input(
        self, detections: object, frame: Image | None, timestamp: float | None
    ) -> tuple[FrameInput, IntArray]:
        detections = None if detections is None else convert_to_detections(detections)
        boxes, scores, labels, indices = sort_valid_detections(detections)
        time_step = self._advance_time(timestamp)
        frame_input = FrameInput(time_step, boxes, scores, labels, detections is not None)
        if frame is not None:
            self._add_image_cues(frame_input, frame)
        self._had_frame = frame is not None
        return frame_input, indices

    def _advance_time(self, timestamp: float | None) -> float:
        previous, time_step = self._timestamp, 1 / self.frame_rate
        if timestamp is None:
            self._timestamp = None if previous is None else previous + time_step
            return time_step
        if not isinstance(timestamp, Real) or not math.isfinite(timestamp):
            raise InputError(f"timestamp={timestamp!r}: expected a finite number of seconds.")
        if previous is not None and timestamp < previous - _MIN_TIME_STEP:
            raise InputError(
                f"timestamp={timestamp!r} precedes the previous timestamp, {previous!r}. "
                "Call reset() before another video."
            )
        self._timestamp = float(timestamp)
        if previous is None or self._timestamp - previous < _MIN_TIME_STEP:
            return time_step
        return self._timestamp - previous

    def _add_image_cues(self, frame_input: FrameInput, frame: Image) -> None:
        if self._analyzer is None:
            # Imported here, so that tracking from boxes alone does not need OpenCV.
            from mmocc.tracking.cues import FrameAnalyzer

            self._analyzer = FrameAnalyzer()
        analyzer = self._analyzer
        motion = analyzer.advance(frame, frame_input.boxes)
        if self.image_size is None:
            self._core.set_image_size(frame.shape[:2])
        frame_input.descriptors = analyzer.describe_boxes(frame_input.boxes)
        frame_input.is_scene_cut = motion.is_scene_cut
        if self._had_frame and not motion.is_scene_cut:
            frame_input.camera_transform = motion.camera_transform
            frame_input.measure_motion = analyzer.measure_motion

    def _select_output(self, result: StepResult | None, input_indices: IntArray) -> Detections:
        if result is None:
            return create_empty_output()
        tracks, bounds = self._core.tracks, self._core.bounds
        centers, is_detected = result.estimates.boxes[:2], result.detection_indices >= 0
        is_inside = (centers >= bounds[:2]) & (centers <= bounds[2:])
        is_confident = result.probabilities[1] >= self.score_threshold
        rows = (is_confident & (is_detected | (is_inside[0] & is_inside[1]))).nonzero()[0]
        new_rows = rows[tracks.track_ids[rows] == UNKNOWN]
        if len(new_rows):
            tracks.track_ids[new_rows] = np.arange(len(new_rows)) + self._next_track_id
            self._next_track_id += len(new_rows)
        corners = decode_boxes(result.estimates.boxes)
        errors = np.sqrt(result.estimates.center_variance) * (corners[2:] - corners[:2])
        input_indices = np.concatenate([input_indices, _UNKNOWN_INDEX])
        return Detections(
            boxes=corners.T.take(rows, 0),
            scores=result.probabilities[1][rows],
            labels=tracks.labels[rows],
            visibility=result.probabilities[2][rows],
            track_ids=tracks.track_ids[rows],
            is_detected=is_detected[rows],
            detection_indices=input_indices[result.detection_indices[rows]],
            position_errors=errors.T.take(rows, 0) * ERROR_QUANTILE,
            undetected_durations=tracks.history[track_state.UNDETECTED_DURATION][rows],
        )


def create_empty_output() -> Detections:
    """Return a tracker output with no rows."""
    floats, integers = np.zeros(0, np.float32), np.zeros(0, np.int64)
    return Detections(
        boxes=floats.reshape(0, 4),
        scores=floats,
        labels=integers,
        visibility=floats,
        track_ids=integers,
        is_detected=np.zeros(0, bool),
        detection_indices=integers,
        position_errors=floats.reshape(0, 2),
        undetected_durations=floats,
    )


def sort_valid_detections(
    detections: Detections | None,
) -> tuple[FloatArray, FloatArray, IntArray, IntArray]:
    """Drop degenerate and negligible detections, and sort the rest into a canonical order.

    Args:
        detections: N detections, or None.

    Returns:
        The (M, 4) boxes, (M,) scores, (M,) labels and (M,) input indices of the valid rows.
    """
    if detections is None or not len(detections):
        return np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64)
    boxes = np.asarray(detections.boxes, np.float64)
    scores = np.asarray(detections.scores, np.float64)
    labels = np.asarray(detections.labels, np.int64)
    if boxes.shape != (len(boxes), 4) or not scores.shape == labels.shape == (len(boxes),):
        raise InputError(
            f"detections: expected boxes (N, 4), scores (N,) and labels (N,), got {boxes.shape}, "
            f"{scores.shape} and {labels.shape}."
        )
    table: FloatArray = np.concatenate([labels[None], boxes.T, -scores[None]], dtype=np.float64)
    indices = np.lexsort(table)
    table = table.take(indices, 1)
    # The comparisons are false for NaN. The minimum size keeps a box nonempty in float32.
    magnitudes = np.abs(table[1:])
    is_finite = magnitudes < _MAX_COORDINATE
    if not is_finite.all():
        table = np.where(is_finite.all(0), table, 0)
    is_valid = table[3:5] - table[1:3] > magnitudes[:2] * 1e-5 + _MIN_SIZE
    if not is_valid.all():
        indices, table = indices[is_valid.all(0)], table[:, is_valid.all(0)]
    scores = -table[5]
    count = count_relevant_detections(scores)
    return table[1:5, :count].T, scores[:count], labels[indices[:count]], indices[:count]


def _validate_range(name: str, value: object, minimum: float, maximum: float) -> None:
    if not isinstance(value, Real) or not minimum <= float(value) <= maximum:
        raise InputError(f"{name}={value!r}: expected a number from {minimum:g} to {maximum:g}.")
