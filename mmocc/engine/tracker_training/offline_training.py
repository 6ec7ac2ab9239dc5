"""Trains the three networks of `OfflineTracker`, in order, on passes of the causal tracker."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from mmocc.engine.tracker_training.rollouts import iterate_frames, sample_clip
from mmocc.engine.tracker_training.training_rounds import (
    get_worker_sequences,
    start_workers,
)
from mmocc.engine.tracker_training.training_settings import TrainingSettings
from mmocc.structures import UNKNOWN, BoolArray, FloatArray, IntArray
from mmocc.structures.boxes import compute_iou
from mmocc.synth.tracks.training_clips import LabeledSequence
from mmocc.tracking.learned import gap_filling, tracklet_linking
from mmocc.tracking.learned.box_encoding import decode_boxes
from mmocc.tracking.learned.offline_passes import PassRecorder, TrackedVideo, run_backward_pass
from mmocc.tracking.learned.offline_tracker import (
    OFFLINE_NETWORK_SIZES,
    build_offline_network,
    link_tracks,
)
from mmocc.tracking.learned.tracker_core import TrackerCore, TrackerModel, build_networks
from mmocc.tracking.learned.tracker_networks import Weights

_logger = logging.getLogger(__name__)

_HIDDEN_SIZES = (63, 31)
_MAX_EXAMPLE_COUNT = 3000  # For each clip and network.
_MAX_EPOCH_COUNT = 10


class _LabeledVideo(NamedTuple):
    """The passes over a clip with T frames, N objects and M detections."""

    video: TrackedVideo
    identities: IntArray  # (M,)
    boxes: FloatArray  # (T, N, 4)
    is_present: BoolArray  # (T, N)


def train_offline_networks(
    weights: Weights, sequences: Sequence[LabeledSequence], settings: TrainingSettings
) -> dict[str, FloatArray]:
    """Train the link and row networks.

    Args:
        weights: The trained online networks.
        sequences: Labeled sequences that are mixed with the simulated scenes.
        settings: The schedule.

    Returns:
        `weights`, with new offline networks.
    """
    weights = dict(weights)
    with ExitStack() as stack:
        map_tasks = start_workers(stack, sequences, settings.worker_count)
        seeds = [(settings.seed, index) for index in range(settings.offline_clip_count)]
        videos = map_tasks(partial(_track_clip, weights, settings), seeds)
        videos = [video for video in videos if (video.identities >= 0).any()]
        for name in OFFLINE_NETWORK_SIZES:
            # Only the earlier offline networks are needed, and they are small to send.
            earlier = {key: array for key, array in weights.items() if key.startswith("link_")}
            rows = np.concatenate(list(map_tasks(partial(_collect_rows, earlier, name), videos)))
            weights.update(_fit_network(name, rows, settings))
    return weights


def _track_clip(
    weights: Weights, settings: TrainingSettings, seed: tuple[int, ...]
) -> _LabeledVideo:
    rng = np.random.default_rng([*seed, 0, 1])
    sequences = get_worker_sequences()
    clip = sample_clip(rng, sequences, settings)
    model = TrackerModel(build_networks(weights))
    core, recorder = TrackerCore(model, clip.image_size), PassRecorder()
    inputs, identities = zip(*iterate_frames(clip), strict=True)
    for index, frame in enumerate(inputs):
        recorder.add_frame(index, core, core.step(frame))
        frame.measure_motion = None
    video = run_backward_pass(model, inputs, core, recorder)
    boxes = clip.boxes.astype(np.float32)
    return _LabeledVideo(video, np.concatenate(identities), boxes, clip.is_present)


def _collect_rows(weights: Weights, name: str, labeled: _LabeledVideo) -> FloatArray:
    """Return examples for network `name`: features, label and importance weight."""
    video = labeled.video
    max_gap = TrackerModel._field_defaults["lost_track_timeout"]
    if name == "row_scoring":
        tracks, link_probabilities = link_tracks(weights, video, max_gap)
        rows = gap_filling.build_candidate_rows(video, tracks, link_probabilities)
        features = gap_filling.compute_row_features(video, tracks, rows)
        labels = _label_rows(labeled, rows)
        priorities = np.where(rows.values[gap_filling.PASS_LOGITS].min(0) > 3, 0.1, 1)
    else:
        tracklets = tracklet_linking.build_tracklets(video)
        links = tracklet_linking.build_candidate_links(video, tracklets, max_gap)
        features = links.features
        labels, is_known = _label_links(labeled, tracklets, links)
        priorities = np.where(labels, 1, 0.3) * is_known
        if name == "link_matching":
            network = build_offline_network(weights, "link_screening")
            features = tracklet_linking.add_link_competition(network, links)
    keep_probabilities = priorities * min(_MAX_EXAMPLE_COUNT / max(priorities.sum(), 1), 1)
    kept = np.random.default_rng(len(labels)).random(len(labels)) < keep_probabilities
    columns = [features.T[kept], labels[kept], 1 / priorities[kept]]
    return np.column_stack(columns).astype(np.float16)


def _label_links(
    labeled: _LabeledVideo,
    tracklets: tracklet_linking.Tracklets,
    links: tracklet_linking.CandidateLinks,
) -> tuple[BoolArray, BoolArray]:
    """Return whether each link joins consecutive tracklets of an object, and if that is known."""
    weights = np.where(labeled.identities >= 0, 1, 0.6)
    votes = coo_array((weights, (tracklets.indices, labeled.identities + 1))).toarray()
    identities = votes.argmax(1) - 1
    frames = labeled.video.detection_frames
    starts, ends = frames[tracklets.first_detections], frames[tracklets.last_detections]
    successors = np.full(len(identities), UNKNOWN)
    latest: dict[int, int] = {}
    for index, identity in enumerate(identities.tolist()):
        previous = latest.get(identity)
        if identity == UNKNOWN or (previous is not None and ends[index] <= ends[previous]):
            continue
        if previous is not None and starts[index] > ends[previous]:
            successors[previous] = index
        latest[identity] = index
    is_known = (identities[links.earlier] >= 0) | (identities[links.later] >= 0)
    return successors[links.earlier] == links.later, is_known


def _label_rows(labeled: _LabeledVideo, rows: gap_filling.CandidateRows) -> BoolArray:
    """Return whether each row has an IoU of 0.5 with the object of one of its anchors."""
    identities = np.append(labeled.identities, UNKNOWN)[rows.anchors]
    is_true = labeled.identities >= 0
    is_detected = np.zeros_like(labeled.is_present)
    is_detected[labeled.video.detection_frames[is_true], labeled.identities[is_true]] = True
    boxes = decode_boxes(rows.values[gap_filling.ROW_BOX]).T
    overlaps = compute_iou(boxes[:, None], labeled.boxes[rows.frames, identities][..., None, :])[
        ..., 0, 0
    ]
    is_correct = (overlaps >= 0.5) & (identities >= 0) & labeled.is_present[rows.frames, identities]
    # An undetected row is a duplicate where another row detects its object.
    is_correct &= (rows.anchors[0] == rows.anchors[1]) | ~is_detected[rows.frames, identities]
    return is_correct.any(0)


def _fit_network(name: str, rows: FloatArray, settings: TrainingSettings) -> dict[str, FloatArray]:
    # Imported here, so that the worker processes start without torch.
    import torch

    from mmocc.engine.tracker_training.gradient_step import GradientStep
    from mmocc.engine.tracker_training.tracker_losses import compute_pair_loss
    from mmocc.engine.tracker_training.trainable_networks import (
        TrainablePerceptron,
        create_random_layers,
    )

    torch.manual_seed(settings.seed)
    sizes = [OFFLINE_NETWORK_SIZES[name][0], *_HIDDEN_SIZES, 1]
    layers = create_random_layers(np.random.default_rng(settings.seed), name, sizes)
    network = TrainablePerceptron(layers, name).to(settings.device)
    step = GradientStep(network, partial(compute_pair_loss, network))
    examples = torch.from_numpy(rows).to(settings.device)
    step_count = math.ceil(_MAX_EPOCH_COUNT * len(rows) / settings.pair_batch_size)
    losses = []
    for index in range(step_count):
        step.learning_rate.fill_(settings.learning_rate * (1 - index / step_count))
        batch = torch.randint(len(rows), (settings.pair_batch_size,), device=settings.device)
        losses.append(step(examples[batch]))
    final_loss = torch.stack(losses[-100:]).mean().item() if losses else math.nan
    _logger.info("%s: %d examples, loss %.4f", name, len(rows), final_loss)
    return network.export_weights()
