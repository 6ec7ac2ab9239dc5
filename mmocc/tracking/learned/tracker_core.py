"""One step of the tracker on arrays: predict, associate, create tracks, and correct."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mmocc.structures import UNKNOWN, FloatArray, IntArray
from mmocc.tracking.learned import lifecycle, observations, pair_features, track_filter, track_state
from mmocc.tracking.learned.association import (
    MATCHING_FEATURE_COUNT,
    ScoredPairs,
    assign_pairs,
    score_pairs,
)
from mmocc.tracking.learned.box_encoding import compute_camera_shift, encode_boxes
from mmocc.tracking.learned.observations import MotionCallback
from mmocc.tracking.learned.pair_features import CandidatePairs, build_candidate_pairs
from mmocc.tracking.learned.scene_statistics import SceneStatistics, ScoreNormalizer
from mmocc.tracking.learned.track_filter import FilterOutput
from mmocc.tracking.learned.track_state import FrameDetections, TrackState
from mmocc.tracking.learned.tracker_networks import Perceptron, Weights

NETWORK_SIZES = {  # Input and output size.
    "screening": (pair_features.PAIR.row_count, 1),
    "matching": (MATCHING_FEATURE_COUNT, 1),
    "track": (observations.TRACK_FEATURE_COUNT, track_filter.OUTPUT.row_count),
}

_MAX_PREDICTION_STEP = 5.0  # Seconds. It keeps the forecast size finite.


@dataclass(slots=True)
class FrameInput:
    """The input for one frame, with M valid detections in descending order of score."""

    time_step: float  # Seconds since the previous frame.
    boxes: FloatArray  # (M, 4) x1, y1, x2, y2
    scores: FloatArray  # (M,)
    labels: IntArray  # (M,)
    did_detector_run: bool = True
    is_scene_cut: bool = False
    descriptors: FloatArray | None = None  # (M, D)
    camera_transform: FloatArray | None = None  # (2, 3)
    measure_motion: MotionCallback | None = None


class Association(NamedTuple):
    """The pairs of a frame, and the K that are matches."""

    candidates: CandidatePairs
    scored: ScoredPairs
    matches: IntArray  # (K,) indices into `scored`


class StepResult(NamedTuple):
    """The result for the N tracks of `TrackerCore.tracks`, and what training needs to replay it."""

    estimates: FilterOutput
    probabilities: FloatArray  # (3, N) existence, confidence, visibility
    detection_indices: IntArray  # (N,) UNKNOWN where undetected
    observation: FloatArray  # (OBSERVATION.row_count, N)
    association: Association | None


class TrackerModel(NamedTuple):
    """The immutable part of a tracker. See `Tracker` for the settings."""

    networks: dict[str, Perceptron]
    lost_track_timeout: float = 8.0
    max_tracks: int = 2000
    match_threshold: float = 0.15


def build_networks(weights: Weights) -> dict[str, Perceptron]:
    """Return the networks of the causal tracker by name."""
    return {name: Perceptron(weights, name, *sizes) for name, sizes in NETWORK_SIZES.items()}


class TrackerCore:
    """The state of one video, without input validation or output selection."""

    def __init__(self, model: TrackerModel, image_size: tuple[float, float] | None) -> None:
        self._model, self._networks = model, model.networks
        self.tracks = TrackState.create_empty()
        self._normalizer, self._statistics = ScoreNormalizer(), SceneStatistics()
        self._created_count = 0
        self.set_image_size(image_size)

    def set_image_size(self, image_size: tuple[float, float] | None) -> None:
        """Set the image's height and width. With None, the detections' extent is used."""
        self.image_size = image_size
        corners = (
            [np.inf, np.inf, -np.inf, -np.inf] if image_size is None else [0, 0, *image_size[::-1]]
        )
        self.bounds = np.array(corners, np.float32)[:, None]

    def step(self, frame: FrameInput) -> StepResult | None:
        """Advance `tracks` by one frame. Returns None if there is no track afterwards."""
        time_step = min(frame.time_step, _MAX_PREDICTION_STEP)
        if frame.is_scene_cut:
            self.tracks = TrackState.create_empty()
        tracks = self.tracks = lifecycle.remove_tracks(
            self.tracks, frame.time_step, self._model.lost_track_timeout, self._model.max_tracks
        )
        detections = self._encode_detections(frame)
        old_count, detection_count = len(tracks), len(detections)
        if not old_count and not detection_count:
            return None
        scene_features = self._statistics.compute_features(
            time_step,
            frame.camera_transform is not None,
            frame.descriptors is not None,
            self.image_size is not None,
        )
        previous_boxes, camera_shift = tracks.filters[track_filter.MEAN], None
        if frame.camera_transform is not None:
            camera_shift = compute_camera_shift(previous_boxes, frame.camera_transform)
        scalar_step = np.array(time_step, np.float32)
        tracks.filters = track_filter.predict_filters(np, tracks.filters, scalar_step, camera_shift)
        tracks.history[:2] += frame.time_step

        association = None
        if old_count and detection_count:
            association = self._associate(detections, scene_features, time_step)
        detection_indices = self._create_tracks(detections, association)
        tracks = self.tracks
        observation = observations.create_observation(
            tracks, detections, detection_indices, old_count, time_step, scene_features
        )
        established = (
            tracks.history[track_state.CONFIDENCE] * tracks.history[track_state.WAS_DETECTED]
        )
        if association is not None:
            observations.write_matches(observation, association.scored, association.matches)
            observations.write_common_motion(observation, tracks, established, time_step)
        if frame.did_detector_run:
            observations.record_detections(observation, tracks, detections, detection_indices)
        observations.write_context(observation, tracks, self.bounds)
        if camera_shift is not None:
            observation[track_filter.CAMERA_SHIFT, :old_count] = camera_shift
        if frame.measure_motion is not None:
            observations.write_optical_flow(
                observation, tracks, frame.measure_motion, previous_boxes
            )

        tracks.filters, estimates = track_filter.update_filters(
            np, track_filter.MATRICES, self._networks["track"], tracks.filters, observation
        )
        probabilities = expit(estimates.logits)
        tracks.history[track_state.LOGITS] = estimates.logits
        tracks.history[track_state.CONFIDENCE] = probabilities[1]
        if frame.did_detector_run:
            values = estimates.features.take(observations.STATISTIC_ROWS, 0)
            new_count = len(tracks) - old_count
            self._statistics.add_frame(time_step, values, established, new_count, detection_count)
        if detections.descriptors is not None:
            rows = (detection_indices >= 0).nonzero()[0]
            descriptors = detections.descriptors.take(detection_indices[rows], 1)
            lifecycle.update_descriptors(
                tracks, rows, descriptors, probabilities[2, rows], time_step
            )
        return StepResult(estimates, probabilities, detection_indices, observation, association)

    def _encode_detections(self, frame: FrameInput) -> FrameDetections:
        count = len(frame.labels)
        table = np.zeros((track_state.DETECTION.row_count, count + 1), np.float32)
        if not count:
            return FrameDetections(table, frame.labels, None)
        corners = frame.boxes.T.astype(np.float32, order="C")
        if self.image_size is None:
            self.bounds[:2, 0] = np.minimum(self.bounds[:2, 0], corners[:2].min(1))
            self.bounds[2:, 0] = np.maximum(self.bounds[2:, 0], corners[2:].max(1))
        table[track_state.DETECTION_BOX, :count] = encode_boxes(corners)
        table[track_state.DETECTION_CONSTANT, :count] = 1
        table[track_state.DETECTION_SCORES, :count] = self._normalizer.compute_features(
            frame.scores
        )
        table[track_state.DETECTION_CORNERS, :count] = corners
        descriptors = frame.descriptors
        if descriptors is not None:
            descriptors = np.asarray(descriptors, np.float32).T
        return FrameDetections(table, frame.labels, descriptors)

    def _associate(
        self, detections: FrameDetections, scene_features: FloatArray, time_step: float
    ) -> Association:
        pairs = build_candidate_pairs(self.tracks, detections, scene_features, self._statistics)
        scored = score_pairs(self._networks["screening"], self._networks["matching"], pairs)
        matches = assign_pairs(
            scored.track_indices,
            scored.detection_indices,
            scored.probabilities - self._model.match_threshold,
            (len(self.tracks), len(detections)),
        )
        if pairs.appearance_distances is not None:
            history = self.tracks.history.take(pairs.track_indices, 1)
            is_match = np.zeros(len(pairs.track_indices), bool)
            is_match[scored.pair_indices[matches]] = True
            is_distinct = ~is_match & (pairs.features[pair_features.IOU] < 1)
            weights = np.array([is_match * history[track_state.WAS_DETECTED], is_distinct])
            weights *= history[track_state.CONFIDENCE] * (
                history[track_state.DESCRIPTOR_WEIGHT] > 0
            )
            self._statistics.add_appearance_distances(
                time_step, pairs.appearance_distances, weights
            )
        return Association(pairs, scored, matches)

    def _create_tracks(
        self, detections: FrameDetections, association: Association | None
    ) -> IntArray:
        """Start a track at each unmatched detection, and return each track's detection index."""
        detection_indices = np.zeros(len(self.tracks), np.int64) + UNKNOWN
        columns: IntArray = detection_indices[:0]
        if association is not None:
            columns = association.scored.detection_indices[association.matches]
            detection_indices[association.scored.track_indices[association.matches]] = columns
        if len(columns) == len(detections):
            return detection_indices
        unmatched = (np.bincount(columns, minlength=len(detections)) == 0).nonzero()[0]
        self.tracks = lifecycle.append_tracks(
            self.tracks, detections, unmatched, self._created_count
        )
        self._created_count += len(unmatched)
        return np.concatenate([detection_indices, unmatched])
