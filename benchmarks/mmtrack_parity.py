"""Compare mmocc's four baselines with mmtrack 0.14.0, with the same weights, on a real video.

    python benchmarks/mmtrack_parity.py MMTRACK_ENV/bin/python VIDEO

MMTracking samples random weights, saves them as it would after training, and runs its test
pipeline. mmocc converts that checkpoint and streams the same frames. docs/baselines.md describes
how to create the environment.
"""

from __future__ import annotations

import json
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

import mmocc
from mmocc.io.annotations.imagenet_reader import VID_CLASSES
from mmocc.io.video.resizing import resize_keep_ratio

METHODS = ("dff", "fgfa", "selsa", "troialign")
TOLERANCE = 1e-3


def create_parser(description: str) -> ArgumentParser:
    parser = ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("python", help="the Python of an environment that has mmtrack 0.14.0")
    parser.add_argument("video")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    return parser


def run_mmtrack(python: str, frames: list[np.ndarray], **job):
    """Run `job` in MMTracking. Return its result, and an mmocc pipeline with its weights."""
    with TemporaryDirectory() as temporary_directory:
        directory, images = Path(temporary_directory), []
        for frame_index, frame in enumerate(frames):
            cv2.imwrite(str(directory / f"{frame_index}.bmp"), frame[..., ::-1])
            identifiers = {"id": frame_index + 1, "video_id": 1, "frame_id": frame_index}
            size = {"height": frame.shape[0], "width": frame.shape[1]}
            images.append({**identifiers, **size, "file_name": f"{frame_index}.bmp"})
        labels = {
            "videos": [{"id": 1, "name": "video"}],
            "images": [{**image, "is_vid_train_frame": False} for image in images],
            "annotations": [],
            "categories": [
                {"id": class_id, "name": name} for class_id, name in enumerate(VID_CLASSES, 1)
            ],
        }
        (directory / "labels.json").write_text(json.dumps(labels))
        script = Path(__file__).with_name("mmtrack_peer.py")
        command = [python, str(script), json.dumps({**job, "directory": temporary_directory})]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            sys.exit(f"MMTracking failed:\n{process.stderr[-3000:]}")
        mmocc.convert(directory / "mmtrack.pth", directory / "model.pth", from_format="mmtrack")
        model = mmocc.load(directory / "model.pth", device="cpu")
        return json.loads((directory / "result.json").read_text()), model


def compute_max_differences(actual, expected: list[list[float]]) -> tuple[float, float]:
    """Return the maximum box and score differences, after matching boxes within each class."""
    rows = np.array(expected).reshape(-1, 6)
    if sorted(actual.labels) != sorted(rows[:, 5]):
        return np.inf, np.inf
    box_differences = np.abs(actual.boxes[:, None] - rows[:, :4]).max(2)
    score_differences = np.abs(actual.scores[:, None] - rows[:, 4])
    pairs = linear_sum_assignment(
        box_differences + score_differences + 1e9 * (actual.labels[:, None] != rows[:, 5])
    )
    return box_differences[pairs].max(), score_differences[pairs].max()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--frames", type=int, default=12, help="12 includes DFF's second key frame")
    parser.add_argument("--step", type=int, default=5, help="the frame stride")
    parser.add_argument(
        "--size", type=int, nargs=2, default=(250, 150), help="the network's input size"
    )
    parser.add_argument("--proposals", type=int, default=30, help="the shipped configs have 300")
    args = parser.parse_args()
    video = list(mmocc.read_video(args.video, 0, args.frames * args.step))[:: args.step]
    # When downscaling by over 2, mmocc uses area interpolation and MMTracking does not.
    frames = [resize_keep_ratio(frame, [1.3 * side for side in args.size])[0] for frame in video]

    print("| Method | Boxes | Box difference, px | Score difference | The same, no memory |")
    print("|---|---|---|---|---|")
    failed = False
    for method in args.methods:
        job = {"method": method, "size": args.size, "proposals": args.proposals}
        expected, model = run_mmtrack(args.python, frames, task="parity", **job)
        actual = list(model.stream(frames))
        box_difference, score_difference = np.max(
            [compute_max_differences(*pair) for pair in zip(actual, expected, strict=True)], axis=0
        )
        # The control: without the other frames, these weights must give different results.
        (memoryless,) = model.stream(frames[-1:], memory=False)
        top_scores = [np.sort(detections.scores)[-10:] for detections in (memoryless, actual[-1])]
        control_difference = np.abs(top_scores[0] - top_scores[1]).max()
        count = sum(map(len, expected))
        cells = f"{box_difference:.1e} | {score_difference:.1e} | {control_difference:.1e}"
        print(f"| {method} | {count} | {cells} |", flush=True)
        failed |= not max(box_difference, score_difference) <= TOLERANCE < control_difference
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
