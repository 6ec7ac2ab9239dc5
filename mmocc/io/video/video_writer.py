"""Encode RGB frames as H.264."""

from __future__ import annotations

import math
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import VideoReformatter

from mmocc.io.video.decoding import DEFAULT_FPS
from mmocc.structures import Image
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError

VIDEO_SUFFIXES = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}  # to container format
WRITE_ERRORS = (InputError, OSError, av.FFmpegError)
_KEY_FRAME_INTERVAL = 32  # Short, for fast random access in training.
_BT601, _LIMITED_RANGE = 6, 1  # FFmpeg enums. Without them, players infer both from the size.


def get_container_format(path: Path) -> str:
    """Return the FFmpeg container format for the extension of `path`."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise InputError(f"{path}: a video's name must end in {', '.join(VIDEO_SUFFIXES)}.")
    return VIDEO_SUFFIXES[path.suffix.lower()]


class VideoWriter:
    """Writes a video atomically, when the `with` block succeeds after at least one frame.

    The frame size is preserved. Even sizes are stored as 4:2:0, which every browser plays; odd
    sizes require 4:4:4.

    Args:
        path: The output file, with an extension from VIDEO_SUFFIXES.
        fps: The nominal frame rate.
        crf: x264's constant rate factor, from 0 (best quality) to 51 (smallest file).
        threads: Encoder threads. With 1 the output is deterministic; 0 uses all cores.
    """

    def __init__(
        self, path: str | Path, fps: float = DEFAULT_FPS, *, crf: int = 18, threads: int = 1
    ) -> None:
        self.path = Path(path)
        self._format = get_container_format(self.path)
        self._frame_rate = Fraction(fps).limit_denominator(1001)
        # A time base fine enough for variable rates, with an integer frame duration at `fps`.
        self._ticks_per_second = self._frame_rate.numerator * math.ceil(
            90_000 / self._frame_rate.numerator
        )
        self._ticks_per_frame = int(self._ticks_per_second / self._frame_rate)
        self._options = {
            "crf": str(crf),
            "preset": "veryfast",
            "g": str(_KEY_FRAME_INTERVAL),
            "bf": "0",  # With B-frames, the muxer miscomputes the duration of variable-rate video.
            "x264-params": "cpu-independent=1",  # With AVX-512, rate control is not deterministic.
        }
        self._threads = threads
        self._reformatter = VideoReformatter()
        self._exit_stack = ExitStack()
        self._stream: Any = None
        self._start_time: float | None = None
        self._pts = -self._ticks_per_frame

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._exit_stack.__exit__(*exception_info)

    def write(self, image: Image, timestamp: float | None = None) -> None:
        """Encode one frame.

        Args:
            image: RGB uint8 array of shape (H, W, 3), the same on every call.
            timestamp: Its source time in seconds. None is 1 / fps after the previous frame.
        """
        height, width = image.shape[:2]
        if self._stream is None:
            self._open_container(width, height)
        context = self._stream.codec_context
        if (width, height) != (context.width, context.height):
            raise InputError(
                f"{self.path}: a frame of {width}x{height} cannot follow frames of "
                f"{context.width}x{context.height}."
            )
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame = self._reformatter.reformat(
            frame, format=context.pix_fmt, dst_colorspace="ITU601", dst_color_range="MPEG"
        )
        frame.pts, frame.time_base = (
            self._advance_pts(timestamp),
            Fraction(1, self._ticks_per_second),
        )
        self._encode_frame(frame)

    def _advance_pts(self, timestamp: float | None) -> int:
        pts = self._pts + self._ticks_per_frame
        if timestamp is not None:
            if (
                self._start_time is None
                or (timestamp - self._start_time) * self._ticks_per_second < self._pts + 1
            ):
                # The first frame, or a timestamp that does not increase.
                self._start_time = timestamp - pts / self._ticks_per_second
            pts = round((timestamp - self._start_time) * self._ticks_per_second)
        self._pts = pts
        return pts

    def _open_container(self, width: int, height: int) -> None:
        temporary_path = self._exit_stack.enter_context(write_atomically(self.path))
        options = {} if self._format == "matroska" else {"movflags": "+faststart"}
        self._container = self._exit_stack.enter_context(
            av.open(f"file:{temporary_path}", "w", format=self._format, container_options=options)
        )
        self._stream = self._container.add_stream("libx264", self._frame_rate, self._options)
        context = self._stream.codec_context
        context.width, context.height = width, height
        context.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        context.colorspace, context.color_range = _BT601, _LIMITED_RANGE
        context.time_base = self._stream.time_base = Fraction(1, self._ticks_per_second)
        context.thread_count = self._threads
        self._exit_stack.push(
            lambda error_type, *_: None if error_type else self._encode_frame(None)
        )

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._ticks_per_frame  # Without it, the last frame is dropped.
            self._container.mux(packet)
