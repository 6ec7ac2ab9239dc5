"""Geometry of x1, y1, x2, y2 boxes."""

import numpy as np

from mmocc.structures import FloatArray


def compute_area(boxes: FloatArray) -> FloatArray:
    """Compute the box areas.

    Args:
        boxes: (x1, y1, x2, y2) of shape (..., 4).

    Returns:
        Areas of shape (...).
    """
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def compute_intersection(boxes1: FloatArray, boxes2: FloatArray) -> FloatArray:
    """Compute pairwise intersection areas.

    Args:
        boxes1: Array of shape (..., N, 4).
        boxes2: Array of shape (..., M, 4).

    Returns:
        Array of shape (..., N, M), in squared box units.
    """
    boxes1, boxes2 = boxes1[..., :, None, :], boxes2[..., None, :, :]
    width = np.minimum(boxes1[..., 2], boxes2[..., 2]) - np.maximum(boxes1[..., 0], boxes2[..., 0])
    height = np.minimum(boxes1[..., 3], boxes2[..., 3]) - np.maximum(boxes1[..., 1], boxes2[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(boxes1: FloatArray, boxes2: FloatArray) -> FloatArray:
    """Compute pairwise intersection over union.

    Args:
        boxes1: Array of shape (..., N, 4).
        boxes2: Array of shape (..., M, 4).

    Returns:
        Array of shape (..., N, M). The IoU with an empty box is 0.
    """
    intersection = compute_intersection(boxes1, boxes2)
    union = compute_area(boxes1)[..., :, None] + compute_area(boxes2)[..., None, :] - intersection
    return intersection / np.where(intersection > 0, union, 1)
