"""The network that predicts an object's motion and the confidence of its box.

It segments the cells that move with the object, such as the hand that carries it. Their shifts
are motion hypotheses, which it mixes with the past velocity and the peak of a center heat map.

Shapes: N objects; G, R and D as in template_matching.py. Motion is in object scales per frame.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmocc.models.box_ops import get_box_scales
from mmocc.models.trackers.memory_state import TrackForecast, TrackState
from mmocc.models.trackers.template_matching import (
    compute_color_similarity,
    compute_edge_strength,
    compute_shift_similarity,
)

MAP_CHANNEL_COUNT = 4
DETECTION_FEATURE_COUNT = 7
_TRACK_FEATURE_COUNT = DETECTION_FEATURE_COUNT + 8
_CUE_COUNT, _CHANNEL_COUNT, _HYPOTHESIS_COUNT = 18, 32, 4
_CANDIDATE_COUNT = _HYPOTHESIS_COUNT + 3  # plus the heat map peak, displacement and velocity


class MotionNetwork(nn.Module):
    """A small U-Net over similarity maps, followed by a GRU. See ObjectMemory for the settings."""

    shifts: Tensor  # (D, 2) in object scales
    cell_offsets: Tensor  # (G * G, 2) from the template's center, in object scales

    def __init__(
        self, *, grid_size: int, cell_size: float, search_radius: int, hidden_size: int
    ) -> None:
        super().__init__()
        self.grid_size, self.cell_size, self.search_radius = grid_size, cell_size, search_radius
        shifts = _create_grid(2 * search_radius + 1) * cell_size
        self.register_buffer("shifts", shifts, persistent=False)
        self.register_buffer("cell_offsets", _create_grid(grid_size) * cell_size, persistent=False)

        self.fine_conv = nn.Conv2d(_CUE_COUNT + MAP_CHANNEL_COUNT, _CHANNEL_COUNT, 3, padding=1)
        self.middle_conv = nn.Conv2d(_CHANNEL_COUNT, _CHANNEL_COUNT, 2, stride=2)
        self.coarse_conv = nn.Conv2d(_CHANNEL_COUNT, _CHANNEL_COUNT, 3, stride=2, padding=1)
        self.context_embedding = nn.Linear(_CHANNEL_COUNT * (grid_size // 4) ** 2, hidden_size)
        self.state_projection = nn.Linear(hidden_size, _CHANNEL_COUNT)
        self.decoder_conv = nn.Conv2d(_CHANNEL_COUNT, _CHANNEL_COUNT, 3, padding=1)
        self.mask_head = nn.Conv2d(_CHANNEL_COUNT, _HYPOTHESIS_COUNT + 2 + 2 * MAP_CHANNEL_COUNT, 1)
        self.log_sharpness = nn.Parameter(torch.full((_HYPOTHESIS_COUNT, 1), 1.2))
        self.motion_embedding = nn.Linear(
            _HYPOTHESIS_COUNT * (len(shifts) + 3) + 4 + _TRACK_FEATURE_COUNT, hidden_size
        )
        self.norm = nn.LayerNorm(2 * hidden_size)
        self.gru = nn.GRUCell(2 * hidden_size, hidden_size)
        self.forecast_head = _create_head(2 * hidden_size, hidden_size, _CANDIDATE_COUNT + 4)
        self.update_head = _create_head(hidden_size + DETECTION_FEATURE_COUNT, hidden_size // 2, 4)

    def forward(
        self, tracks: TrackState, search_regions: Tensor, foreground: Tensor, features: Tensor
    ) -> tuple[TrackState, TrackForecast]:
        """Predict each track's box in a new frame.

        Args:
            tracks: The state after the previous frame.
            search_regions: The new frame around each track, of shape (N, 3, G + 2R, G + 2R).
            foreground: Foreground scores around each track, of shape (N, 1, G, G).
            features: Scalar features of each track, of shape (N, 15).

        Returns:
            The tracks with their recurrent state and boxes advanced, and the forecast's details.
        """
        margin = self.search_radius
        templates = search_regions[:, :, margin:-margin, margin:-margin]
        similarities = [
            compute_shift_similarity(search_regions, reference)
            for reference in (tracks.templates, tracks.background_templates)
        ]
        cues = self._compute_cues(tracks, templates, foreground, similarities)
        context, maps = self._run_unet(cues, tracks)
        masks, map_gate, map_input = maps.split(
            [_HYPOTHESIS_COUNT + 2, *[MAP_CHANNEL_COUNT] * 2], 1
        )
        motion_masks, carrier_mask, heat_map = (
            (2 * masks).flatten(2).split([_HYPOTHESIS_COUNT, 1, 1], 1)
        )

        hypotheses, match_features = self._compute_hypotheses(motion_masks.softmax(2), similarities)
        peak = (2 * heat_map).softmax(2) @ self.cell_offsets
        center_log_probs = heat_map[:, 0].log_softmax(1)
        colors = (carrier_mask.softmax(2) * templates.flatten(2)).sum(2)
        color_change = (
            (colors - tracks.carrier_colors).abs().sum(1, keepdim=True) / 10
        ).log1p() - 1
        peak_features = [4 * peak[:, 0], center_log_probs.amax(1, keepdim=True) + 3]
        motion = self.motion_embedding(
            torch.cat([match_features, *peak_features, color_change, features], 1)
        )

        hidden = self.gru(self.norm(torch.cat([context, motion], 1)).relu(), tracks.hidden_states)
        outputs = self.forecast_head(torch.cat([hidden, motion.relu()], 1))
        weight_logits, residual, log_radii, color_gate = outputs.split(
            [_CANDIDATE_COUNT, 2, 1, 1], 1
        )
        past_motion = torch.stack([tracks.displacements, tracks.velocities], 1)
        candidates = torch.cat([hypotheses, peak, past_motion], 1)
        weights = 2 * (weight_logits - 2).sigmoid()
        displacements = (weights[:, :, None] * candidates).sum(1) + 0.05 * residual
        boxes = tracks.boxes + (displacements * get_box_scales(tracks.boxes)).repeat(1, 2)
        advanced = replace(
            tracks,
            boxes=boxes,
            hidden_states=hidden,
            recurrent_maps=torch.lerp(tracks.recurrent_maps, map_input.tanh(), map_gate.sigmoid()),
            carrier_colors=torch.lerp(tracks.carrier_colors, colors, (color_gate - 1).sigmoid()),
            displacements=displacements,
        )
        forecast = TrackForecast(tracks.boxes, boxes, hypotheses, center_log_probs, log_radii[:, 0])
        return advanced, forecast

    def compute_update_logits(
        self, hidden: Tensor, detection_features: Tensor
    ) -> tuple[Tensor, ...]:
        """Return four (N,) logits: center gain, size gain, confidence and visibility."""
        return self.update_head(torch.cat([hidden, detection_features], 1)).unbind(1)

    def _compute_cues(
        self, tracks: TrackState, templates: Tensor, foreground: Tensor, similarities: list[Tensor]
    ) -> Tensor:
        """Return (N, _CUE_COUNT, G, G) input maps, each within about -1.5 to 1.5."""
        # Bilinear weights over the shifts that interpolate at the previous displacement.
        distances = (self.shifts - tracks.displacements[:, None]).abs()
        shift_weights = (1 - distances / self.cell_size).relu().prod(2)
        maps = [
            *(similarity[:, len(self.shifts) // 2] for similarity in similarities),
            *(shift_weights[:, None] @ similarity for similarity in similarities),
            similarities[0].amax(1),
            compute_edge_strength(tracks.templates),
            tracks.background_votes / 8,
            tracks.foreground_scores,
            foreground,
            (1 - self.cell_offsets.norm(dim=1) / 2).expand(templates.shape[0], -1),
        ]
        cues = [cue.reshape(-1, 1, self.grid_size, self.grid_size) for cue in maps]
        template_pairs = torch.stack([templates, tracks.templates], 2)
        cues += [
            compute_color_similarity(template_pairs, colors)
            for colors in (tracks.carrier_colors, tracks.occluder_colors)
        ]
        return torch.cat(cues, 1).sub_(0.5).mul_(3)

    def _run_unet(self, cues: Tensor, tracks: TrackState) -> tuple[Tensor, Tensor]:
        """Return an (N, hidden_size) embedding and (N, C, G, G) maps."""
        inputs = torch.cat([cues, tracks.recurrent_maps], 1)
        fine = self.fine_conv(inputs.contiguous(memory_format=torch.channels_last)).relu()
        middle = self.middle_conv(fine).relu()
        coarse = self.coarse_conv(middle).relu()
        decoded = self.decoder_conv(middle + F.interpolate(coarse, scale_factor=2))
        decoded = decoded + self.state_projection(tracks.hidden_states)[:, :, None, None]
        maps = self.mask_head((fine + F.interpolate(decoded, scale_factor=2)).relu())
        return self.context_embedding(coarse.flatten(1)), maps.contiguous()

    def _compute_hypotheses(
        self, masks: Tensor, similarities: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return the (N, hypotheses, 2) best shift under each mask, and the match scores."""
        pairs = zip(masks.chunk(len(similarities), 1), similarities, strict=True)
        scores = torch.cat([mask @ similarity.transpose(1, 2) for mask, similarity in pairs], 1)
        scores = scores - scores.amax(2, keepdim=True)
        contrast = (scores.square().mean(2, keepdim=True) + 1e-5).sqrt()
        scores = scores / contrast
        hypotheses = (scores * (2 * self.log_sharpness).exp()).softmax(2) @ self.shifts
        features = torch.cat([scores + 1, 8 * hypotheses, contrast.log() / 2 + 1], 2)
        return hypotheses, features.flatten(1)


def _create_grid(size: int) -> Tensor:
    """Return (size * size, 2) centered x, y coordinates in row-major order."""
    coordinates = torch.arange(size) - (size - 1) / 2
    return torch.cartesian_prod(coordinates, coordinates).flip(1)


def _create_head(input_size: int, hidden_size: int, output_size: int) -> nn.Sequential:
    output_layer = nn.Linear(hidden_size, output_size)
    output_layer.weight.data *= 0.1
    return nn.Sequential(nn.Linear(input_size, hidden_size), nn.ReLU(), output_layer)
