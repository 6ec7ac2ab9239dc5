"""Read frames from a video file, an image directory, an image, a camera or a stream."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from mmocc.io.video.decoding import (
    DEFAULT_FPS,
    DecodeError,
    TimedFrame,
    create_frame_error,
    open_video,
)
from mmocc.io.video.images import is_image, list_frames, read_image
from mmocc.io.video.live import LiveSource, is_live
from mmocc.io.video.seeking import decode_frames, get_video_index
from mmocc.structures import Image
from mmocc.utils.errors import InputError

ALL_FRAMES = range(sys.maxsize)


@dataclass(frozen=True)
class VideoInfo:
    """The result of `probe_video`."""

    width: int  # pixels, after rotation metadata is applied
    height: int
    fps: float  # the average frame rate; DEFAULT_FPS for images
    frame_count: int


def probe_video(path: str | Path, *, exact: bool = True) -> VideoInfo:
    """Read the frame size, frame rate and frame count of a source.

    Args:
        path: A video file, an image directory or an image.
        exact: Count the decodable frames. If False, only the first frame is decoded, and the
            count is the header's, or 0.

    Returns:
        The source's properties.
    """
    path = Path(path)
    if (images := _list_images(path)) is not None:
        height, width = read_image(images[0] / images[1][0]).shape[:2]
        return VideoInfo(width, height, DEFAULT_FPS, len(images[1]))
    with open_video(path) as decoder:
        try:
            first_frame = next(decoder.decode_frames(), None)
        except DecodeError as error:
            raise create_frame_error(path, 0, error) from None
        if first_frame is None:
            raise InputError(f"{path}: contains no frames.")
        height, width = decoder.convert_frame(0, first_frame).image.shape[:2]
        fps, header_frame_count = decoder.fps, decoder.stream.frames
    return VideoInfo(
        width, height, fps, get_video_index(path).frame_count if exact else header_frame_count
    )


def read_video(
    source: str | Path | int, start: int = 0, stop: int | None = None
) -> Iterator[Image]:
    """Read a range of frames.

    Args:
        source: A video file, an image directory, an image, a camera index or a URL. A live
            source yields its latest frame and drops those that were not requested in time.
        start: The index of the first frame.
        stop: The index after the last frame. None, or one past the end, reads to the end.

    Returns:
        RGB uint8 images of shape (H, W, 3), with rotation metadata applied. A damaged file
        raises InputError after its last intact frame.
    """
    if start < 0 or (stop is not None and stop < 0):
        raise InputError(f"{start}:{stop} is not a frame range: indices must be 0 or more.")
    indices = ALL_FRAMES[start:stop]
    if isinstance(source, int) or (isinstance(source, str) and is_live(source)):
        return LiveImages(source, indices)
    return (frame.image for frame in read_source_frames(Path(source), indices, threaded=True))


def read_source_frames(
    path: Path, indices: Sequence[int] = ALL_FRAMES, *, threaded: bool = False
) -> Iterator[TimedFrame]:
    """Read frames with their timestamps.

    Args:
        path: A video file, an image directory or an image.
        indices: Frame indices in strictly ascending order.
        threaded: Decode on several threads.

    Returns:
        The requested frames that precede the end of the source.
    """
    if (images := _list_images(path)) is None:
        return decode_frames(path, indices, threaded=threaded)
    directory, names = images
    valid_indices = takewhile(lambda index: index < len(names), indices)
    return (
        TimedFrame(index, None, read_image(directory / names[index])) for index in valid_indices
    )


class LiveImages(Iterator[Image]):
    """The iterator of `read_video` for a live source. Non-causal models reject this type."""

    def __init__(self, source: int | str, indices: range) -> None:
        self._images = self._read_images(source, indices)

    def __next__(self) -> Image:
        return next(self._images)

    @staticmethod
    def _read_images(source: int | str, indices: range) -> Iterator[Image]:
        with closing(LiveSource(source)) as live_source:
            yield from (frame.image for frame in live_source.read_range(indices))


def _list_images(path: Path) -> tuple[Path, Sequence[str]] | None:
    """Return the directory and the names of the images at `path`, or None for a video file."""
    if path.is_dir():
        if names := list_frames(path):
            return path, names
        raise InputError(f"{path}: contains no images. Name an image directory or a video.")
    if not path.is_file():
        raise InputError(f"{path}: {'is not a regular file' if path.exists() else 'no such file'}.")
    return (path.parent, [path.name]) if is_image(path) else None
