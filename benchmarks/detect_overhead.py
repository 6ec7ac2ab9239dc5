"""Time `stream`, `mmocc.detect` and the detect command, on each runtime of each model.

    python benchmarks/detect_overhead.py VIDEO MODEL... [--size 360x640] [--frames 300]

The video is first re-encoded at that size. `stream` runs on frames that are in memory.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import cv2

import mmocc
from mmocc.io.video.video_writer import VideoWriter
from mmocc.runtime.export_format import is_export


def time_call(function, *args, **options) -> float:
    start = perf_counter()
    function(*args, **options)
    return perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--size", default="360x640")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=2, help="the fastest round is reported")
    args = parser.parse_args()
    height, width = map(int, args.size.split("x"))
    with TemporaryDirectory() as temporary_directory:
        video, out = Path(temporary_directory, "video.mp4"), Path(temporary_directory, "out.jsonl")
        with VideoWriter(video) as writer:
            for frame in islice(cycle(mmocc.read_video(args.video, stop=args.frames)), args.frames):
                writer.write(cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA))
        frames = list(mmocc.read_video(video))
        print(
            "| Model | Runtime | `stream`, frames per second | `detect`, × that time | Command, s |"
        )
        print("|---" * 5 + "|")
        for path in args.models:
            for runtime in ("onnxruntime", "openvino") if is_export(path) else ("torch",):
                model = mmocc.load(path, runtime=runtime)
                list(model.stream(frames[:20]))
                rounds = [
                    (
                        time_call(list, model.stream(frames)),
                        time_call(mmocc.detect, model, video, out=out, overwrite=True),
                    )
                    for _ in range(args.rounds)
                ]
                stream_seconds, detect_seconds = map(min, zip(*rounds, strict=True))
                arguments = [sys.executable, "-m", "mmocc", "detect", path, video, "--out", out]
                arguments += ["--runtime", runtime, "--overwrite"]
                command_seconds = time_call(
                    subprocess.run, arguments, check=True, capture_output=True
                )
                frame_rate, time_ratio = (
                    len(frames) / stream_seconds,
                    detect_seconds / stream_seconds,
                )
                cells = f"{frame_rate:.1f} | {time_ratio:.2f} | {command_seconds:.1f}"
                print(f"| {Path(path).name} | {runtime} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
