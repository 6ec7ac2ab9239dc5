"""Alternates rollouts of the current tracker with gradient steps on them (DAgger)."""

from __future__ import annotations

import logging
import math
import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np

from mmocc.engine.tracker_training.rollouts import Examples, collect_examples, sample_clip
from mmocc.engine.tracker_training.training_settings import TrainingSettings
from mmocc.structures import FloatArray
from mmocc.synth.tracks.training_clips import LabeledSequence
from mmocc.tracking.learned.tracker_networks import Weights

_logger = logging.getLogger(__name__)
_worker_sequences: list[LabeledSequence] = []


def train_online_networks(
    weights: Weights,
    sequences: Sequence[LabeledSequence],
    settings: TrainingSettings,
    on_round_end: Callable[[int, Weights], None] | None = None,
) -> dict[str, FloatArray]:
    """Train the networks of `Tracker`.

    Args:
        weights: The initial weights.
        sequences: Labeled sequences that are mixed with the simulated scenes.
        settings: The schedule.
        on_round_end: Called with the index of each round and its weights.

    Returns:
        `weights`, with those of the three online networks replaced.
    """
    # Imported here, so that the rollout processes start without torch.
    import torch

    from mmocc.engine.tracker_training.network_optimizer import NetworkOptimizer

    torch.manual_seed(settings.seed)
    optimizer = NetworkOptimizer(weights, settings)
    with ExitStack() as stack:
        map_tasks = start_workers(stack, sequences, settings.worker_count)

        def start_rollouts(round_index: int) -> Iterable[Examples]:
            seeds = [(settings.seed, round_index, i) for i in range(settings.clips_per_round)]
            return map_tasks(partial(_run_rollout, optimizer.export_weights(), settings), seeds)

        rollouts = start_rollouts(0)
        for index in range(settings.round_count):
            examples = list(rollouts)
            # The next rollouts overlap with this round's gradient steps, so they lag one round.
            if index + 1 < settings.round_count:
                rollouts = start_rollouts(index + 1)
            optimizer.add_examples(examples)
            decay = 0.51 + 0.49 * math.cos(math.pi * index / settings.round_count)
            losses = optimizer.optimize(settings.learning_rate * decay)
            rounded = {name: np.round(values, 4).tolist() for name, values in losses.items()}
            _logger.info("round %d of %d: losses %s", index + 1, settings.round_count, rounded)
            if on_round_end is not None:
                on_round_end(index, {**weights, **optimizer.export_weights()})
    return {**weights, **optimizer.export_weights()}


def start_workers(
    stack: ExitStack, sequences: Sequence[LabeledSequence], worker_count: int
) -> Callable:
    """Return a `map` function whose tasks can call `get_worker_sequences` until `stack` closes."""
    if not worker_count:
        _set_worker_sequences(sequences)
        stack.callback(_set_worker_sequences, ())
        return map
    context = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(worker_count, context, _set_worker_sequences, (sequences,))
    return stack.enter_context(executor).map


def get_worker_sequences() -> Sequence[LabeledSequence]:
    """Return the sequences that were passed to `start_workers`."""
    return _worker_sequences


def _set_worker_sequences(sequences: Sequence[LabeledSequence]) -> None:
    _worker_sequences[:] = sequences


def _run_rollout(weights: Weights, settings: TrainingSettings, seed: tuple[int, ...]) -> Examples:
    rng = np.random.default_rng(seed)
    clip = sample_clip(rng, _worker_sequences, settings)
    return collect_examples(rng, weights, clip)
