"""Train the object memory on its own rollouts.

The detector overfits its training frames, so detections are simulated from the ground truth,
with misses, box noise and false positives.

Shapes: B clips, N tracks, L ground-truth boxes.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmocc.models.box_ops import create_boxes, get_box_centers, get_box_scales, get_box_sizes
from mmocc.models.tensor_table import BoxPredictions, pad_rows, select_exact_rows
from mmocc.models.trackers.memory_losses import TrackTargets, compute_memory_losses
from mmocc.models.trackers.memory_state import MemoryState, TrackForecast, TrackUpdate
from mmocc.models.trackers.object_memory import ObjectMemory
from mmocc.structures import UNKNOWN, Objects
from mmocc.structures.clips import ClipBatch

_FALSE_POSITIVE_RATE = 0.02  # per ground-truth box


@dataclass(frozen=True, eq=False)
class RolloutState:
    """What is carried, without gradients, from one window of a clip to the next."""

    memory: MemoryState | None
    object_ids: Tensor  # (N,) the ground-truth track that each track follows, or UNKNOWN
    is_at_border: Tensor  # (N,) whether that object's last box touched the image border
    jitters: Tensor  # (B,) box noise in object scales


@dataclass(frozen=True, eq=False)
class _ClipBoxes(BoxPredictions):
    """Ground truth, or detections simulated from it. `scores` is the ground truth's visibility."""

    frame_indices: Tensor
    object_ids: Tensor
    is_at_border: Tensor


def compute_rollout_losses(
    memory: ObjectMemory, clips: ClipBatch, state: RolloutState | None
) -> tuple[dict[str, Tensor], RolloutState]:
    """Run the memory over a window of clips.

    Args:
        memory: The tracker to train.
        clips: One window of B clips.
        state: The previous window's state, or None for the first.

    Returns:
        The losses, and the state for the next window.
    """
    device = memory.motion_network.shifts.device
    ground_truth = _collect_ground_truth(clips, device)
    frames = torch.from_numpy(clips.images).to(device)
    is_labeled = torch.from_numpy(clips.labeled.copy()).to(device)
    image_boxes = torch.tensor([(0.0, 0.0, w, h) for h, w in clips.shapes], device=device)
    if state is None:
        jitters = torch.empty(len(clips), device=device).uniform_(*np.log(memory.jitter)).exp()
        state = RolloutState(None, ground_truth.object_ids[:0], is_labeled[0, :0], jitters)
    simulated = _simulate_detections(ground_truth, state.jitters, image_boxes)

    history = []
    for frame_index in range(clips.length):
        detections, frame_ground_truth = (
            table.map_columns(select_exact_rows(table.frame_indices == frame_index))
            for table in (simulated, ground_truth)
        )
        objects, memory_state = memory(
            frames[:, frame_index], detections, state.memory, image_boxes
        )
        tracks, update = objects.tracks, objects.update
        # A track's target is the object whose detection it matched last.
        previous_rows = update.previous_indices.clamp(max=len(state.object_ids))
        previous_ids = F.pad(state.object_ids, [0, 1], value=UNKNOWN)[previous_rows]
        matched_ids = pad_rows(detections.object_ids)[update.detection_indices]
        object_ids = torch.where(tracks.miss_counts == 0, matched_ids, previous_ids)
        previous_targets, has_previous_target = _find_objects(
            frame_ground_truth, tracks.video_indices, previous_ids
        )
        current_targets, has_target = _find_objects(
            frame_ground_truth, tracks.video_indices, object_ids
        )
        was_at_border = pad_rows(state.is_at_border)[previous_rows]
        is_at_border = torch.where(has_target, current_targets.is_at_border, was_at_border)
        has_loss = is_labeled[tracks.video_indices, frame_index]
        # An object whose labels end at the border has left. Any other may only be unlabeled.
        is_absent = ~has_target & (is_at_border | (object_ids == UNKNOWN))
        targets = TrackTargets(
            boxes=tracks.boxes,
            is_detected=tracks.miss_counts == 0,
            forecast_targets=previous_targets.boxes,
            has_forecast_target=has_previous_target & has_loss,
            box_targets=current_targets.boxes,
            has_box_target=has_target & has_loss,
            is_absent=is_absent & has_loss,
            visibility_targets=current_targets.scores,
        )
        history.append((objects.forecast, update, targets))
        state = RolloutState(memory_state, object_ids, is_at_border, state.jitters)
    forecasts, updates, all_targets = zip(*history, strict=True)
    losses = compute_memory_losses(
        TrackForecast.concatenate(forecasts),
        TrackUpdate.concatenate(updates),
        TrackTargets.concatenate(all_targets),
        memory.motion_network.cell_offsets,
    )
    detached = replace(memory_state, tracks=memory_state.tracks.map_columns(Tensor.detach))
    return losses, replace(state, memory=detached)


def _collect_ground_truth(clips: ClipBatch, device: torch.device) -> _ClipBoxes:
    parts = [objects[~objects.ignored] for objects in clips.objects]
    video_indices = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    objects = Objects.concatenate(parts)
    image_sizes = np.array(clips.shapes)[video_indices, ::-1]
    columns = (
        objects.boxes.astype(np.float32),
        np.nan_to_num(objects.visibility, nan=1.0).astype(np.float32),
        objects.labels,
        video_indices,
        objects.frames,
        objects.track_ids,
        ((objects.boxes[:, :2] < 1) | (objects.boxes[:, 2:] > image_sizes - 1)).any(axis=1),
    )
    return _ClipBoxes(*(torch.tensor(column, device=device) for column in columns))


def _simulate_detections(
    ground_truth: _ClipBoxes, jitters: Tensor, image_boxes: Tensor
) -> _ClipBoxes:
    visibility, boxes = ground_truth.scores, ground_truth.boxes
    logits = 12 * (visibility - 0.3).clamp(max=0.45) + 1.5 * torch.randn_like(visibility)
    scores = logits.sigmoid() * (visibility > 0.03) * (torch.rand_like(visibility) > 0.02)
    noise_scales = jitters[ground_truth.video_indices] * (3.5 - 2.5 * visibility)
    noise = torch.randn_like(boxes) * noise_scales[:, None]
    boxes = create_boxes(
        get_box_centers(boxes) + noise[:, :2] * get_box_scales(boxes),
        get_box_sizes(boxes) * (1.5 * noise[:, 2:]).exp(),
    )
    true_positives = replace(ground_truth, boxes=boxes, scores=scores)

    is_copied = torch.rand_like(visibility) < _FALSE_POSITIVE_RATE
    copies = true_positives.map_columns(select_exact_rows(is_copied))
    centers = torch.rand_like(copies.boxes[:, :2]) * image_boxes[copies.video_indices, 2:]
    false_positives = replace(
        copies,
        boxes=create_boxes(centers, get_box_sizes(copies.boxes)),
        scores=torch.rand_like(copies.scores),
        object_ids=torch.full_like(copies.object_ids, UNKNOWN),
    )
    return _ClipBoxes.concatenate([true_positives, false_positives])


def _find_objects(
    ground_truth: _ClipBoxes, video_indices: Tensor, object_ids: Tensor
) -> tuple[_ClipBoxes, Tensor]:
    """Return the row of each (video, object), zeros where there is none, and which exist."""
    is_same = (video_indices[:, None] == ground_truth.video_indices) & (
        object_ids[:, None] == ground_truth.object_ids
    )
    rows = F.pad(is_same, [0, 1], value=True).byte().argmax(1)
    return ground_truth.map_columns(pad_rows).take_rows(rows), is_same.any(1)
