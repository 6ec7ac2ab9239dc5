"""Random variables and stationary random processes for the track simulator."""

from __future__ import annotations

import numpy as np
from scipy.signal import lfilter

from mmocc.structures import FloatArray


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Sample a number from `low` to `high` whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_correlated_noise(
    rng: np.random.Generator, shape: tuple[int, ...], correlation_frames: float
) -> FloatArray:
    """Sample a unit-variance Ornstein-Uhlenbeck process along the first axis of `shape`."""
    decay = np.exp(-1 / correlation_frames)
    noise = rng.standard_normal(shape)
    noise[1:] *= np.sqrt(1 - decay**2)
    return lfilter([1], [1, -decay], noise, axis=0)


def sample_smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], correlation_frames: float
) -> FloatArray:
    """Sample a differentiable unit-variance process along the first axis of `shape`."""
    noise = sample_correlated_noise(rng, shape, correlation_frames)
    noise[0] = noise[0] * 0.5 + rng.standard_normal(shape[1:]) * 0.5
    decay = np.exp(-1 / correlation_frames)
    return apply_low_pass(noise, correlation_frames) * np.sqrt((1 + decay) ** 2 / (1 + decay**2))


def sample_piecewise_constant(
    rng: np.random.Generator, shape: tuple[int, int], mean_frames: float
) -> FloatArray:
    """Sample (T, N) values, uniform in [0, 1), that change every `mean_frames` on average."""
    segments = (rng.random(shape) * mean_frames < 1).cumsum(0)
    return np.take_along_axis(rng.random((segments.max(initial=0) + 1, shape[1])), segments, 0)


def apply_low_pass(values: FloatArray, time_constant_frames: float) -> FloatArray:
    """Return the exponential moving average along the first axis, starting at `values[0]`."""
    decay = np.exp(-1 / time_constant_frames)
    return lfilter([1 - decay], [1, -decay], values - values[:1], axis=0) + values[:1]
