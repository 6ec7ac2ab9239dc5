"""Time one model in separate rounds, so that the rounds of several models can be interleaved."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from time import perf_counter

import numpy as np

from mmocc.inference.pipeline import VideoPipeline
from mmocc.structures import Image

_ROUND_PIXEL_COUNT = 2**20  # So a round has more frames if they are small.
_WARMUP_FRAME_COUNT = 3  # Enough for the tracks to be established.
_MIN_CLIP_LENGTH = 8  # frames, where each round is a separate video


class _TimedStream:
    """A pipeline's stream over `frames`, looped forward and backward for `length` frames."""

    def __init__(
        self,
        pipeline: VideoPipeline,
        frames: Sequence[Image],
        length: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.read_count = 0
        self._results = pipeline.stream(islice(self._loop_frames(frames), length), batch=batch_size)

    def _loop_frames(self, frames: Sequence[Image]) -> Iterator[Image]:
        for frame in cycle([*frames, *frames[-2:0:-1]]):
            self.read_count += 1
            yield frame

    def time_frames(self, count: int) -> list[float]:
        """Return the duration in seconds of each of the next `count` results."""
        timestamps = [perf_counter(), *(perf_counter() for _ in islice(self._results, count))]
        return np.diff(timestamps).tolist()


class LatencyTimer:
    """Warms a pipeline up, and then times consecutive parts of one video.

    Bidirectional necks and Seq-NMS process a block of frames before they yield any result, so for
    them each round is a complete short video.

    Args:
        pipeline: The model to time.
        frames: RGB uint8 frames at the network's input size.
        rounds: The number of times that `run_round` will be called.
    """

    def __init__(self, pipeline: VideoPipeline, frames: Sequence[Image], rounds: int) -> None:
        self._pipeline, self._frames = pipeline, frames
        self._round_length = max(_ROUND_PIXEL_COUNT // frames[0][..., 0].size, 1)
        self._stream: _TimedStream | None = None
        self._unbatched_stream: _TimedStream | None = None
        self._frame_times: list[float] = []  # the mean of each round
        self._latencies: list[float] = []
        if pipeline.detector.causal:
            self._warm_up_causal_model()
            return
        _TimedStream(pipeline, frames, 1).time_frames(1)
        model = getattr(pipeline.detector, "model", None)
        if model and model.temporal is None and model.seq_nms is None:  # FGFA or SELSA
            radius = getattr(model, "radius", 0)  # FGFA is faster this close to a video's ends.
            length = 1 + 2 * radius + rounds * self._round_length
            self._stream = _TimedStream(pipeline, frames, length)
            self._latencies = self._stream.time_frames(1 + radius)[:1]
        else:
            self._round_length = max(self._round_length, _MIN_CLIP_LENGTH)

    def _warm_up_causal_model(self) -> None:
        self._stream = self._unbatched_stream = _TimedStream(self._pipeline, self._frames)
        self._stream.time_frames(1)
        batch_size = self._stream.read_count
        # Every round has a whole number of batches and of key frame intervals.
        period = math.lcm(batch_size, self._pipeline.detector.key_interval)
        self._round_length = _round_up(self._round_length, period)
        self._stream.time_frames(_round_up(_WARMUP_FRAME_COUNT, batch_size) - 1)
        if batch_size > 1:
            self._unbatched_stream = _TimedStream(self._pipeline, self._frames, batch_size=1)
            self._unbatched_stream.time_frames(_WARMUP_FRAME_COUNT)

    def run_round(self) -> None:
        """Time the next round's frames."""
        length, unbatched = self._round_length, self._unbatched_stream
        stream = self._stream or _TimedStream(self._pipeline, self._frames, length)
        durations = stream.time_frames(length)
        self._frame_times.append(sum(durations) / length)
        if unbatched is not None:
            self._latencies += durations if unbatched is stream else unbatched.time_frames(length)
        elif self._stream is None:
            self._latencies.append(durations[0])

    def compute_statistics(self) -> dict[str, float]:
        """Return the rounds' median and range in seconds per frame, and the p95 latency."""
        return {
            "seconds_per_frame": float(np.median(self._frame_times)),
            "seconds_per_frame_min": min(self._frame_times),
            "seconds_per_frame_max": max(self._frame_times),
            "latency_seconds": float(np.percentile(self._latencies, 95)),
            "frames_timed": self._round_length * len(self._frame_times),
        }


def _round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple
