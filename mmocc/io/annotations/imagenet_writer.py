"""Write ImageNet VID's XML: a directory for each video, and a top-level file for each still."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmocc.io.annotations.imagenet_reader import VID_CLASS_BY_WORDNET_ID
from mmocc.io.annotations.serialization import assign_file_names, escape_xml, format_rows, is_still
from mmocc.structures import UNKNOWN, Labels, Objects, Video
from mmocc.utils.atomic import write_atomically
from mmocc.utils.progress import show_progress


def write_vid(labels: Labels, path: Path) -> None:
    """Write an XML file for each labeled frame.

    Args:
        labels: The data set.
        path: The output directory.
    """
    # Use WordNet ids only for the exact VID class list, so that a custom "car" stays "car".
    wordnet_ids = {name: id for id, name in VID_CLASS_BY_WORDNET_ID.items()}
    has_vid_classes = labels.classes == tuple(wordnet_ids)
    classes = [
        wordnet_ids[name] if has_vid_classes else escape_xml(name) for name in labels.classes
    ]
    with write_atomically(path) as temporary_path:
        temporary_path.mkdir()
        for video, name in show_progress(assign_file_names(labels), "Writing labels", unit="video"):
            is_still_image = is_still(video)
            directory = temporary_path if is_still_image else temporary_path / name
            directory.mkdir(exist_ok=True)
            boxes = list(
                _format_objects(video.objects, classes, write_track_ids=not is_still_image)
            )
            row_bounds = np.searchsorted(
                video.objects.frames, [video.frame_ids, video.frame_ids + 1]
            )
            for frame, start, stop in zip(
                video.frame_ids.tolist(), *row_bounds.tolist(), strict=True
            ):
                stem = name if is_still_image else f"{frame:06d}"
                _write_annotation(directory, video, stem, "".join(boxes[start:stop]))


def _write_annotation(directory: Path, video: Video, stem: str, boxes: str) -> None:
    size = f"<width>{video.width or 0}</width><height>{video.height or 0}</height>"
    (directory / f"{stem}.xml").write_text(
        f"<annotation>\n\t<folder>{escape_xml(video.name)}</folder>\n"
        f"\t<filename>{escape_xml(stem)}</filename>\n\t<size>{size}</size>\n{boxes}</annotation>\n",
        "utf-8",
    )


def _format_objects(
    objects: Objects, classes: list[str], *, write_track_ids: bool
) -> Iterator[str]:
    columns = (objects.labels, objects.track_ids, objects.occluded, objects.ignored)
    for box, label, track_id, level, ignored in zip(
        format_rows(objects.boxes), *map(np.ndarray.tolist, columns), strict=True
    ):
        x1, y1, x2, y2 = box.split(",")
        yield (
            "\t<object>"
            + (f"<trackid>{track_id}</trackid>" if write_track_ids else "")
            + f"<name>{classes[label]}</name><bndbox><xmax>{x2}</xmax><xmin>{x1}</xmin>"
            + f"<ymax>{y2}</ymax><ymin>{y1}</ymin></bndbox>"
            + ("" if level == UNKNOWN else f"<occluded>{min(level, 1)}</occluded>")
            + ("<difficult>1</difficult>" if ignored else "")
            + "</object>\n"
        )
