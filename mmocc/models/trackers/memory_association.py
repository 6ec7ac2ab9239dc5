"""Match the object memory's tracks with detections, in operations that ONNX can express.

Shapes: N tracks, M detections.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmocc.models.box_ops import compute_iou, get_box_centers, get_box_scales, get_box_sizes
from mmocc.models.tensor_table import BoxPredictions, get_row_indices
from mmocc.models.trackers.memory_state import TrackState

_ROUND_COUNT = 4
_MIN_IOU = 0.5
# A confident detection of the same class and a similar size also matches within the gating radius
# plus a margin, in object scales. The margin is larger for a track detected in the previous frame.
_MAX_SIZE_RATIO, _LOST_MARGIN, _ACTIVE_MARGIN = 1.25, 0.5, 1.5
# That gate is off for lost tracks if this many of the class are within this radius.
_CROWD_COUNT, _CROWD_RADIUS = 3, 2.0


def compute_affinities(
    tracks: TrackState, log_gating_radii: Tensor, detections: BoxPredictions, hold_score: float
) -> Tensor:
    """Score each pair of a track and a detection.

    A match by IoU outranks any match by distance, and a track that never scored `hold_score`
    ranks below all others.

    Returns:
        Tensor of shape (N, M), positive for the pairs that may match.
    """
    boxes, is_active = tracks.boxes[:, None], tracks.miss_counts[:, None] == 0
    iou, is_confident = compute_iou(boxes, detections.boxes), detections.scores >= hold_score
    is_same_class = tracks.class_votes.argmax(1, keepdim=True) == detections.labels
    # Active tracks rank first, so that an occluded track does not take its occluder's box.
    by_iou = (iou >= _MIN_IOU) * (1 + iou * detections.scores * torch.where(is_active, 1.0, 0.6))
    by_iou = by_iou * (is_same_class | is_active | ~is_confident)

    offsets = (get_box_centers(boxes) - get_box_centers(detections.boxes)) / get_box_scales(boxes)
    distance = offsets.norm(dim=2)
    radius = log_gating_radii.exp()[:, None] + torch.where(is_active, _ACTIVE_MARGIN, _LOST_MARGIN)
    size_ratio = (get_box_sizes(boxes) / get_box_sizes(detections.boxes)).log().abs().amax(2).exp()
    in_gate = is_same_class & is_confident & (distance < radius) & (size_ratio < _MAX_SIZE_RATIO)
    is_same_video = tracks.video_indices[:, None] == detections.video_indices
    is_valid = is_same_video & (tracks.hit_counts[:, None] > 0)
    neighbor_counts = (is_valid & is_same_class & (distance < _CROWD_RADIUS)).sum(0)
    in_gate = in_gate & (is_active | (neighbor_counts < _CROWD_COUNT))
    priority = torch.where(tracks.max_scores >= hold_score, 1.0, 1e-3)[:, None]
    return torch.maximum(by_iou, in_gate / (2 + distance)) * priority * is_valid


def match_greedily(affinities: Tensor) -> Tensor:
    """Match mutual best pairs of (N, M) affinities, in a fixed number of rounds.

    Returns:
        (N,) each track's detection index, or M for none.
    """
    track_count, detection_count = affinities.shape
    remaining = F.pad(affinities, [0, 1, 0, 1])  # So that neither axis is empty.
    rows, columns = get_row_indices(remaining), get_row_indices(remaining[0])
    matches = torch.zeros_like(rows) + detection_count
    for _ in range(_ROUND_COUNT):
        best_affinities, best_columns = remaining.max(1)
        is_mutual = (best_affinities > 0) & (remaining.argmax(0)[best_columns] == rows)
        matches = torch.where(is_mutual, best_columns, matches)
        remaining = remaining * (~is_mutual[:, None] & (matches[:, None] != columns).all(0))
    return matches[:track_count]
