"""One step of the object memory over a batch of videos: predict, associate, correct, prune.

Shapes: B videos; frames are RGB uint8 (B, H, W, 3); N tracks; M detections.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmocc.models.box_ops import (
    compute_inside_fraction,
    compute_iou,
    create_boxes,
    get_box_centers,
    get_box_scales,
    get_box_sizes,
)
from mmocc.models.tensor_table import (
    BoxPredictions,
    RowSelector,
    compute_ranks_per_video,
    get_row_indices,
    pad_rows,
    select_exact_rows,
)
from mmocc.models.trackers.memory_association import compute_affinities, match_greedily
from mmocc.models.trackers.memory_state import (
    MemoryState,
    TrackedObjects,
    TrackForecast,
    TrackState,
    TrackUpdate,
)
from mmocc.models.trackers.motion_network import (
    DETECTION_FEATURE_COUNT,
    MAP_CHANNEL_COUNT,
    MotionNetwork,
)
from mmocc.models.trackers.template_matching import crop_templates, update_background
from mmocc.structures import DISPLAY_THRESHOLD

_LOW_CONFIDENCE_THRESHOLD = 0.05
_LOW_CONFIDENCE_TIMEOUT = 20  # Frames below that threshold after which a track is deleted.


class MemoryNetwork(nn.Module):
    """Holds up to `max_tracks` tracks of each video in a state that the caller owns.

    Args:
        num_classes: The detector's class count.
        max_tracks: Above this count, the lowest-scoring tracks are deleted.
        start_score: Minimum score of an unmatched detection to start a track.
        hold_score: A track outlasts a missed detection only if it has scored this once.
        occluded_logit_offset: Subtracted from the confidence logit of an undetected track. At
            1.5, its box is displayed while its probability of being correct is about 2/3.
        grid_size: The template's side in cells.
        cell_size: A cell's side in object scales.
        search_radius: The maximum displacement per frame that template matching finds, in cells.
        hidden_size: The size of the motion network's recurrent state.
        downsample_factor: Frames are average-pooled by this factor first.
    """

    def __init__(
        self,
        *,
        num_classes: int,
        max_tracks: int = 64,
        start_score: float = DISPLAY_THRESHOLD,
        hold_score: float = 0.8,
        occluded_logit_offset: float = 1.5,
        grid_size: int = 16,
        cell_size: float = 0.18,
        search_radius: int = 2,
        hidden_size: int = 128,
        downsample_factor: int = 1,
    ) -> None:
        super().__init__()
        self.num_classes, self.max_tracks, self.hidden_size = num_classes, max_tracks, hidden_size
        self.start_score, self.hold_score = start_score, hold_score
        self.occluded_logit_offset, self.downsample_factor = (
            occluded_logit_offset,
            downsample_factor,
        )
        self.motion_network = MotionNetwork(
            grid_size=grid_size,
            cell_size=cell_size,
            search_radius=search_radius,
            hidden_size=hidden_size,
        )

    def forward(
        self,
        frames: Tensor,
        detections: BoxPredictions,
        state: MemoryState | None,
        image_boxes: Tensor,
        select_rows: RowSelector = select_exact_rows,
    ) -> tuple[TrackedObjects, MemoryState]:
        """Advance by one frame.

        Args:
            frames: RGB uint8 tensor of shape (B, H, W, 3).
            detections: The frames' detections.
            state: The previous call's state, or None at the start of the videos.
            image_boxes: (B, 4) the region of each frame that is not padding.
            select_rows: Decides whether the tables are padded.

        Returns:
            The tracks on this frame, and the next state.
        """
        pixels, background, background_votes, foreground = self._preprocess_frames(frames, state)
        no_detections = detections.take_rows(detections.video_indices[:0])
        tracks = state.tracks if state else self._create_tracks(no_detections)
        tracks, forecast = self._predict_tracks(tracks, pixels, foreground, image_boxes)

        indices, detection_count = get_row_indices(detections.boxes), detections.boxes.shape[0]
        with torch.no_grad():
            is_usable = (detections.scores >= self.start_score) & (detections.scores > 0)
            affinities = compute_affinities(
                tracks, forecast.log_gating_radii, detections, self.hold_score
            )
            matches = match_greedily(affinities * is_usable)
            starts_track = is_usable & (matches[:, None] != indices).all(0)
        select_new = select_rows(starts_track, detection_count)
        new = self._create_tracks(detections.map_columns(select_new))
        next_track_ids = state.next_track_ids if state else matches.new_zeros(len(frames))
        ranks = compute_ranks_per_video(new.video_indices, new.score_emas)
        new = replace(new, track_ids=next_track_ids[new.video_indices] + ranks)
        is_in_video = get_row_indices(next_track_ids)[:, None] == detections.video_indices
        next_track_ids = next_track_ids + (starts_track & is_in_video).sum(1)
        matches = torch.cat(
            [matches, select_new(indices) + detection_count * (new.score_emas == 0)]
        )
        # A new track's forecast is its own box.
        new_forecast = forecast.map_columns(lambda x: x.new_zeros(new.boxes.shape[0], *x.shape[1:]))
        forecast = TrackForecast.concatenate(
            [forecast, replace(new_forecast, previous_boxes=new.boxes, boxes=new.boxes)]
        )

        tracks = TrackState.concatenate([tracks, new])
        tracks, update = self._correct_tracks(tracks, detections, matches, image_boxes)
        is_alive = self._compute_alive_mask(tracks, update.scores, image_boxes)
        select_alive = select_rows(is_alive, len(frames) * self.max_tracks)
        tracks = self._update_templates(tracks.map_columns(select_alive), pixels, foreground)
        objects = TrackedObjects(
            tracks, forecast.map_columns(select_alive), update.map_columns(select_alive)
        )
        return objects, MemoryState(
            replace(tracks, boxes=tracks.boxes.detach()),
            background,
            background_votes,
            background_votes.new_ones(1),
            next_track_ids,
        )

    def _compute_alive_mask(
        self, tracks: TrackState, scores: Tensor, image_boxes: Tensor
    ) -> Tensor:
        timeouts = (2 * tracks.hit_counts).clamp(max=_LOW_CONFIDENCE_TIMEOUT)
        is_alive = (tracks.hit_counts > 0) & (tracks.low_confidence_frame_counts <= timeouts)
        is_inside = compute_inside_fraction(tracks.boxes, image_boxes[tracks.video_indices]) > 0
        is_held = is_inside & (tracks.max_scores >= self.hold_score)
        is_alive = is_alive & (is_held | (tracks.miss_counts == 0))
        ranks = compute_ranks_per_video(tracks.video_indices, scores + 2 * is_alive)
        return is_alive & (ranks < self.max_tracks)

    @torch.no_grad()
    def _preprocess_frames(self, frames: Tensor, state: MemoryState | None) -> tuple[Tensor, ...]:
        """Return the pixels, the background, its votes, and foreground scores from 0.25 to 1."""
        pixels = frames.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        if self.downsample_factor > 1:
            pixels = F.avg_pool2d(pixels, self.downsample_factor, ceil_mode=True)
        half = F.interpolate(
            pixels, [(side + 1) // 2 for side in pixels.shape[2:]], mode="bilinear"
        )
        background = (
            torch.where(state.is_initialized > 0, state.background, half) if state else half
        )
        votes = state.background_votes if state else 0 * half[:, 0]
        background, votes, similarity = update_background(background, votes, half, max_votes=30)
        return pixels, background, votes, 1 - 0.75 * similarity[:, None]

    def _crop_maps(
        self, maps: Tensor, tracks: TrackState, *, stride: int = 1, margin: int = 0
    ) -> Tensor:
        return crop_templates(
            maps,
            tracks.video_indices,
            tracks.boxes.detach() / (self.downsample_factor * stride),
            grid_size=self.motion_network.grid_size + 2 * margin,
            cell_size=self.motion_network.cell_size,
        )

    def _create_tracks(self, detections: BoxPredictions) -> TrackState:
        def create_zeros(*shape: int) -> Tensor:
            return detections.boxes.new_zeros(detections.boxes.shape[0], *shape)

        grid_shape = (self.motion_network.grid_size,) * 2
        return TrackState(
            video_indices=detections.video_indices,
            track_ids=torch.zeros_like(detections.video_indices),
            boxes=detections.boxes,
            score_emas=detections.scores,
            max_scores=detections.scores,
            class_votes=create_zeros(self.num_classes),
            hit_counts=create_zeros(),
            miss_counts=create_zeros(),
            low_confidence_frame_counts=create_zeros(),
            max_outside_fractions=create_zeros(),
            detection_features=create_zeros(DETECTION_FEATURE_COUNT),
            displacements=create_zeros(2),
            velocities=create_zeros(2),
            hidden_states=create_zeros(self.hidden_size),
            recurrent_maps=create_zeros(MAP_CHANNEL_COUNT, *grid_shape),
            occluder_colors=create_zeros(3),
            carrier_colors=create_zeros(3) + 128,
            templates=create_zeros(3, *grid_shape),
            foreground_scores=create_zeros(1, *grid_shape),
            background_templates=create_zeros(3, *grid_shape),
            background_votes=create_zeros(*grid_shape),
        )

    def _predict_tracks(
        self, tracks: TrackState, pixels: Tensor, foreground: Tensor, image_boxes: Tensor
    ) -> tuple[TrackState, TrackForecast]:
        counts = torch.stack([tracks.hit_counts, tracks.miss_counts], 1).clamp(max=50).log1p() / 2
        neighborhoods = create_boxes(get_box_centers(tracks.boxes), 2 * get_box_sizes(tracks.boxes))
        outside = 1 - compute_inside_fraction(neighborhoods, image_boxes[tracks.video_indices])
        max_outside = torch.maximum(
            tracks.max_outside_fractions * (tracks.miss_counts > 0), outside
        )
        tracks = replace(tracks, max_outside_fractions=max_outside.detach())
        features = [
            tracks.detection_features,
            8 * tracks.displacements,
            8 * tracks.velocities,
            counts,
            3 * torch.stack([outside, tracks.max_outside_fractions], 1),
        ]
        return self.motion_network(
            tracks,
            self._crop_maps(pixels, tracks, margin=self.motion_network.search_radius),
            self._crop_maps(foreground, tracks, stride=2),
            torch.cat(features, 1),
        )

    def _correct_tracks(
        self, tracks: TrackState, detections: BoxPredictions, matches: Tensor, image_boxes: Tensor
    ) -> tuple[TrackState, TrackUpdate]:
        """Move each predicted box toward its detection, if it has one, and score the result."""
        is_detected = matches < detections.boxes.shape[0]
        matched = detections.map_columns(pad_rows).take_rows(matches)
        predicted = tracks.boxes.detach()
        measured = torch.where(is_detected[:, None], matched.boxes, predicted)
        iou, scales = compute_iou(predicted, measured) * is_detected, get_box_scales(predicted)
        innovation = get_box_centers(measured) - get_box_centers(predicted)
        inside = compute_inside_fraction(measured, image_boxes[tracks.video_indices])
        scalars = [is_detected, matched.scores, iou, tracks.hit_counts == 0, inside]
        features = torch.cat(
            [torch.stack([x.float() for x in scalars], 1), (8 * innovation / scales).tanh()], 1
        )
        *gain_logits, confidence_logits, visibility_logits = (
            self.motion_network.compute_update_logits(tracks.hidden_states, features)
        )

        is_jump = is_detected & (iou < 0.2)
        center_gain, size_gain = (
            x.sigmoid().masked_fill(is_jump, 1.0)[:, None] for x in gain_logits
        )
        sizes = torch.lerp(get_box_sizes(predicted), get_box_sizes(measured), size_gain)
        with torch.no_grad():
            displacements = (
                tracks.displacements + center_gain * innovation / scales * ~is_jump[:, None]
            )
            is_continued = is_detected & (tracks.hit_counts > 0)
            velocity_rate = is_continued * (1 / tracks.hit_counts.clamp(1, 10))
            score_change = matched.scores - tracks.score_emas
            score_rate = torch.where(score_change > 0, 0.5, 0.03)
            score_emas = tracks.score_emas + is_detected * score_change * score_rate
            # The class of a mostly occluded detection is unreliable.
            vote_rate = 0.2 * (matched.scores * visibility_logits.sigmoid()) ** 2
            one_hot = (matched.labels[:, None] == get_row_indices(tracks.class_votes.T)).float()
            class_votes = torch.lerp(tracks.class_votes, one_hot, vote_rate[:, None])
            is_low = (confidence_logits.sigmoid() < _LOW_CONFIDENCE_THRESHOLD) & ~is_detected
        confidence = (confidence_logits.detach() - self.occluded_logit_offset).sigmoid()
        scores = torch.maximum(matched.scores, score_emas * confidence)
        corrected = replace(
            tracks,
            boxes=create_boxes(get_box_centers(predicted) + center_gain * innovation, sizes),
            score_emas=score_emas,
            max_scores=torch.maximum(tracks.max_scores, matched.scores),
            class_votes=class_votes,
            hit_counts=tracks.hit_counts + is_detected,
            miss_counts=(tracks.miss_counts + 1) * ~is_detected,
            low_confidence_frame_counts=(tracks.low_confidence_frame_counts + 1) * is_low,
            detection_features=features,
            displacements=displacements,
            velocities=torch.lerp(tracks.velocities, displacements, velocity_rate[:, None]),
        )
        return corrected, TrackUpdate(
            matches, get_row_indices(matches), scores, confidence_logits, visibility_logits
        )

    @torch.no_grad()
    def _update_templates(
        self, tracks: TrackState, pixels: Tensor, foreground: Tensor
    ) -> TrackState:
        templates = self._crop_maps(pixels, tracks)
        # The neighborhood of a detected object does not predict its occluder.
        max_votes = torch.where(tracks.miss_counts == 0, 0.0, 8.0)[:, None, None]
        background, votes, _ = update_background(
            tracks.background_templates, tracks.background_votes, templates, max_votes=max_votes
        )
        center = slice(
            self.motion_network.grid_size // 2 - 2, self.motion_network.grid_size // 2 + 2
        )
        # The median of the 16 central cells, since ONNX has no median operator.
        colors = templates[:, :, center, center].flatten(2).topk(9).values[:, :, -1]
        is_recent = tracks.miss_counts[:, None] <= 2
        return replace(
            tracks,
            occluder_colors=torch.where(is_recent, colors, tracks.occluder_colors),
            templates=templates,
            foreground_scores=self._crop_maps(foreground, tracks, stride=2),
            background_templates=background,
            background_votes=votes,
        )
