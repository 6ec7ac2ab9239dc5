"""Build `Video.unscored_boxes` from MOTChallenge rows, and store it in COCO image records."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmocc.io.annotations.box_formats import convert_xywh_to_xyxy, convert_xyxy_to_xywh
from mmocc.io.annotations.coco_records import Id, ImageRecord, UnscoredBoxRecord
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.text_parsers import MAX_COORDINATE
from mmocc.structures import BoolArray, FloatArray, IntArray, UnscoredBoxes, Video


def build_unscored_boxes(
    boxes: FloatArray, frames: IntArray, is_scored: BoolArray, is_distractor: BoolArray
) -> UnscoredBoxes | None:
    """Select the unscored rows of a MOTChallenge file.

    Args:
        boxes: x1, y1, x2, y2 of shape (N, 4), in file order.
        frames: 0-based frame indices of shape (N,).
        is_scored: Mask of shape (N,) of the scored pedestrians.
        is_distractor: Mask of shape (N,) of the distractor classes.

    Returns:
        The unscored rows whose coordinates are in range, with class 0, or None if there are none.
    """
    is_selected = ~is_scored & (np.abs(boxes) < MAX_COORDINATE).all(1)
    if not is_selected.any():
        return None
    order = np.argsort(frames, kind="stable")
    scored_counts = np.cumsum(is_scored[order]) - is_scored[order]
    insertion_indices = scored_counts - scored_counts[np.searchsorted(frames[order], frames[order])]
    labels = np.zeros(len(order), np.int64)
    table = UnscoredBoxes(
        boxes[order], frames[order], labels, is_distractor[order], insertion_indices
    )
    return table[is_selected[order]]


def encode_unscored_boxes(video: Video) -> dict[int, list[UnscoredBoxRecord]]:
    """Convert a video's unscored boxes to COCO records.

    Args:
        video: The labels of one video.

    Returns:
        The records of each frame index that has any. Category ids count from 1.
    """
    records: dict[int, list[UnscoredBoxRecord]] = {}
    if (table := video.unscored_boxes) is not None:
        columns = (
            table.frames,
            convert_xyxy_to_xywh(table.boxes),
            table.labels + 1,
            table.is_distractor,
            table.insertion_indices,
        )
        for frame, *values in zip(*(column.tolist() for column in columns), strict=True):
            records.setdefault(frame, []).append(UnscoredBoxRecord(*values))
    return records


def decode_unscored_boxes(
    images: Sequence[ImageRecord],
    frames: IntArray,
    class_indices: Mapping[Id, int],
    context: ReadContext,
) -> UnscoredBoxes | None:
    """Invert `encode_unscored_boxes`.

    Args:
        images: The F image records of one video, sorted by frame.
        frames: Their frame indices, of shape (F,).
        class_indices: The class index of each category id.
        context: Collects the problems.

    Returns:
        The valid records, or None if the images have none.
    """
    records = [record for image in images for record in image.unscored_boxes or ()]
    if not records:
        return None
    counts = [len(image.unscored_boxes or ()) for image in images]
    image_indices = np.repeat(np.arange(len(images)), counts)
    table = UnscoredBoxes(
        convert_xywh_to_xyxy(np.array([record.bbox for record in records])),
        frames[image_indices],
        np.array([class_indices.get(record.category_id, -1) for record in records]),
        np.array([record.is_distractor for record in records]),
        np.array([record.insertion_index for record in records]),
    )
    is_valid = context.reject_rows(
        (table.labels < 0) | ~(np.abs(table.boxes) < MAX_COORDINATE).all(1),
        lambda row: f"image {images[image_indices[row]].id}",
        "an entry of unscored_boxes has an unknown category_id or a coordinate out of range.",
    )
    return table[is_valid]
