"""The schedule of one training stage."""

from __future__ import annotations

from dataclasses import dataclass

from mmocc.utils.errors import InputError


@dataclass(frozen=True)
class TrainingSettings:
    """The schedule. The defaults suit one CPU core."""

    round_count: int = 30
    clips_per_round: int = 20
    max_frame_count: int = 400  # For each clip.
    labeled_fraction: float = 0.15  # The fraction of clips that come from labeled sequences.
    pillar_fraction: float = 0.4  # The fraction of simulated clips with tall untracked occluders.
    # The quantile that the visibility of an undetected track estimates. Below the median, it is
    # "hidden" where that is likely although not certain.
    visibility_quantile: float = 0.3
    buffer_rounds: int = 12
    track_steps: int = 40  # Gradient steps of the track network in each round.
    lane_count: int = 128  # Tracks in a batch.
    window_size: int = 32  # Frames of backpropagation through time.
    pair_steps: int = 300  # Gradient steps of each pair network in each round.
    pair_batch_size: int = 512
    offline_clip_count: int = 200  # Clips for the networks of OfflineTracker.
    learning_rate: float = 3e-3
    seed: int = 0
    device: str = "cpu"
    worker_count: int = 0  # Rollout processes. With 0, rollouts run in this process.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            may_be_zero = name in ("labeled_fraction", "pillar_fraction", "seed", "worker_count")
            if name != "device" and not (value >= 0 if may_be_zero else value > 0):
                expected = "a non-negative" if may_be_zero else "a positive"
                raise InputError(f"{name}={value!r}: expected {expected} number.")
