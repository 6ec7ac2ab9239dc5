"""`tracking.evaluate_sequence` for long tables with few boxes in each frame.

There the overhead of a NumPy call for each frame dominates, so overlaps and unambiguous assignments
are computed for all frames at once. The counts are identical.
"""

import numpy as np

from mmocc.evaluation.grouping import join_keys
from mmocc.evaluation.tracking import (
    GroundTruthTracks,
    PredictedTracks,
    TrackingCounts,
    evaluate_sequence,
)
from mmocc.evaluation.tracking.frame_overlaps import Overlaps
from mmocc.evaluation.tracking.track_scores import count_matches
from mmocc.structures import BoolArray, FloatArray
from mmocc.structures.boxes import compute_iou

_TIE_TOLERANCE = 1e-9  # Closer weights go to the solver, whose rounding decides between them.


class VectorizedOverlaps(Overlaps):
    """Overlaps that call the assignment solver only where the rows' best pairs conflict."""

    def match_pairs(self, weights: FloatArray) -> BoolArray:
        """Return the result of `Overlaps.match_pairs` for the (P,) `weights`."""
        max_weights = np.zeros(len(self.truth_frames))
        np.maximum.at(max_weights, self.truth_rows, weights)
        is_positive = weights > 0
        is_matched = is_positive & (weights >= max_weights[self.truth_rows] - _TIE_TOLERANCE)
        for block in self.iterate_blocks(self.find_contested_frames(is_matched)):
            is_assigned = block.solve_assignment(weights[block.pairs])
            is_matched[block.pairs] = is_positive[block.pairs] & is_assigned
        return is_matched


def count_batch(labeled: GroundTruthTracks, predicted: PredictedTracks) -> TrackingCounts:
    """Compute the result of `evaluate_sequence`.

    Args:
        labeled: Ground truth sorted by frame, with at most one row for each track and frame.
        predicted: Predictions with the same properties, all of which have a track id.

    Returns:
        The counts.
    """
    if labeled.visibility is None or not labeled.get_scored_mask().all():
        return evaluate_sequence(labeled, predicted)
    chunks = []
    for truth_rows, predicted_rows in join_keys(labeled.frames, predicted.frames):
        ious = compute_iou(
            labeled.boxes.take(truth_rows, axis=0)[:, None],
            predicted.boxes.take(predicted_rows, axis=0)[:, None],
        ).ravel()
        pairs = np.flatnonzero(ious)
        chunks.append((truth_rows[pairs], predicted_rows[pairs], ious[pairs]))
    columns = map(np.concatenate, zip(*chunks, strict=True))
    overlaps = VectorizedOverlaps(labeled.frames, predicted.frames, *columns)
    return count_matches(overlaps, labeled, predicted.track_ids)
