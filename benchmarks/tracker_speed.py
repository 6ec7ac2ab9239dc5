"""Measure the time and memory of mmocc's tracker beside the `trackers` package's.

    OMP_NUM_THREADS=1 python benchmarks/tracker_speed.py boxes DATA_ROOT
    OMP_NUM_THREADS=1 python benchmarks/tracker_speed.py frames DATA_ROOT
    OMP_NUM_THREADS=1 python benchmarks/tracker_speed.py scaling
    OMP_NUM_THREADS=1 python benchmarks/tracker_speed.py memory

Times are the CPU time of `update` on one thread, without decoding or input conversion. Trackers
alternate every few frames, so that a change in the machine's load affects all of them alike.
"""

from __future__ import annotations

import argparse
import resource
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice, repeat
from pathlib import Path

import cv2
import numpy as np
from tracker_data import BENCHMARKS, load_benchmark
from tracker_peers import PEERS, convert_to_supervision

from mmocc.structures import Detections, Image
from mmocc.tracking.learned import Tracker

BATCH_FRAME_COUNT = 20
OBJECT_COUNTS = (10, 30, 100, 250, 500)
SYNTHETIC_FRAME_RATE = 30


def measure_cpu_times(
    peer_names: Sequence[str],
    frame_rate: float,
    image_size: tuple[int, int],
    detections: Sequence[Detections],
    frames: Iterable[Image | None] = repeat(None),
) -> dict[str, float]:
    """Track one sequence with mmocc and with each peer.

    Args:
        peer_names: Keys of `PEERS`.
        frame_rate: Frames per second.
        image_size: Height and width in pixels.
        detections: The detections of each frame.
        frames: RGB images of shape (H, W, 3), or None to track from boxes alone.

    Returns:
        The total CPU time of each tracker, in seconds.
    """
    trackers = {name: PEERS[name].tracker_class(frame_rate=frame_rate) for name in peer_names}
    trackers["mmocc"] = Tracker(frame_rate, image_size)
    totals = dict.fromkeys(trackers, 0.0)
    for batch in batched(zip(detections, frames, strict=False), BATCH_FRAME_COUNT):
        peer_batch = [(convert_to_supervision(each), convert_to_bgr(rgb)) for each, rgb in batch]
        for name, tracker in trackers.items():
            start_time = time.thread_time()
            for arguments in batch if name == "mmocc" else peer_batch:
                tracker.update(*arguments)
            totals[name] += time.thread_time() - start_time
    return totals


def convert_to_bgr(frame: Image | None) -> Image | None:
    """Reverse the channels of an RGB frame, if there is one."""
    return None if frame is None else np.ascontiguousarray(frame[..., ::-1])


def get_scene_size(object_count: int) -> tuple[int, int]:
    """Return the height and width, in pixels, that give 30 objects for each 1080p frame."""
    scale = (object_count / 30) ** 0.5
    return round(1080 * scale), round(1920 * scale)


def generate_detections(object_count: int) -> Iterator[Detections]:
    """Yield noisy detections, without end, of pedestrians that are replaced every 10 seconds."""
    rng = np.random.default_rng(0)
    extent = np.array(get_scene_size(object_count)[::-1])
    centers, velocities, sizes = np.zeros((3, object_count, 2))
    is_new, is_detected = np.ones((2, object_count), np.bool_)
    while True:
        new_count = int(is_new.sum())
        centers[is_new] = rng.uniform(0, extent, (new_count, 2))
        velocities[is_new] = rng.normal(0, (2, 0.7), (new_count, 2))
        sizes[is_new] = rng.uniform(80, 200, (new_count, 1)) * (0.4, 1)
        centers += velocities
        # Missed detections come in runs of 10 frames on average.
        is_detected ^= rng.random(object_count) < np.where(is_detected, 0.01, 0.1)
        boxes = np.hstack([centers - sizes / 2, centers + sizes / 2])
        boxes += rng.normal(0, 0.02, boxes.shape) * np.tile(sizes, 2)
        scores = rng.beta(8, 1.5, object_count)
        yield Detections(boxes, scores, np.zeros(object_count, np.int64))[is_detected]
        is_outside = ((centers < 0) | (centers > extent)).any(axis=1)
        is_new = is_outside | (rng.random(object_count) < 0.1 / SYNTHETIC_FRAME_RATE)


def print_times(title: str, totals: dict[str, float], frame_count: int) -> None:
    """Print each tracker's milliseconds per frame, and mmocc's ratio to the first tracker."""
    cells = [f"{name} {1000 * seconds / frame_count:.2f} ms" for name, seconds in totals.items()]
    reference = next(iter(totals))
    ratio = totals["mmocc"] / totals[reference]
    print(f"{title}: {', '.join(cells)}; mmocc / {reference} = {ratio:.2f}", flush=True)


def benchmark_sequences(data_root: Path, uses_frames: bool, max_frame_count: int) -> None:
    """Print the time per frame on the start of each sequence of the tuning splits."""
    peer_names = [name for name, peer in PEERS.items() if peer.uses_frames == uses_frames]
    for name in (name for name, benchmark in BENCHMARKS.items() if benchmark.is_tuning):
        totals: Counter[str] = Counter()
        frame_count = 0
        for sequence in load_benchmark(data_root, name):
            if uses_frames and sequence.video_path is None:
                continue
            detections = sequence.detections[:max_frame_count]
            frames = sequence.read_frames() if uses_frames else repeat(None)
            rate, size = sequence.frame_rate, sequence.image_size
            totals.update(measure_cpu_times(peer_names, rate, size, detections, frames))
            frame_count += len(detections)
        if frame_count:
            print_times(name, dict(totals), frame_count)


def benchmark_scaling(frame_count: int) -> None:
    """Print the time per frame at a constant density of objects."""
    for object_count in OBJECT_COUNTS:
        detections = list(islice(generate_detections(object_count), frame_count))
        image_size = get_scene_size(object_count)
        totals = measure_cpu_times(["ByteTrack"], SYNTHETIC_FRAME_RATE, image_size, detections)
        print_times(f"{object_count} objects", totals, frame_count)


def benchmark_memory(frame_count: int, object_count: int = 20) -> None:
    """Print the process's peak resident memory after each tenth of a long stream."""
    tracker = Tracker(SYNTHETIC_FRAME_RATE, get_scene_size(object_count))
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    for index, detections in enumerate(islice(generate_detections(object_count), frame_count), 1):
        tracker.update(detections)
        if index % max(frame_count // 10, 1) == 0:
            peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
            print(
                f"frame {index:,}: peak {peak_bytes / 2**20:.1f} MiB, "
                f"{sys.getallocatedblocks():,} Python memory blocks",
                flush=True,
            )


def main() -> None:
    """Run the measurement that the command line selects."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, frame_count in {"boxes": 300, "frames": 150, "scaling": 300, "memory": 10**5}.items():
        command = commands.add_parser(name)
        command.add_argument("--frame-count", type=int, default=frame_count, help="per sequence")
        if name in ("boxes", "frames"):
            command.add_argument("data_root", type=Path)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if arguments.command == "memory":
        benchmark_memory(arguments.frame_count)
        return
    # Run once untimed, so that no measurement includes a deferred import.
    detections = list(islice(generate_detections(10), 3))
    measure_cpu_times(list(PEERS), SYNTHETIC_FRAME_RATE, get_scene_size(10), detections)
    if arguments.command == "scaling":
        benchmark_scaling(arguments.frame_count)
    else:
        uses_frames = arguments.command == "frames"
        benchmark_sequences(arguments.data_root, uses_frames, arguments.frame_count)


if __name__ == "__main__":
    main()
