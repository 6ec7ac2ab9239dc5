"""Fine-tuning of the tracker on a user's ground truth and detections."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mmocc.engine.tracker_training.training_rounds import train_online_networks
from mmocc.engine.tracker_training.training_settings import TrainingSettings
from mmocc.structures import FloatArray
from mmocc.synth.tracks.training_clips import LabeledSequence
from mmocc.tracking.learned.tracker_core import build_networks
from mmocc.tracking.learned.tracker_networks import Weights, WeightsSource, load_weights
from mmocc.utils.errors import InputError

FINE_TUNING_SETTINGS = TrainingSettings(
    round_count=10,
    clips_per_round=16,
    labeled_fraction=0.5,
    track_steps=25,
    pair_steps=50,
    learning_rate=3e-4,
)


def fine_tune_tracker(
    sequences: Sequence[LabeledSequence],
    weights: WeightsSource = None,
    settings: TrainingSettings = FINE_TUNING_SETTINGS,
    on_round_end: Callable[[int, Weights], None] | None = None,
) -> dict[str, FloatArray]:
    """Adapt the tracker to a detector and a domain.

    Simulated clips are mixed in, so that the tracker keeps working at other frame rates and with
    image cues, which the sequences do not exercise. The offline networks are kept as they are.

    Args:
        sequences: Ground-truth tracks, preferably with the detector's output on frames that the
            detector was not trained on.
        weights: The initial weights, as for `Tracker`. None is the pretrained set.
        settings: The schedule. The default takes a few minutes on one CPU core.
        on_round_end: Called with the index of each round and its weights.

    Returns:
        Weights for `Tracker(weights=...)` or `save_weights`.
    """
    if not sequences:
        raise InputError("sequences is empty. Pass at least one LabeledSequence.")
    initial_weights = load_weights(weights)
    build_networks(initial_weights)  # Validates the shapes before any rollout.
    return train_online_networks(initial_weights, sequences, settings, on_round_end)
