"""Tracking with the whole video: links across long occlusions, and filled gaps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.special import expit

from mmocc.structures import UNKNOWN, Detections, FloatArray, Image, IntArray
from mmocc.tracking.learned import gap_filling, tracklet_linking
from mmocc.tracking.learned.box_encoding import decode_boxes
from mmocc.tracking.learned.gap_filling import CandidateRows
from mmocc.tracking.learned.learned_tracker import ERROR_QUANTILE, Tracker, create_empty_output
from mmocc.tracking.learned.offline_passes import PassRecorder, TrackedVideo, run_backward_pass
from mmocc.tracking.learned.tracker_core import FrameInput
from mmocc.tracking.learned.tracker_networks import Perceptron, Weights

OFFLINE_NETWORK_SIZES = {  # Input and output size.
    "link_screening": (tracklet_linking.LINK_FEATURE_COUNT, 1),
    "link_matching": (tracklet_linking.LINK_MATCHING_FEATURE_COUNT, 1),
    "row_scoring": (gap_filling.ROW_FEATURE_COUNT, 1),
}

_LINK_THRESHOLD = 0.35
# The forward pass can undo an id switch later. Overruling only one of those two links would make
# the switch permanent, so its links within this many seconds are kept.
_MAX_FIXED_LINK_GAP = 0.3
_FIXED_LINK_GAIN = 1.7
# A row needs the score `score_threshold ** exponent`. Beyond a track's ends, no detection confirms
# the box.
_THRESHOLD_EXPONENT, _EXTENSION_THRESHOLD_EXPONENT = 0.7, 0.12


class OfflineTracker(Tracker):
    """A `Tracker` that records the video, and revises all of its tracks in `finish`.

    `update` returns the causal result, as that of `Tracker`. The memory grows with the number of
    detections; no frame is stored.
    """

    def reset(self) -> None:
        """Prepare for another video, and discard the record."""
        super().reset()
        self._inputs: list[FrameInput] = []
        self._input_indices: list[IntArray] = []
        self._recorder = PassRecorder()

    def update(
        self,
        detections: object,
        frame: Image | None = None,
        timestamp: float | None = None,
    ) -> Detections:
        """Track and record one frame. See `Tracker.update`."""
        frame_input, input_indices = self._prepare_input(detections, frame, timestamp)
        result = self._core.step(frame_input)
        self._recorder.add_frame(len(self._inputs), self._core, result)
        self._inputs.append(replace(frame_input, measure_motion=None))
        self._input_indices.append(input_indices)
        return self._select_output(result, input_indices)

    def finish(self) -> list[Detections]:
        """Track the recorded video with knowledge of its future.

        Returns:
            One table for each call of `update` since `reset`, with the columns that `update`
            returns. The track ids count from 0, and are unrelated to those of `update`.
        """
        if not any(len(indices) for indices in self._input_indices):
            return [create_empty_output() for _ in self._inputs]
        video = run_backward_pass(self._model, self._inputs, self._core, self._recorder)
        tracks, link_probabilities = link_tracks(
            self._weights, video, self._model.lost_track_timeout
        )
        rows = gap_filling.build_candidate_rows(video, tracks, link_probabilities)
        features = gap_filling.compute_row_features(video, tracks, rows)
        scores = expit(build_offline_network(self._weights, "row_scoring")(features)[0])
        centers = rows.values[:2]
        is_inside = ((centers >= video.bounds[:2]) & (centers <= video.bounds[2:])).all(0)
        is_extension = rows.anchors.min(0) == UNKNOWN
        exponents = np.where(is_extension, _EXTENSION_THRESHOLD_EXPONENT, _THRESHOLD_EXPONENT)
        is_returned = scores >= self.score_threshold**exponents
        is_returned &= is_inside | (rows.anchors[0] == rows.anchors[1])
        rows = CandidateRows._make(column[..., is_returned] for column in rows)
        table = self._create_table(video, tracks, rows, scores[is_returned])
        starts = rows.frames.searchsorted(np.arange(len(self._inputs) + 1))
        return [table[frame_rows] for frame_rows in map(slice, starts[:-1], starts[1:])]

    def _create_table(
        self, video: TrackedVideo, tracks: IntArray, rows: CandidateRows, scores: FloatArray
    ) -> Detections:
        anchors, values = rows.anchors, rows.values
        is_detected, row_tracks = anchors[0] == anchors[1], tracks[anchors.max(0)]
        classes, class_indices = np.unique(video.labels, return_inverse=True)
        votes = coo_array((np.ones(len(tracks)), (tracks, class_indices))).tocsr()
        input_indices = np.concatenate(self._input_indices)[anchors[0]]
        # Before a track's first detection, the duration is that until the detection.
        nearest = np.where(anchors[0] >= 0, anchors[0], anchors[1])
        durations = (
            video.timestamps[rows.frames] - video.timestamps[video.detection_frames[nearest]]
        )
        errors = np.sqrt(values[gap_filling.CENTER_VARIANCE]) * np.exp(values[2:4])
        return Detections(
            boxes=decode_boxes(values[gap_filling.ROW_BOX]).T,
            scores=scores,
            labels=classes[votes.argmax(1)[row_tracks]],
            visibility=expit(values[gap_filling.VISIBILITY_LOGIT]),
            track_ids=np.unique(row_tracks, return_inverse=True)[1],
            is_detected=is_detected,
            detection_indices=np.where(is_detected, input_indices, UNKNOWN),
            position_errors=errors.T * ERROR_QUANTILE,
            undetected_durations=np.abs(durations).astype(np.float32),
        )


def build_offline_network(weights: Weights, name: str) -> Perceptron:
    """Return the network `name`, a key of OFFLINE_NETWORK_SIZES."""
    return Perceptron(weights, name, *OFFLINE_NETWORK_SIZES[name])


def link_tracks(
    weights: Weights, video: TrackedVideo, max_gap: float
) -> tuple[IntArray, FloatArray]:
    """Assign the M detections of `video`, at least one, to tracks.

    Args:
        weights: They include the link networks.
        video: The two passes.
        max_gap: The longest gap within a track, in seconds.

    Returns:
        The (M,) track of each detection, and the (M,) probability of its link to the next one.
    """
    tracklets = tracklet_linking.build_tracklets(video)
    count = len(tracklets.first_detections)
    links = tracklet_linking.build_candidate_links(video, tracklets, max_gap)
    screening_network = build_offline_network(weights, "link_screening")
    features = tracklet_linking.add_link_competition(screening_network, links)
    probabilities = expit(build_offline_network(weights, "link_matching")(features)[0])
    last, first = tracklets.last_detections[links.earlier], tracklets.first_detections[links.later]
    times = video.timestamps[video.detection_frames]
    is_fixed = video.forward.successors[last] == first
    is_fixed &= times[first] - times[last] <= _MAX_FIXED_LINK_GAP
    gains = probabilities - _LINK_THRESHOLD + _FIXED_LINK_GAIN * is_fixed
    selected = tracklet_linking.select_links(links, gains, count)
    chains = tracklet_linking.label_chains(count, links.earlier[selected], links.later[selected])
    link_probabilities = np.ones(len(video.labels))
    link_probabilities[tracklets.last_detections[links.earlier[selected]]] = probabilities[selected]
    return chains[tracklets.indices], link_probabilities
