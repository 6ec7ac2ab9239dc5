"""Serialize columns, text and file names for the annotation writers."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmocc.io.annotations.box_formats import DECIMALS
from mmocc.io.annotations.unique_names import make_names_unique
from mmocc.structures import (
    UNKNOWN,
    VISIBLE_THRESHOLD,
    BoolArray,
    FloatArray,
    IntArray,
    Labels,
    Objects,
    Video,
)
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError


def format_rows(values: FloatArray | IntArray) -> list[str]:
    """Return each row of (N, C) `values` as comma-separated text, without trailing zeros."""
    rows = np.round(values, DECIMALS).tolist()
    return [",".join(f"{number:.15g}" for number in row) for row in rows]


def format_table(values: FloatArray | IntArray) -> str:
    """Return (N, C) `values` as N comma-separated lines."""
    return "".join(f"{row}\n" for row in format_rows(values))


def write_file(path: str | Path, content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def get_occluded_flags(objects: Objects) -> BoolArray:
    """Return the (N,) occluded flags, with `visibility <= VISIBLE_THRESHOLD` where unknown."""
    return np.where(
        objects.occluded == UNKNOWN, objects.visibility <= VISIBLE_THRESHOLD, objects.occluded > 0
    )


def fill_missing_track_ids(objects: Objects) -> IntArray:
    """Return the (N,) track ids, with a new id for each untracked box."""
    is_untracked = objects.track_ids == UNKNOWN
    new_ids = objects.track_ids.max(initial=UNKNOWN) + is_untracked.cumsum()
    return np.where(is_untracked, new_ids, objects.track_ids)


def assign_file_names(labels: Labels) -> list[tuple[Video, str]]:
    """Pair each video of `labels` with a unique, sanitized name for its file or directory."""
    names = make_names_unique([sanitize_file_name(video.name) for video in labels.videos])
    return list(zip(labels.videos, names, strict=True))


def create_sequence_directories(labels: Labels, root: Path) -> Iterator[tuple[Video, Path]]:
    """Create a directory for each video.

    Args:
        labels: The data set. A single video gets `root` itself, and several get subdirectories.
        root: The output directory.

    Yields:
        Each video and its directory.
    """
    for video, name in assign_file_names(labels):
        directory = root / name if len(labels.videos) > 1 else root
        directory.mkdir(parents=True, exist_ok=True)
        yield video, directory


def sanitize_file_name(name: str) -> str:
    """Return `name` as one path component of at most 120 characters, safe from path traversal."""
    return re.sub(r"[^\w\-+. ]|^\.|^$", "_", name[-120:])


def escape_xml(text: str) -> str:
    """Escape `text` for an element or an attribute. Control characters become spaces."""
    return html.escape(re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text))


def is_still(video: Video) -> bool:
    """Return whether `video` represents a single image file."""
    return video.frame_ids.tolist() == [0] and video.path is None and video.files is not None


def get_single_video(labels: Labels, path: Path) -> Video:
    """Return the only video of `labels`, or raise InputError that names the output `path`."""
    if len(labels.videos) != 1:
        raise InputError(
            f"{path}: this file can store one video, not {len(labels.videos):,}. "
            "Set `out` to a directory."
        )
    return labels.videos[0]
