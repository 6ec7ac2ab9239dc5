"""Convert other libraries' detection types by their attributes, without importing them."""

from __future__ import annotations

from typing import Any

import numpy as np

from mmocc.structures.columns import FloatArray
from mmocc.structures.detections import Detections
from mmocc.utils.errors import InputError

# The attribute names of boxes, scores and labels.
_ATTRIBUTE_NAMES = (
    ("xyxy", "confidence", "class_id"),  # supervision.Detections
    ("xyxy", "conf", "cls"),  # ultralytics.engine.results.Boxes
    ("bboxes", "scores", "labels"),  # mmengine.structures.InstanceData
)


def convert_to_detections(value: object) -> Detections:
    """Convert one frame's detector output.

    Args:
        value: A Detections, a supervision Detections, an Ultralytics result, an MMDetection
            DetDataSample, a list of one of the last two, or an array or tensor of shape (N, 5) or
            (N, 6) whose rows are x1, y1, x2, y2, score and an optional label.

    Returns:
        Detections in the same order. Missing scores are 1, and missing labels are 0.
    """
    if isinstance(value, Detections):
        return value
    if isinstance(value, list | tuple) and value and _get_instances(value[0]) is not value[0]:
        if len(value) > 1:
            raise InputError(f"detections: expected the result of one frame, got {len(value)}.")
        value = value[0]
    instances = _get_instances(value)
    for names in _ATTRIBUTE_NAMES:
        if all(hasattr(instances, name) for name in names):
            boxes, scores, labels = (getattr(instances, name) for name in names)
            return _create_detections(_convert_to_array(boxes), scores, labels)
    rows = _convert_to_array(value)
    rows = rows.reshape(0, 6) if rows.size == 0 else rows
    if rows.ndim != 2 or rows.shape[1] not in (5, 6):
        raise InputError(
            f"detections: expected rows of x1, y1, x2, y2, score[, label], got shape {rows.shape}."
        )
    return _create_detections(rows[:, :4], rows[:, 4], rows[:, 5] if rows.shape[1] == 6 else None)


def _get_instances(value: object) -> object:
    """Return the box container inside a per-image result, or else `value` itself."""
    return getattr(value, "pred_instances", getattr(value, "boxes", value))


def _convert_to_array(value: Any) -> FloatArray:
    value = getattr(value, "tensor", value)  # MMDetection's box types.
    if hasattr(value, "detach"):  # A torch tensor, possibly in 16 bits or on a GPU.
        value = value.detach().cpu().double()
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"detections: cannot read boxes from a {type(value).__name__}.") from error


def _create_detections(boxes: FloatArray, scores: Any, labels: Any) -> Detections:
    scores = np.ones(len(boxes)) if scores is None else _convert_to_array(scores)
    labels = np.zeros(len(boxes)) if labels is None else _convert_to_array(labels)
    if not (np.isfinite(labels) & (labels == labels.round())).all():
        raise InputError("detections: labels must be integers. Are the score and label swapped?")
    return Detections(boxes, scores, labels.astype(np.int64))
