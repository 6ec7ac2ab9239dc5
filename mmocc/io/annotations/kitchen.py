"""The CMU Kitchen Occlusion layout: a directory for each object, and a box file for each image."""

from pathlib import Path

import numpy as np

from mmocc.io.annotations.box_formats import convert_xywh_to_xyxy, convert_xyxy_to_xywh
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.record_validation import build_objects
from mmocc.io.annotations.serialization import assign_file_names, format_table, sanitize_file_name
from mmocc.io.annotations.unique_names import make_video_names_unique
from mmocc.io.text_parsers import is_number, read_table, read_text
from mmocc.io.video.images import list_frames, read_image
from mmocc.structures import FloatArray, Labels, Objects, Video
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError

STATISTICS_FILE_NAME = "occlusion_statistics.txt"


def read_kitchen(source: Path, context: ReadContext) -> Labels:
    """Read test images from .bbox files, training images from masks, or negative images.

    Args:
        source: A file or a directory. The root of the data set selects single/test.
        context: Collects the problems and warnings.

    Returns:
        A still for each image. The classes are the directory names.
    """
    for name in ("single", "test"):
        source = source / name if (source / name).is_dir() else source
    source = source.absolute()
    files = (
        [source]
        if source.is_file()
        else _find_files(source, "*.bbox") or _find_files(source, "*_mask.png")
    )
    if not files:
        negatives = [
            _create_still(source / name, Objects.from_columns()) for name in list_frames(source)
        ]
        return Labels((), make_video_names_unique(negatives))
    classes = tuple(sorted({file.parent.name for file in files}))
    occluded_fractions = _read_occluded_fractions(files[0].parent.parent / STATISTICS_FILE_NAME)
    videos = []
    for file in files:
        is_box_file = file.suffix.lower() == ".bbox"
        stem = file.stem if is_box_file else file.stem.removesuffix("_mask")
        objects = build_objects(
            context.with_source(file),
            _read_box_file(file) if is_box_file else _read_mask_box(file),
            lambda row: f"box {row + 1}",
            frames=0,
            labels=classes.index(file.parent.name),
            visibility=1 - occluded_fractions.get(stem, np.nan),
        )
        # A test image may contain unlabeled objects of the other classes.
        complete_classes = frozenset([file.parent.name]) if is_box_file else None
        videos.append(_create_still(file.with_name(f"{stem}.jpg"), objects, complete_classes))
    return Labels(classes, make_video_names_unique(videos))


def _find_files(directory: Path, pattern: str) -> list[Path]:
    return sorted([*directory.glob(f"[!.]{pattern}"), *directory.glob(f"*/[!.]{pattern}")])


def _create_still(
    image_path: Path, objects: Objects, complete_classes: frozenset[str] | None = None
) -> Video:
    return Video(
        image_path.stem,
        width=None,
        height=None,
        frame_ids=np.zeros(1, np.int64),
        objects=objects,
        files=[str(image_path)],
        complete_classes=complete_classes,
    )


def _read_box_file(path: Path) -> FloatArray:
    boxes = read_table(path, range(4, 5))[0]
    boxes[:, :2] -= boxes[:, 2:] / 2  # The file stores the center.
    return convert_xywh_to_xyxy(boxes)


def _read_mask_box(path: Path) -> FloatArray:
    ys, xs = np.nonzero(read_image(path).max(2) > 127)
    if not len(xs):
        raise InputError(f"{path}: the mask is empty.")
    return np.array([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]], np.float64)


def _read_occluded_fractions(path: Path) -> dict[str, float]:
    fractions = {}
    for line_number, line in enumerate(read_text(path).splitlines() if path.is_file() else (), 1):
        if fields := line.rsplit(maxsplit=1):
            if not (len(fields) == 2 and is_number(fields[1]) and 0 <= float(fields[1]) <= 1):
                raise InputError(
                    f"{path}: line {line_number}: must be an image name and a fraction from 0 to 1."
                )
            fractions[Path(fields[0].strip()).stem] = float(fields[1])
    return fractions


def write_kitchen(labels: Labels, path: Path) -> None:
    """Write a .bbox file for each frame and class, without images.

    Args:
        labels: The data set. Empty frames and ignored regions are omitted.
        path: The output directory.
    """
    statistics_lines = []
    with write_atomically(path) as temporary_path:
        temporary_path.mkdir()
        for video, name in assign_file_names(labels):
            for frame in video.iterate_frames():
                stem = name if len(video.frame_ids) == 1 else f"{name}_{frame.index:06d}"
                objects = frame.objects[~frame.objects.ignored]
                for label in np.unique(objects.labels):
                    boxes = convert_xyxy_to_xywh(objects.boxes[objects.labels == label])
                    boxes[:, :2] += boxes[:, 2:] / 2
                    directory = temporary_path / sanitize_file_name(labels.classes[label])
                    directory.mkdir(exist_ok=True)
                    (directory / f"{stem}.bbox").write_text(format_table(boxes).replace(",", " "))
                if len(objects) == 1 and objects.visibility[0] >= 0:
                    statistics_lines.append(f"{stem}.jpg {1 - objects.visibility[0]:.6g}\n")
        if statistics_lines:
            (temporary_path / STATISTICS_FILE_NAME).write_text("".join(statistics_lines), "utf-8")
