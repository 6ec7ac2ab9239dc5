"""Write COCO-VID, mmocc's native label format, and its variants: plain COCO and TAO."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from mmocc.io.annotations.box_formats import DECIMALS, convert_xyxy_to_xywh
from mmocc.io.annotations.coco_records import (
    Annotation,
    Category,
    CocoFile,
    ImageRecord,
    Track,
    VideoRecord,
)
from mmocc.io.annotations.ignored_regions import ALL_CLASSES, collapse_ignored_regions
from mmocc.io.annotations.serialization import fill_missing_track_ids, write_file
from mmocc.io.annotations.unscored_boxes import encode_unscored_boxes
from mmocc.io.video.media import get_frame_files
from mmocc.structures import UNKNOWN, BoolArray, Labels, Objects


def write_coco_vid(labels: Labels, path: str | Path) -> None:
    """Write `labels` to the JSON file `path`, with media paths relative to its directory."""
    write_file(path, msgspec.json.encode(_build_coco_file(labels, Path(path))))


def write_coco(labels: Labels, path: Path) -> None:
    """Write plain COCO, with each labeled frame as a still image.

    Args:
        labels: The data set. A frame without an image file is named VIDEO/FRAME.jpg.
        path: The output file.
    """
    coco = _build_coco_file(labels, path)
    videos = {video.id: video for video in coco.videos or ()}
    still_ids = {id for id, video in enumerate(labels.videos, 1) if video.frame_ids.tolist() == [0]}
    for image in coco.images:
        video = videos[image.video_id or 0]
        image.file_name = image.file_name or f"{video.name}/{image.frame_id:06d}.jpg"
        if video.id in still_ids and video.name != Path(image.file_name).stem:
            image.name = video.name
        image.neg_category_ids = video.neg_category_ids
        image.not_exhaustive_category_ids = video.not_exhaustive_category_ids
        image.video_id = image.frame_id = image.unscored_boxes = None
    coco.videos = None
    write_file(path, msgspec.json.encode(coco))


def write_tao(labels: Labels, path: Path) -> None:
    """Write TAO-Amodal.

    Args:
        labels: The data set. Track ids are offset to be unique across videos.
        path: The output file.
    """
    videos, next_id = [], 0
    for video in labels.videos:
        track_ids = fill_missing_track_ids(video.objects)
        track_ids = track_ids + max(0, next_id - track_ids.min(initial=next_id))
        next_id = track_ids.max(initial=next_id - 1) + 1
        classes = labels.classes if video.complete_classes is None else video.complete_classes
        objects = replace(video.objects, track_ids=track_ids)
        videos.append(replace(video, objects=objects, complete_classes=frozenset(classes)))
    coco = _build_coco_file(Labels(labels.classes, tuple(videos)), path)
    for image in coco.images:
        image.frame_index, image.frame_id = image.frame_id, None
    tracks = {}
    for box in coco.annotations or ():
        box.video_id = coco.images[int(box.image_id) - 1].video_id
        box.track_id, box.instance_id, box.amodal_bbox = box.instance_id or 0, None, box.bbox
        tracks[box.track_id] = Track(box.track_id, box.category_id, box.video_id)
    coco.tracks = list(tracks.values())
    write_file(path, msgspec.json.encode(coco))


def _build_coco_file(labels: Labels, path: Path) -> CocoFile:
    root = path.resolve().parent

    @cache
    def get_relative_prefix(directory: str) -> str:
        relative_path = os.path.relpath(os.path.realpath(directory), root).replace(os.sep, "/")
        return "" if relative_path == "." else f"{relative_path}/"

    def get_relative_path(file: str) -> str:
        directory, name = os.path.split(file)
        return get_relative_prefix(directory) + name

    categories = [Category(id, name) for id, name in enumerate(labels.classes, 1)]
    records: list[VideoRecord] = []
    images: list[ImageRecord] = []
    tables = [Objects.from_columns()] if not labels.videos else []
    for id, video in enumerate(labels.videos, 1):
        image_ids = np.searchsorted(video.frame_ids, video.objects.frames) + len(images) + 1
        tables.append(replace(video.objects, frames=image_ids))
        width, height = (int(size) if size else None for size in (video.width, video.height))
        record = VideoRecord(
            id, video.name, None, width, height, float(video.fps) if video.fps else None
        )
        files = get_frame_files(video)
        # Unlabeled frames have no image record, so they are reachable only by their directory.
        has_gaps = len(video.frame_ids) and np.ptp(video.frame_ids) >= len(video.frame_ids)
        if video.path and (files is None or has_gaps):
            record.file_name = get_relative_path(str(video.path))
        if video.complete_classes is not None:
            present_ids = set((video.objects.labels + 1).tolist())
            complete_ids = {
                int(category.id)
                for category in categories
                if category.name in video.complete_classes
            }
            record.neg_category_ids = [*sorted(complete_ids - present_ids)]
            record.not_exhaustive_category_ids = [*sorted(present_ids - complete_ids)]
        records.append(record)
        unscored_boxes = encode_unscored_boxes(video)
        for index, frame in enumerate(video.frame_ids.tolist()):
            name = get_relative_path(files[index]) if files else None
            images.append(ImageRecord(len(images) + 1, id, frame, None, name, None, width, height))
            images[-1].unscored_boxes = unscored_boxes.get(frame)
    return CocoFile(
        info={"description": "Written by mmocc"},
        categories=categories,
        videos=records,
        images=images,
        annotations=_build_annotations(
            collapse_ignored_regions(Objects.concatenate(tables), len(labels.classes))
        ),
    )


def _build_annotations(objects: Objects) -> list[Annotation]:
    """Convert a table whose frame column contains image ids."""

    def mask_unknown(values: np.ndarray, is_known: BoolArray) -> list:
        return np.where(is_known, values.astype(object), np.array(None)).tolist()

    boxes = convert_xyxy_to_xywh(objects.boxes)
    levels = objects.occluded if (objects.occluded > 1).any() else objects.occluded > 0
    scores = np.full(len(objects), np.nan) if objects.scores is None else objects.scores
    rows = zip(
        range(1, len(objects) + 1),
        objects.frames.tolist(),
        objects.labels.tolist(),
        mask_unknown(objects.track_ids, objects.track_ids != UNKNOWN),
        zip(*boxes.T.tolist(), strict=True),
        (boxes[:, 2] * boxes[:, 3]).round(DECIMALS).tolist(),
        objects.ignored.astype(int).tolist(),
        mask_unknown(objects.visibility.round(DECIMALS), ~np.isnan(objects.visibility)),
        mask_unknown(levels, objects.occluded != UNKNOWN),
        mask_unknown(scores.round(DECIMALS), ~np.isnan(scores)),
        strict=True,
    )
    return [
        Annotation(
            id=id,
            image_id=image_id,
            category_id=max(label, 0) + 1,
            instance_id=track_id,
            bbox=box,
            area=area,
            iscrowd=ignored,
            all_classes=label == ALL_CLASSES,
            visibility=visibility,
            occluded=level,
            score=score,
        )
        for id, image_id, label, track_id, box, area, ignored, visibility, level, score in rows
    ]
