"""Map, renumber, merge and split labeled data sets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mmocc.io.annotations.ignored_regions import ALL_CLASSES
from mmocc.io.annotations.unique_names import make_video_names_unique
from mmocc.structures import UNKNOWN, IntArray, Labels, Objects, Video


def map_objects(labels: Labels, transform: Callable[[Objects], Objects]) -> Labels:
    """Return `labels` with `transform` applied to the objects of each video."""
    videos = (replace(video, objects=transform(video.objects)) for video in labels.videos)
    return Labels(labels.classes, tuple(videos))


def merge_labels(parts: Sequence[Labels]) -> Labels:
    """Concatenate data sets.

    Args:
        parts: The data sets. Classes with the same name become one class.

    Returns:
        All videos in order, renamed where their names collide.
    """
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    videos = [video for part in parts for video in remap_classes(part, classes).videos]
    return Labels(classes, make_video_names_unique(videos))


def remap_classes(labels: Labels, classes: tuple[str, ...]) -> Labels:
    """Convert class indices to another class list.

    Args:
        labels: The data set.
        classes: The new class names, which must include every class that has a box.

    Returns:
        The same boxes, with indices into `classes`.
    """
    if labels.classes == classes:
        return labels
    class_indices = {name: index for index, name in enumerate(classes)}
    # ALL_CLASSES is -1, so as the last entry it maps to itself.
    lookup = np.array([*(class_indices.get(name, UNKNOWN) for name in labels.classes), ALL_CLASSES])
    remapped = map_objects(labels, lambda objects: replace(objects, labels=lookup[objects.labels]))
    videos = (
        video
        if (unscored := video.unscored_boxes) is None
        else replace(video, unscored_boxes=replace(unscored, labels=lookup[unscored.labels]))
        for video in remapped.videos
    )
    return Labels(classes, tuple(videos))


def create_stills(
    objects: Objects, frames: IntArray, images: Iterable[tuple[str, str, int | None, int | None]]
) -> list[Video]:
    """Split a table into one single-frame video for each image.

    Args:
        objects: The boxes of all images, sorted by frame.
        frames: The frame index of each image in `objects`, ascending.
        images: The name, file path, width and height of each image.

    Returns:
        The stills, each with its boxes on frame 0.
    """
    row_ranges = pairwise([*np.searchsorted(objects.frames, frames).tolist(), len(objects)])
    objects, frame_ids = (
        replace(objects, frames=np.zeros_like(objects.frames)),
        np.zeros(1, np.int64),
    )
    return [
        Video(name, width, height, frame_ids, objects[start:stop], files=[file])
        for (name, file, width, height), (start, stop) in zip(images, row_ranges, strict=True)
    ]
