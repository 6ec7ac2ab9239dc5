"""Run and tune the `trackers` package's trackers: pip install trackers==2.6.1"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import supervision
import trackers
from tracker_data import TrackingSequence, concatenate_frames

from mmocc.evaluation.tracking import PredictedTracks
from mmocc.structures import Detections, FloatArray

Parameters = dict[str, float]


@dataclass(frozen=True)
class Peer:
    """A tracker class, and whether it is given frames for camera-motion compensation."""

    tracker_class: Any
    uses_frames: bool = False


PEERS = {
    "ByteTrack": Peer(trackers.ByteTrackTracker),
    "OC-SORT": Peer(trackers.OCSORTTracker),
    "C-BIoU": Peer(trackers.CBIoUTracker),
    "BoT-SORT": Peer(trackers.BoTSORTTracker),
    "BoT-SORT with CMC": Peer(trackers.BoTSORTTracker, uses_frames=True),
}


@dataclass(frozen=True)
class _TransformReplay:
    """Replaces BoT-SORT's estimator, whose default method depends on the frames only."""

    transforms: Iterator[FloatArray]

    def estimate(self, frame: object, boxes: object) -> FloatArray:
        return next(self.transforms)


def convert_to_supervision(detections: Detections) -> supervision.Detections:
    """Convert one frame's detections to the peers' input type."""
    return supervision.Detections(
        xyxy=detections.boxes, confidence=detections.scores, class_id=detections.labels
    )


def load_camera_transforms(sequence: TrackingSequence, cache_directory: Path) -> FloatArray:
    """Compute BoT-SORT's own camera transforms once, so that later runs decode no video.

    Args:
        sequence: A sequence with video.
        cache_directory: Where the transforms are stored.

    Returns:
        One affine transform for each frame, of shape (F, 2, 3).
    """
    assert sequence.video_path is not None
    path = cache_directory / f"cmc-{sequence.video_path.parents[1].name}-{sequence.name}.npy"
    if not path.is_file():
        estimator = trackers.BoTSORTTracker().cmc
        assert estimator is not None
        frames = (cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) for frame in sequence.read_frames())
        np.save(path, [estimator.estimate(frame) for frame in frames])
    return np.load(path)


def run_peer(
    peer: Peer, parameters: Parameters, sequence: TrackingSequence, cache_directory: Path
) -> PredictedTracks:
    """Track one sequence.

    Args:
        peer: The tracker.
        parameters: Constructor arguments other than `frame_rate`.
        sequence: The detections, and the video if `peer.uses_frames`.
        cache_directory: See `load_camera_transforms`.

    Returns:
        The tracker's output. Rows without a track have id -1, and are not scored.
    """
    tracker = peer.tracker_class(frame_rate=sequence.frame_rate, **parameters)
    placeholder_frame = None
    if peer.uses_frames:
        tracker.cmc = _TransformReplay(iter(load_camera_transforms(sequence, cache_directory)))
        placeholder_frame = np.zeros((1, 1, 3), np.uint8)
    outputs = []
    for detections in sequence.detections:
        tracks = tracker.update(convert_to_supervision(detections), placeholder_frame)
        outputs.append((tracks.tracker_id, tracks.xyxy))
    return concatenate_frames(outputs)


def search_parameters(
    peer: Peer, objective: Callable[[Parameters], float], trial_count: int, seed: int
) -> Parameters:
    """Maximize an objective over the search space that the peer's authors declare.

    The first trial is the defaults, a third of the trials are uniform samples, and the others
    perturb the best parameters so far.

    Args:
        peer: The tracker.
        objective: Maps constructor arguments to a score.
        trial_count: The number of calls of `objective`.
        seed: The seed of the search.

    Returns:
        The best constructor arguments.
    """
    space = dict(peer.tracker_class.search_space)
    space.pop("cmc_downscale", None)  # The camera transforms are cached at its default.
    signature = inspect.signature(peer.tracker_class)
    best_parameters = {name: signature.parameters[name].default for name in space}
    best_score = objective(best_parameters)
    rng = np.random.default_rng(seed)
    for trial_index in range(1, trial_count):
        parameters: Parameters = {}
        for name, dimension in space.items():
            low, high = dimension["range"]
            value = rng.uniform(low, high)
            if trial_index > trial_count // 3:
                value = np.clip(rng.normal(best_parameters[name], 0.15 * (high - low)), low, high)
            is_integer = dimension["type"] == "randint"  # Its upper bound is exclusive.
            parameters[name] = min(round(value), high - 1) if is_integer else round(float(value), 3)
        if (score := objective(parameters)) > best_score:
            best_parameters, best_score = parameters, score
    return best_parameters
