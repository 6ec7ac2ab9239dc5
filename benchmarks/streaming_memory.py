"""Measure resident memory over one long stream, on Linux.

    python benchmarks/streaming_memory.py MODEL VIDEO

VIDEO is repeated into one file of --frames frames, which is decoded and streamed without a reset.
"""

import mmap
import time
from argparse import ArgumentParser
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import mmocc
from mmocc.io.video.video_writer import VideoWriter

SAMPLE_COUNT = 10


def read_resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


def write_looped_video(source: Path, target: Path, count: int) -> None:
    frames = chain.from_iterable(map(mmocc.read_video, repeat(source)))
    with VideoWriter(target) as writer:
        for frame in islice(frames, count):
            writer.write(frame)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("--frames", type=int, default=10_000)
    args = parser.parse_args()
    if args.frames < SAMPLE_COUNT:
        parser.error(f"--frames must be {SAMPLE_COUNT} or more")
    model = mmocc.load(args.model)
    sample_interval, samples = args.frames // SAMPLE_COUNT, []
    with TemporaryDirectory() as temporary_directory:
        write_looped_video(
            args.video, looped_path := Path(temporary_directory, "long.mp4"), args.frames
        )
        print("frames  resident MiB  CPU ms per frame")
        start = time.process_time()
        for frame_count, _ in enumerate(model.stream(mmocc.read_video(looped_path)), 1):
            if frame_count % sample_interval == 0:
                samples.append(read_resident_mib())
                cpu_seconds, start = time.process_time() - start, time.process_time()
                frame_ms = 1000 * cpu_seconds / sample_interval
                print(f"{frame_count:6}  {samples[-1]:12.1f}  {frame_ms:16.1f}", flush=True)
    print(f"The highest sample is {max(samples) - samples[0]:.1f} MiB above the first.")


if __name__ == "__main__":
    main()
