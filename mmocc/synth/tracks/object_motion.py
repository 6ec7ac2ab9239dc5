"""Motion on the ground plane for pedestrians, vehicles, erratic movers and objects on a table.

Lengths are in typical object heights, and positions are complex: lateral + 1j * forward.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmocc.structures import FloatArray, IntArray
from mmocc.synth.tracks.random_processes import (
    apply_low_pass,
    sample_correlated_noise,
    sample_log_uniform,
    sample_piecewise_constant,
    sample_smooth_noise,
)

Complexes = NDArray[Any]  # Complex, which the filters of random_processes also accept.


class ObjectMotion(NamedTuple):
    """N objects over T frames."""

    velocities: Complexes  # (T, N) per second
    headings: FloatArray  # (T, N) radians
    dimensions: FloatArray  # (T, N, 3) width, length and height
    leaders: IntArray  # (N,) the object next to which each one is positioned; itself if none


def sample_pedestrians(
    rng: np.random.Generator, frame_count: int, count: int, frame_rate: float
) -> ObjectMotion:
    """Sample people who stand, or walk alone or in groups, and sometimes stop or turn."""
    shape = (frame_count, count)
    leaders = np.arange(count)
    leaders[rng.random(count) < rng.uniform(0, 0.6)] = 0
    leaders = np.maximum.accumulate(leaders)
    main_heading = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    headings = main_heading + np.pi * rng.integers(2, size=count)
    headings = headings + rng.normal(0, sample_log_uniform(rng, 0.1, 2), count)
    turn_scale = sample_log_uniform(rng, 0.03, 0.5) * rng.lognormal(0, 0.7, count)
    headings = headings + turn_scale * sample_smooth_noise(rng, shape, 2.5 * frame_rate)
    turns = sample_piecewise_constant(rng, shape, sample_log_uniform(rng, 8, 100) * frame_rate)
    headings += apply_low_pass((turns - turns[0]) * 3, 0.5 * frame_rate)
    activity = sample_piecewise_constant(rng, shape, sample_log_uniform(rng, 6, 80) * frame_rate)
    is_walking = apply_low_pass((activity > rng.uniform(0, 0.8) ** 1.7) * 1.0, 0.5 * frame_rate)
    speeds = sample_log_uniform(rng, 0.45, 1.0) * rng.lognormal(0, 0.2, count)
    speeds *= np.where(rng.random(count) < 0.03, 3, 1)
    speeds = (
        speeds
        * is_walking
        * (1 + rng.uniform(0.02, 0.12) * sample_smooth_noise(rng, shape, frame_rate))
    )
    velocities = (speeds * np.exp(1j * headings))[:, leaders]
    sway = sample_smooth_noise(rng, (*shape, 2), 0.4 * frame_rate) @ [1, 1j]
    velocities += sway * sample_log_uniform(rng, 0.015, 0.1) * (0.2 + is_walking[:, leaders])

    dimensions = np.exp(rng.normal(np.log([0.27, 0.25, 1]), [0.1, 0.1, 0.08], (count, 3)))
    dimensions *= np.where(rng.random((count, 1)) < 0.05, 0.7, 1)
    deformation = sample_smooth_noise(
        rng, (*shape, 3), sample_log_uniform(rng, 0.2, 1) * frame_rate
    )
    deformation *= np.array([0.1, 0.1, 0.02]) * sample_log_uniform(rng, 0.3, 1.5)
    phases = np.arange(frame_count)[:, None] / frame_rate * rng.normal(11, 1, count)
    gait = np.sin(phases + rng.uniform(0, 7, count)) * is_walking[:, leaders]
    deformation[..., 1] += gait * rng.uniform(0, 0.55) ** 2 + 0.25 * is_walking[:, leaders]
    return ObjectMotion(velocities, headings[:, leaders], dimensions * np.exp(deformation), leaders)


def sample_vehicles(
    rng: np.random.Generator, frame_count: int, count: int, frame_rate: float, speed: float
) -> ObjectMotion:
    """Sample parked, following, oncoming and crossing vehicles that drive at about `speed`."""
    shape = (frame_count, count)
    main_heading = np.pi / 2 if rng.random() < 0.7 else rng.uniform(0, np.pi)
    headings = main_heading + rng.choice([0, np.pi, np.pi / 2], count, p=[0.55, 0.35, 0.1])
    turn_scale = 0.04 * rng.lognormal(0, 1.1, count)
    is_driving = rng.random(count) > rng.uniform(0, 0.8)
    headings = headings + is_driving * turn_scale * sample_smooth_noise(rng, shape, 3 * frame_rate)
    activity = sample_piecewise_constant(rng, shape, 15 * frame_rate) > 0.15
    throttle = apply_low_pass(apply_low_pass(activity * 1.0, frame_rate), frame_rate)
    speeds = speed * rng.lognormal(0, 0.2, count) * is_driving * throttle
    dimensions = np.exp(rng.normal(np.log([1.1, 2.6, 1]), 0.08, (count, 3)))
    dimensions *= np.where(rng.random((count, 1)) < 0.08, [1.3, 2, 1.8], 1)
    dimensions = np.broadcast_to(dimensions, (*shape, 3))
    velocities: Complexes = speeds * np.exp(1j * headings)
    return ObjectMotion(velocities, headings, dimensions, np.arange(count))


def sample_erratic_movers(
    rng: np.random.Generator, frame_count: int, count: int, frame_rate: float
) -> ObjectMotion:
    """Sample deformable objects that accelerate often: dancers, players and animals."""
    shape = (frame_count, count)
    correlation_frames = sample_log_uniform(rng, 0.25, 2) * frame_rate
    noise = sample_smooth_noise(rng, (frame_count, count + 1, 2), correlation_frames) @ [1, 1j]
    velocities: Complexes = noise[:, 1:] + noise[:, :1] * rng.uniform(0, 1.1) ** 2
    bursts = np.exp(rng.uniform(0, 0.7) * sample_smooth_noise(rng, shape, frame_rate))
    velocities *= bursts * sample_log_uniform(rng, 0.15, 1.5)
    if rng.random() < 0.5:  # Objects return to their positions.
        velocities -= apply_low_pass(velocities, 3 * correlation_frames)
    width = 0.3 if rng.random() < 0.5 else sample_log_uniform(rng, 0.3, 1.5)
    dimensions = np.exp(rng.normal(np.log([width, width, 1]), 0.1, (count, 3)))
    deformation_frames = sample_log_uniform(rng, 0.1, 0.8) * frame_rate
    deformation = sample_smooth_noise(rng, (*shape, 2), deformation_frames)[..., [0, 0, 1]]
    deformation *= np.array([0.25, 0.25, 0.1]) * rng.uniform(0.1, 1.2)
    headings = sample_correlated_noise(rng, shape, 100 * frame_rate)
    return ObjectMotion(velocities, headings, dimensions * np.exp(deformation), np.arange(count))


def sample_table_objects(
    rng: np.random.Generator, frame_count: int, count: int, frame_rate: float
) -> ObjectMotion:
    """Sample rigid objects of varied size that alternate between rest and straight moves."""
    shape = (frame_count, count)
    move_frames = sample_log_uniform(rng, 0.4, 3) * frame_rate
    segments = sample_piecewise_constant(rng, shape, move_frames)
    rest_fraction = np.where(rng.random(count) < 0.3, 1, rng.uniform(0.1, 0.7))
    velocities: Complexes = np.exp(1000j * segments) * (segments > rest_fraction)
    velocities *= sample_log_uniform(rng, 0.5, 6)
    smoothing_frames = sample_log_uniform(rng, 0.03, 0.3) * frame_rate
    velocities = apply_low_pass(apply_low_pass(velocities, smoothing_frames), smoothing_frames)
    velocities -= apply_low_pass(velocities, 3 * move_frames) * rng.random()
    dimensions = np.exp(rng.normal(0, 0.35, (count, 1)) + rng.normal(0, 0.25, (count, 3)))
    dimensions = np.broadcast_to(dimensions * [0.1, 0.9, 1], (*shape, 3))
    return ObjectMotion(velocities, np.zeros(shape), dimensions, np.arange(count))
