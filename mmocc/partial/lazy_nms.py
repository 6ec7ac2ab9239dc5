"""Greedy non-maximum suppression, with lazy evaluation of expensive scores."""

from collections.abc import Callable

import numpy as np

from mmocc.structures import BoolArray, FloatArray, IntArray
from mmocc.structures.boxes import compute_area, compute_intersection

# Intersection over the smaller box's area, so that an object suppresses boxes on its parts.
OVERLAP_THRESHOLD = 0.6
_BATCH_SIZE = 256


def compute_nms_indices(
    boxes: FloatArray,
    scores: FloatArray,
    max_count: int,
    *,
    score_threshold: float = -np.inf,
    compute_exact_scores: Callable[[IntArray], FloatArray] | None = None,
) -> IntArray:
    """Select the highest-scoring boxes that no selected box suppresses.

    Args:
        boxes: (x1, y1, x2, y2) boxes of shape (N, 4).
        scores: Shape (N,). With `compute_exact_scores`, these are upper bounds.
        max_count: Maximum number of boxes to select.
        score_threshold: A selected box's score must exceed this.
        compute_exact_scores: Maps ascending indices to exact scores. It is called only for boxes
            that can still be selected, and the result equals that of scoring every box.

    Returns:
        Indices of the selected boxes, by descending score.
    """
    pending = np.flatnonzero(scores > score_threshold)
    pending = pending[np.argsort(-scores[pending])]
    # Candidates have an exact score, and no selected box suppresses them.
    selected, candidates, candidate_scores = pending[:0], pending[:0], np.zeros(0)
    while len(selected) < max_count and (len(candidates) or len(pending)):
        if len(candidates) and (not len(pending) or candidate_scores.max() >= scores[pending[0]]):
            selected = np.append(selected, candidates[candidate_scores.argmax()])
            keep_mask = _compute_keep_mask(boxes[candidates], boxes[selected[-1:]])
            keep_mask &= candidates != selected[-1]
            candidates, candidate_scores = candidates[keep_mask], candidate_scores[keep_mask]
        else:
            batch, pending = np.sort(pending[:_BATCH_SIZE]), pending[_BATCH_SIZE:]
            batch = batch[_compute_keep_mask(boxes[batch], boxes[selected])]
            exact_scores = compute_exact_scores(batch) if compute_exact_scores else scores[batch]
            candidates = np.append(candidates, batch[exact_scores > score_threshold])
            candidate_scores = np.append(
                candidate_scores, exact_scores[exact_scores > score_threshold]
            )
    return selected


def _compute_keep_mask(boxes: FloatArray, selected_boxes: FloatArray) -> BoolArray:
    smaller_areas = np.minimum(compute_area(boxes)[:, None], compute_area(selected_boxes))
    return (compute_intersection(boxes, selected_boxes) <= OVERLAP_THRESHOLD * smaller_areas).all(1)
