"""A randomized detector: its recall, scores, box errors, duplicates and false positives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from mmocc.structures import UNKNOWN, BoolArray, FloatArray, IntArray
from mmocc.structures.boxes import compute_iou
from mmocc.synth.tracks.box_visibility import Occlusion
from mmocc.synth.tracks.ground_scenes import SceneGeometry
from mmocc.synth.tracks.random_processes import (
    sample_correlated_noise,
    sample_log_uniform,
    sample_piecewise_constant,
)

_MIN_IDENTITY_IOU = 0.3


class SimulatedDetections(NamedTuple):
    """M detections, ordered by frame and then by descending score."""

    frames: IntArray  # (M,)
    boxes: FloatArray  # (M, 4)
    scores: FloatArray  # (M,)
    labels: IntArray  # (M,)
    identities: IntArray  # (M,) the detected object; UNKNOWN for a false positive or a duplicate
    sources: IntArray  # (M,) the object that caused the detection; UNKNOWN for background


class _Candidates(NamedTuple):
    """K potential detections in each of T frames."""

    boxes: FloatArray  # (T, K, 4)
    margins: FloatArray  # (T, K) the distance above the detection threshold, in standard deviations
    quality: FloatArray  # (T, K) from 0 to 1; it lowers the scores of some detectors
    sources: IntArray  # (K,)


def simulate_detector(
    rng: np.random.Generator,
    geometry: SceneGeometry,
    occlusion: Occlusion,
    clips_boxes: bool,
    prefers_amodal: bool = False,
) -> SimulatedDetections:
    """Sample a detector, and run it on a scene.

    Args:
        rng: The source of randomness.
        geometry: The scene.
        occlusion: The result of `compute_occlusion`.
        clips_boxes: Whether the detector clips its boxes to the image.
        prefers_amodal: Whether to favor detectors that find heavily occluded objects.

    Returns:
        The detections of all frames.
    """
    frame_rate = 1 / float(np.median(np.diff(geometry.timestamps)))
    is_amodal = rng.random() < (0.8 if prefers_amodal else 0.35)
    objects = _sample_object_candidates(rng, geometry, occlusion, frame_rate, is_amodal)
    parts = [
        objects,
        _sample_duplicates(rng, objects, occlusion, frame_rate, is_amodal),
        _sample_background_candidates(rng, geometry, frame_rate),
    ]
    margins = np.concatenate([part.margins for part in parts], 1)
    thresholds = np.zeros(margins.shape[1])
    has_low_threshold = rng.random() < 0.14  # As DETR, which returns a fixed number of rows.
    if has_low_threshold:
        thresholds[:] = -rng.uniform(1, 3.5)
        thresholds[: len(objects.sources)] = -0.5
    frames, columns = (margins > thresholds).nonzero()
    boxes = np.concatenate([part.boxes for part in parts], 1)[frames, columns]
    quality = np.concatenate([part.quality for part in parts], 1)[frames, columns]
    sources = np.concatenate([part.sources for part in parts])[columns]
    scores = _sample_scores(rng, margins[frames, columns], quality, is_amodal)
    labels = _sample_labels(rng, margins.shape, objects.margins.shape[1], frames, columns, sources)

    limits = np.tile(geometry.image_size[::-1], 2)
    clipped = boxes.clip(0, limits)
    is_valid = (clipped[:, 2:] - clipped[:, :2] > 0.1 * (boxes[:, 2:] - boxes[:, :2])).all(1)
    if clips_boxes:
        boxes = clipped
    order = np.lexsort((-scores, frames))
    order = order[is_valid[order]]
    nms_threshold = rng.uniform(0.65, 0.85) if is_amodal else rng.uniform(0.3, 0.75)
    if has_low_threshold and rng.random() < 0.6:
        nms_threshold = 0.95
    order = order[_compute_nms_mask(frames[order], boxes[order], nms_threshold)]
    frames, boxes, sources = frames[order], boxes[order], sources[order]

    # Of the detections that one object causes, the most accurate one has its identity.
    identities = np.full(len(order), UNKNOWN)
    caused = (sources >= 0).nonzero()[0]
    true_boxes = geometry.boxes[frames[caused], sources[caused]]
    true_boxes = true_boxes.clip(0, limits) if clips_boxes else true_boxes
    overlaps = compute_iou(boxes[caused, None], true_boxes[:, None])[:, 0, 0]
    keys = frames[caused] * len(geometry.is_tracked) + sources[caused]
    is_primary = columns[order][caused] == sources[caused]
    ranking = np.argsort(-overlaps - 0.2 * is_primary, kind="stable")
    best = ranking[np.unique(keys[ranking], return_index=True)[1]]
    best = caused[best[overlaps[best] > _MIN_IDENTITY_IOU]]
    best = best[geometry.is_tracked[sources[best]]]
    identities[best] = sources[best]
    return SimulatedDetections(frames, boxes, scores[order], labels[order], identities, sources)


def simulate_ground_truth_detector(
    rng: np.random.Generator, geometry: SceneGeometry, occlusion: Occlusion, boxes: FloatArray
) -> SimulatedDetections:
    """Return the (T, N, 4) true `boxes` as detections, sometimes without the occluded ones."""
    is_visible = occlusion.visibility >= rng.choice([0, rng.uniform(0.05, 0.5)])
    frames, identities = (geometry.is_present & geometry.is_tracked & is_visible).nonzero()
    scores, labels = (
        np.full(len(frames), rng.choice([1.0, 0.9]), float),
        np.zeros(len(frames), np.int64),
    )
    boxes = boxes[frames, identities]
    return SimulatedDetections(frames, boxes, scores, labels, identities, identities)


def _sample_object_candidates(
    rng: np.random.Generator,
    geometry: SceneGeometry,
    occlusion: Occlusion,
    frame_rate: float,
    is_amodal: bool,
) -> _Candidates:
    boxes, visibility = geometry.boxes, occlusion.visibility
    shape = visibility.shape
    sizes = boxes[..., 2:] - boxes[..., :2]
    clipped = boxes.clip(0, np.tile(geometry.image_size[::-1], 2))
    inside_fraction = ((clipped[..., 2:] - clipped[..., :2]) / sizes).prod(-1)
    half_recall_visibility = rng.uniform(-0.4, 0.15) if is_amodal else rng.uniform(0.15, 0.6)
    min_height = geometry.image_size[0] * sample_log_uniform(rng, 0.01, 0.06)
    size_margins = 3.5 * np.log(sizes[..., 1] / min_height)
    limits = [
        (visibility - half_recall_visibility) * rng.uniform(4, 8) * (1 if is_amodal else 1.6),
        (occlusion.scenery_visibility - max(half_recall_visibility, 0.2)) * 10,
        (inside_fraction - rng.uniform(0.1, 0.45)) * 10,
        size_margins,
        np.full(shape, rng.uniform(3, 7) if is_amodal else rng.uniform(1.3, 7)),
    ]
    noise = 0.7 * sample_correlated_noise(rng, shape, sample_log_uniform(rng, 0.2, 2) * frame_rate)
    noise += rng.uniform(0.25, 0.7) * rng.standard_normal(shape) + rng.normal(0, 0.5, shape[1])
    margins = np.min(limits, 0) + noise
    if rng.random() < 0.3:  # Misses that nothing in the scene explains.
        dropout_frames = sample_log_uniform(rng, 0.03, 1) * frame_rate
        dropout = sample_piecewise_constant(rng, shape, dropout_frames)
        margins[dropout < sample_log_uniform(rng, 0.01, 0.25)] = -1
    margins[~geometry.is_present] = -10
    margins[:, ~geometry.is_tracked] = -10

    truncation = rng.uniform(0, 0.15) if is_amodal else min(rng.uniform(0, 1.3), 1)
    truncations = truncation * expit(2.5 * sample_correlated_noise(rng, shape, frame_rate / 2) + 1)
    # A box of an occluded object tends to include a part of an occluder of similar size.
    occluder_boxes = np.take_along_axis(boxes, occlusion.occluders[..., None], 1)
    attraction = np.maximum(sample_correlated_noise(rng, (*shape, 4), frame_rate / 5), 0) ** 2
    attraction *= (rng.uniform(0, 0.4) * (1 - visibility))[..., None]
    attraction *= compute_iou(boxes[..., None, :], occluder_boxes[..., None, :])[..., 0] ** 0.5
    boxes = boxes + np.minimum(attraction, 0.8) * (occluder_boxes - boxes)
    boxes += truncations[..., None] * (occlusion.visible_boxes - geometry.boxes)

    error_scale = sample_log_uniform(rng, 0.012, 0.035 if is_amodal else 0.06)
    difficulty = 1 + rng.uniform(0.5, 4 if is_amodal else 2.5) * (1 - visibility)
    difficulty += rng.uniform(0.5, 4 if is_amodal else 2) * expit(2 - 1.5 * margins)
    difficulty *= np.exp(
        rng.uniform(0.1, 0.55) * sample_correlated_noise(rng, shape, frame_rate / 4)
    )
    error_frames = sample_log_uniform(rng, 0.1, 1) * frame_rate
    errors = sample_correlated_noise(rng, (*shape, 4), error_frames) * 0.75
    errors += rng.standard_t(4, (*shape, 4)).clip(-8, 8) * rng.uniform(0.12, 0.55)
    errors += rng.normal(0, 0.4, (shape[1], 4))
    edge_units = np.tile(np.sqrt(sizes * sizes.min(-1, keepdims=True)), 2)
    boxes += errors * (error_scale * difficulty)[..., None] * edge_units
    boxes[..., 2:] = np.maximum(boxes[..., 2:], boxes[..., :2] + 0.15 * sizes)
    # Many detectors are trained to predict their own IoU.
    accuracy = compute_iou(boxes[..., None, :], geometry.boxes[..., None, :])[..., 0, 0]
    margins -= rng.uniform(0, 6 if is_amodal else 2) * np.maximum(0.7 - accuracy, 0) * (margins > 1)
    quality = 1.1 - (1 - visibility) * 0.4 - expit(2 - size_margins) * 0.4 + noise * 0.07
    quality -= rng.uniform(0.3, 1.5) * (1 - accuracy)
    return _Candidates(boxes, margins, quality.clip(0, 1), np.arange(shape[1]))


def _sample_duplicates(
    rng: np.random.Generator,
    objects: _Candidates,
    occlusion: Occlusion,
    frame_rate: float,
    is_amodal: bool,
) -> _Candidates:
    """Sample second boxes on objects: shifted, merged with the occluder, or on a part."""
    sources = np.tile(objects.sources, rng.choice([1, 2], p=[0.8, 0.2]))
    shape = (len(objects.boxes), len(sources))
    boxes = objects.boxes[:, sources]
    sizes = np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    offsets = sample_correlated_noise(rng, (*shape, 4), frame_rate * rng.uniform(0.3, 3))
    offsets += 0.2 * rng.standard_normal((*shape, 4))
    if rng.random() < 0.2:  # Parts of objects and occluders.
        offsets = (0.22 + 0.12 * offsets).clip(0, 0.42) * [1, 1, -1, -1]
    else:
        offsets *= np.array([1, 0.4, 1, 0.7]) * rng.uniform(0.1, 0.3)
    occluder_boxes = np.take_along_axis(objects.boxes, occlusion.occluders[..., None], 1)
    merge_offsets = ((occluder_boxes[:, sources] - boxes) / sizes).clip(-1, 1)
    boxes = boxes + (offsets + merge_offsets * rng.uniform(0, 0.7, (shape[1], 4))) * sizes
    boxes[..., 2:] = np.maximum(boxes[..., 2:], boxes[..., :2] + 0.15 * sizes[..., 2:])
    noise = 0.8 * sample_correlated_noise(rng, shape, sample_log_uniform(rng, 0.05, 1) * frame_rate)
    noise += 0.55 * rng.standard_normal(shape) + rng.normal(0, 0.3, shape[1])
    threshold = rng.uniform(1.2, 3.2) if rng.random() < 0.8 else rng.uniform(0.2, 1.2)
    noise += (1 - occlusion.visibility[:, sources]) * (1.4 if is_amodal else 0.5) - threshold
    source_margins = objects.margins[:, sources]
    margins = np.minimum(noise * sample_log_uniform(rng, 0.5, 2), source_margins + 0.3)
    margins[source_margins < -0.5] = -10
    return _Candidates(boxes, margins, np.full(shape, 0.35), sources)


def _sample_background_candidates(
    rng: np.random.Generator, geometry: SceneGeometry, frame_rate: float
) -> _Candidates:
    """Sample false positives that are fixed to the background, transient or persistent."""
    frame_count = len(geometry.boxes)
    present_boxes = geometry.boxes[geometry.is_present & geometry.is_tracked]
    count = int(sample_log_uniform(rng, 2, 40)) if len(present_boxes) else 0
    shape = (frame_count, count)
    templates = present_boxes[rng.integers(max(len(present_boxes), 1), size=count)]
    half_sizes = (templates[:, 2:] - templates[:, :2]) / 2 * rng.lognormal(-0.1, 0.25, (count, 2))
    centers = np.ones((count, 3, 1))
    centers[:, 0, 0] = rng.uniform(0, geometry.image_size[1], count)
    centers[:, 1, 0] = (templates[:, 1] + templates[:, 3]) / 2 + rng.normal(0, half_sizes[:, 1])
    inverse_poses = np.linalg.inv(geometry.camera_poses[rng.integers(frame_count, size=count)])
    transforms = geometry.camera_poses[:, None] @ inverse_poses
    half_sizes = np.tile(half_sizes * transforms[..., :1, 0].clip(0.3, 3), 2)
    boxes = np.tile((transforms @ centers)[..., :2, 0], 2) + half_sizes * [-1, -1, 1, 1]
    errors = sample_correlated_noise(rng, (*shape, 4), frame_rate / 5)
    boxes += (errors + rng.normal(0, 0.6, errors.shape)) * half_sizes * rng.uniform(0.04, 0.14)
    noise = 0.8 * sample_correlated_noise(rng, shape, sample_log_uniform(rng, 0.1, 2) * frame_rate)
    margins = noise + rng.normal(0, 0.5, shape) + rng.normal(-rng.uniform(1.2, 3.8), 0.8, count)
    return _Candidates(boxes, margins, np.full(shape, 0.4), np.full(count, UNKNOWN))


def _sample_scores(
    rng: np.random.Generator, margins: FloatArray, quality: FloatArray, is_amodal: bool
) -> FloatArray:
    """Map the margins to scores on a random scale."""
    if rng.random() < 0.03 and margins.min(initial=0) == 0:
        return np.ones(len(margins))
    min_score = rng.choice([0.02, 0.05, 0.1, 0.1, 0.25, 0.3, 0.5])
    if rng.random() < (0.25 if is_amodal else 0.5):  # Saturating, as from a softmax.
        scores = expit(logit(min_score) + margins * rng.uniform(1, 3.5))
    else:  # Proportional to the localization quality.
        ceiling = rng.uniform(0.8, 0.97) * (1 - rng.uniform(0.1, 0.5) * (1 - quality))
        ceiling += rng.normal(0, rng.uniform(0.003, 0.02), len(margins))
        fraction = np.tanh(np.maximum(margins, 0) * rng.uniform(0.3, 0.9)) ** rng.uniform(1, 1.7)
        scores = min_score + np.maximum(ceiling - min_score, 0.05) * fraction
        scores *= np.exp(np.minimum(margins, 0))
    if rng.random() < 0.2:
        scores = scores ** sample_log_uniform(rng, 0.3, 3)
    elif rng.random() < 0.12:
        scores = scores * sample_log_uniform(rng, 0.05, 1)
    elif rng.random() < 0.08:  # Unbounded, as from a support vector machine.
        scores = margins + rng.uniform(-1, 1)
    return scores.round(5)


def _sample_labels(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    object_count: int,
    frames: IntArray,
    columns: IntArray,
    sources: IntArray,
) -> IntArray:
    """Sample classes that sometimes flicker to one alternative for each object."""
    if rng.random() < 0.65:
        return np.zeros(len(frames), np.int64)
    classes = rng.integers(rng.integers(2, 7), size=(2, shape[1]))
    flicker = sample_piecewise_constant(rng, (shape[0], shape[1]), sample_log_uniform(rng, 1, 15))
    flicker_rates = np.where(columns < object_count, sample_log_uniform(rng, 0.005, 0.5), 0.5)
    is_flickering = flicker[frames, columns] < flicker_rates
    return classes[is_flickering.astype(int), np.where(sources >= 0, sources, columns)]


def _compute_nms_mask(frames: IntArray, boxes: FloatArray, threshold: float) -> BoolArray:
    """Return the detections that greedy NMS keeps. They are ordered by frame and then by score."""
    is_kept = np.ones(len(frames), bool)
    boundaries = np.unique(frames, return_index=True)[1].tolist() + [len(frames)]
    for start, stop in zip(boundaries, boundaries[1:], strict=False):
        rows, columns = (compute_iou(boxes[start:stop], boxes[start:stop]) > threshold).nonzero()
        for row, column in zip(rows[rows < columns], columns[rows < columns], strict=True):
            is_kept[start + column] &= not is_kept[start + row]
    return is_kept
