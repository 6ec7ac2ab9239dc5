"""Train the partial-occlusion detector on one image of each object, and score its three modes.

    python benchmarks/kitchen_partial.py KITCHEN --work-dir W [--plot P.png]
    python benchmarks/kitchen_partial.py KITCHEN --work-dir W --tune CUTOUTS

KITCHEN is the CMU Kitchen Occlusion data set (Hsiao and Hebert, CVPR 2012). The photographs of
single/test are cyclically shifted to remove their center bias. With --tune they are not
read: every fourth negative is held out, and composites are made of those and of the distractors
in the directory CUTOUTS. Finished models and detections in W are reused, with their timings.
"""

from __future__ import annotations

import argparse
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from kitchen_composites import write_composites
from kitchen_plot import plot_curves

import mmocc
from mmocc.evaluation.cyclic_shift import write_shifted_dataset
from mmocc.io.annotations.formats import read_labels
from mmocc.io.video.images import list_frames, read_image
from mmocc.partial import training
from mmocc.partial.palette import fit_palette
from mmocc.synth.assets import read_cutouts
from mmocc.utils.terminal import align_columns

MODES = ("full", "rescore", "dpm")
TIMED_IMAGE_COUNT = 5


def prepare_tuning_data(kitchen: Path, cutouts: Path, work_directory: Path) -> tuple[Path, Path]:
    """Create and return the directories of training negatives and of test composites."""
    negatives, composites = work_directory / "negatives", work_directory / "composites"
    if not composites.exists():
        paths = [kitchen / "negative" / name for name in list_frames(kitchen / "negative")]
        negatives.mkdir(parents=True, exist_ok=True)
        for path in set(paths) - set(paths[3::4]):
            shutil.copyfile(path, negatives / path.name)
        distractors = read_cutouts(cutouts, max_side=300).distractors
        objects = read_cutouts(kitchen / "single" / "train")
        write_composites(composites, objects, distractors, [*map(read_image, paths[3::4])], 30)
    return negatives, composites


def evaluate_object(
    train_directory: Path, negatives: Path, test_directory: Path, work_directory: Path
) -> dict[str, Any]:
    """Return one object's metrics in each mode, and its training and detection times."""
    model, labels, timing_path = (
        work_directory / "model.npz",
        work_directory / "shifted" / "val.json",
        work_directory / "seconds.json",
    )
    seconds = json.loads(timing_path.read_text()) if timing_path.exists() else {}
    if not labels.exists():
        write_shifted_dataset(read_labels(test_directory, "kitchen"), labels.parent)
    if not model.exists():
        start = time.perf_counter()
        mmocc.partial_train(train_directory, negatives=negatives, out=model)
        seconds["train"] = time.perf_counter() - start
        timing_path.write_text(json.dumps(seconds))
    detector = mmocc.partial_load(model)
    images = [
        read_image(still.files[0]) for still in read_labels(labels).videos[:TIMED_IMAGE_COUNT]
    ]
    metrics = {}
    for mode in MODES:
        out, masks = work_directory / f"{mode}.jsonl", work_directory / f"{mode}-masks"
        if not out.exists():
            mmocc.partial_detect(detector, labels, out=out, mode=mode, masks=masks, overwrite=True)
            start = time.perf_counter()
            for image in images:
                detector.detect(image, mode=mode)
            seconds[mode] = (time.perf_counter() - start) / len(images)
            timing_path.write_text(json.dumps(seconds))
        metrics[mode] = mmocc.evaluate(labels, out, masks=masks, outlines=train_directory)
    return {**metrics, "seconds": seconds}


def print_tables(results: dict[str, dict[str, Any]]) -> None:
    def print_table(title: str, columns: dict[str, list[float]]) -> None:
        values = np.array(list(columns.values()), float).T
        rows = zip([*results, "mean"], [*values, np.nanmean(values, axis=0)], strict=True)
        cells = [[name, *(f"{value:.3f}" for value in row)] for name, row in rows]
        print(align_columns([[title, *columns], *cells]), end="\n\n")

    def get_column(*keys: str) -> list[Any]:
        values = list(results.values())
        for key in keys:
            values = [value[key] for value in values]
        return values

    print_table(
        "rate at 1 FPPI", {mode: get_column(mode, "detection_rate", "all") for mode in MODES}
    )
    print_table("AP50", {mode: get_column(mode, "AP50", "all") for mode in MODES})
    full_precision, dpm_precision = (
        np.array([curves[name] for name, curves in zip(results, object_curves, strict=True)])
        for object_curves in (get_column(mode, "precision_by_class") for mode in ("full", "dpm"))
    )
    print_table(
        "precision at any recall",
        {"maximum deficit to the DPM": (dpm_precision - full_precision).max(axis=1).clip(0)},
    )
    for key in "error", "error_on_object":
        print_table(
            f"segmentation {key}", {mode: get_column(mode, "segmentation", key) for mode in MODES}
        )
    print_table("seconds", {key: get_column("seconds", key) for key in ("train", *MODES)})

    rows = [["occluded", "objects", *MODES]]
    for level in get_column("full", "detection_rate", "boxes")[0]:
        if any(counts := get_column("full", "detection_rate", "boxes", level)):
            rates = [get_column(mode, "detection_rate", "by_occlusion", level) for mode in MODES]
            pooled_rates = np.nan_to_num(np.array(rates, float)) @ counts / sum(counts)
            rows.append([level, str(sum(counts)), *(f"{rate:.3f}" for rate in pooled_rates)])
    print(align_columns(rows))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kitchen", type=Path)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--objects", nargs="+", help="a subset of the eight objects")
    parser.add_argument("--tune", type=Path, metavar="CUTOUTS", help="score composites only")
    parser.add_argument(
        "--no-colour", dest="no_color", action="store_true", help="train with a blank palette"
    )
    parser.add_argument("--plot", type=Path, metavar="P.png", help="draw the curves")
    args = parser.parse_args()

    train_directory = args.kitchen / "single" / "train"
    work_directory = args.work_dir / (
        ("tuning" if args.tune else "test") + "-no-color" * args.no_color
    )
    if args.no_color:
        training.fit_palette = lambda *arguments: 0 * fit_palette(*arguments)
    negatives, test_directory = args.kitchen / "negative", args.kitchen / "single" / "test"
    if args.tune:
        negatives, test_directory = prepare_tuning_data(args.kitchen, args.tune, work_directory)
    names = args.objects or sorted(path.name for path in train_directory.iterdir() if path.is_dir())
    results = {
        name: evaluate_object(
            train_directory / name, negatives, test_directory / name, work_directory / name
        )
        for name in names
    }
    (work_directory / "results.json").write_text(json.dumps(results))
    print_tables(results)
    if args.plot:
        plot_curves(
            results, MODES, np.loadtxt(args.kitchen / "plots/single/average.txt"), args.plot
        )


if __name__ == "__main__":
    main()
