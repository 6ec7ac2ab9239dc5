"""Score a checkpoint in torch and as exports, or measure their divergence over a long video.

    python benchmarks/export_accuracy.py MODEL --calibrate TRAIN.json --labels VAL.json
    python benchmarks/export_accuracy.py MODEL --calibrate TRAIN.json --drift VIDEO

The exit status is 1 if a bin's AP50 differs from float32 torch's by more than its tolerance.
"""

from __future__ import annotations

import argparse
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mmocc
from mmocc.inference.pipeline import VideoPipeline
from mmocc.io.video.decoding import TimedFrame
from mmocc.structures import DISPLAY_THRESHOLD, Image
from mmocc.structures.boxes import compute_iou

TOLERANCES = {"fp32": 0.002, "int8": 0.01}
FRAME_COUNT, INTERVAL_COUNT = 600, 3


def compare_accuracy(models: dict[str, VideoPipeline], labels: str, directory: Path) -> bool:
    """Print each model's AP50 on `labels`, and return whether all are within TOLERANCES."""
    scores = {}
    for name, model in models.items():
        mmocc.detect(model, labels, out=directory / "detections.jsonl", overwrite=True)
        scores[name] = mmocc.evaluate(labels, directory / "detections.jsonl")["AP50"]
    reference = {key: value for key, value in scores["torch"].items() if value is not None}
    print(f"| Runtime | {' | '.join(reference)} | Maximum difference |")
    print("|---" * (len(reference) + 2) + "|")
    differences = {
        name: max(abs(ap50[key] - reference[key]) for key in reference)
        for name, ap50 in scores.items()
    }
    for name, ap50 in scores.items():
        cells = " | ".join(f"{ap50[key]:.4f}" for key in reference)
        print(f"| {name} | {cells} | {differences[name]:.4f} |")
    return all(difference <= TOLERANCES.get(name, 1) for name, difference in differences.items())


def collect_outputs(pipeline: VideoPipeline, frames: list[Image]) -> list[tuple]:
    """Return each frame's displayed boxes, and its memory map or None."""
    results = pipeline.process_frames(
        (TimedFrame(index, None, image) for index, image in enumerate(frames)),
        memory_maps=pipeline.detector.has_memory_map,
    )
    return [
        (result.detections.boxes[result.detections.scores >= DISPLAY_THRESHOLD], result.memory_map)
        for result in results
    ]


def measure_drift(models: dict[str, VideoPipeline], video: str) -> None:
    """Print how far each model's outputs are from torch's, by interval of the looped `video`."""
    frames = list(mmocc.read_video(video, stop=FRAME_COUNT))
    frames = list(islice(cycle([*frames, *frames[-2:0:-1]]), FRAME_COUNT))
    reference = collect_outputs(models.pop("torch"), frames)
    print("| Runtime | Frames | Boxes within IoU 0.9 | Memory map error |\n|---|---|---|---|")
    for name, model in models.items():
        pairs = list(zip(reference, collect_outputs(model, frames), strict=True))
        for start in range(0, FRAME_COUNT, step := FRAME_COUNT // INTERVAL_COUNT):
            interval_pairs = pairs[start : start + step]
            best_ious = np.concatenate(
                [
                    compute_iou(expected, actual).max(axis=1, initial=0)
                    for (expected, _), (actual, _) in interval_pairs
                ]
            )
            errors = [
                np.linalg.norm(expected - actual) / np.linalg.norm(expected)
                for (_, expected), (_, actual) in interval_pairs
                if expected is not None
            ]
            error = f"{np.mean(errors):.1e}" if errors else "-"
            print(f"| {name} | {start}:{start + step} | {np.mean(best_ious > 0.9):.3f} | {error} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--calibrate", required=True)
    parser.add_argument("--labels", nargs="*", default=[])
    parser.add_argument("--drift", metavar="VIDEO")
    parser.add_argument("--runtimes", nargs="+", default=["fp32", "int8"], help="fp32, int8 or amp")
    args = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        models = {"torch": mmocc.load(args.model)}
        for name in args.runtimes:
            out, int8 = Path(temporary_directory, f"{name}.onnx"), name == "int8"
            if name == "amp":
                models[name] = mmocc.load(args.model, amp=True)
                continue
            calibrate = args.calibrate if int8 else None
            models[name] = mmocc.load(
                mmocc.export(args.model, out=out, int8=int8, calibrate=calibrate)
            )
        within_tolerance = [
            compare_accuracy(models, labels, Path(temporary_directory)) for labels in args.labels
        ]
        if args.drift:
            measure_drift(models, args.drift)
    sys.exit(int(not all(within_tolerance)))


if __name__ == "__main__":
    main()
