"""Online estimates of the detector's behavior and of the scene's predictability."""

from __future__ import annotations

import math

import numpy as np

from mmocc.structures import FloatArray
from mmocc.tracking.learned.track_state import SCORE_FEATURE_COUNT

TRACK_STATISTIC_COUNT = 16
SCENE_FEATURE_COUNT = TRACK_STATISTIC_COUNT + 7

_MIN_RELEVANT_COUNT = 8
_SCORE_BUFFER_SIZE = 1024
_TIME_CONSTANT = 8.0  # Seconds.


def count_relevant_detections(scores: FloatArray) -> int:
    """Return how many of the descending `scores` to track.

    Some detectors return hundreds of rows with a negligible score. Their number is limited in
    proportion to that of the other rows, so that they do not dominate the time or the statistics.
    """
    if len(scores) <= _MIN_RELEVANT_COUNT:
        return len(scores)
    lowest = min(scores.item(-1), 0)
    score_range = scores.item(0) - lowest
    threshold = lowest + min(0.1 * max(score_range, 1), 0.5 * score_range)
    return min(2 * int(np.count_nonzero(scores >= threshold)) + _MIN_RELEVANT_COUNT, len(scores))


class ScoreNormalizer:
    """Describes detection scores of any scale relative to the detector's recent scores."""

    def __init__(self) -> None:
        self._recent_scores: list[FloatArray] = []
        self._pending_count = 0
        self._reference: FloatArray = np.zeros(0)
        self._features: FloatArray = np.zeros((SCORE_FEATURE_COUNT, 0), np.float32)

    def compute_features(self, scores: FloatArray) -> FloatArray:
        """Record at least one finite score, and return the (SCORE_FEATURE_COUNT, M) features."""
        self._recent_scores.append(scores)
        self._pending_count += len(scores)
        if self._pending_count * 8 > len(self._reference):
            self._rebuild_table(max(_SCORE_BUFFER_SIZE, len(scores)))
        return self._features.take(self._reference.searchsorted(scores), 1, mode="clip")

    def _rebuild_table(self, buffer_size: int) -> None:
        recent_scores = np.concatenate(self._recent_scores)[-buffer_size:]
        self._recent_scores, self._pending_count = [recent_scores], 0
        self._reference = scores = np.sort(recent_scores)
        lowest, highest = min(scores[0], 0.0), scores[-1]
        normalized = (scores - lowest) / (highest - lowest) if highest > lowest else scores * 0 + 1
        ranks = scores.searchsorted(scores) + scores.searchsorted(scores, "right")
        features = [
            np.log(1.002 - normalized) * -0.5 - 1,
            np.log((scores - lowest) / max(highest - lowest, 1) + 0.01) * 0.7,
            ranks / len(scores),
            normalized * 2,
        ]
        self._features = np.array(features, np.float32)


class SceneStatistics:
    """Exponentially weighted averages over the recent frames, used as network inputs."""

    def __init__(self) -> None:
        self._sums = np.zeros(TRACK_STATISTIC_COUNT, np.float32)
        self._weight = self._missed_weight = self._new_count = self._detection_count = 0.0
        self._distance_sums = np.zeros((2, 2))

    def compute_features(
        self, time_step: float, has_camera: bool, has_appearance: bool, has_image_size: bool
    ) -> FloatArray:
        """Return the (SCENE_FEATURE_COUNT, 1) features for a frame `time_step` seconds later."""
        scalars = [
            math.sqrt(self._missed_weight / (self._weight + 1)) * 4,
            math.sqrt(self._new_count / (self._detection_count + 1)) * 3,
            math.log1p(min(self._weight, 200)) * 0.4 - 1,
            math.log(min(max(time_step, 1 / 90), 1) * 20),
            has_camera,
            has_appearance,
            has_image_size,
        ]
        averages = self._sums * (1.5 / (self._weight + 1))
        return np.concatenate([averages, scalars], dtype=np.float32)[:, None]

    def add_frame(
        self, time_step: float, values: FloatArray, weights: FloatArray, new_count: int, count: int
    ) -> None:
        """Record one frame on which the detector ran.

        Args:
            time_step: Seconds since the previous frame.
            values: Shape (TRACK_STATISTIC_COUNT + 2, N). Their magnitudes are averaged over the
                tracks. The last two rows are whether a track is detected, and 1.
            weights: How established each track was before this frame, (N,).
            new_count: The number of unmatched detections.
            count: The number of detections.
        """
        decay = math.exp(-time_step / _TIME_CONSTANT)
        sums = np.abs(values).dot(weights)
        detected_weight, weight = sums[-2:].tolist()
        self._sums = self._sums * decay + sums[:-2]
        self._weight = self._weight * decay + weight
        self._missed_weight = self._missed_weight * decay + max(weight - detected_weight, 0)
        self._new_count = self._new_count * decay + new_count
        self._detection_count = self._detection_count * decay + count

    def add_appearance_distances(
        self, time_step: float, distances: FloatArray, weights: FloatArray
    ) -> None:
        """Record P log appearance distances, with (2, P) weights as matches and as mismatches."""
        self._distance_sums *= math.exp(-time_step / _TIME_CONSTANT)
        self._distance_sums[0] += weights @ distances
        self._distance_sums[1] += weights.sum(1)

    def get_appearance_distances(self) -> tuple[float, float]:
        """Return the typical log appearance distance of a match, and of a mismatch."""
        (match_sum, mismatch_sum), (match_weight, mismatch_weight) = self._distance_sums.tolist()
        match_distance = (match_sum - 0.04) / (match_weight + 0.01)
        return match_distance, (mismatch_sum + match_distance + 2) / (mismatch_weight + 1)
