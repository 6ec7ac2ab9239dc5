"""Clips with ground truth and detections, from the simulator or from labeled sequences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmocc.structures import UNKNOWN, BoolArray, Detections, FloatArray, IntArray
from mmocc.structures.boxes import compute_iou
from mmocc.synth.tracks import cue_simulation
from mmocc.synth.tracks.box_visibility import compute_occlusion
from mmocc.synth.tracks.detector_simulation import (
    SimulatedDetections,
    simulate_detector,
    simulate_ground_truth_detector,
)
from mmocc.synth.tracks.ground_scenes import SceneGeometry, sample_scene_geometry
from mmocc.synth.tracks.random_processes import sample_log_uniform
from mmocc.utils.errors import InputError

_FRAME_RATES = (5, 7, 10, 10, 12, 15, 15, 20, 20, 25, 25, 30, 30, 30, 30, 60)
_MIN_MATCH_IOU = 0.4


@dataclass(frozen=True)
class LabeledSequence:
    """The ground-truth tracks of one video, in K rows, and optionally a detector's output."""

    frame_rate: float
    image_size: tuple[int, int]  # Height and width in pixels.
    frames: IntArray  # (K,) from 0
    track_ids: IntArray  # (K,)
    boxes: FloatArray  # (K, 4) x1, y1, x2, y2 in pixels
    visibility: FloatArray | None = None  # (K,) NaN where unknown; then it is derived from overlap
    detections: Sequence[Detections] | None = None  # For each frame. None simulates a detector.

    def __post_init__(self) -> None:
        row_count = len(self.frames)
        if np.shape(self.boxes) != (row_count, 4) or np.shape(self.track_ids) != (row_count,):
            raise InputError("LabeledSequence: expected frames (K,), track_ids (K,), boxes (K, 4).")
        if not self.frame_rate > 0:
            raise InputError(f"frame_rate={self.frame_rate!r}: expected a positive number.")
        if not row_count or np.ptp(self.frames) < 2:
            raise InputError("LabeledSequence: frames must span at least 3 frames.")
        if self.detections is not None and len(self.detections) <= np.max(self.frames):
            raise InputError(
                f"LabeledSequence: detections has {len(self.detections)} frames, but frame "
                f"{np.max(self.frames)} is labeled. Pass one Detections for each frame."
            )


@dataclass(frozen=True)
class TrainingClip:
    """What a tracker receives for T frames, and the truth about N objects."""

    timestamps: FloatArray  # (T,) seconds
    image_size: tuple[float, float] | None
    boxes: FloatArray  # (T, N, 4)
    is_present: BoolArray  # (T, N)
    visibility: FloatArray  # (T, N)
    detections: SimulatedDetections
    did_detector_run: BoolArray  # (T,)
    descriptors: FloatArray | None = None  # (M, D) for each detection
    camera_transforms: FloatArray | None = None  # (T, 2, 3)
    flow: cue_simulation.FlowSimulator | None = None


def sample_simulated_clip(
    rng: np.random.Generator, max_frame_count: int = 400, pillar_fraction: float = 0.0
) -> TrainingClip:
    """Sample a scene, a detector and image cues.

    Args:
        rng: The source of randomness.
        max_frame_count: The maximum length of the clip.
        pillar_fraction: The probability of tall untracked occluders in the foreground.

    Returns:
        The clip.
    """
    has_pillars = pillar_fraction > 0 and rng.random() < pillar_fraction
    frame_rate = float(rng.choice(_FRAME_RATES))
    frame_count = min(int(frame_rate * rng.uniform(8, 20)), max_frame_count)
    return _observe_scene(
        rng, sample_scene_geometry(rng, frame_count, frame_rate, has_pillars), False
    )


def sample_labeled_clip(
    rng: np.random.Generator, sequence: LabeledSequence, max_frame_count: int = 400
) -> TrainingClip:
    """Sample an interval of `sequence`, sometimes mirrored, reversed or at a lower frame rate.

    Args:
        rng: The source of randomness.
        sequence: The ground truth. Without its detections, a detector is simulated.
        max_frame_count: The maximum length of the clip.

    Returns:
        The clip.
    """
    first, last = int(sequence.frames.min()), int(sequence.frames.max())
    stride = min(int(rng.choice([1, 1, 1, 1, 1, 1, 2, 3])), (last - first) // 2)
    start = int(rng.integers(first, max(last - stride * max_frame_count, first) + 1))
    frames = np.arange(start, last + 1, stride)[:max_frame_count]
    is_selected = np.isin(sequence.frames, frames)
    is_selected &= (sequence.boxes[:, 2:] > sequence.boxes[:, :2]).all(1)
    identities, columns = np.unique(sequence.track_ids[is_selected], return_inverse=True)
    rows = (sequence.frames[is_selected] - start) // stride
    shape = (len(frames), len(identities))
    boxes, is_present = np.tile([0.0, 0, 1, 1], (*shape, 1)), np.zeros(shape, bool)
    boxes[rows, columns], is_present[rows, columns] = sequence.boxes[is_selected], True
    is_mirrored = rng.random() < 0.5
    if is_mirrored:
        boxes = _mirror_boxes(boxes, sequence.image_size[1])
    geometry = SceneGeometry(
        (frames - start) / sequence.frame_rate,
        sequence.image_size,
        boxes,
        -boxes[..., 3],
        is_present,
        np.ones(shape[1], bool),
        np.tile(np.eye(3), (len(frames), 1, 1)),
    )
    if sequence.detections is None:
        timestamps = geometry.timestamps * sample_log_uniform(rng, 0.65, 1.3)
        geometry = geometry.select_frames(np.arange(len(frames))[:: rng.choice([1, -1])])
        return _observe_scene(rng, replace(geometry, timestamps=timestamps), True)

    visibility = compute_occlusion(geometry).visibility
    if sequence.visibility is not None:
        labeled = sequence.visibility[is_selected]
        visibility[rows, columns] = np.where(labeled >= 0, labeled, visibility[rows, columns])
    tables = [sequence.detections[frame] for frame in frames]
    detections = _identify_detections(tables, geometry, is_mirrored)
    did_detector_run = np.ones(len(frames), bool)
    return TrainingClip(
        geometry.timestamps,
        geometry.image_size,
        boxes,
        is_present,
        visibility,
        detections,
        did_detector_run,
    )


def _observe_scene(
    rng: np.random.Generator, geometry: SceneGeometry, is_real: bool
) -> TrainingClip:
    """Simulate dropped frames, a detector and image cues for a scene."""
    frame_count = len(geometry.timestamps)
    if frame_count > 20 and rng.random() < 0.12:
        is_kept = rng.random(frame_count) > rng.uniform(0.02, 0.4)
        gap_start = rng.integers(frame_count)
        is_kept[gap_start : gap_start + rng.integers(10)] = False
        is_kept[:3] = True
        timestamps = geometry.timestamps
        geometry = geometry.select_frames(is_kept.nonzero()[0])
        if rng.random() < 0.3:  # The caller passes no timestamps.
            geometry = replace(geometry, timestamps=timestamps[: is_kept.sum()])
        frame_count = len(geometry.timestamps)
    occlusion = compute_occlusion(geometry)
    clips_boxes = is_real or rng.random() < 0.65
    boxes = geometry.boxes
    if clips_boxes:
        clipped = boxes.clip(0, np.tile(geometry.image_size[::-1], 2))
        boxes = np.where((clipped[..., 2:] > clipped[..., :2]).all(-1)[..., None], clipped, boxes)
    if rng.random() < 0.03:
        detections = simulate_ground_truth_detector(rng, geometry, occlusion, boxes)
    else:
        detections = simulate_detector(rng, geometry, occlusion, clips_boxes, is_real)
    did_detector_run = np.ones(frame_count, bool)
    if rng.random() < 0.07:
        did_detector_run = np.arange(frame_count) % rng.integers(2, 6) == 0
    elif rng.random() < 0.05:  # Frames on which the detector returns nothing.
        is_kept = (rng.random(frame_count) > rng.uniform(0.02, 0.3))[detections.frames]
        detections = SimulatedDetections._make(column[is_kept] for column in detections)
    has_descriptors, has_camera, has_flow = (rng.random(3) < 0.9) & (rng.random() < 0.5)
    return TrainingClip(
        geometry.timestamps,
        geometry.image_size if has_camera or rng.random() < 0.8 else None,
        boxes,
        geometry.is_present & geometry.is_tracked,
        occlusion.visibility,
        detections,
        did_detector_run,
        cue_simulation.simulate_descriptors(rng, geometry, occlusion, detections)
        if has_descriptors
        else None,
        cue_simulation.simulate_camera_transforms(rng, geometry) if has_camera else None,
        cue_simulation.FlowSimulator(rng, geometry) if has_flow else None,
    )


def _mirror_boxes(boxes: FloatArray, image_width: float) -> FloatArray:
    return boxes[..., [2, 1, 0, 3]] * [-1, 1, -1, 1] + [image_width, 0, image_width, 0]


def _identify_detections(
    tables: Sequence[Detections], geometry: SceneGeometry, is_mirrored: bool
) -> SimulatedDetections:
    """Assign the real detections of each frame to the ground-truth objects by IoU."""
    frames = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    table = Detections.concatenate(tables)
    boxes = _mirror_boxes(table.boxes, geometry.image_size[1]) if is_mirrored else table.boxes
    is_valid = np.isfinite(boxes).all(1) & np.isfinite(table.scores)
    is_valid &= (boxes[:, 2:] > boxes[:, :2]).all(1)
    order = np.lexsort((-table.scores, frames))
    order = order[is_valid[order]]
    frames, boxes = frames[order], boxes[order]
    identities = np.full(len(order), UNKNOWN)
    starts = frames.searchsorted(np.arange(len(tables) + 1))
    for frame, (start, stop) in enumerate(zip(starts, starts[1:], strict=False)):
        overlaps = (
            compute_iou(boxes[start:stop], geometry.boxes[frame]) * geometry.is_present[frame]
        )
        overlaps[overlaps < _MIN_MATCH_IOU] = 0
        rows, columns = linear_sum_assignment(overlaps, maximize=True)
        identities[start + rows] = np.where(overlaps[rows, columns] > 0, columns, UNKNOWN)
    return SimulatedDetections(
        frames, boxes, table.scores[order], table.labels[order], identities, identities
    )
