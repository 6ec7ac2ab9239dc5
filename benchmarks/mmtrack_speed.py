"""Time mmocc's four ResNet-50 baselines and mmtrack 0.14.0's at 600x1000, with equal weights.

    OMP_NUM_THREADS=2 python benchmarks/mmtrack_speed.py MMTRACK_ENV/bin/python VIDEO

Both are timed after a warm-up, in the middle of a video, with their reference frames cached: on one
frame, or for DFF on one key frame and the next nine. mmocc's time includes normalization and
tracking; MMTracking's excludes its data pipeline. The exit status is 1 if an mmocc model is slower.
"""

from __future__ import annotations

import sys
import time
from contextlib import ExitStack
from itertools import islice
from unittest.mock import patch

import cv2
from mmtrack_parity import create_parser, run_mmtrack

import mmocc
from mmocc.inference.pipeline import VideoPipeline
from mmocc.models.detectors.torch_detector import TorchDetector

FIRST_TIMED_FRAME = 20  # A key frame of DFF, and past the start of FGFA's window.
# Cached during the warm-up. DFF's is a method of its flow network, the others of the model.
EXPENSIVE_METHODS = {
    "dff": ["propagate_features"],
    "fgfa": ["_aggregate_features"],
    "selsa": ["_encode_reference", "_predict_frame"],
    "troialign": ["_encode_reference", "_predict_frame"],
}


def cache_first_result(owner, name: str):
    """Return a patch under which the method `name` of `owner` always returns its first result."""
    method = getattr(owner, name)
    cached_results: list[object] = []

    def call_cached(*args, **kwargs):
        if not cached_results:
            cached_results.append(method(*args, **kwargs))
        return cached_results[0]

    return patch.object(owner, name, call_cached)


def time_mmocc(pipeline: VideoPipeline, method: str, frames, count: int) -> dict[str, float]:
    """Return the wall and CPU seconds of `count` frames from FIRST_TIMED_FRAME."""
    assert isinstance(pipeline.detector, TorchDetector)
    model, stream = pipeline.detector.model, pipeline.stream(frames)
    with ExitStack() as stack:  # The earlier frames only warm up the model and fill its caches.
        stack.enter_context(cache_first_result(model.detector, "extract_feat"))
        for name in EXPENSIVE_METHODS[method]:
            stack.enter_context(cache_first_result(model.flow if method == "dff" else model, name))
        list(islice(stream, FIRST_TIMED_FRAME))
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    list(islice(stream, count))
    return {"wall": time.perf_counter() - wall_start, "cpu": time.process_time() - cpu_start}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "--repeats", type=int, default=1, help="multiplies the number of timed frames"
    )
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall")
    args = parser.parse_args()
    video = mmocc.read_video(args.video, 0, FIRST_TIMED_FRAME + 10 * args.repeats + 15)
    frames = [cv2.resize(frame, (1000, 600)) for frame in video]

    print(f"| Method | mmtrack, {args.clock} s per frame | mmocc | Speed-up |\n|---|---|---|---|")
    is_slower = False
    for method in args.methods:
        count = args.repeats * (10 if method == "dff" else 1)
        job = {"method": method, "size": (1000, 600), "proposals": 300}
        mmtrack_timing, pipeline = run_mmtrack(
            args.python,
            frames,
            task="speed",
            first=FIRST_TIMED_FRAME,
            last=FIRST_TIMED_FRAME + count,
            **job,
        )
        mmtrack_seconds, mmocc_seconds = (
            timing[args.clock] / count
            for timing in (mmtrack_timing, time_mmocc(pipeline, method, frames, count))
        )
        cells = (
            f"{mmtrack_seconds:.2f} | {mmocc_seconds:.2f} | {mmtrack_seconds / mmocc_seconds:.2f}"
        )
        print(f"| {method} | {cells} |", flush=True)
        is_slower |= mmocc_seconds > mmtrack_seconds
    sys.exit(int(is_slower))


if __name__ == "__main__":
    main()
