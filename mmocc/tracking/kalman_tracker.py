"""Tracking by IoU association and a constant-velocity Kalman filter.

Shapes: T tracks, N detections.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmocc.structures import (
    DISPLAY_THRESHOLD,
    UNKNOWN,
    BoolArray,
    Detections,
    FloatArray,
    Image,
    IntArray,
)
from mmocc.structures.boxes import compute_area, compute_intersection, compute_iou
from mmocc.structures.columns import ColumnTable
from mmocc.utils.errors import InputError

_INITIAL_COVARIANCE = (1.0, 0.0, 10.0)  # A new track's velocity is almost unknown.
_COVARIANCE_TRANSITION = np.array([[1.0, 0, 0], [2, 1, 0], [1, 1, 1]])  # F P F' on its 3 entries
_PROCESS_NOISE = np.array([0.25, 0.5, 1.0])
_LOST_TRACK_WEIGHT = 0.75  # Below 1, so that an occluded track does not take its occluder's box.
_LOW_SCORE_MIN_IOU = 0.5
_SCORE_EMA_RATE = 0.3
_MAX_SETTING = 1e18


@dataclass(frozen=True, eq=False)
class KalmanTrackState(ColumnTable):
    """One row for each track. The filter updates the arrays in place."""

    track_ids: IntArray  # (T,)
    labels: IntArray  # (T,)
    hit_counts: IntArray  # (T,) matched detections so far
    miss_counts: IntArray  # (T,) frames since the last matched detection
    score_emas: FloatArray  # (T,) of the confident detections; decays without one
    centers: FloatArray  # (T, 2) pixels
    sizes: FloatArray  # (T, 2) pixels
    velocities: FloatArray  # (T, 2) pixels per frame
    # (T, 3) position variance, position-velocity covariance and velocity variance, in units of
    # the measurement variance, so that both axes and all box sizes share them.
    covariances: FloatArray

    @classmethod
    def from_detections(cls, detections: Detections, first_track_id: int) -> KalmanTrackState:
        """Start a track at each detection.

        Args:
            detections: N detections.
            first_track_id: The first of N consecutive ids.

        Returns:
            The state of N tracks, with zero velocity.
        """
        count, boxes = len(detections), np.asarray(detections.boxes, np.float64)
        return cls(
            first_track_id + np.arange(count),
            detections.labels.astype(np.int64),
            np.ones(count, np.int64),
            np.zeros(count, np.int64),
            detections.scores.astype(np.float64),
            (boxes[:, :2] + boxes[:, 2:]) / 2,
            boxes[:, 2:] - boxes[:, :2],
            np.zeros((count, 2)),
            np.tile(_INITIAL_COVARIANCE, (count, 1)),
        )

    @property
    def boxes(self) -> FloatArray:
        """(T, 4) estimated boxes."""
        return np.concatenate([self.centers - self.sizes / 2, self.centers + self.sizes / 2], 1)


@dataclass(kw_only=True, eq=False)
class KalmanTracker:
    """A FrameTracker that uses boxes alone and counts time in frames. See docs/detect.md."""

    start_score: float = DISPLAY_THRESHOLD  # Minimum score to start a track.
    keep_score: float = 0.1  # Minimum score to continue a track, at IoU 0.5.
    min_iou: float = 0.2  # Minimum IoU of a confident detection with a predicted box.
    gating_radius: float = 1.0  # Fallback gate, in box sizes per sqrt(missed frames); 0 disables.
    min_hits: int = 2  # A track with fewer detections ends at its first miss.
    lost_track_timeout: int = 60  # Any other track ends after this many consecutive misses.
    noise: float = 0.1  # Process noise relative to measurement noise.
    damping: float = 1.0  # Velocity factor per frame while a track is lost.
    decay: float = 0.98  # Score factor per frame without a confident detection.
    coast: bool = False  # Output a box with visibility 0 for each lost track.
    hold: float = 0.7  # A coasted box's score relative to its track's.
    min_inside: float = 0.5  # A coasted track ends below this fraction of its box in the image.
    image_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "image_size" and not (
                isinstance(value, Real) and abs(float(value)) <= _MAX_SETTING
            ):
                raise ValueError(
                    f"KalmanTracker: {name} must be a number up to 1e18, not {value!r}."
                )
        self.reset()

    def reset(self) -> None:
        """Start a new video."""
        empty = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64))
        self.tracks, self._next_track_id = KalmanTrackState.from_detections(empty, 0), 0

    def update(
        self, detections: Detections, frame: Image | None = None, timestamp: float | None = None
    ) -> Detections:
        """Advance by one frame.

        Args:
            detections: The frame's detections, in the frame's pixels.
            frame: An image of shape (H, W, 3). Only its size is used, instead of `image_size`.
            timestamp: Unused: each call is one time step.

        Returns:
            `detections` with `track_ids`, and with `coast` also the boxes of lost tracks.
        """
        track_indices = self._step(detections)
        track_ids = np.append(self.tracks.track_ids, UNKNOWN)[track_indices]  # UNKNOWN is -1.
        linked = replace(detections, track_ids=track_ids)
        if not self.coast:
            return linked
        if (image_size := self.image_size if frame is None else frame.shape[:2]) is None:
            raise InputError("KalmanTracker with coast=True needs a frame or an image_size.")
        return self._append_lost_tracks(linked, track_indices, *image_size)

    def _append_lost_tracks(
        self, linked: Detections, track_indices: IntArray, height: int, width: int
    ) -> Detections:
        """Also raise low-score detections to their track's coasting score."""
        tracks, boxes, scores = self.tracks, self.tracks.boxes, linked.scores.copy()
        coasting_scores = self.hold * tracks.score_emas
        is_weak = (track_indices != UNKNOWN) & (scores < self.start_score)
        scores[is_weak] = np.maximum(scores[is_weak], coasting_scores[track_indices[is_weak]])
        visibility = (
            np.full(len(linked), np.nan) if linked.visibility is None else linked.visibility
        )
        area_inside = compute_intersection(boxes, np.array([[0.0, 0.0, width, height]]))[:, 0]
        is_inside = area_inside > self.min_inside * compute_area(boxes)
        self.tracks = tracks[is_inside | (tracks.miss_counts == 0)]
        coasted = Detections(
            boxes, coasting_scores, tracks.labels, np.zeros(len(tracks)), tracks.track_ids
        )[is_inside & (tracks.miss_counts > 0)]
        rows = Detections.concatenate(
            [replace(linked, scores=scores, visibility=visibility), coasted]
        )
        return replace(rows, is_detected=np.arange(len(rows)) < len(linked))

    def _step(self, detections: Detections) -> IntArray:
        """Update `tracks`. Returns (N,) each detection's index in it, or UNKNOWN."""
        self._predict()
        measured = KalmanTrackState.from_detections(detections, 0)
        is_valid = (measured.sizes > 0).all(axis=1) & np.isfinite(measured.centers).all(axis=1)
        is_confident = is_valid & (detections.scores >= self.start_score)
        candidates = is_confident | (is_valid & (detections.scores >= self.keep_score))
        track_indices = np.full(len(detections), UNKNOWN)
        if candidates.any() and len(self.tracks):
            track_indices[candidates] = self._associate(
                measured[candidates], is_confident[candidates]
            )
            is_matched = track_indices != UNKNOWN
            self._correct(track_indices[is_matched], measured[is_matched])
        updates_score = is_confident & (track_indices != UNKNOWN)
        rows, score_emas = track_indices[updates_score], self.tracks.score_emas
        previous = score_emas[rows]
        score_emas *= self.decay
        score_emas[rows] = previous + _SCORE_EMA_RATE * (
            detections.scores[updates_score] - previous
        )

        is_confirmed = self.tracks.hit_counts >= self.min_hits
        is_alive = self.tracks.miss_counts <= self.lost_track_timeout * is_confirmed
        track_indices = np.append(np.cumsum(is_alive) - 1, UNKNOWN)[track_indices]
        is_new = is_confident & (track_indices == UNKNOWN)
        new_tracks = KalmanTrackState.from_detections(detections[is_new], self._next_track_id)
        track_indices[is_new] = is_alive.sum() + np.arange(len(new_tracks))
        self._next_track_id += len(new_tracks)
        self.tracks = KalmanTrackState.concatenate([self.tracks[is_alive], new_tracks])
        return track_indices

    def _predict(self) -> None:
        tracks = self.tracks
        tracks.velocities[tracks.miss_counts > 0] *= self.damping
        tracks.centers[:] += tracks.velocities
        tracks.covariances[:] = (
            tracks.covariances @ _COVARIANCE_TRANSITION + self.noise**2 * _PROCESS_NOISE
        )
        tracks.miss_counts[:] += 1

    def _correct(self, rows: IntArray, measured: KalmanTrackState) -> None:
        tracks, covariance = self.tracks, self.tracks.covariances[rows]
        gain = covariance[:, :2] / (covariance[:, :1] + 1)
        innovation = measured.centers - tracks.centers[rows]
        tracks.centers[rows] += gain[:, :1] * innovation
        tracks.velocities[rows] += gain[:, 1:] * innovation
        # The size has no velocity: a box that shrinks under occlusion must not shrink to zero.
        tracks.sizes[rows] += gain[:, :1] * (measured.sizes - tracks.sizes[rows])
        tracks.covariances[rows] = covariance - gain[:, (0, 0, 1)] * covariance[:, (0, 1, 1)]
        tracks.hit_counts[rows] += 1
        tracks.miss_counts[rows] = 0

    def _associate(self, measured: KalmanTrackState, is_confident: BoolArray) -> IntArray:
        """Match confident boxes by IoU, low-score boxes by IoU, then confident ones by distance."""
        tracks = self.tracks
        track_indices = np.full(len(measured), UNKNOWN)
        is_available = measured.labels[:, None] == tracks.labels  # (N, T)

        def assign_pairs(affinities: FloatArray) -> None:
            affinities = affinities * is_available
            if affinities.any():
                rows, columns = linear_sum_assignment(affinities, maximize=True)
                is_positive = affinities[rows, columns] > 0
                track_indices[rows[is_positive]] = columns[is_positive]
                is_available[rows[is_positive]] = False
                is_available[:, columns[is_positive]] = False

        iou = compute_iou(measured.boxes, tracks.boxes)
        weighted_iou = iou * np.where(tracks.miss_counts > 1, _LOST_TRACK_WEIGHT, 1)
        assign_pairs(weighted_iou * (is_confident[:, None] & (iou >= self.min_iou)))
        assign_pairs(weighted_iou * (iou >= _LOW_SCORE_MIN_IOU))
        if self.gating_radius and is_available[is_confident].any():
            offsets = (measured.centers[:, None] - tracks.centers) / tracks.sizes
            radii = self.gating_radius * np.sqrt(tracks.miss_counts)
            proximity = np.maximum(1 - np.linalg.norm(offsets, axis=2) / radii, 0)
            is_similar = (np.abs(np.log2(measured.sizes[:, None] / tracks.sizes)) < 1).all(axis=2)
            assign_pairs(proximity * (is_confident[:, None] & is_similar))
        return track_indices
