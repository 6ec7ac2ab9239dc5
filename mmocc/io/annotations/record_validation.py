"""Validate the columns that a reader has parsed, and build a table of the valid records."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.text_parsers import MAX_COORDINATE, MAX_FRAMES, RowLocator
from mmocc.structures import UNKNOWN, BoolArray, FloatArray, Objects
from mmocc.structures.boxes import compute_iou


def validate_frame_numbers(
    context: ReadContext, frames: FloatArray, locate_row: RowLocator, first_frame: int = 0
) -> BoolArray:
    """Report the frame numbers that are fractional or out of range.

    Args:
        context: Collects the problems.
        frames: Frame numbers as in the file, of shape (N,).
        locate_row: Maps a row index to the location of its record.
        first_frame: The number of the format's first frame, 0 or 1.

    Returns:
        The mask of the valid rows, of shape (N,).
    """
    is_valid = (frames >= first_frame) & (frames < MAX_FRAMES) & (frames == np.floor(frames))
    reason = f"the frame must be an integer from {first_frame} to {MAX_FRAMES - 1:,}."
    return context.reject_rows(~is_valid, locate_row, reason)


def build_objects(
    context: ReadContext,
    boxes: FloatArray,
    locate_row: RowLocator,
    *,
    frames: ArrayLike,
    row_mask: BoolArray | bool = True,
    track_ids: ArrayLike = UNKNOWN,
    visibility: ArrayLike = np.nan,
    allow_duplicates: bool = False,
    **columns: ArrayLike | None,
) -> Objects:
    """Report the invalid rows, and build a table of the others.

    Args:
        context: Collects the problems and warnings.
        boxes: x1, y1, x2, y2 in pixels, of shape (N, 4).
        locate_row: Maps a row index to the location of its record.
        frames: 0-based frame indices. Like every other column, of shape (N,) or a scalar.
        row_mask: The rows to validate. The others are skipped without a message.
        track_ids: Negative where unknown.
        visibility: 0 to 1; negative or NaN where unknown.
        allow_duplicates: Whether a track may have two boxes with IoU < 0.5 in one frame.
        **columns: Further arguments of `Objects.from_columns`.

    Returns:
        The valid rows sorted by frame, with at most one box for each track and frame.
    """
    row_count = len(boxes)
    track_ids = np.broadcast_to(np.asarray(track_ids, np.float64), row_count)
    visibility = np.broadcast_to(np.asarray(visibility, np.float64), row_count)
    is_valid = np.broadcast_to(row_mask, row_count).copy()
    is_in_range = (np.abs(boxes) < MAX_COORDINATE).all(1)
    invalid_masks = {
        "the box has a coordinate that is NaN or out of range.": ~is_in_range,
        "the box has a negative width or height.": (boxes[:, 2:] < boxes[:, :2]).any(1),
        "the visibility is above 1. It is a fraction, not a percentage.": visibility > 1 + 1e-6,
        "the track id is not an integer.": (track_ids > np.floor(track_ids)) | (track_ids > 2**53),
    }
    for reason, is_invalid in invalid_masks.items():
        is_valid &= context.reject_rows(is_invalid & is_valid, locate_row, reason)
    rows = np.flatnonzero(is_valid)
    rows = rows[np.argsort(np.broadcast_to(frames, row_count)[rows], kind="stable")]
    columns |= {
        "frames": frames,
        "track_ids": np.where(track_ids >= 0, track_ids, UNKNOWN),
        "visibility": np.where(visibility >= 0, np.minimum(visibility, 1), np.nan),
    }
    valid_columns = {
        name: np.broadcast_to(column, row_count)[rows]
        for name, column in columns.items()
        if column is not None
    }
    objects = Objects.from_columns(boxes[rows], **valid_columns)
    return _remove_duplicates(context, objects, lambda row: locate_row(rows[row]), allow_duplicates)


def _remove_duplicates(
    context: ReadContext, objects: Objects, locate_row: RowLocator, allow_duplicates: bool
) -> Objects:
    """Keep the first box of each track, class and frame."""
    frames, track_ids, labels = objects.frames, objects.track_ids, objects.labels
    rows = np.flatnonzero((track_ids != UNKNOWN) & ~objects.ignored)
    rows = rows[np.lexsort((labels[rows], track_ids[rows], frames[rows]))]
    is_duplicate = (np.diff(frames[rows]) == 0) & (np.diff(track_ids[rows]) == 0)
    if not is_duplicate.any():
        return objects
    is_same_class = np.diff(labels[rows]) == 0
    if (is_duplicate & ~is_same_class).any():
        context.add_warning("track ids are unique only within a class, so they were renumbered.")
        keys = np.stack([track_ids, labels], 1)
        new_ids = np.unique(keys, axis=0, return_inverse=True)[1].ravel() + 1
        objects = replace(objects, track_ids=np.where(track_ids == UNKNOWN, UNKNOWN, new_ids))
    is_duplicate &= is_same_class
    duplicate_rows = rows[1:][is_duplicate]
    previous_boxes = objects.boxes[rows[:-1][is_duplicate], None]
    boxes = objects.boxes[duplicate_rows, None]
    is_conflict = (
        (compute_iou(previous_boxes, boxes).ravel() < 0.5)
        & (previous_boxes != boxes).any((1, 2))
        & (not allow_duplicates)
    )
    context.reject_rows(
        is_conflict,
        lambda index: locate_row(duplicate_rows[index]),
        "this track has two boxes in one frame.",
    )
    if removed_count := int((~is_conflict).sum()):
        context.add_warning(f"removed {removed_count:,} boxes that duplicate a track and frame.")
    return objects[np.delete(np.arange(len(objects)), duplicate_rows)]
