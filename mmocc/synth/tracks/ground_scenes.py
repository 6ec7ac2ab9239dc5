"""Objects on a ground plane, projected through a fixed, hand-held or driving camera."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmocc.structures import BoolArray, FloatArray, IntArray
from mmocc.synth.tracks import object_motion
from mmocc.synth.tracks.object_motion import Complexes, ObjectMotion
from mmocc.synth.tracks.random_processes import (
    apply_low_pass,
    sample_correlated_noise,
    sample_log_uniform,
    sample_smooth_noise,
)

SCENE_KINDS = {"pedestrians": 0.55, "vehicles": 0.2, "erratic": 0.13, "table": 0.12}
_IMAGE_HEIGHT = 1000.0
_MIN_DEPTH = 0.7


@dataclass(frozen=True)
class SceneGeometry:
    """N objects over T frames."""

    timestamps: FloatArray  # (T,) seconds
    image_size: tuple[float, float]  # Height and width in pixels.
    boxes: FloatArray  # (T, N, 4) amodal x1, y1, x2, y2; finite even where absent
    depths: FloatArray  # (T, N) an object occludes those with a greater depth
    is_present: BoolArray  # (T, N)
    is_tracked: BoolArray  # (N,) False for occluders that the detector does not know
    camera_poses: FloatArray  # (T, 3, 3) maps the background of the first frame to each frame

    def select_frames(self, indices: IntArray) -> SceneGeometry:
        """Return the scene with only the frames at `indices`."""
        return SceneGeometry(
            self.timestamps[indices],
            self.image_size,
            self.boxes[indices],
            self.depths[indices],
            self.is_present[indices],
            self.is_tracked,
            self.camera_poses[indices],
        )


class _Camera(NamedTuple):
    positions: Complexes  # (T,)
    yaws: FloatArray  # (T,) radians
    focal_lengths: FloatArray  # (T,) pixels
    vanishing_points: FloatArray  # (T, 2) pixels
    height: float
    typical_depth: float
    speed: float


def sample_scene_geometry(
    rng: np.random.Generator, frame_count: int, frame_rate: float, has_pillars: bool
) -> SceneGeometry:
    """Sample a scene of a random kind, density and viewpoint.

    Args:
        rng: The source of randomness.
        frame_count: The number of frames.
        frame_rate: Frames per second.
        has_pillars: Whether the untracked occluders are tall, and in front of most objects.

    Returns:
        The true boxes of the scene's objects and occluders.
    """
    kind = str(rng.choice(list(SCENE_KINDS), p=list(SCENE_KINDS.values())))
    width = _IMAGE_HEIGHT * rng.choice([0.75, 1.33, 1.78, 1.78, 3.3 if kind == "vehicles" else 1])
    camera = _sample_camera(rng, kind, frame_count, frame_rate, width)
    object_height = camera.focal_lengths[0] / camera.typical_depth
    capacity = width / object_height * (1 + 3 * min(camera.height / camera.typical_depth, 1))
    capacity *= 2.2 if kind == "pedestrians" else 1.2 if kind == "erratic" else 0.45
    mean_count = float(np.clip(capacity * sample_log_uniform(rng, 0.15, 1.5), 1.5, 50))
    count = int(mean_count * (7 if camera.speed > 1.5 or kind == "vehicles" else 3)) + 3
    if kind == "pedestrians":
        motion = object_motion.sample_pedestrians(rng, frame_count, count, frame_rate)
    elif kind == "vehicles":
        speed = camera.speed if camera.speed > 2 else sample_log_uniform(rng, 1.5, 12)
        motion = object_motion.sample_vehicles(rng, frame_count, count, frame_rate, speed)
    elif kind == "erratic":
        motion = object_motion.sample_erratic_movers(rng, frame_count, count, frame_rate)
    else:
        motion = object_motion.sample_table_objects(rng, frame_count, count, frame_rate)
    boxes, depths = _project_objects(rng, motion, camera, width, frame_rate)
    is_present = _compute_presence(rng, boxes, depths, width)
    # Some objects appear or vanish inside the image, as at a door.
    frames = np.arange(frame_count)[:, None]
    is_present &= (frames - rng.uniform(0, frame_count, count)) * rng.choice(
        [0, 1, -1], count, p=[0.92, 0.04, 0.04]
    ) >= 0
    presence = is_present.mean(0)
    if rng.random() < 0.06:  # A single object, which is not always in view.
        mean_count = 1e-3
    kept = ((presence > 0) & (presence.cumsum() - presence < mean_count)).nonzero()[0]
    boxes, depths, is_present = boxes[:, kept], depths[:, kept], is_present[:, kept]
    if kind == "table" and rng.random() < 0.6:
        depths = np.broadcast_to(-(boxes[0, :, 3] - boxes[0, :, 1]) * 1e-3, depths.shape).copy()
    if kind == "table" or rng.random() < 0.08:
        _attach_carried_objects(rng, boxes, depths, is_present, frame_rate)
        is_present &= _compute_presence(rng, boxes, np.ones_like(depths), width)

    occluder_count = rng.poisson(sample_log_uniform(rng, 1, 6)) * (rng.random() < 0.55)
    if has_pillars:
        occluder_count = min(int(rng.uniform(0.1, 0.45) * width / object_height) + 1, 6)
    occluders = _sample_occluders(rng, frame_count, occluder_count, has_pillars)
    occluder_boxes, occluder_depths = _project_objects(rng, occluders, camera, width, frame_rate)
    is_occluding = occluder_depths > 0.4 * camera.typical_depth
    if has_pillars:
        occluder_depths = occluder_depths * 0.4
    if kind == "table":
        occluder_depths = occluder_depths - 1e3
    return SceneGeometry(
        np.arange(frame_count) / frame_rate,
        (_IMAGE_HEIGHT, float(width)),
        np.concatenate([boxes, occluder_boxes], 1),
        np.concatenate([depths, occluder_depths], 1),
        np.concatenate([is_present, is_occluding], 1),
        np.arange(len(kept) + occluder_count) < len(kept),
        _compute_camera_poses(rng, camera),
    )


def _sample_camera(
    rng: np.random.Generator, kind: str, frame_count: int, frame_rate: float, width: float
) -> _Camera:
    shape = (frame_count,)
    focal_length = _IMAGE_HEIGHT * sample_log_uniform(rng, 0.9, 2.6)
    height_range = {"vehicles": (0.05, 0.2), "table": (0.08, 0.3)}.get(kind, (0.06, 0.42))
    object_height = _IMAGE_HEIGHT * sample_log_uniform(rng, *height_range)
    is_elevated = kind == "table" or rng.random() < 0.38
    focal_length *= 3 if kind == "table" else 1.5 if is_elevated else 1
    depth = focal_length / object_height
    height = rng.uniform(0.6, 1.5)
    if is_elevated:
        height = max(depth * (1 if kind == "table" else rng.uniform(0.12, 0.9)), 1.5)
    horizon = _IMAGE_HEIGHT * rng.uniform(0.45, 0.6) + object_height * (0.5 - height)

    speed = 0.0
    yaws: FloatArray = np.zeros(shape)
    vanishing_points = np.tile([width / 2, horizon], (frame_count, 1))
    focal_lengths = np.full(shape, focal_length)
    is_driving = not is_elevated and rng.random() < (0.75 if kind == "vehicles" else 0.13)
    if is_driving or rng.random() < (0.2 if is_elevated else 0.5):
        if is_driving:
            speed = sample_log_uniform(rng, *((2.5, 12) if kind == "vehicles" else (1, 5)))
        elif not is_elevated and rng.random() < 0.7:
            speed = rng.uniform(0.3, 1)
        yaw_rate = sample_smooth_noise(rng, shape, sample_log_uniform(rng, 0.5, 3) * frame_rate)
        yaw_rate *= np.abs(yaw_rate) * sample_log_uniform(rng, 15, 250) / focal_length
        yaws = yaw_rate.cumsum() / frame_rate
        shake_frames = sample_log_uniform(rng, 0.06, 0.5) * frame_rate
        shake = sample_smooth_noise(rng, (frame_count, 2), shake_frames)
        shake *= np.exp(0.5 * sample_correlated_noise(rng, (frame_count, 1), frame_rate))
        amplitude = sample_log_uniform(rng, 4, 60) * (shake_frames / frame_rate) ** 0.8
        vanishing_points += shake * amplitude * rng.lognormal(0, 0.4, 2)
        if rng.random() < 0.15:
            focal_lengths *= np.exp(0.2 * sample_smooth_noise(rng, shape, 2 * frame_rate))
    speeds = speed * np.maximum(1 + 0.35 * sample_smooth_noise(rng, shape, 3 * frame_rate), 0)
    directions = 1j * np.exp(1j * (yaws if is_driving else apply_low_pass(yaws, 2 * frame_rate)))
    positions = (speeds * directions).cumsum() / frame_rate
    return _Camera(positions, yaws, focal_lengths, vanishing_points, height, depth, speed)


def _project_objects(
    rng: np.random.Generator, motion: ObjectMotion, camera: _Camera, width: float, frame_rate: float
) -> tuple[FloatArray, FloatArray]:
    """Position each object in view at one random frame, and return its boxes and depths."""
    frame_count, count = motion.headings.shape
    frames = np.take(rng.integers(frame_count, size=count), motion.leaders)
    focal_lengths, vanishing_points = camera.focal_lengths[frames], camera.vanishing_points[frames]
    depths: FloatArray = np.full(count, camera.typical_depth) * rng.lognormal(
        0.1, rng.uniform(0.15, 0.6), count
    )
    if camera.height > 1.5:
        rows = rng.uniform(0.1, 1.1, count) * _IMAGE_HEIGHT - vanishing_points[:, 1]
        ground_depths = focal_lengths * camera.height / np.maximum(rows, 1)
        depths = np.where(ground_depths < 2.5 * camera.typical_depth, ground_depths, depths)
    columns = rng.uniform(0, width, count) - vanishing_points[:, 0]
    if rng.random() < 0.4:
        columns = columns * rng.uniform(0.3, 0.8) + rng.uniform(-0.1, 0.1) * width
    anchors = depths * (columns / focal_lengths + 1j) * np.exp(1j * camera.yaws[frames])
    anchors = (anchors + camera.positions[frames])[motion.leaders]
    ranks = np.arange(count) - motion.leaders
    group_axes = 1j * np.exp(1j * motion.headings[frames, motion.leaders])
    anchors += ranks * 0.33 * group_axes + (ranks > 0) * (rng.normal(0, 0.15, (count, 2)) @ [1, 1j])
    paths = motion.velocities.cumsum(0) / frame_rate
    positions = paths - paths[frames, np.arange(count)] + anchors - camera.positions[:, None]
    positions *= np.exp(-1j * camera.yaws)[:, None]

    depths = np.maximum(positions.imag, _MIN_DEPTH)
    scales = camera.focal_lengths[:, None] / depths
    angles = motion.headings - camera.yaws[:, None] - np.angle(positions)
    sines, cosines = np.abs(np.sin(angles)), np.abs(np.cos(angles))
    widths, lengths, heights = np.moveaxis(motion.dimensions, -1, 0)
    half_widths = (widths * cosines + lengths * sines) * scales / 2
    footprints = (widths * sines + lengths * cosines) * np.minimum(camera.height / depths, 0.6) / 2
    centers = camera.vanishing_points[:, :1] + positions.real * scales
    ground = camera.vanishing_points[:, 1:] + camera.height * scales
    tops, bottoms = ground - heights * scales, ground + footprints * scales
    return np.stack([centers - half_widths, tops, centers + half_widths, bottoms], -1), depths


def _compute_presence(
    rng: np.random.Generator, boxes: FloatArray, depths: FloatArray, width: float
) -> BoolArray:
    clipped = boxes.clip(0, [width, _IMAGE_HEIGHT] * 2)
    sizes = boxes[..., 2:] - boxes[..., :2]
    inside_fraction = ((clipped[..., 2:] - clipped[..., :2]) / sizes).prod(-1)
    is_inside = inside_fraction > rng.uniform(0.1, 0.4)
    return is_inside & (depths > _MIN_DEPTH) & (sizes[..., 1] > 0.02 * _IMAGE_HEIGHT)


def _sample_occluders(
    rng: np.random.Generator, frame_count: int, count: int, are_pillars: bool
) -> ObjectMotion:
    """Sample poles, signs, low walls and a few moving objects of classes that are not tracked."""
    shape = (frame_count, count)
    velocities = (rng.normal(0, 1.5, (count, 2)) @ [1, 1j]) * (rng.random(count) < 0.25)
    sizes, deviations = (
        ([0.1, 0.75, 2.2], [0.1, 0.5, 0.3]) if are_pillars else ([0.1, 0.5, 1.1], [0.1, 0.9, 0.5])
    )
    dimensions = np.exp(rng.normal(np.log(sizes), deviations, (count, 3)))
    return ObjectMotion(
        np.broadcast_to(velocities, shape),
        np.zeros(shape),
        np.broadcast_to(dimensions, (*shape, 3)),
        np.arange(count),
    )


def _attach_carried_objects(
    rng: np.random.Generator,
    boxes: FloatArray,
    depths: FloatArray,
    is_present: BoolArray,
    frame_rate: float,
) -> None:
    """Make some objects move with a larger one for an interval, mostly hidden by it. In place."""
    frame_count, count = depths.shape
    order = rng.permutation(count)
    for index in range(min(count // 2, rng.integers(1, 5))):
        carried, carrier = order[2 * index : 2 * index + 2]
        centers = (boxes[:, carrier, :2] + boxes[:, carrier, 2:]) / 2
        carrier_sizes = boxes[:, carrier, 2:] - boxes[:, carrier, :2]
        # An object is picked up and dropped where its carrier is slow.
        speeds = np.linalg.norm(np.gradient(centers, axis=0), axis=1) / carrier_sizes[:, 1]
        weights = 1 / (speeds * frame_rate + 0.1)
        start, stop = np.sort(rng.choice(frame_count, 2, p=weights / weights.sum()))
        frames = np.arange(frame_count).clip(start, stop)
        half_sizes = carrier_sizes[frames] * rng.uniform(0.15, 0.42) * rng.uniform(0.8, 1.2, 2)
        centers = centers[frames] + half_sizes * rng.normal(0, 0.2, 2)
        boxes[:, carried] = np.concatenate([centers - half_sizes, centers + half_sizes], 1)
        depths[:, carried] = depths[:, carrier] + (1e-4 if rng.random() < 0.8 else -1e-4)
        is_present[:, carried] = is_present[frames, carrier]


def _compute_camera_poses(rng: np.random.Generator, camera: _Camera) -> FloatArray:
    """Approximate the motion of the background, which has parallax, by similarity transforms."""
    background_depth = camera.typical_depth * sample_log_uniform(rng, 1.2, 6) + camera.speed
    advances = np.abs(np.diff(camera.positions))
    scales = camera.focal_lengths[1:] / camera.focal_lengths[:-1]
    scales *= 1 + advances / background_depth
    transforms = np.tile(np.eye(3), (len(scales), 1, 1))
    transforms[:, 0, 0] = transforms[:, 1, 1] = scales
    points = camera.vanishing_points
    transforms[:, :2, 2] = points[1:] - scales[:, None] * points[:-1]
    transforms[:, 0, 2] += np.diff(camera.yaws) * camera.focal_lengths[1:] * 1.05
    poses = [np.eye(3)]
    for transform in transforms:
        poses.append(transform @ poses[-1])
    return np.stack(poses)
