"""The object memory as a tracker.

Shapes: B videos, N tracks, M detections.
"""

from dataclasses import replace
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from mmocc.models.tensor_table import (
    BoxPredictions,
    RowSelector,
    get_row_indices,
    pad_rows,
    select_exact_rows,
)
from mmocc.models.trackers.alternative_boxes import compute_alternative_boxes
from mmocc.models.trackers.memory_network import MemoryNetwork
from mmocc.models.trackers.memory_state import MemoryState, TrackedBoxes
from mmocc.structures import UNKNOWN, Detections, Image
from mmocc.utils.errors import InputError


@MODELS.register_module()
class ObjectMemory(MemoryNetwork):
    """A trainable FrameTracker that follows occluded objects by the pixels around them.

    Args:
        jitter: The range of the box noise of its simulated training detections, in object scales.
        settings: Those of MemoryNetwork.
    """

    image_size: tuple[int, int] | None = None

    def __init__(self, *, jitter: tuple[float, float] = (0.01, 0.04), **settings: Any) -> None:
        super().__init__(**settings)
        self.jitter = jitter
        self.reset()

    def reset(self) -> None:
        """Start a new video."""
        self.state: MemoryState | None = None

    @torch.inference_mode()
    def update(
        self, detections: Detections, frame: Image | None = None, timestamp: float | None = None
    ) -> Detections:
        """Advance by one frame. See FrameTracker; `frame` is required and `timestamp` unused."""
        if frame is None:
            raise InputError("ObjectMemory.update needs the frame.")
        device = self.motion_network.shifts.device
        labels = torch.tensor(detections.labels, dtype=torch.int64, device=device)
        predictions = BoxPredictions(
            torch.tensor(detections.boxes, dtype=torch.float32, device=device),
            torch.tensor(detections.scores, dtype=torch.float32, device=device),
            labels,
            torch.zeros_like(labels),
        )
        frames = torch.tensor(frame[None].copy(), device=device)
        rows, self.state = self.step(frames, predictions, self.state)
        order = rows.scores.argsort(descending=True, stable=True)
        rows = rows.take_rows(order[rows.scores[order] > 0])
        columns = rows.boxes, rows.scores, rows.labels, rows.visibility, rows.track_ids
        return Detections(*(column.cpu().numpy() for column in columns))

    def step(
        self,
        frames: Tensor,
        detections: BoxPredictions,
        state: MemoryState | None,
        select_rows: RowSelector = select_exact_rows,
    ) -> tuple[TrackedBoxes, MemoryState]:
        """Advance a batch of videos by one frame, with a state of fixed size.

        Args:
            frames: RGB uint8 tensor of shape (B, H, W, 3).
            detections: The frames' detections.
            state: The previous call's state, or None at the start of the videos.
            select_rows: Decides whether the intermediate tables are padded.

        Returns:
            The output rows and the next state. The rows are the tracks, then the detections that
            joined no track, then the alternative boxes. The last two count toward AP, and have
            no id. A row with score 0 is padding.
        """
        capacity = len(frames) * self.max_tracks
        if state:
            select_valid = select_rows(state.tracks.hit_counts > 0, capacity)
            state = replace(state, tracks=state.tracks.map_columns(select_valid))
        zeros = detections.boxes.new_zeros(len(frames))
        image_boxes = torch.stack(
            [zeros, zeros, zeros + frames.shape[2], zeros + frames.shape[1]], 1
        )
        objects, next_state = self(frames, detections, state, image_boxes, select_rows)
        tracks, update = objects.tracks, objects.update
        is_match = update.detection_indices[:, None] == get_row_indices(detections.boxes)
        is_tracked = (is_match & (tracks.hit_counts[:, None] > 0)).any(0)
        parts = [
            TrackedBoxes(
                tracks.boxes,
                update.scores,
                tracks.class_votes.argmax(1),
                tracks.video_indices,
                update.visibility_logits.sigmoid(),
                tracks.track_ids,
            ),
            TrackedBoxes(
                detections.boxes,
                detections.scores * ~is_tracked,
                detections.labels,
                detections.video_indices,
                self._estimate_visibility(detections.scores),
                torch.full_like(detections.labels, UNKNOWN),
            ),
            *compute_alternative_boxes(objects, self.motion_network.cell_offsets),
        ]
        padding_count = capacity - tracks.boxes.shape[0]
        padded = next_state.tracks.map_columns(lambda column: pad_rows(column, padding_count))
        return TrackedBoxes.concatenate(parts), replace(next_state, tracks=padded)

    def _estimate_visibility(self, scores: Tensor) -> Tensor:
        """Return (M,) visibilities, with the detection features of a new track in the image."""
        ones = torch.ones_like(scores)
        features = torch.stack([ones, scores, ones, ones, ones, 0 * ones, 0 * ones], 1)
        hidden = scores.new_zeros(scores.shape[0], self.hidden_size)
        return self.motion_network.compute_update_logits(hidden, features)[-1].sigmoid()
