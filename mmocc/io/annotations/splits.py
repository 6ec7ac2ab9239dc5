"""Select frame ranges, and split labels into training and validation sets."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mmocc.structures import Labels, Video
from mmocc.utils.errors import InputError


def select_frame_range(labels: Labels, start: int, stop: int | None) -> Labels:
    """Select a range of frames, without renumbering them.

    Args:
        labels: The data set.
        start: The first frame index.
        stop: The exclusive end, or None for the end of each video.

    Returns:
        The videos that have a labeled frame in the range, restricted to it.
    """
    bounds = (start, np.inf if stop is None else stop)
    videos = []
    for video in labels.videos:
        frame_slice = slice(*np.searchsorted(video.frame_ids, bounds))
        if frame_slice.start < frame_slice.stop:
            videos.append(
                replace(
                    video,
                    frame_ids=video.frame_ids[frame_slice],
                    objects=video.objects[slice(*np.searchsorted(video.objects.frames, bounds))],
                    files=video.files and video.files[frame_slice],
                )
            )
    return Labels(labels.classes, tuple(videos))


def split_train_val(labels: Labels, val_fraction: float) -> tuple[Labels, Labels]:
    """Split deterministically by video, or by frame if there is a single video.

    Args:
        labels: The data set.
        val_fraction: The fraction of the videos, or of the last frames, to use for validation.

    Returns:
        The training set and the validation set, neither of them empty.
    """
    if not 0 < val_fraction < 1:
        raise InputError(f"`val` must be a fraction between 0 and 1, not {val_fraction:g}.")
    # Videos with the same media file go to the same split.
    videos_by_source: defaultdict[object, list[Video]] = defaultdict(list)
    for video in labels.videos:
        videos_by_source[video.path or video.name].append(video)
    groups = list(videos_by_source.values())
    if len(groups) == 1:
        frames = np.unique(np.concatenate([video.frame_ids for video in labels.videos]))
        if len(frames) < 2:
            raise InputError("`val` needs at least two labeled frames.")
        val_start = int(frames[-_compute_val_count(len(frames), val_fraction)])
        return select_frame_range(labels, 0, val_start), select_frame_range(labels, val_start, None)
    # RandomState's stream is frozen, so a split does not depend on the NumPy version.
    order = np.random.RandomState(0).permutation(len(groups))
    val_indices = order[: _compute_val_count(len(groups), val_fraction)]
    val_names = {video.name for index in val_indices for video in groups[index]}
    train = tuple(video for video in labels.videos if video.name not in val_names)
    val = tuple(video for video in labels.videos if video.name in val_names)
    return Labels(labels.classes, train), Labels(labels.classes, val)


def _compute_val_count(total_count: int, val_fraction: float) -> int:
    return min(max(round(total_count * val_fraction), 1), total_count - 1)
