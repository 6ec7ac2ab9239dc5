"""Read MOTChallenge text files, and the dialect that CVAT exports.

A row is frame, id, x, y, width, height, then optionally a flag or score, a class and a visibility.
"""

import configparser
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from mmocc.io.annotations.box_formats import convert_xywh_to_xyxy
from mmocc.io.annotations.frame_ranges import infer_labeled_frames, parse_ranges
from mmocc.io.annotations.label_transforms import merge_labels
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.record_validation import build_objects, validate_frame_numbers
from mmocc.io.annotations.unscored_boxes import build_unscored_boxes
from mmocc.io.text_parsers import (
    MAX_FRAMES,
    RowLocator,
    decode_json,
    is_number,
    read_table,
    read_text,
)
from mmocc.io.video.media import find_sequence_media
from mmocc.structures import UNKNOWN, BoolArray, FloatArray, IntArray, Labels, Video
from mmocc.utils.errors import InputError, wrap_errors

METADATA_FILE_NAME = "mmocc.ini"  # Stores what a round trip needs beyond the rows.
# People on vehicles, static people, distractors, reflections and crowds.
IGNORED_CLASS_IDS = (2, 7, 8, 12, 13)
# Vehicles and occluders. As ignored regions they would mask false positives at occlusions.
DROPPED_CLASS_IDS = (3, 4, 5, 6, 9, 10, 11)
MOT_CLASS_IDS = (-1, 1, *IGNORED_CLASS_IDS, *DROPPED_CLASS_IDS)  # -1 and 1 are pedestrians.
# TrackEval removes a prediction that matches one of these classes.
DISTRACTOR_CLASS_IDS = (2, 7, 8, 12)
MOT20_DISTRACTOR_CLASS_IDS = (*DISTRACTOR_CLASS_IDS, 6)
_NUMERIC_KEYS = ("seqlength", "imwidth", "imheight", "framerate")


def find_mot_files(source: Path) -> list[Path]:
    """Return `source` if it is a file, or else the gt.txt of the one or more sequences in it."""
    if source.is_file():
        return [source]
    patterns = ("gt/gt.txt", "gt.txt", "*/gt/gt.txt", "*/gt.txt")
    return next(filter(None, (sorted(source.glob(pattern)) for pattern in patterns)), [])


def read_mot(source: Path, context: ReadContext) -> Labels:
    """Read MOT labels or results.

    Args:
        source: A text file, a sequence directory, or a directory of either.
        context: Collects the problems and warnings.

    Returns:
        A video for each text file, with 0-based frames.
    """
    files = find_mot_files(source) or [
        file for file in sorted(source.glob("*.txt")) if file.name != "labels.txt"
    ]
    return merge_labels([_read_sequence(file, context.with_source(file)) for file in files])


def _read_sequence(path: Path, context: ReadContext) -> Labels:
    directory = path.absolute().parent
    is_nested = directory.name in ("gt", "det")
    is_sequence_directory = is_nested or path.stem in ("gt", "det")
    directory = directory.parent if is_nested else directory
    sequence_metadata = (
        _read_ini(directory / "seqinfo.ini") | _read_ini(directory / METADATA_FILE_NAME)
        if is_sequence_directory
        else {}
    )
    sidecar = _read_ini(get_sidecar_path(path))
    metadata = sequence_metadata | sidecar
    name = metadata.get("video") or (
        directory.resolve().name if is_sequence_directory else path.stem
    )
    frame_count, width, height, fps = (float(metadata.get(key) or 0) for key in _NUMERIC_KEYS)

    table, locate_row = read_table(path, range(6, 11))
    rows = np.pad(table, ((0, 0), (0, 10 - table.shape[1])), constant_values=np.nan)
    classes = _read_classes(path, metadata, "classes" not in sidecar, has_rows=len(rows) > 0)
    if metadata.get("classcolumn") == "10" and table.shape[1] == 10:
        rows[:, 7] = rows[:, 9]
    has_valid_frame = validate_frame_numbers(context, rows[:, 0], locate_row, first_frame=1)
    frames = np.where(has_valid_frame, rows[:, 0] - 1, 0).astype(np.int64)
    flags, class_ids, visibility = rows[:, 6], np.nan_to_num(rows[:, 7], nan=-1), rows[:, 8]
    if table.shape[1] == 10 and classes is None and _are_world_coordinates(class_ids, visibility):
        class_ids, visibility = np.full(len(rows), -1.0), np.full(len(rows), np.nan)
    has_scores = (
        metadata.get("scores") == "true" or not np.isin(np.nan_to_num(flags), (-1, 0, 1)).all()
    )
    if context.is_results and not has_scores and path.stem != "gt" and "scores" not in metadata:
        # In a tracker's output 0 is a score, not the flag of an ignored region. -1 is no score.
        has_scores, flags = True, np.abs(flags)
    ignored = (flags == 0) & (not has_scores)
    occluded = np.full(len(rows), UNKNOWN)
    labels: IntArray = np.zeros(len(rows), np.int64)
    boxes, unscored_boxes = convert_xywh_to_xyxy(rows[:, 2:6]), None
    if classes is None:
        has_valid_class = _select_person_rows(class_ids, locate_row, context)
        ignored |= np.isin(class_ids, IGNORED_CLASS_IDS)
        is_mot20 = any(text.startswith("MOT20") for text in (name, metadata.get("name", "")))
        distractor_ids = MOT20_DISTRACTOR_CLASS_IDS if is_mot20 else DISTRACTOR_CLASS_IDS
        unscored_boxes = build_unscored_boxes(
            boxes, frames, has_valid_class & ~ignored, np.isin(class_ids, distractor_ids)
        )
    else:
        labels, has_valid_class = _convert_class_ids(class_ids, len(classes), locate_row, context)
        is_known = visibility >= 0
        if np.isin(visibility[is_known], (0, 1)).all() and metadata.get("visibility") != "fraction":
            occluded, visibility = np.where(is_known, visibility == 0, UNKNOWN), np.array(np.nan)
    objects = build_objects(
        context,
        boxes,
        locate_row,
        row_mask=has_valid_frame & has_valid_class,
        frames=frames,
        labels=labels,
        track_ids=rows[:, 1],
        visibility=visibility,
        occluded=occluded,
        ignored=ignored,
        scores=np.nan_to_num(flags, nan=1) if has_scores else None,
    )
    frame_ids = (
        np.union1d(parse_ranges(metadata["labelledframes"], directory), frames[has_valid_frame])
        if "labelledframes" in metadata
        else infer_labeled_frames(context, frames[has_valid_frame], int(frame_count))
    )
    if frame_count >= 1:
        context.reject_rows(
            frames >= int(frame_count),
            locate_row,
            f"seqinfo.ini declares only {int(frame_count)} frames.",
        )
    image_directories = [metadata.get("imdir", "img1")] if is_sequence_directory else []
    media_path = find_sequence_media(
        directory, name, image_directories, is_sequence_directory=is_sequence_directory
    )
    video = Video(
        name,
        int(width) or None,
        int(height) or None,
        frame_ids,
        objects,
        media_path,
        fps=fps or None,
        unscored_boxes=unscored_boxes,
    )
    return Labels(classes or (context.default_class_name or "person",), (video,))


def _read_classes(
    path: Path, metadata: Mapping[str, str], use_labels_txt: bool, *, has_rows: bool
) -> tuple[str, ...] | None:
    """Return the class names for the text file `path`, or None for MOTChallenge's classes."""
    labels_path, classes = path.with_name("labels.txt"), None
    if use_labels_txt and labels_path.is_file():
        classes = tuple(filter(None, map(str.strip, read_text(labels_path).splitlines())))
    if classes == () and has_rows:
        raise InputError(f"{labels_path}: is empty. List a class on each line, or remove the file.")
    if "classes" in metadata:
        decoder = msgspec.json.Decoder(tuple[str, ...])
        exact_names = decode_json(metadata["classes"].encode(), decoder, f"{path}: its .ini file")
        # An edited labels.txt takes precedence.
        if classes in (None, tuple(map(format_class_name, exact_names))):
            return exact_names
    return classes


def _are_world_coordinates(x: FloatArray, y: FloatArray) -> bool:
    """MOT15 stores a position in meters in the class and visibility columns."""
    return not np.isin(x, MOT_CLASS_IDS).all() or bool((np.abs(y) > 1).any())


def _select_person_rows(
    class_ids: FloatArray, locate_row: RowLocator, context: ReadContext
) -> BoolArray:
    is_valid = context.reject_rows(
        ~np.isin(class_ids, MOT_CLASS_IDS),
        locate_row,
        "the class is not a MOTChallenge class. List the classes in a labels.txt next to the file.",
    )
    is_dropped = np.isin(class_ids, DROPPED_CLASS_IDS)
    if is_dropped.any():
        context.add_warning(f"dropped {is_dropped.sum():,} boxes of vehicles and occluders.")
    return is_valid & ~is_dropped


def _convert_class_ids(
    class_ids: FloatArray, class_count: int, locate_row: RowLocator, context: ReadContext
) -> tuple[IntArray, BoolArray]:
    """Return the 0-based class indices, and the mask of the valid rows."""
    class_ids = np.where((class_ids == -1) & (class_count == 1), 1, class_ids)
    is_valid = context.reject_rows(
        ~np.isin(class_ids, np.arange(class_count) + 1),
        locate_row,
        f"the class must be a line number of labels.txt, 1 to {class_count}.",
    )
    return np.where(is_valid, class_ids - 1, 0).astype(np.int64), is_valid


def get_sidecar_path(path: Path) -> Path:
    """Return the path of the metadata that applies only to the MOT text file `path`."""
    return path.with_name(f"{path.name}.{METADATA_FILE_NAME}")


def format_class_name(name: str) -> str:
    """Return `name` as one non-empty line of labels.txt."""
    return " ".join(name.splitlines()).strip() or "_"


def _read_ini(path: Path) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with wrap_errors(path, "is not a valid INI file", (configparser.Error,)):
        parser.read_file(read_text(path).splitlines() if path.is_file() else (), path.name)
    values = {key: value for section in parser.values() for key, value in section.items()}
    for key in _NUMERIC_KEYS:
        if (value := values.get(key)) and not (
            is_number(value) and 0 <= float(value) <= MAX_FRAMES
        ):
            raise InputError(f"{path}: {key} must be a number from 0 to {MAX_FRAMES:,}.")
    return values
