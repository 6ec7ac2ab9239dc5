"""Training of the pretrained tracker on its own rollouts."""

from mmocc.engine.tracker_training.tracker_fine_tuning import (
    FINE_TUNING_SETTINGS,
    fine_tune_tracker,
)
from mmocc.engine.tracker_training.training_settings import TrainingSettings
from mmocc.synth.tracks.training_clips import LabeledSequence

__all__ = ["FINE_TUNING_SETTINGS", "LabeledSequence", "TrainingSettings", "fine_tune_tracker"]
