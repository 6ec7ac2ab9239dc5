"""OTB: a file for each track, with a line of x, y, width, height for each frame."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from mmocc.io.annotations.box_formats import convert_xywh_to_xyxy, convert_xyxy_to_xywh
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.record_validation import build_objects
from mmocc.io.annotations.serialization import (
    create_sequence_directories,
    format_table,
    get_single_video,
)
from mmocc.io.annotations.unique_names import make_video_names_unique
from mmocc.io.text_parsers import read_table
from mmocc.io.video.media import find_sequence_media
from mmocc.structures import Labels, Objects, Video
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError

FILE_STEM = "groundtruth_rect"
START_FRAMES = {"David": 299}  # The only benchmark sequence whose labels do not start at frame 0


def read_otb(source: Path, context: ReadContext) -> Labels:
    """Read OTB labels.

    Args:
        source: A text file, a sequence directory, or a directory of sequences.
        context: Collects the problems and warnings.

    Returns:
        A video for each sequence, with the single class "object".
    """
    files = [source]
    if source.is_dir():
        patterns = (f"{FILE_STEM}*.txt", f"*/{FILE_STEM}*.txt", "[!.]*.txt")
        files = next(filter(None, (sorted(source.glob(pattern)) for pattern in patterns)), [])
    sequences = groupby(files, key=lambda file: file.parent if _has_standard_name(file) else file)
    videos = [_read_sequence(list(group), context) for _, group in sequences]
    return Labels((context.default_class_name or "object",), make_video_names_unique(videos))


def _has_standard_name(file: Path) -> bool:
    return file.name.startswith("groundtruth")


def _read_sequence(files: list[Path], context: ReadContext) -> Video:
    directory, is_sequence_directory = files[0].absolute().parent, _has_standard_name(files[0])
    name = directory.resolve().name if is_sequence_directory else files[0].stem
    media_path = find_sequence_media(
        directory,
        name,
        ["img"] if is_sequence_directory else [],
        is_sequence_directory=is_sequence_directory,
    )
    start_frame = START_FRAMES.get(name, 0) if (directory / "img/0770.jpg").exists() else 0
    objects = Objects.concatenate(
        [
            _read_track(file, track_id, start_frame, context.with_source(file))
            for track_id, file in enumerate(files, 1)
        ]
    )
    objects = objects[np.argsort(objects.frames, kind="stable")]
    return Video(name, None, None, np.unique(objects.frames), objects, media_path)


def _read_track(path: Path, track_id: int, start_frame: int, context: ReadContext) -> Objects:
    table, locate_row = read_table(path, range(4, 5))
    is_absent = np.isnan(table).all(1) | (table == 0).all(1)
    if is_absent.any():
        context.add_warning(f"{is_absent.sum():,} lines are all NaN or all 0: unlabeled frames.")
    return build_objects(
        context,
        convert_xywh_to_xyxy(table),
        locate_row,
        row_mask=~is_absent,
        frames=start_frame + np.arange(len(table)),
        track_ids=track_id,
    )


def write_otb(labels: Labels, path: Path) -> None:
    """Write OTB labels.

    Args:
        labels: The data set. Classes and ignored regions are omitted.
        path: A .txt file for a single track, or else a directory for one or more sequences.
    """
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".txt":
            tracks = list(_format_tracks(get_single_video(labels, path)))
            if len(tracks) != 1:
                raise InputError(
                    f"{path}: this file can store one track, not {len(tracks):,}. "
                    "Set `out` to a directory."
                )
            temporary_path.write_text(tracks[0])
            return
        for video, directory in create_sequence_directories(labels, temporary_path):
            tracks = list(_format_tracks(video))
            for track_number, text in enumerate(tracks, 1):
                suffix = f".{track_number:0{len(str(len(tracks)))}}" if len(tracks) > 1 else ""
                (directory / f"{FILE_STEM}{suffix}.txt").write_text(text)


def _format_tracks(video: Video) -> Iterator[str]:
    objects = video.objects[~video.objects.ignored]
    for track_id in np.unique(objects.track_ids):
        track = objects[objects.track_ids == track_id]
        if len(np.unique(track.frames)) < len(track):
            raise InputError(f"Video {video.name}: OTB needs track ids if a frame has two boxes.")
        rows = np.zeros((video.frame_ids[-1] + 1, 4))
        rows[track.frames] = convert_xyxy_to_xywh(track.boxes)
        yield format_table(rows)
