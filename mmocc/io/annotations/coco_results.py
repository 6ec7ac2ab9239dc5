"""COCO results: a list of scored boxes that use the image and category ids of a label file."""

import logging
from collections import defaultdict
from itertools import count
from pathlib import Path

import msgspec
import numpy as np

from mmocc.io.annotations.box_formats import DECIMALS, convert_xyxy_to_xywh
from mmocc.io.annotations.coco_reader import build_labels
from mmocc.io.annotations.coco_records import (
    Annotation,
    Category,
    CocoFile,
    Id,
    ImageRecord,
    read_coco_file,
)
from mmocc.io.annotations.read_context import ReadContext, raise_first_problem
from mmocc.io.annotations.results_conversion import convert_labels_to_results
from mmocc.io.annotations.serialization import write_file
from mmocc.io.text_parsers import decode_json, read_bytes
from mmocc.structures import UNKNOWN, Labels
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")


class _ResultRecord(Annotation, kw_only=True):
    # mmocc adds these fields, so that its results can be read without the label file.
    video: str | None = None
    frame: int | None = None
    label: str | None = None


def read_coco_results(
    path: Path, labels_path: Path | None, *, prefer_names: bool = False
) -> Labels:
    """Read COCO results, or raise InputError for the first invalid record.

    Args:
        path: The results file.
        labels_path: The COCO or COCO-VID file that defines the ids. Optional if mmocc wrote `path`.
        prefer_names: Whether to ignore `labels_path` if mmocc wrote `path`, whose ids may differ.

    Returns:
        The detections as labels with scores.
    """
    decoder = msgspec.json.Decoder(list[_ResultRecord], strict=False)
    records = decode_json(read_bytes(path), decoder, path)
    has_names = records and all(None not in (box.video, box.frame, box.label) for box in records)
    if labels_path is not None and not (prefer_names and has_names):
        coco = read_coco_file(labels_path)
    elif has_names:
        categories = {box.category_id: box.label or "" for box in records}
        images = {box.image_id: ImageRecord(box.image_id, box.video, box.frame) for box in records}
        coco = CocoFile(
            categories=[*map(Category, categories, categories.values())], images=[*images.values()]
        )
    else:
        raise InputError(
            f"{path}: COCO results contain only ids. The labels must be the COCO file that defines "
            "them."
            if prefer_names
            else f"{path}: COCO results contain only ids. Pass their file as `labels`."
        )
    coco.annotations = [*records]
    context = ReadContext(path)
    detections = build_labels(coco, labels_path or path, context)[0]
    raise_first_problem(context.problems)
    return detections


def write_coco_results(detections: Labels, path: Path, labels_path: Path | None) -> None:
    """Write COCO results.

    Args:
        detections: Labels with scores.
        path: The output file.
        labels_path: The file that defines the ids. Boxes of other frames or classes are dropped.
            If None, frames and classes are numbered from 1.
    """
    if labels_path is not None:
        images, category_ids = _read_ids(labels_path)
    else:
        logger.info("Images and categories are numbered from 1. `labels` takes a COCO file's ids.")
        images = {key: ImageRecord(id) for id, key in enumerate(_list_frame_keys(detections), 1)}
        category_ids = dict(zip(detections.classes, count(1)))
    global_ids: defaultdict[tuple[str, int], int] = defaultdict(count(1).__next__)
    records = []
    for video in convert_labels_to_results(detections).videos:
        table = video.detections
        assert table.visibility is not None and table.track_ids is not None
        columns = (
            video.frames,
            table.labels,
            table.track_ids,
            convert_xyxy_to_xywh(table.boxes),
            table.scores,
            table.visibility.round(DECIMALS),
        )
        for frame, label, track_id, box, score, visibility in zip(
            *map(np.ndarray.tolist, columns), strict=True
        ):
            image, class_name = images.get((video.name, frame)), detections.classes[label]
            if image is None or class_name not in category_ids:
                continue
            # TAO's evaluation needs track ids that are unique across videos.
            global_id = (
                track_id if len(detections.videos) == 1 else global_ids[video.name, track_id]
            )
            records.append(
                _ResultRecord(
                    image_id=image.id,
                    video_id=image.video_id,
                    category_id=category_ids[class_name],
                    track_id=None if track_id == UNKNOWN else global_id,
                    bbox=box,
                    score=score,
                    visibility=visibility if visibility >= 0 else None,
                    video=video.name,
                    frame=frame,
                    label=class_name,
                )
            )
    box_count = sum((~video.objects.ignored).sum() for video in detections.videos)
    if dropped_count := box_count - len(records):
        logger.info(f"Dropped {dropped_count:,} boxes of frames or classes not in {labels_path}.")
    write_file(path, msgspec.json.encode(records))


def _list_frame_keys(labels: Labels) -> list[tuple[str, int]]:
    return [(video.name, frame) for video in labels.videos for frame in video.frame_ids.tolist()]


def _read_ids(path: Path) -> tuple[dict[tuple[str, int], ImageRecord], dict[str, Id]]:
    """Return the image record of each (video name, frame), and the category id of each class."""
    labels, images, class_indices = build_labels(read_coco_file(path), path, ReadContext(path))
    category_ids = {labels.classes[index]: id for id, index in class_indices.items()}
    return dict(zip(_list_frame_keys(labels), images, strict=True)), category_ids
