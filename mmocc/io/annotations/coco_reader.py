"""Read COCO-VID and its variants: plain COCO, TAO and TAO-Amodal."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from mmocc.io.annotations.box_formats import convert_xywh_to_xyxy
from mmocc.io.annotations.coco_records import (
    Annotation,
    Attributes,
    CocoFile,
    Id,
    ImageRecord,
    VideoRecord,
    read_coco_file,
)
from mmocc.io.annotations.ignored_regions import ALL_CLASSES, expand_ignored_regions
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.record_validation import build_objects, validate_frame_numbers
from mmocc.io.annotations.unique_names import make_video_names_unique
from mmocc.io.annotations.unscored_boxes import decode_unscored_boxes
from mmocc.io.text_parsers import NameIndex, extract_column
from mmocc.io.video.images import get_natural_sort_key
from mmocc.io.video.media import find_frame_directory
from mmocc.structures import UNKNOWN, IntArray, Labels, Objects, Video


def read_coco(path: Path, context: ReadContext) -> Labels:
    """Return the labels of the JSON file `path`, and report invalid records to `context`."""
    return build_labels(read_coco_file(path), path, context)[0]


def build_labels(
    coco: CocoFile, path: Path, context: ReadContext
) -> tuple[Labels, list[ImageRecord], dict[Id, int]]:
    """Convert parsed COCO records to labels.

    Args:
        coco: The records.
        path: The JSON file, against which media paths are resolved.
        context: Collects the problems and warnings.

    Returns:
        The labels, the image record of each labeled frame in order, and the class index of each
        category id.
    """
    classes, class_indices = _read_categories(coco, context)
    records, images, frames, image_offsets = _group_images(coco, context)
    # Until the table is split by video, its frame column is an index into `images`.
    objects = _read_annotations(coco, images, frames, class_indices, context)
    objects = expand_ignored_regions(objects, len(classes))
    box_offsets = np.searchsorted(objects.frames, image_offsets).tolist()
    objects = replace(objects, frames=frames[objects.frames])
    root = _find_media_root(path, coco)

    videos, fallback_names = [], []
    for record, (start, stop), (box_start, box_stop) in zip(
        records, pairwise(image_offsets), pairwise(box_offsets), strict=True
    ):
        if start == stop:
            continue
        name, fallback_name = _get_video_names(record, images[start])
        video_objects = objects[box_start:box_stop]
        video = _build_video(
            name, record, images[start:stop], frames[start:stop], video_objects, root, context
        )
        unscored_boxes = decode_unscored_boxes(
            images[start:stop], frames[start:stop], class_indices, context
        )
        if unscored_boxes is not None:
            video = replace(video, unscored_boxes=unscored_boxes)
        if record.neg_category_ids is not None:
            complete = set(video_objects.labels.tolist())
            complete |= {class_indices[id] for id in record.neg_category_ids if id in class_indices}
            complete -= {class_indices.get(id) for id in record.not_exhaustive_category_ids or ()}
            video = replace(video, complete_classes=frozenset(classes[index] for index in complete))
        videos.append(video)
        fallback_names.append(fallback_name)
    return Labels(classes, make_video_names_unique(videos, fallback_names)), images, class_indices


def _read_categories(coco: CocoFile, context: ReadContext) -> tuple[tuple[str, ...], dict[Id, int]]:
    names: dict[Id, str] = {}
    for category in coco.categories:
        if names.setdefault(category.id, str(category.name)) != str(category.name):
            context.add_problem(f"category {category.id}: two categories have this id.")
    if coco.tracks is not None:  # Subsets of TAO list only some of its 1,230 categories.
        for id in {record.category_id for record in coco.annotations or ()} - names.keys():
            names[id] = f"category_{id}"
            context.add_warning(f"category {id} has no name, so it is named {names[id]}.")
    classes = NameIndex()
    sorted_ids = sorted(names, key=lambda id: (isinstance(id, str), id))
    class_indices = {id: classes[names[id]] for id in sorted_ids}
    return tuple(classes), class_indices


def _group_images(
    coco: CocoFile, context: ReadContext
) -> tuple[list[VideoRecord], list[ImageRecord], IntArray, list[int]]:
    """Return the videos, the sorted images, their frame indices, and each video's image offset."""
    videos, images = list(coco.videos or ()), coco.images
    index_by_id: dict[Id | None, int] = {video.id: index for index, video in enumerate(videos)}
    _reject_duplicate_ids("video", videos, context)
    _reject_duplicate_ids("image", images, context)
    for id in dict.fromkeys(image.video_id for image in images):
        if id is not None and id not in index_by_id:
            index_by_id[id] = len(videos)
            videos.append(VideoRecord(id, name=id))
    video_indices = np.array([index_by_id.get(image.video_id, -1) for image in images], np.int64)
    frames = extract_column(images, "frame_index")
    frames = np.where(np.isnan(frames), extract_column(images, "frame_id"), frames)
    for row in np.flatnonzero(video_indices < 0).tolist():
        still = images[row]
        video_indices[row], frames[row] = len(videos), 0
        videos.append(
            VideoRecord(
                still.id,
                still.name,
                neg_category_ids=still.neg_category_ids,
                not_exhaustive_category_ids=still.not_exhaustive_category_ids,
            )
        )
    # A video without any frame numbers is ordered by file name.
    is_numbered = np.bincount(video_indices, ~np.isnan(frames), len(videos)) > 0
    unnumbered_rows = sorted(
        np.flatnonzero(~is_numbered[video_indices]).tolist(),
        key=lambda row: (video_indices[row], get_natural_sort_key(images[row].file_name or "")),
    )
    frames[unnumbered_rows] = np.arange(len(unnumbered_rows)) - np.searchsorted(
        video_indices[unnumbered_rows], video_indices[unnumbered_rows]
    )

    rows = np.flatnonzero(
        validate_frame_numbers(context, frames, lambda row: f"image {images[row].id}")
    )
    rows = rows[np.lexsort((frames[rows], video_indices[rows]))]
    is_duplicate = (np.diff([video_indices[rows], frames[rows]], prepend=-1) == 0).all(0)
    reason = "another image is the same frame of the same video."
    rows = rows[
        context.reject_rows(is_duplicate, lambda index: f"image {images[rows[index]].id}", reason)
    ]
    offsets = np.searchsorted(video_indices[rows], np.arange(len(videos) + 1)).tolist()
    return videos, [images[row] for row in rows.tolist()], frames[rows].astype(np.int64), offsets


def _reject_duplicate_ids(
    record_type: str, records: Sequence[VideoRecord | ImageRecord], context: ReadContext
) -> None:
    last_rows = {record.id: row for row, record in enumerate(records)}
    if len(last_rows) < len(records):
        context.reject_rows(
            np.array([last_rows[record.id] != row for row, record in enumerate(records)]),
            lambda row: f"{record_type} {records[row].id}",
            f"two {record_type}s have this id.",
        )


def _read_annotations(
    coco: CocoFile,
    images: list[ImageRecord],
    frames: IntArray,
    class_indices: dict[Id, int],
    context: ReadContext,
) -> Objects:
    records = coco.annotations or []
    index_by_id = {image.id: index for index, image in enumerate(images)}
    image_indices = np.array([index_by_id.get(record.image_id, -1) for record in records], np.int64)
    labels = np.array([class_indices.get(record.category_id, -1) for record in records], np.int64)
    video_names = {video.id: video.name for video in coco.videos or () if video.name is not None}

    def locate_row(row: int) -> str:
        record, image_index = records[row], image_indices[row]
        name = f"annotations[{row}]" if record.id is None else f"annotation {record.id}"
        if image_index >= 0 and (id := images[image_index].video_id) is not None:
            return f"{name} (video {video_names.get(id, id)}, frame {frames[image_index]})"
        return f"{name} (image {record.image_id})"

    if (image_indices < 0).any():  # The boxes of a rejected image are not reported again.
        image_ids = {image.id for image in coco.images}
        is_orphan = np.array([record.image_id not in image_ids for record in records])
        context.reject_rows(is_orphan, locate_row, "its image_id is not among the images.")
    has_category = context.reject_rows(
        labels < 0, locate_row, "its category_id is not among the categories."
    )
    for record in records:
        if isinstance(record.attributes, Attributes):
            for name in Attributes.__struct_fields__:
                if getattr(record, name) is None:
                    setattr(record, name, getattr(record.attributes, name))
    boxes = list(chain.from_iterable(record.amodal_bbox or record.bbox for record in records))
    ignored = (extract_column(records, "iscrowd") > 0) | (extract_column(records, "ignore") > 0)
    visibility = extract_column(records, "visibility")
    if coco.tracks is not None:  # In TAO-Amodal it is a ratio of two box areas, and can exceed 1.
        visibility = np.minimum(visibility, 1)
    scores = extract_column(records, "score")
    return build_objects(
        context,
        convert_xywh_to_xyxy(np.array(boxes, np.float64).reshape(-1, 4)),
        locate_row,
        row_mask=has_category & (image_indices >= 0),
        frames=image_indices,
        labels=np.where(
            ignored & extract_column(records, "all_classes", bool), ALL_CLASSES, labels
        ),
        visibility=visibility,
        occluded=np.nan_to_num(extract_column(records, "occluded"), nan=UNKNOWN),
        track_ids=_read_track_ids(records),
        ignored=ignored,
        scores=scores if len(scores) and np.isfinite(scores).all() else None,
    )


def _read_track_ids(records: list[Annotation]) -> IntArray:
    """Keep the ids if all are integers below 2**53, or else renumber them by first occurrence."""
    ids = [
        record.track_id if record.instance_id is None else record.instance_id for record in records
    ]
    distinct_ids = [id for id in dict.fromkeys(ids) if id not in (None, UNKNOWN, "")]
    are_integers = all(isinstance(id, int) and abs(id) < 2**53 for id in distinct_ids)
    id_map: dict[Id | None, Id | None] = {
        id: id if are_integers else new_id for new_id, id in enumerate(distinct_ids, 1)
    }
    return np.array([id_map.get(id, UNKNOWN) for id in ids], np.int64)


def _get_video_names(record: VideoRecord, first_image: ImageRecord) -> tuple[str, str]:
    """Return a video's name, and a longer fallback for a name collision."""
    if record.name is not None:
        return str(record.name), str(record.name)
    file_name = record.file_name if first_image.video_id is not None else first_image.file_name
    full_name = os.path.splitext(file_name.replace("\\", "/"))[0] if file_name else str(record.id)
    return full_name.rpartition("/")[2], full_name


def _build_video(
    name: str,
    record: VideoRecord,
    images: list[ImageRecord],
    frames: IntArray,
    objects: Objects,
    root: str,
    context: ReadContext,
) -> Video:
    entries: list[VideoRecord | ImageRecord] = [record, *images]
    sizes = {(entry.width, entry.height) for entry in entries if entry.width and entry.height}
    if len(sizes) > 1:
        size_list = " and ".join(f"{width}x{height}" for width, height in sorted(sizes)[:2])
        context.add_problem(f"video {name}: its frames have different sizes, {size_list}.")
    width, height = min(sizes, default=(None, None))
    path = Path(_join_path(root, record.file_name)) if record.file_name else None
    files = None
    if all(image.file_name for image in images) and not (path and path.exists()):
        files = [_join_path(root, image.file_name or "") for image in images]
        if not path or os.path.exists(files[0]):
            path = find_frame_directory(files, frames)
    fps = record.fps if record.fps and record.fps > 0 else None
    return Video(name, width, height, frames, objects, path, None if path else files, fps)


def _find_media_root(path: Path, coco: CocoFile) -> str:
    """Return the JSON file's directory, unless the media follow COCO's, CVAT's or TAO's layout."""
    directory, link_target_directory = path.parent.resolve(), path.resolve().parent
    records: list[VideoRecord | ImageRecord] = [*(coco.videos or ())[:1], *coco.images[:1]]
    file_names = [record.file_name.replace("\\", "/") for record in records if record.file_name]
    subset = path.stem.partition("_")[2]
    is_annotation_directory = "annotations" in directory.name.lower()
    layouts = (
        ("", subset, "images", f"images/{subset}", "frames") if is_annotation_directory else ()
    )
    for root in (directory, link_target_directory, *(directory.parent / name for name in layouts)):
        if any(os.path.exists(root / file_name) for file_name in file_names):
            return str(root)
    return str(directory)


def _join_path(root: str, file_name: str) -> str:
    path = os.path.join(root, file_name.replace("\\", "/"))
    return os.path.normpath(path) if "./" in path else path
