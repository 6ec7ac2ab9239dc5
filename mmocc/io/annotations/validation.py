"""Validate labels against their media files, and a validation set against a training set."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from mmocc.io.video.media import get_frame_files, read_image_size
from mmocc.io.video.video_reader import probe_video
from mmocc.structures import UNKNOWN, Labels, Video
from mmocc.utils.errors import InputError


def find_missing_media(video: Video) -> Iterator[str]:
    """Yield an error message if the video file or an image file of `video` does not exist."""
    if video.path is not None:
        if not video.path.exists():
            yield f"video {video.name}: {video.path} is missing. Convert again with `video`."
    elif not video.files:
        yield f"video {video.name}: the labels have no media path. Convert them with `video`."
    elif missing_indices := [
        index for index, file in enumerate(video.files) if not os.path.exists(file)
    ]:
        suffix = (
            f", as are {len(missing_indices) - 1:,} later frames"
            if len(missing_indices) > 1
            else ""
        )
        frame, file = video.frame_ids[missing_indices[0]], video.files[missing_indices[0]]
        yield f"video {video.name}, frame {frame}: {file} is missing{suffix}."


def find_media_mismatches(video: Video) -> Iterator[str]:
    """Compare the frame size and the frame count of labels with their media.

    Args:
        video: A video whose media exist. Of a list of images, only the first is read.

    Yields:
        An error message for each mismatch, or for unreadable media.
    """
    try:
        if video.path is not None:
            source, info = video.path, probe_video(video.path)
            width, height, frame_count = info.width, info.height, info.frame_count
        else:
            source = Path((video.files or ())[0])
            (width, height), frame_count = read_image_size(source), None
    except InputError as error:
        yield f"video {video.name}: {error}"
        return
    hint = "The labels may belong to another video."
    if video.width and video.height and (video.width, video.height) != (width, height):
        yield (
            f"video {video.name}: its labels are for a frame size of {video.width}x{video.height}, "
            f"but {source} is {width}x{height}. {hint}"
        )
    if frame_count is not None and video.frame_ids.max(initial=-1) >= frame_count:
        yield (
            f"video {video.name}, {_locate_first_record(video, frame_count)}: "
            f"{source} has only {frame_count} frames, "
            f"but the labels extend to frame {video.frame_ids[-1]}. {hint}"
        )


def _locate_first_record(video: Video, frame: int) -> str:
    later_objects = video.objects[video.objects.frames >= frame]
    if not len(later_objects):
        return f"frame {video.frame_ids[video.frame_ids >= frame][0]}"
    track = "" if later_objects.track_ids[0] == UNKNOWN else f"track {later_objects.track_ids[0]}, "
    return f"{track}frame {later_objects.frames[0]}"


def find_unknown_classes(train: Labels, val: Labels) -> Iterator[str]:
    """Yield an error message for each class that has boxes in `val` but is not in `train`."""
    used_labels = {label for video in val.videos for label in video.objects.labels.tolist()}
    for name in sorted({val.classes[label] for label in used_labels} - set(train.classes)):
        yield f"class {name!r} is not among those of train.json: {', '.join(train.classes[:20])}."


def find_split_leaks(train: Labels, val: Labels) -> Iterator[str]:
    """Find the validation videos that overlap the training set.

    Args:
        train: The training set.
        val: The validation set. A disjoint frame range of a training video is not a leak.

    Yields:
        An error message for each overlapping video.
    """
    resolve_directory = cache(os.path.realpath)

    def resolve_file(file: str) -> str:
        return os.path.join(resolve_directory(os.path.dirname(file)), os.path.basename(file))

    train_video_by_file = {
        resolve_file(file): video for video in train.videos for file in _list_image_files(video)
    }
    train_videos_by_size: defaultdict[int | None, list[Video]] = defaultdict(list)
    for video in train.videos:
        train_videos_by_size[_get_file_size(video)].append(video)
    for video in val.videos:
        matches = [
            train_video_by_file[file]
            for file in map(resolve_file, _list_image_files(video))
            if file in train_video_by_file
        ][:1]
        if video.path and (size := _get_file_size(video)) is not None:
            # Compare the content, to detect a renamed copy.
            matches += [
                train_video
                for train_video in train_videos_by_size[size]
                if train_video.path
                and _have_overlapping_frames(video, train_video)
                and (
                    video.path.samefile(train_video.path)
                    or filecmp.cmp(video.path, train_video.path, shallow=False)
                )
            ]
        for train_video in matches[:1]:
            alias = "" if train_video.name == video.name else f", as {train_video.name}"
            yield (
                f"video {video.name}: is in both train.json{alias} and val.json, which inflates "
                "its scores. Split with `convert(val=0.2)`."
            )


def _list_image_files(video: Video) -> list[str]:
    """Return the image files from a video's first labeled frame to its last."""
    if video.path is not None and len(video.frame_ids):
        video = replace(video, frame_ids=np.arange(video.frame_ids[0], video.frame_ids[-1] + 1))
    return list(get_frame_files(video) or ())


def _get_file_size(video: Video) -> int | None:
    return video.path.stat().st_size if video.path and video.path.is_file() else None


def _have_overlapping_frames(first: Video, second: Video) -> bool:
    return bool(
        first.frame_ids[0] <= second.frame_ids[-1] and second.frame_ids[0] <= first.frame_ids[-1]
    )
