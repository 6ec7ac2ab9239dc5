"""Train permanence_tiny's memory with one input ablated at a time, and score it on hidden objects.

    python benchmarks/permanence_ablation.py DATA --work-dir W

DATA is a shell-game directory. Its last 40 training videos are held out and scored, and so is
val-unseen.json. Run the same command again to resume after an interruption.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from experiments import (
    TrainingRun,
    add_experiment_arguments,
    print_table,
    run_in_parallel,
    run_script,
    train_runs,
    write_json,
)
from mmdet.registry import MODELS
from thesis_table import evaluate_run, prepare_tuning_data
from torch import Tensor

from mmocc.models.trackers.memory_state import MemoryState, TrackForecast, TrackState
from mmocc.models.trackers.object_memory import ObjectMemory

# The TrackState column that is zeroed to ablate each input.
_ZEROED_COLUMNS = {
    "background_template": "background_votes",
    "occluder_color": "occluder_colors",
    "carrier_color": "carrier_colors",
    "recurrent_map": "recurrent_maps",
}


# Replaces ObjectMemory in the registry, because VideoDetector trains only a tracker of that type.
@MODELS.register_module(name="ObjectMemory", force=True)
class AblatedMemory(ObjectMemory):
    """An ObjectMemory whose MotionNetwork receives no information from some of its inputs.

    Args:
        ablated_inputs: Any of "pixels", "foreground" and the keys of _ZEROED_COLUMNS.
        settings: Those of ObjectMemory.
    """

    def __init__(self, *, ablated_inputs: Sequence[str] = (), **settings: Any) -> None:
        super().__init__(**settings)
        self.ablated_inputs = ablated_inputs

    def _preprocess_frames(self, frames: Tensor, state: MemoryState | None) -> tuple[Tensor, ...]:
        frames = 0 * frames if "pixels" in self.ablated_inputs else frames
        return super()._preprocess_frames(frames, state)

    def _predict_tracks(
        self, tracks: TrackState, pixels: Tensor, foreground: Tensor, image_boxes: Tensor
    ) -> tuple[TrackState, TrackForecast]:
        columns = {
            column: torch.zeros_like(getattr(tracks, column))
            for name, column in _ZEROED_COLUMNS.items()
            if name in self.ablated_inputs
        }
        if "background_template" in self.ablated_inputs:
            columns["background_templates"] = tracks.templates
        if "foreground" in self.ablated_inputs:
            foreground = 0 * foreground
        return super()._predict_tracks(replace(tracks, **columns), pixels, foreground, image_boxes)


def ablate_inputs(*names: str) -> dict[str, Any]:
    """Return the config options that ablate the inputs `names`."""
    return {"model.memory.ablated_inputs": list(names)}


_PIPELINE_KEY = "stages.memory.train_dataloader.dataset.pipeline"
_FLIP_ONLY = [{"type": "CompleteTracks"}, {"type": "ClipFlip", "vertical": 0.5, "backwards": 0.2}]
VARIANTS: dict[str, dict[str, Any]] = {
    "full": {},
    "no pixels, only boxes": ablate_inputs("pixels"),
    "no background template": ablate_inputs("background_template"),
    "no occluder color": ablate_inputs("occluder_color"),
    "no carrier color": ablate_inputs("carrier_color"),
    "no foreground score": ablate_inputs("foreground"),
    "none of those four": ablate_inputs(
        "background_template", "occluder_color", "carrier_color", "foreground"
    ),
    "no recurrent map": ablate_inputs("recurrent_map"),
    "no synthetic occlusion or color jitter": {_PIPELINE_KEY: _FLIP_ONLY},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    add_experiment_arguments(parser)
    args = parser.parse_args()
    data = prepare_tuning_data(args.data, args.work_dir)
    options = {"stages.memory.steps": 80, **args.cfg_options}
    runs = {
        name: TrainingRun(
            "permanence_tiny", options | VARIANTS[name], 0, data, args.work_dir, args.steps
        )
        for name in args.variants
    }
    train_runs(list(runs.values()), args.jobs)

    rows = {name: (run, True) for name, run in runs.items()}
    if "full" in runs:
        rows["full, --no-memory"] = (runs["full"], False)
    splits = [data / "held-out.json", args.data / "val-unseen.json"]
    tasks = [(run, split, memory) for run, memory in rows.values() for split in splits]
    results = iter(run_in_parallel(evaluate_run, tasks, args.jobs))
    scores = {name: {split.stem: next(results) for split in splits} for name in rows}
    write_json(scores, args.out or args.work_dir / "ablation.json")
    columns = [(split.stem, name) for split in splits for name in ("hidden", "hidden>20")]
    print_table(
        "AP50",
        ["Memory", *(", ".join(column) for column in columns)],
        (
            [name, *(f"{run_scores[split]['AP50'][bin_name]:.3f}" for split, bin_name in columns)]
            for name, run_scores in scores.items()
        ),
    )


if __name__ == "__main__":
    run_script(main)
