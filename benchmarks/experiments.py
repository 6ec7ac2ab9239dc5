"""Shared code of the training benchmarks: resumable runs in single-threaded processes."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config, DictAction
from mmengine.device import get_device

from mmocc.apis.train import train
from mmocc.checkpoints.checkpoint_format import load_weights_strict, read_checkpoint
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.inference.pipeline import VideoPipeline, detect_labeled_video
from mmocc.models import create_pipeline
from mmocc.structures import Labels, Results
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError


def add_experiment_arguments(parser: ArgumentParser) -> None:
    """Add the flags that all training scripts share."""
    parser.add_argument(
        "--work-dir", type=Path, required=True, help="keeps checkpoints; finished work is skipped"
    )
    parser.add_argument(
        "--out", type=Path, help="the JSON file to write (default: in the work directory)"
    )
    parser.add_argument(
        "--jobs", type=int, default=2, help="number of single-threaded processes (default: 2)"
    )
    parser.add_argument("--steps", type=int, help="scale every stage to this many steps")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, help="for every run"
    )


def parse_run(text: str) -> tuple[str, dict[str, Any]]:
    """Split `CONFIG KEY=VALUE ...` into the config and its options."""
    parser = ArgumentParser(prog=repr(text), add_help=False)
    parser.add_argument("config")
    parser.add_argument("options", nargs="*", action=DictAction, default=[])
    run = parser.parse_args(shlex.split(text))
    return run.config, run.options


def compute_digest(*parts: Any) -> str:
    """Return a short hash of the JSON form of `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class TrainingRun:
    """One training run. Its directory is a hash of its config, so a changed config retrains."""

    config: str
    options: dict[str, Any]
    seed: int
    data: Path
    work_dir: Path
    steps: int | None = None

    @property
    def _all_options(self) -> dict[str, Any]:
        fixed_options = {"randomness.seed": self.seed, "validate": False}
        return {
            "train_dataloader.num_workers": 0,
            "save_every": 250,
            **self.options,
            **fixed_options,
        }

    @property
    def resolved_config(self) -> Config:
        return read_config(self.config, self._all_options)

    @cached_property
    def stages(self) -> list[str]:
        return [name for name, stage in self.resolved_config.stages.items() if stage.steps > 0]

    @cached_property
    def directory(self) -> Path:
        settings = self.resolved_config.to_dict()
        if (settings["model"].get("tracker") or {}).get("type") != "ObjectMemory":
            settings["model"].pop("tracker", None)  # Other trackers do not affect training.
        settings["model"].setdefault("temporal", None)
        settings["stages"] = {name: settings["stages"][name] for name in self.stages}
        public_settings = {key: value for key, value in settings.items() if not key.startswith("_")}
        return (
            self.work_dir
            / "runs"
            / compute_digest(public_settings, self.steps, self.data.resolve())
        )

    @cached_property
    def first_stage(self) -> TrainingRun | None:
        """Stage 1 as a separate run, if it trains a frame detector that other runs can share."""
        settings = self.resolved_config
        first_stage_name, *later_stage_names = self.stages
        if not later_stage_names or settings.stages[first_stage_name].get("memory", True):
            return None
        if settings.model.type not in ("VideoDetector", "PermanenceDetector"):
            return None
        unused_prefixes = (
            "model.temporal",
            "model.memory",
            *(f"stages.{name}." for name in later_stage_names),
        )
        options = {
            key: value for key, value in self.options.items() if not key.startswith(unused_prefixes)
        }
        options |= {
            "model.temporal": None,
            **{f"stages.{name}.steps": 0 for name in later_stage_names},
        }
        return replace(self, options=options)

    def train(self) -> None:
        """Train or resume, logging to train.log in the run's directory."""
        options, init = self._all_options, None
        if self.first_stage is not None:
            options[f"stages.{self.stages[0]}.steps"] = 0
            init = self.first_stage.directory / "model.pth"
        self.directory.mkdir(parents=True, exist_ok=True)
        print(f"Training {self.config}, seed {self.seed}, in {self.directory}", file=sys.stderr)
        with open(self.directory / "train.log", "a", 1) as log:  # noqa: SIM117
            with redirect_stdout(log), redirect_stderr(log):
                train(
                    self.config,
                    self.data,
                    work_dir=self.directory,
                    init=init,
                    steps=self.steps,
                    resume=True,
                    cfg_options=options,
                )

    def load_pipeline(self) -> VideoPipeline:
        """Load the trained weights into this run's model, with its tracker."""
        checkpoint = read_checkpoint(self.directory / "model.pth")
        model = build_model(self.resolved_config.model, checkpoint.classes, self.config)
        load_weights_strict(model, checkpoint.state_dict, self.directory)
        return create_pipeline(model.to(get_device()).eval())


def train_runs(runs: Sequence[TrainingRun], jobs: int) -> None:
    """Train each distinct unfinished run once, shared first stages first, in `jobs` processes."""
    for phase_runs in ([run.first_stage for run in runs if run.first_stage], runs):
        pending_runs = {
            run.directory: run for run in phase_runs if not (run.directory / "model.pth").exists()
        }
        run_in_parallel(TrainingRun.train, [(run,) for run in pending_runs.values()], jobs)


def run_in_parallel(function: Callable[..., Any], tasks: Sequence[tuple], jobs: int) -> list[Any]:
    """Return `function(*task)` for each task, computed in `jobs` single-threaded processes."""
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        futures = [pool.submit(function, *task) for task in tasks]
    return [future.result() for future in futures]


def detect_dataset(pipeline: VideoPipeline, labels: Labels, *, memory: bool = True) -> Results:
    """Run `pipeline` on every video of `labels`."""
    videos = (detect_labeled_video(pipeline, video, memory=memory) for video in labels.videos)
    return Results(tuple(pipeline.classes), tuple(videos))


def format_seed_statistics(values: Iterable[float | None]) -> str:
    """Format the mean of the values that are not None, and half their range if several."""
    defined_values = [value for value in values if value is not None]
    if not defined_values:
        return "-"
    return f"{np.mean(defined_values):.3f}" + (
        f" ±{np.ptp(defined_values) / 2:.3f}" if len(defined_values) > 1 else ""
    )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table under `title`."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def write_json(value: Any, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=1))


def run_script(main: Callable[[], None]) -> None:
    """Call `main`, and exit with a one-line message on an InputError."""
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
