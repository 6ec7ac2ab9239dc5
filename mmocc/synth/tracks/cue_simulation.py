"""Simulated image cues: appearance descriptors, camera transforms and optical flow."""

from __future__ import annotations

import numpy as np

from mmocc.structures import FloatArray
from mmocc.structures.boxes import compute_iou
from mmocc.synth.tracks.box_visibility import Occlusion
from mmocc.synth.tracks.detector_simulation import SimulatedDetections
from mmocc.synth.tracks.ground_scenes import SceneGeometry
from mmocc.synth.tracks.random_processes import sample_correlated_noise, sample_log_uniform

_SAMPLE_POINTS = np.array([[x, y] for x in (0.25, 0.5, 0.75) for y in (0.25, 0.5, 0.75)])


def simulate_descriptors(
    rng: np.random.Generator,
    geometry: SceneGeometry,
    occlusion: Occlusion,
    detections: SimulatedDetections,
) -> FloatArray:
    """Return (M, D) unit-norm descriptors that mix each object, its occluder and the background."""
    frame_count, count = geometry.depths.shape
    frame_rate = 1 / float(np.median(np.diff(geometry.timestamps)))
    size = int(rng.integers(6, 20))
    frames, boxes = detections.frames, detections.boxes
    identity_scale = sample_log_uniform(rng, 0.1, 1) if rng.random() < 0.25 else 1
    appearance = rng.normal(0, identity_scale, (count, size)) * rng.lognormal(0, 0.3, (count, 1))
    drift_frames = sample_log_uniform(rng, 1, 8) * frame_rate
    drift = sample_correlated_noise(rng, (frame_count, count, size), drift_frames)
    drift *= rng.lognormal(0, 0.35, (count, 1))
    appearance = appearance + drift * sample_log_uniform(rng, 0.25, 0.8)

    # The background is a smooth random field of the image position.
    correlation_length = np.median(boxes[:, 3] - boxes[:, 1]) if len(boxes) else 1
    frequencies = rng.normal(0, sample_log_uniform(rng, 0.5, 3) / correlation_length, (2, size))
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    background = 1.4 * np.sin(centers @ frequencies + rng.uniform(0, 7, size))

    sources = np.maximum(detections.sources, 0)
    descriptors = background
    if count:
        visibility = occlusion.visibility[frames, sources, None] ** rng.uniform(0.5, 1.1)
        occluders = occlusion.occluders[frames, sources]
        foreground = appearance[frames, sources] * visibility
        foreground += appearance[frames, occluders] * (1 - visibility)
        overlaps = compute_iou(boxes[:, None], geometry.boxes[frames, sources][:, None])[:, 0]
        fraction = (detections.sources >= 0)[:, None] * rng.uniform(0.6, 0.95) * overlaps**0.4
        descriptors = foreground * fraction + background * (1 - fraction)
    noise_scale = sample_log_uniform(rng, 0.06, 0.3) * rng.lognormal(0, 0.35, (len(boxes), 1))
    descriptors = descriptors + rng.standard_normal(descriptors.shape) * noise_scale
    descriptors += sample_log_uniform(rng, 0.4, 2.5)
    return (descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)).astype(np.float32)


def simulate_camera_transforms(rng: np.random.Generator, geometry: SceneGeometry) -> FloatArray:
    """Return (T, 2, 3) noisy estimates of the transform from the previous frame to each frame."""
    transforms = _compute_relative_transforms(geometry)
    shape = (len(transforms), 2)
    motion = transforms - np.eye(2, 3)
    gains = 1 + rng.uniform(0, 0.12) * sample_correlated_noise(rng, (shape[0], 1, 1), 10)
    gains[rng.random(shape[0]) < sample_log_uniform(rng, 1e-4, 0.03)] = 0  # Failed estimates.
    transforms = np.eye(2, 3) + motion * gains
    noise = sample_correlated_noise(rng, shape, sample_log_uniform(rng, 0.3, 10))
    transforms[:, :, 2] += noise * geometry.image_size[0] * sample_log_uniform(rng, 1e-5, 5e-4)
    return transforms


class FlowSimulator:
    """Measures the displacement of the foremost surfaces inside any box, with errors."""

    def __init__(self, rng: np.random.Generator, geometry: SceneGeometry) -> None:
        self._rng, self._geometry = rng, geometry
        self._transforms = _compute_relative_transforms(geometry)
        self._relative_error = sample_log_uniform(rng, 0.03, 0.4)
        self._size_error = sample_log_uniform(rng, 0.001, 0.01)
        self._failure_rate = sample_log_uniform(rng, 0.005, 0.15)

    def measure_motion(self, frame: int, boxes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (K, 2) displacement of (K, 4) boxes from `frame` - 1, and a confidence."""
        geometry, rng = self._geometry, self._rng
        sizes = boxes[:, 2:] - boxes[:, :2]
        points = boxes[:, None, :2] + sizes[:, None] * _SAMPLE_POINTS
        transform = self._transforms[frame]
        flow = points @ transform[:, :2].T + transform[:, 2] - points
        present = geometry.is_present[frame - 1].nonzero()[0]
        if len(present):
            present = present[np.argsort(geometry.depths[frame - 1, present])]
            previous = geometry.boxes[frame - 1, present]
            change = geometry.boxes[frame, present] - previous
            x, y = points[..., :1], points[..., 1:]
            is_inside = (x > previous[:, 0]) & (x < previous[:, 2])
            is_inside &= (y > previous[:, 1]) & (y < previous[:, 3])
            object_flow = ((change[:, :2] + change[:, 2:]) / 2)[is_inside.argmax(-1)]
            flow = np.where(is_inside.any(-1, keepdims=True), object_flow, flow)
        displacements = np.sort(flow, 1)[:, len(_SAMPLE_POINTS) // 2]
        errors = np.abs(displacements) * self._relative_error + sizes * self._size_error
        agreement = (np.abs(flow - displacements[:, None]) <= errors[:, None] * 2).mean((1, 2))
        has_failed = rng.random(len(boxes)) < self._failure_rate
        errors[has_failed] *= 6
        confidence = agreement**0.6 * rng.uniform(0.7, 1.05, len(boxes))
        confidence[has_failed] *= rng.uniform(0.1, 0.9)
        return displacements + errors * rng.standard_normal(errors.shape), confidence.clip(0, 1)


def _compute_relative_transforms(geometry: SceneGeometry) -> FloatArray:
    poses = geometry.camera_poses
    return (poses @ np.linalg.inv(np.concatenate([poses[:1], poses[:-1]])))[:, :2]
