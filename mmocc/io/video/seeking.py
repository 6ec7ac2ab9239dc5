"""Random access to the frames of a video file.

Timestamps only select the seek target: frame indices are those of sequential decoding. Each file
is indexed once per process, and no file stays open, so data loader workers may fork.
"""

from bisect import bisect_left
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import av
import numpy as np

from mmocc.io.video.decoding import DecodeError, Decoder, TimedFrame, create_frame_error, open_video
from mmocc.structures import IntArray

# These store exactly one frame per packet, with a unique timestamp.
_INDEXABLE_CONTAINERS = {"mp4", "matroska"}
_INDEXABLE_CODECS = {"av1", "ffv1", "h264", "hevc", "mjpeg", "prores", "vp9"}
_MIN_SEEK_DISTANCE = 32  # Decoding this many frames costs about as much as reopening the file.


@dataclass(frozen=True, eq=False)
class FrameIndex:
    """The frame count and the K key frames of a video file."""

    frame_count: int  # frames before the end of the file or the first corrupt frame
    keys: IntArray  # (K,) indices of the key frames, ascending
    key_pts: IntArray  # (K,) ascending
    pts: IntArray | None = None  # (frame_count,) ascending, if every frame has a unique PTS

    def get_previous_key_frame(self, frame: int) -> int:
        """Return the index of the last key frame at or before `frame`, or 0."""
        return int(self.keys[: np.searchsorted(self.keys, frame, "right")].max(initial=0))


def get_video_index(path: Path) -> FrameIndex:
    """Return the index of a video file, cached until its size or modification time changes."""
    status = path.stat()
    return _build_index(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=16384)
def _build_index(path: Path, _size: int, _mtime_ns: int) -> FrameIndex:
    with open_video(path) as decoder, suppress(av.FFmpegError):
        if (index := _index_packets(decoder)) is not None:
            return index
    with open_video(path, threaded=True) as decoder:
        return _index_frames(decoder)


def _index_packets(decoder: Decoder) -> FrameIndex | None:
    """Index without decoding. Return None if packets may not map one-to-one to frames."""
    if (
        _INDEXABLE_CONTAINERS.isdisjoint(decoder.container.format.name.split(","))
        or decoder.context.codec.canonical_name not in _INDEXABLE_CODECS
        or decoder.truncated
    ):
        return None
    rows = []
    first_frames: list[av.VideoFrame] = []
    for packet in decoder.read_packets():
        if packet.pts is None or packet.is_corrupt:
            return None
        if not packet.is_discard:  # Discarded packets are outside the edit list.
            rows.append((packet.pts, packet.is_keyframe))
        first_frames = first_frames or decoder.context.decode(packet)
    if not first_frames or first_frames[0].interlaced_frame:  # Each field may be a separate packet.
        return None
    pts, is_key = np.array(sorted(rows), np.int64).T
    # A video trimmed by stream copy may start with undecodable packets.
    if first_frames[0].pts != pts[0] or (np.diff(pts) == 0).any():
        return None
    keys = np.flatnonzero(is_key)
    return FrameIndex(len(pts), keys, pts[keys], pts.copy())


def _index_frames(decoder: Decoder) -> FrameIndex:
    frame_count, rows = 0, []
    with suppress(DecodeError):
        for frame_count, frame in enumerate(decoder.decode_frames(), 1):
            if frame.key_frame and frame.pts is not None:
                rows.append((frame_count - 1, frame.pts))
    keys, key_pts = np.array(rows, np.int64).reshape(-1, 2).T
    if (np.diff(key_pts) <= 0).any():  # Concatenated recordings repeat timestamps.
        keys, key_pts = keys[:0], key_pts[:0]
    return FrameIndex(frame_count, keys, key_pts)


def decode_frames(
    path: Path, indices: Sequence[int], *, threaded: bool = False
) -> Iterator[TimedFrame]:
    """Decode frames by index, seeking where that is faster.

    Args:
        path: The video file.
        indices: Frame indices in strictly ascending order.
        threaded: Decode on several threads.

    Returns:
        The requested frames that precede the end of the video.
    """
    read_count = 0
    while read_count < len(indices):
        with closing(_decode_segment(path, indices, read_count, threaded)) as segment:
            for frame in segment:
                yield frame
                read_count += 1
                if read_count == len(indices) or _should_seek(
                    path, frame.frame_index, indices[read_count]
                ):
                    break
            else:
                return


def _should_seek(path: Path, current_frame: int, target_frame: int) -> bool:
    return (
        target_frame - current_frame > _MIN_SEEK_DISTANCE
        and get_video_index(path).get_previous_key_frame(target_frame) - current_frame
        > _MIN_SEEK_DISTANCE
    )


def _decode_segment(
    path: Path, indices: Sequence[int], read_count: int, threaded: bool
) -> Generator[TimedFrame, None, None]:
    """Yield the remaining frames, starting at the last key frame before `indices[read_count]`."""
    target = indices[read_count]
    is_consecutive = indices[-1] - target == len(indices) - 1 - read_count
    index = None if is_consecutive and target <= _MIN_SEEK_DISTANCE else get_video_index(path)
    key_candidates: list[int | None] = [None]
    if index is not None:
        # Some demuxers seek past the requested key frame, so also try the previous one.
        last_key = int(np.searchsorted(index.keys, target, "right")) - 1
        key_candidates[:0] = [
            key for key in (last_key, last_key - 1) if key >= 0 and index.keys[key] > 0
        ]
    for key in key_candidates:
        with open_video(path, threaded=threaded) as decoder:
            frame_index = -1
            try:
                for frame_index, frame in _enumerate_frames(decoder, index, key, indices, target):
                    if frame_index == indices[read_count]:
                        yield decoder.convert_frame(frame_index, frame)
                        read_count += 1
                    elif frame_index > indices[read_count]:
                        raise create_frame_error(path, indices[read_count], "the file is damaged")
            except DecodeError as error:
                raise create_frame_error(path, frame_index + 1, error) from None
            if frame_index >= 0:
                return


def _enumerate_frames(
    decoder: Decoder, index: FrameIndex | None, key: int | None, indices: Sequence[int], target: int
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yield (index, frame) from key frame number `key`, or the start. Nothing if the seek fails."""
    if index is None:
        yield from enumerate(decoder.decode_frames())
        return
    packets = decoder.read_packets()
    if index.pts is not None and decoder.context.name == "h264":
        packets = _skip_unrequested_frames(decoder, packets, index.pts, indices)
    frames = decoder.decode_frames(packets)
    frame_index = 0
    if key is not None:
        if (seek_result := _seek_key_frame(decoder, frames, index, key, target)) is None:
            return
        frame_index, frame = seek_result
        frames = chain([frame], frames)
    if index.pts is None:
        yield from enumerate(frames, frame_index)
    else:
        yield from ((int(index.pts.searchsorted(frame.pts or 0)), frame) for frame in frames)


def _seek_key_frame(
    decoder: Decoder, frames: Iterator[av.VideoFrame], index: FrameIndex, key: int, target: int
) -> tuple[int, av.VideoFrame] | None:
    """Seek, and return (index, frame) of the first key frame, or None if it is past `target`."""
    with suppress(av.FFmpegError, DecodeError):
        decoder.container.seek(int(index.key_pts[key]), stream=decoder.stream)
        for frame in frames:
            position = (
                len(index.keys) if frame.pts is None else index.key_pts.searchsorted(frame.pts)
            )
            if position == len(index.keys) or index.keys[position] > target:
                break
            if frame.key_frame and index.key_pts[position] == frame.pts:
                return int(index.keys[position]), frame
    return None


def _skip_unrequested_frames(
    decoder: Decoder, packets: Iterator[av.Packet], pts: IntArray, indices: Sequence[int]
) -> Iterator[av.Packet]:
    """Make the decoder skip non-reference frames that are not in `indices`."""
    for packet in packets:
        frame_index = int(pts.searchsorted(packet.pts or 0))
        position = bisect_left(indices, frame_index)
        is_requested = position < len(indices) and indices[position] == frame_index
        decoder.context.skip_frame = "DEFAULT" if is_requested else "NONREF"
        yield packet
