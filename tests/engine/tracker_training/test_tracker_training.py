from dataclasses import replace

import numpy as np
import pytest
import torch

from mmocc.engine.tracker_training import LabeledSequence, TrainingSettings, fine_tune_tracker
from mmocc.engine.tracker_training.identity_targets import IdentityLabeler
from mmocc.engine.tracker_training.offline_training import train_offline_networks
from mmocc.engine.tracker_training.rollouts import iterate_frames
from mmocc.engine.tracker_training.tracker_losses import replay_step
from mmocc.engine.tracker_training.trainable_networks import (
    TrainablePerceptron,
    create_initial_weights,
)
from mmocc.engine.tracker_training.training_rounds import train_online_networks
from mmocc.structures import Detections
from mmocc.synth.tracks.training_clips import sample_labeled_clip
from mmocc.tracking.learned import OfflineTracker, Tracker, load_weights, track_filter
from mmocc.tracking.learned.tracker_core import TrackerCore, TrackerModel, build_networks
from mmocc.utils.errors import InputError

SETTINGS = TrainingSettings(
    round_count=2,
    clips_per_round=2,
    max_frame_count=20,
    track_steps=2,
    lane_count=8,
    window_size=6,
    pair_steps=2,
    pair_batch_size=256,
    offline_clip_count=2,
)


def create_sequence():
    """Return two walkers, whose detections are 6 pixels below their labels."""
    frames, track_ids = np.repeat(np.arange(30), 2), np.tile([0, 1], 30)
    boxes = np.array([50.0, 50, 90, 150]) + (frames * 3 + track_ids * 200)[:, None] * [1, 0, 1, 0]
    detections = [
        Detections(pair + [0, 6, 0, 6], np.array([0.9, 0.8]), np.zeros(2, int))
        for pair in boxes.reshape(-1, 2, 4)
    ]
    return LabeledSequence(10, (300, 500), frames, track_ids, boxes, None, detections)


def test_torch_replay_equals_numpy_tracker():
    weights = load_weights()
    clip = sample_labeled_clip(np.random.default_rng(1), create_sequence())
    core = TrackerCore(TrackerModel(build_networks(weights)), clip.image_size)
    network = TrainablePerceptron(weights, "track")
    matrices = track_filter.FilterMatrices(*map(torch.from_numpy, track_filter.MATRICES))
    state = track_filter.initialize_filters(matrices, torch.zeros(4, 2))
    for frame, _ in iterate_frames(clip):
        result = core.step(frame)
        state, estimates = replay_step(matrices, network, state, torch.tensor(result.observation))
        expected = np.concatenate(result.estimates[:3])
        np.testing.assert_allclose(estimates[:9].detach(), expected, atol=1e-2)


def test_labeler_penalizes_continuing_switch_and_rewards_recovery():
    clip = sample_labeled_clip(np.random.default_rng(1), create_sequence())
    labeler, indices = IdentityLabeler(clip), np.arange(2)
    for frame in range(8):
        matches = indices if frame < 6 else indices[::-1]
        labeler.label_tracks(frame, 0.1, indices, matches, indices, clip.boxes[frame])
    targets, _ = labeler.label_pairs(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), indices)
    assert targets.tolist() == [1, 0, 0, 1]


def test_training_is_seeded_and_updates_every_parameter():
    initial = create_initial_weights(np.random.default_rng(0))
    first, second = (train_online_networks(initial, [], SETTINGS) for _ in range(2))
    for name, array in first.items():
        np.testing.assert_array_equal(array, second[name])
        assert not np.array_equal(array, initial[name])
    tracker = OfflineTracker(weights=train_offline_networks(first, [], SETTINGS))
    tracker.update(create_sequence().detections[0])
    assert len(tracker.finish()) == 1


def test_fine_tuning_learns_bias_of_detector():
    sequence = create_sequence()
    settings = replace(SETTINGS, labeled_fraction=1.0, track_steps=12, learning_rate=1e-3)
    errors = []
    for weights in (None, fine_tune_tracker([sequence], settings=settings)):
        tracker = Tracker(10, sequence.image_size, weights=weights)
        tracks = [tracker.update(detections) for detections in sequence.detections][-1]
        errors.append(np.abs(tracks.boxes - sequence.boxes[-2:]).mean())
    assert errors[1] < 0.8 * errors[0]


def test_training_names_invalid_argument():
    with pytest.raises(InputError, match="sequences is empty"):
        fine_tune_tracker([])
    with pytest.raises(InputError, match="round_count=0"):
        TrainingSettings(round_count=0)
