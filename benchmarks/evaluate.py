"""Time the evaluator against COCO evaluators, on the same boxes, and check that they agree.

    python benchmarks/evaluate.py --labels VID.mat --work-dir W [--frames N ...] [--peers NAME ...]

Each tool runs in a separate process, on every core. "Scoring" starts from data in memory, and
"from files" adds reading them. For mmocc that is the whole command, with its start and its JSON.

A peer gets its cheapest setting, one area range and one detection limit, and runs once for each
bin, on labels whose areas put those of other bins out of range. It is timed on reading the
detections once and the labels once. pycocotools is so slow that it scores the first bin only.
Peers must be installed.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from vid_data import add_visibility, generate_labels, read_vid_labels, simulate_detections

from mmocc.evaluation import score
from mmocc.evaluation.ground_truth import GroundTruth, bin_durations
from mmocc.evaluation.predictions import Predictions
from mmocc.io.annotations.box_formats import convert_xyxy_to_xywh
from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.annotations.formats import read_labels
from mmocc.io.detections_file import read_detections, write_detections
from mmocc.structures import FloatArray
from mmocc.utils.atomic import write_atomically

PEERS = "pycocotools", "hotcoco", "ultrafast-pycocotools"


class Timing(NamedTuple):
    scoring: FloatArray  # wall and CPU seconds
    from_files: FloatArray
    peak_gb: float
    ap: list[float]  # of each bin


class CocoResult(msgspec.Struct, gc=False):
    image_id: int
    category_id: int
    bbox: list[float]
    score: float


def write_files(
    directory: Path, source: Path | None, frames: int, detections_per_frame: int
) -> None:
    """Write mmocc's inputs, and the same data as COCO results and one COCO label file per bin."""
    labels = add_visibility(read_vid_labels(source, frames) if source else generate_labels(frames))
    with write_atomically(directory) as temporary_path:
        temporary_path.mkdir()
        write_coco_vid(labels, temporary_path / "labels.json")
        write_detections(
            simulate_detections(labels, detections_per_frame), temporary_path / "detections.jsonl"
        )

        ground_truth = GroundTruth(read_labels(temporary_path / "labels.json"))
        predictions = Predictions(
            ground_truth, read_detections(temporary_path / "detections.jsonl")
        )
        columns = (
            predictions.image_indices + 1,
            predictions.labels + 1,
            convert_xyxy_to_xywh(predictions.boxes),
            predictions.scores,
        )
        records = list(map(CocoResult, *(column.tolist() for column in columns)))
        (temporary_path / "results.json").write_bytes(msgspec.json.encode(records))

        document = json.loads((temporary_path / "labels.json").read_bytes())
        bins = ground_truth.get_occlusion_bins() | bin_durations(ground_truth.hidden_durations)
        for bin_index, in_bin in enumerate(mask for mask in bins.values() if mask.any()):
            for record, is_in_bin in zip(document["annotations"], in_bin.tolist(), strict=True):
                record["area"] = 1 if is_in_bin else 1e12
            (temporary_path / f"bin{bin_index}.json").write_bytes(msgspec.json.encode(document))


def read_clocks(scope: int = resource.RUSAGE_SELF) -> FloatArray:
    usage = resource.getrusage(scope)
    return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])


def time_mmocc(directory: Path) -> Timing:
    start = read_clocks(resource.RUSAGE_CHILDREN)
    command = (
        "-m",
        "mmocc",
        "evaluate",
        "labels.json",
        "detections.jsonl",
        "--out",
        "metrics.json",
        "--overwrite",
    )
    subprocess.run([sys.executable, *command], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    from_files = read_clocks(resource.RUSAGE_CHILDREN) - start
    peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6

    labels, results = (
        read_labels(directory / "labels.json"),
        read_detections(directory / "detections.jsonl"),
    )
    start = read_clocks()
    metrics = score(labels, results)
    scoring = read_clocks() - start
    assert metrics == json.loads((directory / "metrics.json").read_bytes())
    ap = [*metrics["AP"].values(), *metrics["by_time_hidden"]["AP"].values()]
    return Timing(scoring, from_files, peak_gb, [value for value in ap if value is not None])


def time_peer(directory: Path, name: str) -> Timing:
    package = name.replace("-", "_")
    modules = [f"{package}.coco", f"{package}.cocoeval"] if name == PEERS[0] else [package] * 2
    coco_class, evaluator_class = map(
        getattr, map(importlib.import_module, modules), ("COCO", "COCOeval")
    )
    files = sorted(directory.glob("bin*.json"))[: 1 if name == PEERS[0] else None]
    scoring, ap = np.zeros(2), []
    with contextlib.redirect_stdout(io.StringIO()):
        start = read_clocks()
        labels = coco_class(str(files[0]))
        detections = labels.loadRes(str(directory / "results.json"))
        read_seconds = read_clocks() - start
        for file in files:
            labels = labels if file == files[0] else coco_class(str(file))
            start = read_clocks()
            evaluator = evaluator_class(labels, detections, "bbox")
            params = evaluator.params
            params.areaRng, params.areaRngLbl, params.maxDets = [[0, 1e10]], ["all"], [100]
            evaluator.params = params
            evaluator.evaluate()
            evaluator.accumulate()
            scoring += read_clocks() - start
            precision = np.asarray(evaluator.eval["precision"])
            ap.append(float(precision[precision >= 0].mean()))
            del evaluator
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return Timing(scoring, read_seconds + scoring, peak_gb, ap)


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_row(frames: int, name: str, timing: Timing, mmocc_timing: Timing) -> float:
    """Print a row, and return the largest difference in a bin's AP."""
    ap_difference = max(abs(a - b) for a, b in zip(timing.ap, mmocc_timing.ap, strict=False))
    cells = [f"{frames:,}", name, len(timing.ap)]
    for (wall, cpu), (mmocc_wall, _) in zip(timing[:2], mmocc_timing[:2], strict=True):
        cells += [f"{wall:.2f} ({cpu:.2f})", f"{wall / mmocc_wall:.1f}"]
    print("", *cells, f"{timing.peak_gb:.2f}", f"{ap_difference:.0e}", "", sep=" | ", flush=True)
    return ap_difference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--work-dir", type=Path, required=True, help="keeps the generated files for later runs"
    )
    parser.add_argument("--labels", type=Path, help="ImageNet VID's .mat (default: generated)")
    parser.add_argument(
        "--frames", type=int, nargs="+", default=[176_126], help="one size or several"
    )
    parser.add_argument("--detections", type=int, default=20, help="in each frame")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS, help="(default: all)")
    args = parser.parse_args()

    print(
        " | Frames | Tool | Bins | Scoring, s (CPU) | × mmocc | From files, s (CPU) | × mmocc "
        "| Peak GB | AP differs by |\n " + "|---" * 9 + "|"
    )
    ap_differences = []
    for frames in args.frames:
        source = args.labels.stem if args.labels else "generated"
        directory = args.work_dir.resolve() / f"{source}-{frames}x{args.detections}"
        if not directory.exists():
            run_in_subprocess(write_files, directory, args.labels, frames, args.detections)
        mmocc_timing = run_in_subprocess(time_mmocc, directory)
        ap_differences.append(print_row(frames, "mmocc", mmocc_timing, mmocc_timing))
        ap_differences += [
            print_row(frames, name, run_in_subprocess(time_peer, directory, name), mmocc_timing)
            for name in args.peers
        ]
    sys.exit("The tools disagree." if max(ap_differences) > 1e-6 else 0)


if __name__ == "__main__":
    main()
