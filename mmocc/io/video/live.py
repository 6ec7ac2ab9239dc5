"""Cameras and network streams. Frames are dropped if the consumer is slower than the source."""

from __future__ import annotations

import errno
import logging
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import count, takewhile
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import av
import numpy as np

from mmocc.io.video.decoding import DEFAULT_FPS, Decoder, TimedFrame
from mmocc.utils.errors import InputError

if TYPE_CHECKING:
    import cv2

TIMEOUT = 10.0  # Seconds without data after which a stream is considered lost.
NON_CAUSAL_MESSAGE = "This model is not causal, so it cannot run on a camera or a stream."

# RGB conversion is deferred to the consumer, since most frames may be dropped.
_LazyFrame = Callable[[], TimedFrame]


def is_live(source: object) -> bool:
    """Return whether `source` is a camera index or a URL."""
    if isinstance(source, str):
        return re.match(r"[a-z][a-z0-9+]+://", source, re.IGNORECASE) is not None
    return isinstance(source, int)


def redact_source(source: int | str) -> str:
    """Return a display name for a live source, without its URL's credentials or query."""
    if isinstance(source, int):
        return f"camera {source}"
    try:
        url = urlsplit(source)
    except ValueError as error:
        raise InputError(f"The stream's URL is malformed: {error}") from None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def open_camera(index: int) -> tuple[cv2.VideoCapture, float]:
    """Return an OpenCV capture and its frame rate. PyAV cannot open a camera by index."""
    import cv2  # Slow to import, and only cameras need it.

    camera = cv2.VideoCapture(index)
    if not camera.isOpened():
        raise InputError(
            f"{redact_source(index)}: cannot be opened. Is it connected, and not in use?"
        )
    return camera, max(camera.get(cv2.CAP_PROP_FPS), 0) or DEFAULT_FPS


class LiveSource:
    """An open camera or stream, read on a thread that buffers only the latest frame.

    Frame indices count every frame since the source was opened, including dropped ones.

    Args:
        source: A camera index or a URL.
    """

    def __init__(self, source: int | str) -> None:
        self.name = redact_source(source)
        self._drops_frames = True
        self._condition = threading.Condition()
        self._latest_frame: _LazyFrame | None = None
        self._error: Exception | None = None
        self._has_ended = False
        if isinstance(source, int):
            camera, self.fps = open_camera(source)
            frames = self._read_camera_frames(camera)
        else:
            frames = self._open_url(source)
        self._thread = threading.Thread(target=self._receive_frames, args=(frames,), daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[TimedFrame]:
        while (lazy_frame := self._pop_latest_frame()) is not None:
            yield lazy_frame()
        if self._error is not None:
            raise self._error

    def read_range(self, indices: range) -> Iterator[TimedFrame]:
        """Yield the frames that arrive with an index in `indices`, and stop after the last."""
        frames = takewhile(lambda frame: frame.frame_index < indices.stop, self)
        return (frame for frame in frames if frame.frame_index >= indices.start)

    def close(self) -> None:
        """Stop the reader thread."""
        self._signal_end()
        self._thread.join(1)  # On a stalled stream, the thread exits after TIMEOUT.

    def _pop_latest_frame(self) -> _LazyFrame | None:
        with self._condition:
            self._condition.wait_for(lambda: self._latest_frame is not None or self._has_ended)
            latest_frame, self._latest_frame = self._latest_frame, None
            self._condition.notify_all()
            return latest_frame

    def _signal_end(self) -> None:
        with self._condition:
            self._has_ended = True
            self._condition.notify_all()

    def _receive_frames(self, frames: Generator[_LazyFrame, None, None]) -> None:
        try:
            with closing(frames):
                for frame in frames:
                    with self._condition:
                        self._condition.wait_for(
                            lambda: (
                                self._drops_frames or self._latest_frame is None or self._has_ended
                            )
                        )
                        if self._has_ended:
                            break
                        self._latest_frame = frame
                        self._condition.notify_all()
        except Exception as error:  # Raised again on the consumer's thread.
            self._error = error
        finally:
            self._signal_end()

    def _read_camera_frames(self, camera: cv2.VideoCapture) -> Generator[_LazyFrame, None, None]:
        try:
            for frame_index in count():
                succeeded, bgr_image = camera.read()
                if not succeeded:
                    raise InputError(f"{self.name}: frame {frame_index}: the camera stopped.")
                yield partial(_convert_camera_frame, frame_index, time.monotonic(), bgr_image)
        finally:
            camera.release()

    def _open_url(self, url: str) -> Generator[_LazyFrame, None, None]:
        try:
            container = av.open(url, timeout=TIMEOUT)
        except av.FFmpegError as error:
            raise InputError(f"{self.name}: cannot be opened ({_describe_error(error)}).") from None
        try:
            decoder = Decoder(container, self.name)
        except InputError:
            container.close()
            raise
        self.fps = decoder.fps
        self._drops_frames = container.duration is None  # A recording can be read at any speed.
        return self._read_stream_frames(decoder)

    def _read_stream_frames(self, decoder: Decoder) -> Generator[_LazyFrame, None, None]:
        frame_indices = count()
        with decoder.container as container:
            try:
                for packet in container.demux(decoder.stream):
                    with suppress(av.InvalidDataError):  # The decoder recovers from packet loss.
                        for frame in packet.decode():
                            yield partial(decoder.convert_frame, next(frame_indices), frame)
            except av.FFmpegError as error:
                location = f"{self.name}: frame {next(frame_indices)}"
                # A server ends an unbounded stream by disconnecting, which FFmpeg reports as EIO.
                if not (self._drops_frames and error.errno == errno.EIO):
                    raise InputError(
                        f"{location}: the stream was lost ({_describe_error(error)})."
                    ) from None
                logging.getLogger("mmocc").warning("%s: the server closed the stream.", location)


def _convert_camera_frame(frame_index: int, timestamp: float, bgr_image: np.ndarray) -> TimedFrame:
    return TimedFrame(frame_index, timestamp, np.ascontiguousarray(bgr_image[..., ::-1]))


def _describe_error(error: av.FFmpegError) -> str | None:
    return f"no data for {TIMEOUT:g} seconds" if isinstance(error, av.ExitError) else error.strerror
