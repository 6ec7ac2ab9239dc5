"""KITTI tracking: frame, id, type, truncated, occluded, alpha, x1, y1, x2, y2, 3-D box, [score]."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmocc.io.annotations.frame_ranges import infer_labeled_frames
from mmocc.io.annotations.ignored_regions import (
    ALL_CLASSES,
    collapse_ignored_regions,
    expand_ignored_regions,
)
from mmocc.io.annotations.label_transforms import map_objects, merge_labels
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.record_validation import build_objects, validate_frame_numbers
from mmocc.io.annotations.serialization import (
    assign_file_names,
    format_rows,
    get_occluded_flags,
    get_single_video,
)
from mmocc.io.text_parsers import NameIndex, read_table
from mmocc.io.video.media import find_sequence_media
from mmocc.structures import UNKNOWN, Labels, Objects, Video
from mmocc.utils.atomic import write_atomically

DONT_CARE = "DontCare"
UNKNOWN_LEVEL = 3  # The other occlusion levels are 0 (visible), 1 (partly) and 2 (largely).
MISSING_3D_BOX = "-1 -1 -1 -1000 -1000 -1000 -10"


def read_kitti(source: Path, context: ReadContext) -> Labels:
    """Read KITTI tracking labels.

    Args:
        source: A sequence's text file, or a directory of such files.
        context: Collects the problems and warnings.

    Returns:
        A video for each file. DontCare boxes are ignored regions of every class.
    """
    directory = source / "label_02" if (source / "label_02").is_dir() else source
    files = sorted(directory.glob("[!.]*.txt")) if source.is_dir() else [source]
    labels = merge_labels([_read_sequence(file, context.with_source(file)) for file in files])
    return map_objects(labels, lambda objects: expand_ignored_regions(objects, len(labels.classes)))


def _read_sequence(path: Path, context: ReadContext) -> Labels:
    type_indices = NameIndex({DONT_CARE: 0})
    table, locate_row = read_table(
        path,
        range(17, 19),
        converters={2: lambda name: 0 if name.lower() == DONT_CARE.lower() else type_indices[name]},
    )
    classes = tuple(sorted(type_indices.keys() - {DONT_CARE}))
    lookup = [ALL_CLASSES if name == DONT_CARE else classes.index(name) for name in type_indices]
    labels = np.array(lookup)[table[:, 2].astype(np.int64)]
    has_valid_frame = validate_frame_numbers(context, table[:, 0], locate_row)
    frames, levels = np.where(has_valid_frame, table[:, 0], 0).astype(np.int64), table[:, 4]
    has_valid_level = context.reject_rows(
        ~np.isin(levels, (-1, 0, 1, 2, UNKNOWN_LEVEL)),
        locate_row,
        "the occlusion level must be 0, 1, 2 or 3.",
    )
    objects = build_objects(
        context,
        table[:, 6:10],
        locate_row,
        row_mask=has_valid_frame & has_valid_level,
        frames=frames,
        labels=labels,
        track_ids=table[:, 1],
        occluded=np.where(levels == UNKNOWN_LEVEL, UNKNOWN, levels),
        ignored=labels == ALL_CLASSES,
        scores=np.nan_to_num(table[:, 17]) if table.shape[1] == 18 else None,
    )
    image_directories = [f"../image_02/{path.stem}", path.stem]
    media_path = find_sequence_media(
        path.absolute().parent, path.stem, image_directories, is_sequence_directory=False
    )
    frame_ids = infer_labeled_frames(context, frames[has_valid_frame])
    return Labels(classes, (Video(path.stem, None, None, frame_ids, objects, media_path),))


def write_kitti(labels: Labels, path: Path) -> None:
    """Write KITTI tracking labels, with placeholders for the 3-D fields.

    Args:
        labels: The data set.
        path: A .txt file for a single video, or else a directory with a file for each video.
    """
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".txt":
            files = [(get_single_video(labels, path), temporary_path)]
        else:
            temporary_path.mkdir()
            files = [
                (video, temporary_path / f"{name}.txt") for video, name in assign_file_names(labels)
            ]
        for video, file in files:
            file.write_text("".join(_format_lines(video.objects, labels.classes)), "utf-8")


def _format_lines(objects: Objects, classes: tuple[str, ...]) -> Iterator[str]:
    objects = collapse_ignored_regions(objects, len(classes))
    names = ["_".join(name.replace(",", " ").replace(";", " ").split()) for name in classes]
    default_levels = np.where(
        np.isnan(objects.visibility), UNKNOWN_LEVEL, get_occluded_flags(objects)
    )
    levels = np.where(objects.occluded == UNKNOWN, default_levels, np.minimum(objects.occluded, 2))
    scores = [""] * len(objects) if objects.scores is None else format_rows(objects.scores[:, None])
    columns = (objects.frames, objects.track_ids, objects.labels, objects.ignored, levels)
    for box, score, frame, track_id, label, ignored, level in zip(
        format_rows(objects.boxes), scores, *map(np.ndarray.tolist, columns), strict=True
    ):
        fields = f"-1 {DONT_CARE} -1 -1" if ignored else f"{track_id} {names[label]} 0 {level}"
        yield (
            f"{frame} {fields} -10 {box.replace(',', ' ')} {MISSING_3D_BOX} {score}".strip() + "\n"
        )
