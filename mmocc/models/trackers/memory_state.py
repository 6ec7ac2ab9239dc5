"""The state and the per-frame outputs of the object memory.

Shapes: B videos, N tracks, M detections; a template has G by G cells. Boxes are in pixels, and
motion is in object scales (the square root of the box area) per frame.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from mmocc.models.tensor_table import BoxPredictions, TensorTable

_TRACKS_PREFIX = "tracks."


@dataclass(frozen=True, eq=False)
class TrackState(TensorTable):
    """One row for each track. A row with a hit count of 0 is padding."""

    video_indices: Tensor  # (N,)
    track_ids: Tensor  # (N,)
    boxes: Tensor  # (N, 4)
    score_emas: Tensor  # (N,) of its detections
    max_scores: Tensor  # (N,) of its detections
    class_votes: Tensor  # (N, classes) running vote of its detections
    hit_counts: Tensor  # (N,) frames with a detection
    miss_counts: Tensor  # (N,) frames since the last detection
    low_confidence_frame_counts: Tensor  # (N,) consecutive
    max_outside_fractions: Tensor  # (N,) of its neighborhood, since the last detection
    detection_features: Tensor  # (N, DETECTION_FEATURE_COUNT) of the previous frame
    displacements: Tensor  # (N, 2) in the previous frame
    velocities: Tensor  # (N, 2) mean displacement while detected
    hidden_states: Tensor  # (N, hidden_size)
    recurrent_maps: Tensor  # (N, MAP_CHANNEL_COUNT, G, G)
    occluder_colors: Tensor  # (N, 3) of what first occluded it
    carrier_colors: Tensor  # (N, 3) of what it moves with
    templates: Tensor  # (N, 3, G, G) its neighborhood in the previous frame
    foreground_scores: Tensor  # (N, 1, G, G) of that neighborhood
    background_templates: Tensor  # (N, 3, G, G) its neighborhood's stable colors while occluded
    background_votes: Tensor  # (N, G, G)


@dataclass(frozen=True, eq=False)
class MemoryState:
    """Everything carried from frame to frame. All zeros is equivalent to no state."""

    tracks: TrackState
    background: Tensor  # (B, 3, h, w) the scene's background model
    background_votes: Tensor  # (B, h, w)
    is_initialized: Tensor  # (1,) whether `background` holds a frame
    next_track_ids: Tensor  # (B,)

    def flatten(self) -> dict[str, Tensor]:
        """Return the tensors by name, as an exported graph takes them."""
        tensors = {_TRACKS_PREFIX + name: x for name, x in self.tracks.get_columns().items()}
        return tensors | {name: getattr(self, name) for name in self.__match_args__[1:]}

    @classmethod
    def unflatten(cls, tensors: Mapping[str, Tensor]) -> MemoryState:
        """The inverse of `flatten`."""
        tracks = TrackState(
            *[tensors[_TRACKS_PREFIX + name] for name in TrackState.get_field_names()]
        )
        return cls(tracks, *[tensors[name] for name in cls.__match_args__[1:]])


@dataclass(frozen=True, eq=False)
class TrackForecast(TensorTable):
    """Each track's prediction before association."""

    previous_boxes: Tensor  # (N, 4)
    boxes: Tensor  # (N, 4)
    motion_hypotheses: Tensor  # (N, hypotheses, 2)
    center_log_probs: Tensor  # (N, G * G) of the center lying in each template cell
    log_gating_radii: Tensor  # (N,) in object scales


@dataclass(frozen=True, eq=False)
class TrackUpdate(TensorTable):
    """Each track's result after association."""

    detection_indices: Tensor  # (N,) M if it has no detection
    previous_indices: Tensor  # (N,) its row in the previous state; past the end if it is new
    scores: Tensor  # (N,)
    confidence_logits: Tensor  # (N,) that its box is correct
    visibility_logits: Tensor  # (N,)


@dataclass(frozen=True, eq=False)
class TrackedObjects:
    """Three tables of the same N tracks on one frame."""

    tracks: TrackState
    forecast: TrackForecast
    update: TrackUpdate


@dataclass(frozen=True, eq=False)
class TrackedBoxes(BoxPredictions):
    """The memory's output rows."""

    visibility: Tensor  # 0 to 1
    track_ids: Tensor  # UNKNOWN for a row that is no track
