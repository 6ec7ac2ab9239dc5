"""Runs the tracker on a clip, and records training examples. It does not import torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mmocc.engine.tracker_training.identity_targets import TARGET, IdentityLabeler
from mmocc.engine.tracker_training.training_settings import TrainingSettings
from mmocc.structures import BoolArray, FloatArray, IntArray
from mmocc.synth.tracks.training_clips import (
    LabeledSequence,
    TrainingClip,
    sample_labeled_clip,
    sample_simulated_clip,
)
from mmocc.tracking.learned.observations import OBSERVATION
from mmocc.tracking.learned.scene_statistics import count_relevant_detections
from mmocc.tracking.learned.tracker_core import (
    NETWORK_SIZES,
    FrameInput,
    TrackerCore,
    TrackerModel,
    build_networks,
)
from mmocc.tracking.learned.tracker_networks import Weights

_MAX_PAIR_EXAMPLES = 4000  # For each clip and network.
_MAX_TRACK_STEPS = 5000  # For each clip, so that crowds do not dominate.


class Examples(NamedTuple):
    """Training rows. A pair row is its features, then its label and its importance weight."""

    screening: FloatArray
    matching: FloatArray
    track: FloatArray  # Observation and targets. Each track's rows are consecutive and in order.


def sample_clip(
    rng: np.random.Generator, sequences: Sequence[LabeledSequence], settings: TrainingSettings
) -> TrainingClip:
    """Sample a clip of one of `sequences`, or a simulated one."""
    if sequences and rng.random() < settings.labeled_fraction:
        sequence = sequences[int(rng.integers(len(sequences)))]
        return sample_labeled_clip(rng, sequence, settings.max_frame_count)
    return sample_simulated_clip(rng, settings.max_frame_count, settings.pillar_fraction)


def iterate_frames(clip: TrainingClip) -> Iterator[tuple[FrameInput, IntArray]]:
    """Yield the tracker's input for each frame, and the true identity of each detection."""
    detections = clip.detections
    starts = detections.frames.searchsorted(np.arange(len(clip.timestamps) + 1))
    time_steps = np.diff(clip.timestamps).tolist()
    for index, time_step in enumerate(time_steps[:1] + time_steps):
        did_run = bool(clip.did_detector_run[index])
        start, stop = starts[index], starts[index + did_run]
        rows = slice(start, start + count_relevant_detections(detections.scores[start:stop]))
        boxes, scores = detections.boxes[rows], detections.scores[rows]
        frame = FrameInput(time_step, boxes, scores, detections.labels[rows], did_run)
        if clip.descriptors is not None:
            frame.descriptors = clip.descriptors[rows]
        if clip.camera_transforms is not None and index:
            frame.camera_transform = clip.camera_transforms[index]
        if clip.flow is not None and index:
            frame.measure_motion = partial(clip.flow.measure_motion, index)
        yield frame, detections.identities[rows]


def collect_examples(rng: np.random.Generator, weights: Weights, clip: TrainingClip) -> Examples:
    """Track `clip` with `weights`, and label what the networks received.

    Args:
        rng: The source of randomness for subsampling.
        weights: The current weights.
        clip: The clip to track.

    Returns:
        The examples for the three networks.
    """
    core, labeler = (
        TrackerCore(TrackerModel(build_networks(weights)), clip.image_size),
        IdentityLabeler(clip),
    )
    screening, matching = _PairRecorder("screening"), _PairRecorder("matching")
    steps = [np.zeros((OBSERVATION.row_count + TARGET.row_count, 0), np.float32)]
    serial_numbers: list[IntArray] = [np.zeros(0, np.int64)]
    for index, (frame, identities) in enumerate(iterate_frames(clip)):
        result = core.step(frame)
        if result is None:
            continue
        serials = core.tracks.serial_numbers
        if result.association is not None:
            pairs, scored = result.association.candidates, result.association.scored
            labels, is_known = labeler.label_pairs(
                serials[pairs.track_indices], pairs.detection_indices, identities
            )
            probabilities = np.zeros(len(labels), np.float32)
            probabilities[scored.pair_indices] = scored.probabilities
            errors = np.abs(probabilities - labels)
            screening.add_pairs(pairs.features, labels, is_known, errors)
            passed = scored.pair_indices
            matching.add_pairs(scored.features, labels[passed], is_known[passed], errors[passed])
        targets = labeler.label_tracks(
            index, frame.time_step, serials, result.detection_indices, identities, frame.boxes
        )
        steps.append(np.concatenate([result.observation, targets]))
        serial_numbers.append(serials)

    all_serials = np.concatenate(serial_numbers)
    keep_probability = _MAX_TRACK_STEPS / max(len(all_serials), 1)
    is_kept = rng.random(int(all_serials.max(initial=0)) + 1) < keep_probability
    order = np.argsort(all_serials, kind="stable")
    track_rows = np.concatenate(steps, 1).T[order[is_kept[all_serials[order]]]]
    return Examples(screening.sample_rows(rng), matching.sample_rows(rng), track_rows)


class _PairRecorder:
    """Collects pairs, and samples the difficult ones more often, with importance weights."""

    def __init__(self, network_name: str) -> None:
        self._features: list[FloatArray] = [
            np.zeros((NETWORK_SIZES[network_name][0], 0), np.float32)
        ]
        self._labels: list[FloatArray] = [np.zeros(0)]
        self._priorities: list[FloatArray] = [np.zeros(0)]

    def add_pairs(
        self, features: FloatArray, labels: FloatArray, is_known: BoolArray, errors: FloatArray
    ) -> None:
        self._features.append(features)
        self._labels.append(labels)
        self._priorities.append(np.minimum(np.sqrt(errors) * 2 + 0.04, 1) * is_known)

    def sample_rows(self, rng: np.random.Generator) -> FloatArray:
        priorities = np.concatenate(self._priorities)
        keep_probabilities = priorities * min(_MAX_PAIR_EXAMPLES / max(priorities.sum(), 1), 1)
        kept = (rng.random(len(priorities)) < keep_probabilities).nonzero()[0]
        features = np.concatenate(self._features, 1).take(kept, 1)
        labels = np.concatenate(self._labels)[kept]
        return np.column_stack([features.T, labels, 1 / priorities[kept]]).astype(np.float16)
