"""Occlusion between boxes, on a grid of 8 x 8 cells in each box."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mmocc.structures import FloatArray, IntArray
from mmocc.synth.tracks.ground_scenes import SceneGeometry

_CELL_CENTERS = (np.arange(8) + 0.5) / 8


class Occlusion(NamedTuple):
    """The occlusion of N objects over T frames."""

    visibility: FloatArray  # (T, N) the fraction of the box that no nearer box covers
    scenery_visibility: FloatArray  # (T, N) the same, counting only untracked occluders
    visible_boxes: FloatArray  # (T, N, 4) the extent of the visible part; the box if there is none
    occluders: IntArray  # (T, N) the object that covers the most; the object itself if none


def compute_occlusion(geometry: SceneGeometry) -> Occlusion:
    """Compute what covers each object of `geometry` in each frame."""
    frame_count, count = geometry.depths.shape
    boxes = geometry.boxes.astype(np.float32)
    x1, y1, x2, y2 = np.ascontiguousarray(np.moveaxis(boxes, -1, 0))
    overlaps = (x1[:, :, None] < x2[:, None]) & (y1[:, :, None] < y2[:, None])
    overlaps &= geometry.is_present[:, None]
    overlaps = overlaps & overlaps.transpose(0, 2, 1)
    frames, rows, columns = overlaps.nonzero()
    is_behind = geometry.depths[frames, rows] > geometry.depths[frames, columns]
    frames, rows, columns = frames[is_behind], rows[is_behind], columns[is_behind]

    # One byte for each grid row, and one bit for each cell.
    own, other = boxes[frames, rows, :, None], boxes[frames, columns, :, None]
    points = own[:, :2] + (own[:, 2:] - own[:, :2]) * _CELL_CENTERS
    is_covered = (points > other[:, :2]) & (points < other[:, 2:])
    masks = (np.packbits(is_covered[:, 0], 1) * is_covered[:, 1]).view(np.uint64)[:, 0]
    covered = np.zeros((2, frame_count, count), np.uint64)
    np.bitwise_or.at(covered[0], (frames, rows), masks)
    np.bitwise_or.at(covered[1], (frames, rows), masks * ~geometry.is_tracked[columns])
    visibility = 1 - np.bitwise_count(covered) / 64

    occluders = np.tile(np.arange(count), (frame_count, 1))
    order = np.argsort(np.bitwise_count(masks), kind="stable")
    occluders[frames[order], rows[order]] = columns[order]

    visible_rows = (~covered[0])[..., None].view(np.uint8)
    visible_columns = np.unpackbits(np.bitwise_or.reduce(visible_rows, -1)[..., None], -1)
    is_visible = np.stack([visible_columns > 0, visible_rows > 0], -2)
    margins = np.concatenate([is_visible.argmax(-1), -is_visible[..., ::-1].argmax(-1)], -1) / 8
    visible_boxes = geometry.boxes + margins * np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    return Occlusion(visibility[0], visibility[1], visible_boxes, occluders)
