"""Splits a video's tracks where the two passes disagree, and links the pieces with both ends."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.special import expit

from mmocc.structures import UNKNOWN, FloatArray, IntArray
from mmocc.tracking.learned import offline_passes
from mmocc.tracking.learned.association import compute_competition
from mmocc.tracking.learned.box_encoding import compute_camera_shift, decode_boxes
from mmocc.tracking.learned.feature_maps import compress_range
from mmocc.tracking.learned.offline_passes import BOX, VELOCITY, TrackedVideo, TrackingPass
from mmocc.tracking.learned.scene_statistics import SCENE_FEATURE_COUNT
from mmocc.tracking.learned.tracker_networks import Perceptron

LINK_FEATURE_COUNT = 65 + SCENE_FEATURE_COUNT
LINK_MATCHING_FEATURE_COUNT = LINK_FEATURE_COUNT + 4

_MAX_TRACKLET_GAP = 0.25  # Seconds. A longer gap always splits a track.
_MIN_TRACKLET_PROBABILITY = 0.6
_MAX_CANDIDATE_COUNT = 24  # For each tracklet, besides its neighbors in the two passes.


class Tracklets(NamedTuple):
    """K sequences of detections that almost certainly show one object each."""

    indices: IntArray  # (M,) the tracklet of each detection
    first_detections: IntArray  # (K,) ascending
    last_detections: IntArray  # (K,)


class CandidateLinks(NamedTuple):
    """P pairs of a tracklet and a later one."""

    earlier: IntArray  # (P,)
    later: IntArray  # (P,)
    features: FloatArray  # (LINK_FEATURE_COUNT, P)


def label_chains(count: int, sources: IntArray, targets: IntArray) -> IntArray:
    """Return the connected component of each of `count` nodes, numbered by its first node."""
    graph = csr_array((np.ones(len(sources)), (sources, targets)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def build_tracklets(video: TrackedVideo) -> Tracklets:
    """Join the consecutive detections that both passes match with confidence."""
    forward, backward = video.forward, video.backward
    sources = (forward.successors >= 0).nonzero()[0]
    targets = forward.successors[sources]
    times = video.timestamps[video.detection_frames]
    probabilities = np.minimum(
        forward.values[offline_passes.MATCH_PROBABILITY, forward.detection_rows[targets]],
        backward.values[offline_passes.MATCH_PROBABILITY, backward.detection_rows[sources]],
    )
    is_next_frame = video.detection_frames[targets] - video.detection_frames[sources] == 1
    is_joined = is_next_frame | (times[targets] - times[sources] < _MAX_TRACKLET_GAP)
    is_joined &= backward.successors[targets] == sources
    is_joined &= probabilities > 2 * _MIN_TRACKLET_PROBABILITY
    indices = label_chains(len(times), sources[is_joined], targets[is_joined])
    last_detections = len(indices) - 1 - np.unique(indices[::-1], return_index=True)[1]
    return Tracklets(indices, np.unique(indices, return_index=True)[1], last_detections)


def build_candidate_links(
    video: TrackedVideo, tracklets: Tracklets, max_gap: float
) -> CandidateLinks:
    """Gate the pairs of tracklets that are at most `max_gap` seconds apart, and describe them."""
    forward, backward = video.forward, video.backward
    earlier, later, end_boxes = _find_nearby_tracklets(video, tracklets, max_gap)
    last, first = tracklets.last_detections[earlier], tracklets.first_detections[later]
    end = forward.values[:, forward.detection_rows[last]]
    start = backward.values[:, backward.detection_rows[first]]
    end_frames, start_frames = video.detection_frames[last], video.detection_frames[first]
    gaps = video.timestamps[start_frames] - video.timestamps[end_frames]
    units = np.exp((end_boxes + start[BOX])[[2, 3, 2, 3]] * [[0.5], [0.5], [0], [0]])
    offset = (start[BOX] - end_boxes) / units
    velocities = end[VELOCITY] / units, -start[VELOCITY] / units
    errors = [offset - velocity * gaps for velocity in (*velocities, sum(velocities) / 2)]
    geometry = [
        offset * 2,
        *(error * (1.5 / (gaps + 0.4)) for error in errors),
        *velocities,
        (start - end)[offline_passes.AVERAGE_SIZE] * 3,
        np.hypot(*errors[2][:2])[None],
    ]
    counts = np.bincount(tracklets.indices)
    confidence = expit(forward.values[offline_passes.CONFIDENCE_LOGIT, forward.detection_rows])
    confidence = np.bincount(tracklets.indices, confidence) / counts
    features = [
        compress_range(np.vstack(geometry)) * 4,
        np.log([gaps + 0.03, start_frames - end_frames, counts[earlier], counts[later]]) * 0.5,
        [confidence[earlier] * 2, confidence[later] * 2, video.labels[last] != video.labels[first]],
        _describe_endpoints(video, forward, backward, last, first),
        _describe_endpoints(video, backward, forward, first, last),
        _compare_appearance(video, tracklets, earlier, later),
        video.scene_features[:, start_frames],
    ]
    return CandidateLinks(earlier, later, np.vstack(features).astype(np.float32))


def add_link_competition(network: Perceptron, links: CandidateLinks) -> FloatArray:
    """Return the input of the link matching network, given the link screening `network`."""
    logits = network(links.features)[0].clip(-30, 12)
    marginals, competition = compute_competition(links.earlier, links.later, logits)
    return np.concatenate([links.features, competition, marginals[None] * 2])


def select_links(links: CandidateLinks, gains: FloatArray, tracklet_count: int) -> IntArray:
    """Return the links with the highest total gain in which no tracklet forks or merges."""
    indices = (gains > 0).nonzero()[0]
    if not len(indices):
        return indices
    # Every tracklet has a column of its own that stands for no successor.
    own = np.arange(tracklet_count)
    rows = np.concatenate([links.earlier[indices], own])
    columns = np.concatenate([links.later[indices], own + tracklet_count])
    # Integer costs keep the solver exact.
    costs = np.concatenate([np.round((3 - gains[indices].astype(float)) * 1e5), own * 0 + 3e5])
    successors = min_weight_full_bipartite_matching(csr_array((costs, (rows, columns))))[1]
    return indices[successors[links.earlier[indices]] == links.later[indices]]


def _find_nearby_tracklets(
    video: TrackedVideo, tracklets: Tracklets, max_gap: float
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return pairs, and the earlier one's last box as the camera sees it at the later's start."""
    forward, backward = video.forward, video.backward
    last, first = tracklets.last_detections, tracklets.first_detections
    end_frames, frame_indices = video.detection_frames[last], np.arange(len(video.inputs) + 1)
    end_times, end_order = video.timestamps[end_frames], np.argsort(end_frames, kind="stable")
    end_starts = end_frames[end_order].searchsorted(frame_indices)
    starts = video.detection_frames[first].searchsorted(frame_indices)
    ends = forward.values[:, forward.detection_rows[last]]
    boxes, start_boxes = ends[BOX], backward.values[BOX, backward.detection_rows[first]]
    active = np.zeros(0, np.int64)
    pairs = [(active, active, boxes[:, :0])]
    for index, frame in enumerate(video.inputs):
        active = active[video.timestamps[index] - end_times[active] <= max_gap + frame.time_step]
        if frame.is_scene_cut:
            active = active[:0]
        if frame.camera_transform is not None:
            boxes[:, active] += compute_camera_shift(boxes[:, active], frame.camera_transform)
        later = np.arange(starts[index], starts[index + 1])
        if len(later) and len(active):
            gaps = (video.timestamps[index] - end_times[active])[:, None]
            offsets = start_boxes[:, None, later] - boxes[:, active, None]
            forecast_errors = offsets[:2] - ends[VELOCITY][:2, active, None] * gaps
            distances = np.minimum(np.hypot(*offsets[:2]), np.hypot(*forecast_errors))
            costs = distances / np.exp(boxes[2:, active, None].max(0)) / (gaps + 0.7) ** 0.7
            costs += np.abs(offsets[3]) * 2 + gaps * 0.1
            ranks = costs.argsort(0, kind="stable").argsort(0)
            is_candidate = (costs < 3) & (ranks < _MAX_CANDIDATE_COUNT)
            is_candidate |= forward.successors[last[active], None] == first[later]
            is_candidate |= backward.successors[first[later]] == last[active, None]
            rows, columns = is_candidate.nonzero()
            pairs.append((active[rows], later[columns], boxes[:, active[rows]]))
        active = np.concatenate([active, end_order[end_starts[index] : end_starts[index + 1]]])
    earlier, later, end_boxes = (np.concatenate(part, -1) for part in zip(*pairs, strict=True))
    return earlier, later, end_boxes


def _describe_endpoints(
    video: TrackedVideo,
    own: TrackingPass,
    opposite: TrackingPass,
    sources: IntArray,
    targets: IntArray,
) -> FloatArray:
    """Describe how the pass `own` continues from `sources`, given links to `targets`."""
    rows, successors = own.detection_rows[sources], own.successors[sources]
    values = own.values[:, rows]
    probabilities = own.values[offline_passes.MATCH_PROBABILITY, own.detection_rows[successors]]
    probabilities *= successors != UNKNOWN
    corners = decode_boxes(values[BOX])
    border_offsets = (corners - video.bounds) * [[1], [1], [-1], [-1]]
    frames = video.detection_frames
    is_skipped = np.abs(frames[successors] - frames[sources]) < np.abs(
        frames[targets] - frames[sources]
    )
    features = [
        successors == targets,
        own.serial_numbers[rows] == own.serial_numbers[own.detection_rows[targets]],
        probabilities * (successors == targets),
        probabilities * (successors != targets),
        probabilities * is_skipped,
        values[offline_passes.MATCH_PROBABILITY],
        *(values[offline_passes.LOGITS] * 0.25),
        opposite.values[offline_passes.CONFIDENCE_LOGIT, opposite.detection_rows[sources]] * 0.25,
        np.log(values[offline_passes.VELOCITY_VARIANCE] + 1e-4) * 0.3 + 1,
        np.log(values[offline_passes.AGE] + 0.03) * 0.5,
        np.tanh((border_offsets / np.exp(values[BOX][[2, 3, 2, 3]])).min(0) * 2),
        values[BOX][2] - values[BOX][3],
    ]
    return np.array(features)


def _compare_appearance(
    video: TrackedVideo, tracklets: Tracklets, earlier: IntArray, later: IntArray
) -> FloatArray:
    """Return three features of the distance between the tracklets' average descriptors."""
    features = np.zeros((3, len(earlier)))
    described = [
        (i, frame.descriptors)
        for i, frame in enumerate(video.inputs)
        if frame.descriptors is not None and len(frame.descriptors)
    ]
    if not described or not len(earlier):
        return features
    forward = video.forward
    weights = expit(forward.values[offline_passes.VISIBILITY_LOGIT, forward.detection_rows]) ** 3
    starts = video.detection_frames.searchsorted(np.arange(len(video.inputs) + 1))
    averages = np.zeros((len(tracklets.first_detections), described[0][1].shape[1]), np.float32)
    for index, descriptors in described:
        rows = slice(starts[index], starts[index + 1])
        averages[tracklets.indices[rows]] += descriptors * (weights[rows, None] + 0.01)
    norms = np.linalg.norm(averages, axis=1)
    averages /= norms[:, None] + 1e-9
    chunks = np.array_split(np.arange(len(earlier)), len(earlier) // 10_000 + 1)
    similarities = [(averages[earlier[rows]] * averages[later[rows]]).sum(1) for rows in chunks]
    distances = np.log(np.maximum(1.003 - np.concatenate(similarities), 0.003))
    # The reference is the mean distance between two tracklets, most of which are other objects.
    mean = averages[norms > 0].mean(0)
    features[0] = distances - np.log(max(1.003 - float(mean @ mean), 0.003))
    lowest = np.full((2, len(norms)), np.inf)
    np.minimum.at(lowest[0], earlier, distances)
    np.minimum.at(lowest[1], later, distances)
    features[1:] = distances - [lowest[0, earlier], lowest[1, later]]
    return features * 0.7 * ((norms[earlier] > 0) & (norms[later] > 0))
