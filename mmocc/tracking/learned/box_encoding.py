"""Box geometry on feature-major arrays: (4, N) corners, or center and log size."""

from __future__ import annotations

import numpy as np

from mmocc.structures import FloatArray, IntArray

_MAX_DENSE_PAIR_COUNT = 20_000
_CORNER_MATRIX = np.kron([[1, -0.5], [1, 0.5]], np.eye(2)).astype(np.float32)


def encode_boxes(corners: FloatArray) -> FloatArray:
    """Convert (4, N) x1, y1, x2, y2 to center x, center y, log width, log height."""
    return np.concatenate([(corners[:2] + corners[2:]) * 0.5, np.log(corners[2:] - corners[:2])])


def decode_boxes(boxes: FloatArray) -> FloatArray:
    """Convert (4, N) center x, center y, log width, log height to x1, y1, x2, y2."""
    return _CORNER_MATRIX.dot(np.concatenate([boxes[:2], np.exp(boxes[2:])]))


def compute_camera_shift(boxes: FloatArray, transform: FloatArray) -> FloatArray:
    """Return the (4, N) change of encoded boxes under a (2, 3) affine transform."""
    shift = np.empty_like(boxes)
    shift[:2] = transform[:, :2] @ boxes[:2] + transform[:, 2:] - boxes[:2]
    shift[2:] = np.log(np.hypot(transform[0, :2], transform[1, :2]))[:, None]
    return shift


def find_intersecting_pairs(first: FloatArray, second: FloatArray) -> tuple[IntArray, IntArray]:
    """Find the pairs of boxes that intersect or touch.

    Args:
        first: Corners of shape (4, N).
        second: Corners of shape (4, M). They may be points.

    Returns:
        Indices into `first`, ascending, and the corresponding indices into `second`.
    """
    if first.shape[1] * second.shape[1] <= _MAX_DENSE_PAIR_COUNT:
        overlaps = (first[:2, :, None] <= second[2:, None]) & (
            first[2:, :, None] >= second[:2, None]
        )
        rows, columns = (overlaps[0] & overlaps[1]).nonzero()
        return rows, columns
    # Sweep along x: only a contiguous range of the sorted boxes can intersect a given box.
    order = np.argsort(second[0], kind="stable")
    starts = np.maximum.accumulate(second[2, order]).searchsorted(first[0])
    counts = np.maximum(second[0, order].searchsorted(first[2], "right") - starts, 0)
    rows = np.repeat(np.arange(len(counts)), counts)
    columns = order[np.arange(len(rows)) + np.repeat(starts + counts - counts.cumsum(), counts)]
    intersects = (first[1, rows] <= second[3, columns]) & (first[3, rows] >= second[1, columns])
    intersects &= first[0, rows] <= second[2, columns]
    return rows[intersects], columns[intersects]
