"""Resolve the gaps in CVAT tracks.

CVAT writes a box for every frame of a track. A gap is therefore either an interval in which the
track is outside, or frames that were deleted from the task.
"""

import numpy as np

from mmocc.io.annotations.label_counts import format_count
from mmocc.io.annotations.read_context import ReadContext
from mmocc.structures import UNKNOWN, FloatArray, IntArray

# The columns of a task's table, which has a row for each <box>. ELEMENT indexes its <track>.
FRAME, X1, Y1, X2, Y2, OUTSIDE, OCCLUDED, VISIBILITY, IGNORED, LABEL, TRACK, ELEMENT, LINE = (
    COLUMNS
) = range(13)
BOX = slice(X1, Y2 + 1)


def resolve_gaps(
    rows: FloatArray, frames: IntArray, context: ReadContext, *, name: str, supports_deletion: bool
) -> tuple[FloatArray, IntArray]:
    """Remove the outside rows and the deleted frames, and interpolate between key frames.

    Args:
        rows: The task's boxes, of shape (N, len(COLUMNS)).
        frames: The task's frame indices, ascending.
        context: Collects the warnings, and sets `fill_gaps`.
        name: The video name for messages.
        supports_deletion: Whether frames after the last box may have been deleted.

    Returns:
        The labeled and the interpolated rows, and the labeled frames.
    """
    rows = rows[np.lexsort((rows[:, OUTSIDE], rows[:, FRAME], rows[:, ELEMENT]))]
    is_inside = rows[:, OUTSIDE] == 0
    track_rows = np.flatnonzero(is_inside & (rows[:, ELEMENT] != UNKNOWN))
    positions = np.searchsorted(frames, rows[:, FRAME])  # Indices into `frames`
    has_box = np.bincount(positions[is_inside], minlength=len(frames)) > 0

    # After a box, a track is expected on every frame until its next row or the end of the task.
    has_next_row = np.append(np.diff(rows[:, ELEMENT]) == 0, False)
    next_positions = np.append(positions[1:], 0)
    gap_rows = track_rows[(has_next_row & (next_positions > positions + 1))[track_rows]]
    start_counts = np.bincount(positions[gap_rows] + 1, minlength=len(frames) + 1)
    stop_counts = np.bincount(next_positions[gap_rows], minlength=len(frames) + 1)
    is_deleted = ((start_counts - stop_counts).cumsum()[:-1] > 0) & ~has_box
    last_position = positions[is_inside].max(initial=-1)
    # A shape is exported as a track of one box, whose outside row CVAT may omit.
    is_unterminated = ~has_next_row & np.roll(has_next_row, 1)
    if supports_deletion and (is_unterminated & (positions == last_position))[track_rows].any():
        is_deleted[last_position + 1 :] = True
    if is_deleted.any():
        context.add_warning(
            f"{name}: {is_deleted.sum():,} frames were deleted in CVAT, so they are unlabeled."
        )
    # A frame on which another track has a box was not deleted, so CVAT would interpolate there.
    labeled_frames = frames[~is_deleted]
    parts = [rows[is_inside], _interpolate_rows(rows[gap_rows], rows[gap_rows + 1], labeled_frames)]
    if len(parts[1]):
        context.add_warning(
            f"{name}: {len(parts[1]):,} boxes were interpolated between key frames."
        )

    start_rows, end_rows = _find_outside_gaps(rows[track_rows], rows[~is_inside], labeled_frames)
    prefix = f"{name}: {format_count(len(start_rows), 'gap')}"
    if len(start_rows) and context.fill_gaps:
        parts.append(_interpolate_rows(start_rows, end_rows, labeled_frames))
        parts[-1][:, OCCLUDED], parts[-1][:, VISIBILITY] = 1, 0
        context.add_warning(f"{prefix} filled with {len(parts[-1]):,} hidden boxes.")
    elif len(start_rows):
        context.add_warning(
            f"{prefix} where a track goes outside and returns. If the object was hidden there, "
            "label it with `convert(fill_gaps=True)`."
        )
    return np.concatenate(parts), labeled_frames


def _find_outside_gaps(
    inside_rows: FloatArray, outside_rows: FloatArray, frames: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the rows before and after each interval in which a track is outside."""
    rows = np.concatenate([inside_rows, outside_rows])
    rows = rows[np.lexsort((rows[:, OUTSIDE], rows[:, FRAME], rows[:, TRACK]))]
    inside_indices = np.flatnonzero(rows[:, OUTSIDE] == 0)
    has_outside_row = np.diff(inside_indices) > 1
    start_rows = rows[inside_indices[:-1][has_outside_row]]
    end_rows = rows[inside_indices[1:][has_outside_row]]
    starts, ends = np.searchsorted(frames, [start_rows[:, FRAME], end_rows[:, FRAME]])
    is_gap = (ends - starts > 1) & (start_rows[:, TRACK] == end_rows[:, TRACK])
    return start_rows[is_gap], end_rows[is_gap]


def _interpolate_rows(start_rows: FloatArray, end_rows: FloatArray, frames: IntArray) -> FloatArray:
    """Copy each start row to the frames before its end row, interpolating the box linearly."""
    starts = np.searchsorted(frames, start_rows[:, FRAME], "right")
    counts = np.searchsorted(frames, end_rows[:, FRAME]) - starts
    gap_indices = np.repeat(np.arange(len(start_rows)), counts)
    rows, targets = start_rows[gap_indices], end_rows[gap_indices]
    offsets = (starts - counts.cumsum() + counts)[gap_indices]
    new_frames = frames[np.arange(len(gap_indices)) + offsets]
    weights = (new_frames - rows[:, FRAME]) / (targets[:, FRAME] - rows[:, FRAME])
    rows[:, BOX] += weights[:, None] * (targets[:, BOX] - rows[:, BOX])
    rows[:, FRAME] = new_frames
    return rows
