"""Geometry of x1, y1, x2, y2 boxes of shape (..., 4) in torch. Arguments broadcast."""

import torch
from torch import Tensor


def get_box_centers(boxes: Tensor) -> Tensor:
    """Compute the box centers.

    Args:
        boxes: Shape (..., 4).

    Returns:
        (x, y) of shape (..., 2).
    """
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_box_sizes(boxes: Tensor) -> Tensor:
    """Compute the box sizes.

    Args:
        boxes: Shape (..., 4), in pixels.

    Returns:
        (width, height) of shape (..., 2), clamped to at least 1 pixel.
    """
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)


def get_box_scales(boxes: Tensor) -> Tensor:
    """Compute the unit of the object memory's motion.

    Args:
        boxes: Shape (..., 4), in pixels.

    Returns:
        The square roots of the areas, of shape (..., 1).
    """
    return get_box_sizes(boxes).prod(-1, keepdim=True).sqrt()


def create_boxes(centers: Tensor, sizes: Tensor) -> Tensor:
    """Convert centers and sizes to corner coordinates.

    Args:
        centers: (x, y) of shape (..., 2).
        sizes: (width, height) of shape (..., 2).

    Returns:
        Boxes of shape (..., 4).
    """
    return torch.cat([centers - sizes / 2, centers + sizes / 2], -1)


def compute_intersection(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Intersect boxes elementwise.

    Args:
        boxes1: Shape (..., 4).
        boxes2: Shape (..., 4).

    Returns:
        Areas of shape (...).
    """
    top_left = torch.maximum(boxes1[..., :2], boxes2[..., :2])
    return (torch.minimum(boxes1[..., 2:], boxes2[..., 2:]) - top_left).clamp(min=0).prod(-1)


def compute_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Compute the elementwise intersection over union.

    Args:
        boxes1: Shape (..., 4), in pixels.
        boxes2: Shape (..., 4), in pixels.

    Returns:
        Values from 0 to 1, of shape (...).
    """
    intersection = compute_intersection(boxes1, boxes2)
    area_sum = get_box_sizes(boxes1).prod(-1) + get_box_sizes(boxes2).prod(-1)
    return intersection / (area_sum - intersection)


def compute_inside_fraction(boxes: Tensor, image_boxes: Tensor) -> Tensor:
    """Compute the fraction of each box's area that is inside the image.

    Args:
        boxes: Shape (..., 4), in pixels.
        image_boxes: The image bounds of each box, of shape (..., 4).

    Returns:
        Fractions of shape (...).
    """
    return compute_intersection(boxes, image_boxes) / get_box_sizes(boxes).prod(-1)
