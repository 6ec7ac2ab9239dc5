"""Time decoding against mmcv's VideoReader (OpenCV): python benchmarks/video.py VIDEO...

Both give RGB arrays. Clips are five frames at stride 6, as training samples them.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np
from mmcv import VideoReader

from mmocc.io.video.labeled_frames import read_frames
from mmocc.io.video.video_reader import probe_video, read_video
from mmocc.structures import Image, Objects, Video

CLIP_COUNT = 12


def read_mmcv_frames(path: Path, indices: list[int] | None = None) -> Iterable[Image]:
    """Seek once and then decode sequentially, which is faster in mmcv than seeking each frame."""
    reader = VideoReader(str(path))
    if indices is None:
        frames = iter(reader)
    else:
        span = (reader[index] for index in range(indices[0], indices[-1] + 1))
        frames = (frame for index, frame in enumerate(span, indices[0]) if index in indices)
    return (cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in frames)


def print_timing(
    title: str, repeat_count: int, create_reader: Callable[[int], Iterable[Image]]
) -> None:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    for index in range(repeat_count):
        for _ in create_reader(index):
            pass
    wall_ms = 1000 * (time.perf_counter() - wall_start) / repeat_count
    cpu_ms = 1000 * (time.process_time() - cpu_start) / repeat_count
    print(f"  {title}: {wall_ms:.1f} ms, {cpu_ms:.1f} CPU ms")


def compare_readers(path: Path) -> None:
    info = probe_video(path)
    print(path.name, info)
    video = Video(path.stem, None, None, np.arange(info.frame_count), Objects.from_columns(), path)
    starts = np.random.default_rng(0).integers(0, info.frame_count - 24, CLIP_COUNT).tolist()
    clips = [list(range(start, start + 25, 6)) for start in starts]
    print_timing("a clip, mmocc", CLIP_COUNT, lambda index: read_frames(video, clips[index]))
    print_timing("a clip, mmcv", CLIP_COUNT, lambda index: read_mmcv_frames(path, clips[index]))
    print_timing("all frames, mmocc", 1, lambda _: read_video(path))
    print_timing("all frames, mmcv", 1, lambda _: read_mmcv_frames(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    for video_path in parser.parse_args().videos:
        compare_readers(video_path)
