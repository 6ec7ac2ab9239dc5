"""Train configs on a shell-game directory with equal budgets, and score them on hidden objects.

    python benchmarks/thesis_table.py DATA --work-dir W --tune
    python benchmarks/thesis_table.py DATA --work-dir W
    python benchmarks/thesis_table.py DATA --work-dir W --runs stmm_tiny \\
        "stmm_tiny stages.video.optim_wrapper.optimizer.lr=1e-3"

DATA holds train.json and the splits val.json, val-long.json and val-unseen.json. With --tune,
the last 40 training videos are held out and scored instead, at several last-stage learning rates.
Run the same command again to resume after an interruption.
"""

from __future__ import annotations

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from experiments import (
    TrainingRun,
    add_experiment_arguments,
    compute_digest,
    detect_dataset,
    format_seed_statistics,
    parse_run,
    print_table,
    run_in_parallel,
    run_script,
    train_runs,
    write_json,
)

from mmocc.evaluation.ground_truth import HIDDEN_DURATION_RANGES, GroundTruth, bin_durations
from mmocc.evaluation.matching import compute_overlaps
from mmocc.evaluation.metric_values import compute_mean
from mmocc.evaluation.scoring import Evaluation
from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.annotations.formats import read_labels
from mmocc.structures import DISPLAY_THRESHOLD
from mmocc.utils.errors import InputError

RUNS = [f"{name}_tiny" for name in ("frame", "convgru", "stmm", "matchtrans", "learned_align")]
SPLITS = ("val", "val-long", "val-unseen")
HELD_OUT_COUNT = 40
SCORE_DECAY_RANGES: dict[str, tuple[float, float]] = {
    "1": (1, 1),
    "2": (2, 2),
    "3-5": (3, 5),
    "6-10": (6, 10),
    "11-20": (11, 20),
}
SCORE_DECAY_RANGES |= {name: span for name, span in HIDDEN_DURATION_RANGES.items() if span[0] > 20}

Record = dict[str, Any]


def compute_score_decay(evaluation: Evaluation) -> dict[str, float | None]:
    """Average, by frames hidden, each object's top detection score at IoU 0.5 (0 if none)."""
    ground_truth, predictions = evaluation.ground_truth, evaluation.predictions
    max_scores = np.zeros(len(ground_truth.objects))
    for detection_indices, gt_indices, overlaps in compute_overlaps(
        ground_truth, predictions, np.arange(len(predictions.scores))
    ):
        scores = predictions.scores[detection_indices] * (overlaps >= 0.5)
        np.maximum.at(max_scores, gt_indices, scores)
    duration_bins = bin_durations(ground_truth.hidden_durations, SCORE_DECAY_RANGES)
    bins = {"visible": ground_truth.is_visible, **duration_bins}
    return {name: compute_mean(max_scores[in_bin]) for name, in_bin in bins.items()}


def evaluate_run(run: TrainingRun, split: Path, memory: bool) -> Record:
    """Return the metrics of `run` on the label file `split`, cached in the run's directory."""
    cache_path = (
        run.directory
        / f"{split.stem}-{compute_digest(run.resolved_config['model'].get('tracker'), memory)}.json"
    )
    if not cache_path.exists():
        labels = read_labels(split)
        evaluation = Evaluation(
            GroundTruth(labels), detect_dataset(run.load_pipeline(), labels, memory=memory), "coco"
        )
        write_json(
            {**evaluation.metrics, "best_score": compute_score_decay(evaluation)}, cache_path
        )
    return json.loads(cache_path.read_text())


def prepare_tuning_data(data: Path, work_dir: Path) -> Path:
    """Split the training set into train.json and held-out.json, and return their directory."""
    labels = read_labels(data / "train.json")
    if len(labels.videos) <= HELD_OUT_COUNT:
        raise InputError(f"{data}: --tune needs more than {HELD_OUT_COUNT} training videos.")
    directory = work_dir / f"tuning-{compute_digest(data.resolve())}"
    for name, video_slice in (
        ("train", slice(-HELD_OUT_COUNT)),
        ("held-out", slice(-HELD_OUT_COUNT, None)),
    ):
        write_coco_vid(
            replace(labels, videos=labels.videos[video_slice]), directory / f"{name}.json"
        )
    return directory


def vary_learning_rate(
    name: str, run: TrainingRun, factors: list[float]
) -> Iterator[tuple[str, TrainingRun]]:
    last_stage = run.stages[-1]
    base_learning_rate = run.resolved_config.stages[last_stage].optim_wrapper.optimizer.lr
    for learning_rate in (base_learning_rate * factor for factor in factors):
        options = {**run.options, f"stages.{last_stage}.optim_wrapper.optimizer.lr": learning_rate}
        yield f"{name}, lr {learning_rate:g}", replace(run, options=options)


def print_split_tables(records: list[Record], split: str) -> None:
    seed_metrics = defaultdict(list)
    for record in records:
        if record["split"] == split:
            seed_metrics[record["name"], record["memory"]].append(record["metrics"])

    def print_columns(title: str, columns: dict[str, tuple]) -> None:
        def format_cell(name: str, memory: bool, *keys: str) -> str:
            values = seed_metrics[name, memory]
            for key in keys:
                values = [value[key] for value in values]
            return format_seed_statistics(values)

        names = dict.fromkeys(name for name, _ in seed_metrics)
        rows = ([name, *(format_cell(name, *keys) for keys in columns.values())] for name in names)
        print_table(f"{split}: {title}", ["Model", *columns], rows)

    bins = ("all", "visible", "partial", "hidden", "hidden>20")
    print_columns(
        f"AP50, and background detections that score {DISPLAY_THRESHOLD} or more",
        {
            **{name: (True, "AP50", name) for name in bins},
            "hidden, no memory": (False, "AP50", "hidden"),
            "background detections per frame": (True, "false_boxes_per_frame"),
        },
    )
    print_columns(
        "AP50 by frames hidden",
        {name: (True, "by_time_hidden", "AP50", name) for name in HIDDEN_DURATION_RANGES},
    )
    print_columns(
        "mean score of an object's best box, by frames hidden",
        {name: (True, "best_score", name) for name in ("visible", *SCORE_DECAY_RANGES)},
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--runs", nargs="+", default=RUNS, help='each CONFIG or "CONFIG KEY=VALUE ..."'
    )
    parser.add_argument("--seeds", nargs="+", type=int, help="(default: 0 1, or 0 with --tune)")
    parser.add_argument("--splits", nargs="+", default=SPLITS, help="the splits to score")
    parser.add_argument("--tune", action="store_true", help="use the training videos only")
    parser.add_argument(
        "--rates",
        nargs="+",
        type=float,
        default=[0.25, 1, 3],
        help="factors on each config's learning rate",
    )
    add_experiment_arguments(parser)
    args = parser.parse_args()

    data = prepare_tuning_data(args.data, args.work_dir) if args.tune else args.data
    splits = [data / f"{name}.json" for name in (["held-out"] if args.tune else args.splits)]
    for split in splits:
        read_labels(split)  # Fail on invalid labels before training.
    runs: list[tuple[str, TrainingRun]] = []
    for name in args.runs:
        config, run_options = parse_run(name)
        for seed in args.seeds or ([0] if args.tune else [0, 1]):
            run = TrainingRun(
                config, args.cfg_options | run_options, seed, data, args.work_dir, args.steps
            )
            runs += vary_learning_rate(name, run, args.rates) if args.tune else [(name, run)]
    train_runs([run for _, run in runs], args.jobs)

    tasks = [(*run, split, memory) for run in runs for split in splits for memory in (True, False)]
    results = run_in_parallel(evaluate_run, [task[1:] for task in tasks], args.jobs)
    records = [
        {
            "name": name,
            "seed": run.seed,
            "options": run.options,
            "steps": {
                key: run.steps or run.resolved_config.stages[key].steps for key in run.stages
            },
            "checkpoint": str(run.directory / "model.pth"),
            "split": split.stem,
            "memory": memory,
            "metrics": metrics,
        }
        for (name, run, split, memory), metrics in zip(tasks, results, strict=True)
    ]
    write_json(records, args.out or args.work_dir / ("tuning.json" if args.tune else "table.json"))
    print("Means over the seeds, ± half their range.")
    for split in splits:
        print_split_tables(records, split.stem)


if __name__ == "__main__":
    run_script(main)
