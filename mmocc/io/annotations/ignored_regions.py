"""Ignored regions that apply to all classes, such as KITTI's DontCare.

As in COCO, an ignored box applies only to detections of its class. A region for all classes is
therefore one box for each class in memory, and a single record in a file.
"""

from dataclasses import replace

import numpy as np

from mmocc.structures import Objects

ALL_CLASSES = -1  # The class index of such a record during reading and writing


def expand_ignored_regions(objects: Objects, class_count: int) -> Objects:
    """Return `objects` with each ALL_CLASSES box repeated for each of `class_count` classes."""
    is_shared = objects.labels == ALL_CLASSES
    if not is_shared.any():
        return objects
    expanded = objects[np.repeat(np.arange(len(objects)), np.where(is_shared, class_count, 1))]
    expanded.labels[expanded.labels == ALL_CLASSES] = np.tile(
        np.arange(class_count), is_shared.sum()
    )
    return expanded


def collapse_ignored_regions(objects: Objects, class_count: int) -> Objects:
    """Invert `expand_ignored_regions`.

    Args:
        objects: Boxes with class indices from 0 to `class_count - 1`.
        class_count: The number of classes.

    Returns:
        `objects` with one ALL_CLASSES row for each frame and box that is ignored for every class.
    """
    rows = np.flatnonzero(objects.ignored)
    if class_count < 2 or len(rows) < class_count:
        return objects
    keys = np.column_stack([objects.frames[rows], objects.boxes[rows]])
    _, first_indices, region_ids = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    region_class_pairs = np.unique(region_ids * class_count + objects.labels[rows])
    has_all_classes = np.bincount(region_class_pairs // class_count) == class_count
    labels = objects.labels.copy()
    labels[rows[first_indices[has_all_classes]]] = ALL_CLASSES
    is_collapsed = np.isin(np.arange(len(objects)), rows[has_all_classes[region_ids]])
    return replace(objects, labels=labels)[~is_collapsed | (labels == ALL_CLASSES)]
