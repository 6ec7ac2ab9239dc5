"""Decode a video file with PyAV. A frame's index is its position in decoder output order."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from mmocc.io.video.truncation import is_truncated
from mmocc.structures import Image
from mmocc.utils.errors import InputError

DEFAULT_FPS = 25.0  # For a source without a frame rate, as in FFmpeg.
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg decodes text files as ANSI art.
_MIN_THREADED_PIXELS = 640 * 360  # On smaller frames, threading overhead exceeds the gain.


class TimedFrame(NamedTuple):
    """A decoded frame with its position in the source."""

    frame_index: int
    timestamp: float | None  # presentation time in seconds, if the source has one
    image: Image  # (H, W, 3) RGB


class DecodeError(Exception):
    """Decoding cannot continue. The caller, which counts frames, adds the location."""


def create_frame_error(path: Path, frame_index: int, cause: str | DecodeError) -> InputError:
    """Return the user's error for a video file that cannot be decoded from `frame_index` on."""
    return InputError(f"{path}: frame {frame_index}: {cause}. Copy or encode the video again.")


class Decoder:
    """Decodes the main video stream of an open container.

    Args:
        container: A PyAV input container, which the caller closes.
        name: The source's name in error messages.
        truncated: Whether the file is shorter than its header declares.
    """

    def __init__(
        self, container: InputContainer, name: str | Path, *, truncated: bool = False
    ) -> None:
        stream = container.streams.best("video")
        context = None if stream is None else stream.codec_context
        if stream is None or context is None or context.name in _TEXT_CODECS:
            raise InputError(f"{name}: contains no decodable video stream.")
        self.container, self._name, self.truncated = container, name, truncated
        self.stream: Any = stream
        self.context: Any = context
        self._format_name = container.format.name
        self._time_base: Any = stream.time_base
        self._reformatter = VideoReformatter()  # Reused: its setup is slow.

    @property
    def fps(self) -> float:
        """The average frame rate."""
        return float(self.stream.average_rate or self.stream.guessed_rate or DEFAULT_FPS)

    def convert_frame(self, frame_index: int, frame: av.VideoFrame) -> TimedFrame:
        """Convert a decoded frame to RGB, and apply its rotation metadata.

        Args:
            frame_index: The frame's index in the source.
            frame: The decoder's output.

        Returns:
            The frame with an image that does not alias the decoder's buffers.
        """
        try:
            # Conversion takes a tenth of the decoding time, too little for threads.
            rgb_frame = self._reformatter.reformat(frame, format="rgb24", threads=1)
        except av.FFmpegError:
            raise InputError(
                f"{self._name}: frame {frame_index}: FFmpeg cannot convert its color space to "
                "RGB. Encode the video again, in BT.709."
            ) from None
        image = rgb_frame.to_ndarray()
        if rgb_frame is frame:  # The decoder predicts from it, so the caller must not modify it.
            image = image.copy()
        if quarter_turns := round(frame.rotation / 90):
            image = np.rot90(image, quarter_turns)
        # AVI stores only the DTS, so with B-frames FFmpeg's PTS are out of order.
        ticks = frame.dts if self._format_name == "avi" else frame.pts
        timestamp = None if ticks is None else float(ticks * self._time_base)
        return TimedFrame(frame_index, timestamp, np.ascontiguousarray(image, np.uint8))

    def read_packets(self) -> Iterator[av.Packet]:
        """Return the stream's nonempty packets, from the container's current position."""
        packets = (packet for packet in self.container.demux(self.stream) if packet.size)
        # MPEG-TS does not flag a partial last packet.
        if self.truncated and self._format_name == "mpegts":
            return (packet for packet, _next in pairwise(packets))
        return packets

    def decode_frames(self, packets: Iterable[av.Packet] | None = None) -> Iterator[av.VideoFrame]:
        """Decode frames in presentation order.

        Args:
            packets: The default is `read_packets()`.

        Returns:
            The frames. On corrupt data, DecodeError is raised after the last intact frame.
        """
        last_pts, min_pts_step = None, math.inf
        last_dts = -math.inf  # A lower bound on the PTS of the unread packets.
        error_message = "the file is truncated" if self.truncated else ""
        try:
            for packet in self.read_packets() if packets is None else packets:
                # MPEG-TS also flags the boundary between two concatenated recordings.
                if packet.is_corrupt and self._format_name != "mpegts":
                    error_message = error_message or "the file is damaged or truncated"
                    break
                for frame in self.context.decode(packet):
                    if last_pts is not None and frame.pts is not None:
                        min_pts_step = min(min_pts_step, frame.pts - last_pts)
                    last_pts = frame.pts
                    yield self._check_frame(frame)
                last_dts = last_dts if packet.dts is None else packet.dts
            buffered_frames = self.context.decode(None)
        except av.FFmpegError as error:
            # Threads report an error late, so the buffered frames may follow the corrupt one.
            raise DecodeError(error_message or f"the file is damaged ({error.strerror})") from None

        for frame in buffered_frames:
            # B-frames are stored after their later reference, so corruption can leave a gap.
            if error_message and (
                self._format_name == "avi"
                or not _is_next_frame(frame.pts, last_pts, min_pts_step, last_dts)
            ):
                break
            last_pts = frame.pts
            yield self._check_frame(frame)
        if error_message:
            raise DecodeError(error_message)

    def _check_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.is_corrupt:
            raise DecodeError("the file is " + ("truncated" if self.truncated else "damaged"))
        return frame


def _is_next_frame(
    pts: int | None, last_pts: int | None, min_pts_step: float, last_dts: float
) -> bool:
    """Return whether the frame at `pts` certainly follows the one at `last_pts` without a gap."""
    if pts is None:
        return False
    return (
        pts <= last_dts or last_pts is None or 0 < pts - last_pts <= 1.5 * min_pts_step < math.inf
    )


@contextmanager
def open_video(path: Path, *, threaded: bool = False) -> Iterator[Decoder]:
    """Open a video file, and close it on exit.

    Args:
        path: The file.
        threaded: Decode on several threads, if the frames are large enough to benefit.

    Returns:
        A context manager that yields the decoder.
    """
    truncated = is_truncated(path)
    try:
        # The name is never parsed as a URL, and a playlist cannot access the network.
        container = av.open(f"file:{path}", container_options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        if truncated:
            raise create_frame_error(path, 0, "the file is truncated and has no index") from None
        raise InputError(f"{path}: is not a video ({error.strerror}).") from None
    with container:
        decoder = Decoder(container, path, truncated=truncated)
        context = decoder.context
        if threaded and not truncated and context.width * context.height >= _MIN_THREADED_PIXELS:
            context.thread_type = "AUTO"
        else:
            context.thread_count = 1
        try:
            yield decoder
        finally:
            with suppress(av.FFmpegError):
                context.flush_buffers()  # Decoding threads must be idle before they are freed.
