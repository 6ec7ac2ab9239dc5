"""Read the frames of a labeled video."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from mmocc.io.video.decoding import TimedFrame
from mmocc.io.video.images import read_image
from mmocc.io.video.video_reader import probe_video, read_source_frames
from mmocc.structures import Image, IntArray, Video
from mmocc.utils.errors import InputError


def get_readable_frame_indices(video: Video) -> IntArray:
    """Return the indices from the first labeled frame to the last that have an image."""
    if (video.path is None and video.files is not None) or not len(video.frame_ids):
        return video.frame_ids
    return np.arange(video.frame_ids[0], video.frame_ids[-1] + 1)


def read_frames(video: Video, indices: Sequence[int] | IntArray) -> Iterator[Image]:
    """Read frames by index.

    Args:
        video: Labels that name their media files.
        indices: Frame indices in ascending order, which may repeat.

    Returns:
        A separate RGB uint8 array of shape (H, W, 3) for each index.
    """
    if (np.diff(indices, prepend=0) < 0).any():
        raise ValueError("Frame indices must ascend from 0 or more.")
    repeat_counts = Counter(np.asarray(indices).tolist())
    for frame in read_timed_frames(video, list(repeat_counts)):
        for _ in range(repeat_counts[frame.frame_index] - 1):
            yield frame.image.copy()
        yield frame.image


def read_timed_frames(
    video: Video, indices: Sequence[int], *, threaded: bool = False
) -> Iterator[TimedFrame]:
    """Read frames with their timestamps. A missing frame raises InputError.

    Args:
        video: Labels that name their media files.
        indices: Frame indices in strictly ascending order.
        threaded: Decode on several threads.

    Returns:
        One frame for each index.
    """
    if video.path is not None:
        read_count = 0
        for frame in read_source_frames(video.path, indices, threaded=threaded):
            read_count += 1
            yield frame
        if read_count < len(indices):
            frame_count = probe_video(video.path).frame_count
            raise InputError(
                f"{video.path}: frame {indices[read_count]}: it has only {frame_count} frames. "
                "Do the labels belong to another video?"
            )
    elif video.files is not None:
        for frame_index, row in zip(
            indices, np.searchsorted(video.frame_ids, indices), strict=True
        ):
            if row == len(video.frame_ids) or video.frame_ids[row] != frame_index:
                raise InputError(
                    f"Video {video.name!r}: frame {frame_index}: the labels name no image."
                )
            yield TimedFrame(frame_index, None, read_image(video.files[row]))
    else:
        raise InputError(
            f"Video {video.name!r}: the labels have no media path. "
            "Add one with `convert(video=VIDEO)`."
        )
