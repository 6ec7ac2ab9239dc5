"""Secondary hypotheses for an occluded object's position, as low-score boxes without an id."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from mmocc.models.box_ops import create_boxes, get_box_centers, get_box_scales, get_box_sizes
from mmocc.models.trackers.memory_state import TrackedBoxes, TrackedObjects
from mmocc.structures import UNKNOWN

_ALTERNATIVE_COUNT = 2
_MIN_DISTANCE = 0.4  # In object scales. Boxes farther apart have an IoU below 0.5.
_MIN_SCORE = 0.01


def compute_alternative_boxes(objects: TrackedObjects, cell_offsets: Tensor) -> list[TrackedBoxes]:
    """Find the peaks of each center heat map that lie apart from the box and from each other.

    Args:
        objects: N tracks on one frame.
        cell_offsets: (G * G, 2) template cell positions in object scales.

    Returns:
        Tables of N rows. A row's score is 0 if its track is detected or its peak is too low.
    """
    tracks, update, previous_boxes = objects.tracks, objects.update, objects.forecast.previous_boxes
    origins, scales = get_box_centers(previous_boxes), get_box_scales(previous_boxes)
    grid_size = math.isqrt(len(cell_offsets))
    probabilities = objects.forecast.center_log_probs.exp()
    offsets = (get_box_centers(tracks.boxes) - origins) / scales
    weights = (tracks.miss_counts > 0) * tracks.score_emas * update.confidence_logits.sigmoid() / 4
    alternatives = []
    for _ in range(_ALTERNATIVE_COUNT):
        is_distant = (cell_offsets - offsets[:, None]).abs().sum(2) > _MIN_DISTANCE
        probabilities = probabilities * is_distant
        window_sums = 9 * F.avg_pool2d(probabilities.view(-1, 1, grid_size, grid_size), 3, 1, 1)
        peak_mass, peak_cells = window_sums.flatten(1).max(1)
        offsets, scores = cell_offsets[peak_cells], peak_mass * weights
        alternatives.append(
            TrackedBoxes(
                create_boxes(origins + offsets * scales, get_box_sizes(tracks.boxes)),
                scores * (scores >= _MIN_SCORE),
                tracks.class_votes.argmax(1),
                tracks.video_indices,
                update.visibility_logits.sigmoid(),
                torch.full_like(tracks.track_ids, UNKNOWN),
            )
        )
    return alternatives
