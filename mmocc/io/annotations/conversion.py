"""Read labels or detections of any format, and write them in the format that a path selects."""

import logging
from itertools import chain
from pathlib import Path

from mmocc.io.annotations.archive import is_zip
from mmocc.io.annotations.coco_results import read_coco_results, write_coco_results
from mmocc.io.annotations.format_detection import detect_format
from mmocc.io.annotations.formats import FORMATS, read_labels, write_labels
from mmocc.io.annotations.label_counts import count_labels
from mmocc.io.annotations.mot_reader import get_sidecar_path
from mmocc.io.annotations.mot_writer import (
    ensure_track_ids,
    needs_sidecar,
    write_mot_rows,
    write_mot_sidecar,
)
from mmocc.io.annotations.results_conversion import (
    align_with_labels,
    convert_labels_to_results,
    convert_results_to_labels,
)
from mmocc.io.detections_file import DETECTIONS_SUFFIXES, read_detections, write_detections
from mmocc.io.output_guard import Outputs
from mmocc.io.video.media import attach_media, fill_frame_size
from mmocc.structures import Labels
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")

# The extensions of each format as a file. An extension defaults to the first format that lists it.
FORMAT_SUFFIXES = {
    **dict.fromkeys(("coco-vid", "coco", "tao", "coco-results"), (".json",)),
    "jsonl": DETECTIONS_SUFFIXES,
    "cvat": (".xml", ".zip"),
    **dict.fromkeys(("mot", "kitti", "otb"), (".txt", ".zip")),
    **dict.fromkeys(("vid", "kitchen"), (".zip",)),
}


def read_annotations(
    source: Path,
    format: str | None = None,
    *,
    video: Path | None = None,
    labels: Path | None = None,
    fill_gaps: bool = False,
) -> Labels:
    """Read labels, or detections as labels with scores.

    Args:
        source: A file, a zip archive or a sequence directory.
        format: A key of FORMAT_SUFFIXES. None detects it.
        video: The video, image directory or directory of videos that the boxes belong to.
        labels: For detections, the labels that give their ids, frame sizes and media paths.
        fill_gaps: Label a CVAT track as hidden wherever it goes outside and returns.

    Returns:
        The boxes of every video in `source`.
    """
    is_plain_file = source.is_file() and not is_zip(source)
    detected_format = format or (detect_format(source)[0] if is_plain_file else None)
    if detected_format == "jsonl":
        content = convert_results_to_labels(read_detections(source))
    elif detected_format == "coco-results":
        content = read_coco_results(source, labels)
    elif labels is None:
        return read_labels(source, format, video, fill_gaps=fill_gaps)
    else:
        content = read_labels(source, format, fill_gaps=fill_gaps)
    if labels is not None:
        content = align_with_labels(content, read_labels(labels), labels)
    if video is not None:
        content = attach_media(content, video, rename=False)
    return Labels(content.classes, tuple(map(fill_frame_size, content.videos)))


def select_output_format(out: Path, format: str | None = None) -> str:
    """Return `format`, or else the format of the extension of `out`: coco-vid if it has none."""
    if out.name.lower() == "labels.txt":
        raise InputError(f"{out}: this name sets the classes of the MOT files in its directory.")
    if format is not None and format not in FORMAT_SUFFIXES:
        raise InputError(f"{format!r} is not a format. Choose from {', '.join(FORMAT_SUFFIXES)}.")
    suffix = out.suffix.lower()
    format = format or next(
        (name for name in FORMAT_SUFFIXES if suffix in FORMAT_SUFFIXES[name]), None
    )
    if format is None and suffix:
        supported = ", ".join(dict.fromkeys(chain(*FORMAT_SUFFIXES.values())))
        raise InputError(f"{out}: no format has the extension {suffix}. Use one of {supported}.")
    return format or "coco-vid"


def check_annotations_output(outputs: Outputs, out: Path, format: str) -> None:
    """Raise InputError unless the annotations may be written.

    Args:
        outputs: The command's outputs.
        out: The file or directory.
        format: A key of FORMAT_SUFFIXES.
    """
    is_single_file = format not in FORMATS or FORMATS[format].default_file_name is not None
    if is_single_file or out.suffix.lower() in FORMAT_SUFFIXES[format]:
        outputs.check_file(out, FORMAT_SUFFIXES[format])
    else:
        outputs.check_directory(out)


def write_annotations(
    outputs: Outputs, content: Labels, out: Path, format: str, labels: Path | None = None
) -> None:
    """Write labels or detections atomically, and log what was written.

    Args:
        outputs: The command's outputs, which have checked `out`.
        content: The boxes.
        out: The file, zip archive or directory.
        format: A key of FORMAT_SUFFIXES.
        labels: For coco-results, the COCO file that gives the image and category ids.
    """
    if format in ("jsonl", "coco-results"):  # These formats cannot hold ignored regions.
        content = convert_results_to_labels(convert_labels_to_results(content))
    elif format == "mot" and out.name != "det.txt" and out.suffix.lower() != ".zip":
        content = ensure_track_ids(content)
    is_mot_file = format == "mot" and out.suffix.lower() == ".txt"
    sidecar_path = get_sidecar_path(out) if is_mot_file and needs_sidecar(content, out) else None
    outputs.check_file(sidecar_path, [".ini"])
    with outputs.stage(out) as temporary_path:
        if is_mot_file:
            write_mot_rows(content, temporary_path)
        elif format == "jsonl":
            write_detections(convert_labels_to_results(content), temporary_path)
        elif format == "coco-results":
            write_coco_results(content, temporary_path, labels)
        else:
            write_labels(content, temporary_path, format)
    logger.info(f"Wrote {outputs.get_written_path(out)}: {count_labels(content).format_summary()}.")
    if sidecar_path is not None:
        with outputs.stage(sidecar_path) as temporary_path:
            write_mot_sidecar(content, temporary_path)
        logger.info(f"Wrote {sidecar_path}: the class names of {out.name}.")
