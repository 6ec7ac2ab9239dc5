"""Train on stills synthesized from one image of each object, and score on real photographs.

    python benchmarks/kitchen_stills.py KITCHEN --work-dir W

KITCHEN is the CMU Kitchen Occlusion data set (Hsiao and Hebert, CVPR 2012). The stills come from
single/train and negative/. The photographs of single/test are cyclically shifted to remove their
center bias, and each is scored only for the one object that is labeled in it.
With --tune the photographs are not read, and only held-out stills are scored.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiments import (
    TrainingRun,
    add_experiment_arguments,
    compute_digest,
    detect_dataset,
    format_seed_statistics,
    print_table,
    run_in_parallel,
    run_script,
    train_runs,
    write_json,
)

from mmocc.apis.synthesis import synth_stills
from mmocc.evaluation import score
from mmocc.evaluation.cyclic_shift import write_shifted_dataset
from mmocc.io.annotations.formats import read_labels
from mmocc.structures import Labels, Results

# The training masks are 0.35 to 0.46 of the image height, and upright.
SYNTHESIS_OPTIONS: dict[str, Any] = {"scale": (0.25, 0.6), "rotation": 15.0, "val": 0.05}
OPTIONS = {"stages.frame.steps": 700, "stages.video.steps": 0}


def compute_class_ap50(labels: Labels, results: Results, name: str) -> float | None:
    """Return one class's AP50 on the images in which it is exhaustively labeled."""
    pairs = [
        (still, detected_video)
        for still, detected_video in zip(labels.videos, results.videos, strict=True)
        if still.complete_classes is None or name in still.complete_classes
    ]
    stills, detected_videos = zip(*pairs, strict=True)
    metrics = score(replace(labels, videos=stills), replace(results, videos=detected_videos))
    return metrics["by_class"][name]["AP50"]["all"]


def evaluate_run(run: TrainingRun, directory: Path) -> dict[str, Any]:
    labels = read_labels(directory / "val.json")
    results = detect_dataset(run.load_pipeline(), labels)
    scores = {name: compute_class_ap50(labels, results, name) for name in labels.classes}
    defined_scores = [value for value in scores.values() if value is not None]
    return {**scores, "mean": sum(defined_scores) / len(defined_scores)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kitchen", type=Path)
    parser.add_argument("--config", default="frame_r18")
    parser.add_argument(
        "--count", type=int, default=1800, help="stills to generate (default: 1800)"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--tune", action="store_true", help="score held-out stills only")
    add_experiment_arguments(parser)
    args = parser.parse_args()

    source = args.kitchen.resolve()
    stills = args.work_dir / f"stills-{compute_digest(SYNTHESIS_OPTIONS, args.count, source)}"
    if not stills.exists():
        assets = {"cutouts": source / "single" / "train", "backgrounds": source / "negative"}
        synth_stills(stills, count=args.count, workers=args.jobs, **assets, **SYNTHESIS_OPTIONS)
    test_sets = {"held-out stills": stills}
    if not args.tune:
        test_sets["shifted photographs"] = shifted_directory = (
            args.work_dir / f"shifted-{compute_digest(source)}"
        )
        if not shifted_directory.exists():
            write_shifted_dataset(
                read_labels(source / "single" / "test", "kitchen"), shifted_directory
            )

    options = OPTIONS | args.cfg_options
    runs = [
        TrainingRun(args.config, options, seed, stills, args.work_dir, args.steps)
        for seed in args.seeds
    ]
    train_runs(runs, args.jobs)
    scores = {
        name: run_in_parallel(evaluate_run, [(run, directory) for run in runs], args.jobs)
        for name, directory in test_sets.items()
    }
    checkpoints = [str(run.directory / "model.pth") for run in runs]
    write_json(
        {"options": options, "seeds": args.seeds, "checkpoints": checkpoints, "AP50": scores},
        args.out or args.work_dir / "kitchen.json",
    )
    print_table(
        "AP50: the mean over the seeds, ± half their range",
        ["Object", *test_sets],
        (
            [
                name,
                *(
                    format_seed_statistics(seed[name] for seed in seeds)
                    for seeds in scores.values()
                ),
            ]
            for name in scores["held-out stills"][0]
        ),
    )


if __name__ == "__main__":
    run_script(main)
