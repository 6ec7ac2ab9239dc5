"""Write MOT rows, and the metadata files that CVAT and mmocc read."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmocc.io.annotations.box_formats import convert_xyxy_to_xywh
from mmocc.io.annotations.frame_ranges import format_ranges
from mmocc.io.annotations.label_transforms import map_objects
from mmocc.io.annotations.mot_reader import METADATA_FILE_NAME, format_class_name, get_sidecar_path
from mmocc.io.annotations.serialization import (
    create_sequence_directories,
    fill_missing_track_ids,
    format_table,
    get_single_video,
    write_file,
)
from mmocc.structures import UNKNOWN, Labels, Objects, Video
from mmocc.utils.atomic import write_atomically

logger = logging.getLogger("mmocc")


def write_mot(labels: Labels, path: Path, *, for_cvat: bool = False) -> None:
    """Write MOT labels or results.

    Args:
        labels: The data set.
        path: A .txt file for a single video, or else a directory for one or more sequences.
        for_cvat: Whether scored rows keep their class in column 8, where TrackEval rejects
            values above 1.
    """
    if path.suffix.lower() == ".txt":
        write_mot_rows(labels, path)
        if needs_sidecar(labels, path):
            write_mot_sidecar(labels, get_sidecar_path(path))
        return
    class_lines = [*map(format_class_name, labels.classes)]
    class_column = 8 if for_cvat else _get_class_column(labels)
    with write_atomically(path) as temporary_path:
        for video, directory in create_sequence_directories(labels, temporary_path):
            (directory / "gt").mkdir()
            (directory / "gt/gt.txt").write_text(
                _format_objects(video.objects, class_column), "utf-8"
            )
            (directory / "gt/labels.txt").write_text("\n".join(class_lines) + "\n", "utf-8")
            _write_sequence_metadata(
                video, directory, _get_row_metadata(labels, video.objects, class_column)
            )


def write_mot_rows(labels: Labels, path: Path) -> None:
    """Write the single video of `labels` to the text file `path`, without its sidecar."""
    objects = get_single_video(labels, path).objects
    write_file(path, _format_objects(objects, _get_class_column(labels)).encode())


def needs_sidecar(labels: Labels, path: Path) -> bool:
    """Test whether a MOT text file needs a sidecar.

    Args:
        labels: The data set, which has one video.
        path: The text file.

    Returns:
        Whether `path` would read back differently without a new sidecar.
    """
    return (
        labels.classes != ("person",)
        or _has_only_occluded_flags(get_single_video(labels, path).objects)
        or get_sidecar_path(path).exists()
        or path.with_name("labels.txt").exists()
    )


def write_mot_sidecar(labels: Labels, path: Path) -> None:
    """Write the class names and column layout of the single video of `labels` to `path`."""
    metadata = _get_row_metadata(labels, labels.videos[0].objects, _get_class_column(labels))
    write_file(path, _format_ini(metadata))


def ensure_track_ids(labels: Labels) -> Labels:
    """Remove id -1 from scored rows, since TrackEval rejects a duplicate id in a frame.

    Args:
        labels: The data set. Without scores it is returned unchanged.

    Returns:
        The tracked boxes or, if there are none, every box with a new track id.
    """
    untracked_count = sum((video.objects.track_ids == UNKNOWN).sum() for video in labels.videos)
    if not (untracked_count and _has_scores(labels)):
        return labels
    if untracked_count == sum(len(video.objects) for video in labels.videos):
        logger.info("No box has a track id, so each gets a new id. A file named det.txt keeps -1.")
        return map_objects(
            labels, lambda objects: replace(objects, track_ids=fill_missing_track_ids(objects))
        )
    logger.info(f"Dropped {untracked_count:,} boxes without a track id. det.txt keeps them.")
    return map_objects(labels, lambda objects: objects[objects.track_ids != UNKNOWN])


def _has_scores(labels: Labels) -> bool:
    return any(video.objects.scores is not None for video in labels.videos)


def _get_class_column(labels: Labels) -> int:
    return 10 if _has_scores(labels) and len(labels.classes) > 1 else 8


def _get_row_metadata(labels: Labels, objects: Objects, class_column: int) -> dict[str, object]:
    return {
        "classes": json.dumps(labels.classes),
        "classColumn": class_column,
        "visibility": "flag" if np.isnan(objects.visibility).all() else "fraction",
        "scores": "false" if objects.scores is None else "true",
    }


def _has_only_occluded_flags(objects: Objects) -> bool:
    return bool(np.isnan(objects.visibility).all() and (objects.occluded != UNKNOWN).any())


def _format_objects(objects: Objects, class_column: int) -> str:
    if (objects.track_ids == 0).any():  # CVAT reads id 0 as untracked.
        objects = replace(objects, track_ids=objects.track_ids + (objects.track_ids != UNKNOWN))
    flags = ~objects.ignored if objects.scores is None else objects.scores
    columns: list[np.ndarray] = [
        objects.frames + 1,
        objects.track_ids,
        convert_xyxy_to_xywh(objects.boxes),
        flags,
        objects.labels + 1 if class_column == 8 else np.full(len(objects), -1),
    ]
    # Omit the column if all values are unknown, since CVAT would read -1 as occluded.
    if _has_only_occluded_flags(objects):
        columns.append(np.where(objects.occluded == UNKNOWN, -1, objects.occluded == 0))
    elif class_column == 10 or not np.isnan(objects.visibility).all():
        columns.append(np.nan_to_num(objects.visibility, nan=-1))
    if class_column == 10:
        columns.append(objects.labels + 1)
    return format_table(np.column_stack(columns))


def _write_sequence_metadata(
    video: Video, directory: Path, row_metadata: Mapping[str, object]
) -> None:
    name = " ".join(video.name.split())
    metadata = {"video": name, "labelledFrames": format_ranges(video.frame_ids), **row_metadata}
    (directory / METADATA_FILE_NAME).write_bytes(_format_ini(metadata))
    if video.width and video.height:  # CVAT rejects a seqinfo.ini that lacks any key.
        sequence_info = {
            "name": name,
            "imDir": "img1",
            "frameRate": max(round(video.fps or 30), 1),
            "seqLength": video.frame_ids.max(initial=0) + 1,
            "imWidth": video.width,
            "imHeight": video.height,
            "imExt": ".jpg",
        }
        (directory / "seqinfo.ini").write_bytes(_format_ini(sequence_info))


def _format_ini(values: Mapping[str, object]) -> bytes:
    lines = (f"{key}={value}\n" for key, value in values.items() if value)
    return ("[Sequence]\n" + "".join(lines)).encode()
