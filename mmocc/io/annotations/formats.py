"""Read and write labels in any supported format."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mmocc.io.annotations.archive import (
    LABEL_SUFFIXES,
    create_zip_archive,
    extract_label_files,
    is_zip,
)
from mmocc.io.annotations.coco_reader import read_coco
from mmocc.io.annotations.coco_writer import write_coco, write_coco_vid, write_tao
from mmocc.io.annotations.cvat_reader import read_cvat
from mmocc.io.annotations.cvat_writer import write_cvat
from mmocc.io.annotations.format_detection import detect_format, find_single_file
from mmocc.io.annotations.imagenet_reader import read_vid
from mmocc.io.annotations.imagenet_writer import write_vid
from mmocc.io.annotations.kitchen import read_kitchen, write_kitchen
from mmocc.io.annotations.kitti import read_kitti, write_kitti
from mmocc.io.annotations.mot_reader import (
    METADATA_FILE_NAME,
    find_mot_files,
    get_sidecar_path,
    read_mot,
)
from mmocc.io.annotations.mot_writer import write_mot
from mmocc.io.annotations.otb import read_otb, write_otb
from mmocc.io.annotations.read_context import ReadContext, raise_first_problem
from mmocc.io.video.media import attach_media, fill_frame_size
from mmocc.structures import Labels, Video
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")

MAX_LOGGED_WARNINGS = 10


@dataclass(frozen=True)
class LabelFormat:
    """The reader and the writer of one annotation format."""

    read: Callable[[Path, ReadContext], Labels]
    write: Callable[[Labels, Path], None]
    default_file_name: str | None = None  # Only for formats that are always a single file


FORMATS = {
    "coco-vid": LabelFormat(read_coco, write_coco_vid, "annotations.json"),
    "coco": LabelFormat(read_coco, write_coco, "annotations.json"),
    "tao": LabelFormat(read_coco, write_tao, "annotations.json"),
    "cvat": LabelFormat(read_cvat, write_cvat, "annotations.xml"),
    "mot": LabelFormat(read_mot, write_mot),
    "vid": LabelFormat(read_vid, write_vid),
    "kitti": LabelFormat(read_kitti, write_kitti),
    "otb": LabelFormat(read_otb, write_otb),
    "kitchen": LabelFormat(read_kitchen, write_kitchen),
}


def read_labels(
    path: str | Path,
    format: str | None = None,
    video: str | Path | None = None,
    *,
    fill_gaps: bool = False,
) -> Labels:
    """Read labels, or raise InputError for the first invalid record.

    Args:
        path: A file, a zip or a sequence directory.
        format: A key of FORMATS. Detected if None.
        video: A video file, an image directory or a directory of videos. It overrides the media
            paths in the labels.
        fill_gaps: Whether to label a CVAT track as hidden where it goes outside and returns.

    Returns:
        The data set, with x1, y1, x2, y2 boxes in pixels and 0-based frames.
    """
    return read_labels_in_context(ReadContext(Path(path), fill_gaps), format, video)[0]


def read_labels_in_context(
    context: ReadContext, format: str | None = None, video: str | Path | None = None
) -> tuple[Labels, str]:
    """Read labels as `read_labels` does, with the source and the options of a context.

    Args:
        context: Names the source, and collects the problems and warnings.
        format: As in `read_labels`.
        video: As in `read_labels`.

    Returns:
        The data set, and its format.
    """
    labels, format = _read_source(context, format, video)
    raise_first_problem(context.problems)
    for warning in context.warnings[:MAX_LOGGED_WARNINGS]:
        logger.info(warning)
    if (omitted_count := len(context.warnings) - MAX_LOGGED_WARNINGS) > 0:
        logger.info(f"{omitted_count:,} more warnings: `check()` lists them.")
    return labels, format


def read_valid_labels(
    context: ReadContext, format: str | None = None, video: str | Path | None = None
) -> Labels:
    """Read labels, skipping the invalid records.

    Args:
        context: Names the source, and collects the problems and warnings.
        format: As in `read_labels`.
        video: As in `read_labels`.

    Returns:
        The valid records.
    """
    return _read_source(context, format, video)[0]


def _read_source(
    context: ReadContext, format: str | None, video: str | Path | None
) -> tuple[Labels, str]:
    source = context.source
    if not source.exists():
        raise InputError(f"{source}: no such file or directory.")
    labels, format = (_read_zip if is_zip(source) else _read_path)(context, format)
    if not (context.problems or any(len(sequence.frame_ids) for sequence in labels.videos)):
        raise InputError(f"{source}: contains no labeled frames.")
    if video is not None:
        labels = attach_media(labels, Path(video), rename=FORMATS[format].read is not read_coco)
    videos = (_try_fill_frame_size(sequence, context) for sequence in labels.videos)
    return Labels(labels.classes, tuple(videos)), format


def write_labels(labels: Labels, path: str | Path, format: str = "coco-vid") -> None:
    """Write labels atomically.

    Args:
        labels: The data set.
        path: The output file or directory. With the extension .zip, an archive of it is written.
        format: A key of FORMATS.
    """
    label_format, path = _get_format(format), Path(path)
    if path.suffix.lower() != ".zip":
        return label_format.write(labels, path)
    if label_format.read is read_coco:
        raise InputError(f"{path}: {format} stores relative video paths, so it cannot be zipped.")
    with create_zip_archive(path) as directory:
        if format == "mot":
            write_mot(labels, directory, for_cvat=True)
        else:
            label_format.write(labels, directory / (label_format.default_file_name or ""))


def find_label_files(*sources: str | Path) -> Iterator[Path]:
    """Yield the files that reading `sources` may open, excluding images and videos."""
    for source in map(Path, sources):
        format = None
        if source.is_dir():
            with suppress(InputError):
                format, source = detect_format(source)
        if files := find_mot_files(source):  # Also any single file.
            for file in files:
                yield from (
                    file,
                    get_sidecar_path(file),
                    file.with_name("labels.txt"),
                    file.parent.parent / "seqinfo.ini",
                    file.parent.parent / METADATA_FILE_NAME,
                )
        else:
            suffixes = {None: LABEL_SUFFIXES, "vid": (".xml",)}.get(
                format, (".txt", ".ini", ".bbox")
            )
            yield from (file for file in source.rglob("*") if file.suffix.lower() in suffixes)


def _get_format(name: str) -> LabelFormat:
    if name not in FORMATS:
        raise InputError(f"{name!r} is not a label format. Choose from {', '.join(FORMATS)}.")
    return FORMATS[name]


def _read_path(context: ReadContext, format: str | None) -> tuple[Labels, str]:
    source = context.source
    if format is None:
        format, source = detect_format(source)
        if format not in FORMATS:
            raise InputError(f"{source}: contains detections, not labels.")
    label_format = _get_format(format)
    if label_format.default_file_name and source.is_dir():
        source = find_single_file(source, Path(label_format.default_file_name).suffix)
    return label_format.read(source, context.with_source(source)), format


def _read_zip(context: ReadContext, format: str | None) -> tuple[Labels, str]:
    source = context.source
    with extract_label_files(source) as directory:

        def rebase_path(path: str | Path) -> str:
            """Return the path that a file would have if the zip were extracted next to itself."""
            return str(path).replace(str(directory), str(source.absolute().parent), 1)

        try:
            labels, format = _read_path(context.with_source(directory), format)
        except InputError as error:
            raise InputError(str(error).replace(str(directory), str(source))) from None
        for messages in (context.problems, context.warnings):
            messages[:] = [message.replace(str(directory), str(source)) for message in messages]
        videos = (
            replace(
                video,
                path=video.path and Path(rebase_path(video.path)),
                files=video.files and list(map(rebase_path, video.files)),
            )
            for video in labels.videos
        )
        return Labels(labels.classes, tuple(videos)), format


def _try_fill_frame_size(video: Video, context: ReadContext) -> Video:
    try:
        return fill_frame_size(video)
    except InputError as error:
        context.problems.append(str(error))
        return video
