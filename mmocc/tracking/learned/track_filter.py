"""A continuous-time Kalman filter whose noise and gains are set by a recurrent network.

The functions take the array namespace (`numpy` or `torch`) as a parameter, so inference and
backpropagation run the same code. Arrays are feature-major, (rows, N) for N tracks, which makes
every row slice contiguous. A box is encoded as center x, center y, log width and log height.
Variances and network inputs are relative to the box size, so no result depends on image scale.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from mmocc.tracking.learned.feature_maps import (
    Array,
    RowLayout,
    compress_range,
    create_basis,
    stack_rows,
)

MEMORY_SIZE = 32
CUE_COUNT = 4  # Common innovation, optical flow, occluder velocity, mean velocity of the scene.
VARIANCE_FLOOR = 4e-4

STATE = RowLayout()
MEAN = STATE.allocate_rows(4)
LAST_MEASUREMENT = STATE.allocate_rows(4)
AVERAGE_BOX = STATE.allocate_rows(4)
VELOCITY = STATE.allocate_rows(4)
POSITION_VARIANCE = STATE.allocate_rows(4)
CROSS_COVARIANCE = STATE.allocate_rows(4)
VELOCITY_VARIANCE = STATE.allocate_rows(4)
AVERAGE_VELOCITY = STATE.allocate_rows(4)
POSITION_NOISE = STATE.allocate_rows(4)
VELOCITY_NOISE = STATE.allocate_rows(4)
MEMORY = STATE.allocate_rows(MEMORY_SIZE)

# The rows of an observation. The rows that follow these are network inputs as they are.
OBSERVATION = RowLayout()
CONSTANT = OBSERVATION.allocate_rows(1)
TIME_STEP = OBSERVATION.allocate_rows(1)
DURATIONS = OBSERVATION.allocate_rows(2)  # Seconds since the first and the previous detection.
CAMERA_SHIFT = OBSERVATION.allocate_rows(4)
BORDER_OFFSETS = OBSERVATION.allocate_rows(4)  # The box's corners minus the image's.
COMMON_INNOVATION = OBSERVATION.allocate_rows(4)  # Divided by the time step.
FLOW_VELOCITY = OBSERVATION.allocate_rows(4)
SCENE_VELOCITY = OBSERVATION.allocate_rows(4)
OCCLUDER_VELOCITY = OBSERVATION.allocate_rows(4)
OCCLUDER_OFFSET = OBSERVATION.allocate_rows(4)
MEASUREMENT = OBSERVATION.allocate_rows(4)
IS_DETECTED = OBSERVATION.allocate_rows(1)
IS_NEW = OBSERVATION.allocate_rows(1)

# The network's outputs: first those with a tanh or sigmoid, then exponential and linear ones.
OUTPUT = RowLayout()
MEMORY_GATE = OUTPUT.allocate_rows(MEMORY_SIZE)
CORRECTION_GAINS = OUTPUT.allocate_rows(8 * CUE_COUNT + 20)  # See _build_matrices.
COVARIANCE_RETENTION = OUTPUT.allocate_rows(4)
MEASUREMENT_GATE = OUTPUT.allocate_rows(4)
MEMORY_CANDIDATE = OUTPUT.allocate_rows(MEMORY_SIZE)
TRUNCATION_SIDE = OUTPUT.allocate_rows(4)
BOX_RESIDUAL = OUTPUT.allocate_rows(4)
# Measurement, position and velocity noise and a factor of the velocity gain, 4 each; then a
# factor of the center's variance, 2.
LOG_FACTORS = OUTPUT.allocate_rows(18)
LOGITS = OUTPUT.allocate_rows(3)  # Existence, confidence, visibility.

# The network's leading inputs. They start with the innovation, the velocity and the common
# innovation.
FILTER_FEATURE_COUNT = 63


class FilterMatrices(NamedTuple):
    """The constants of the filter, as arrays of the namespace in use."""

    initial_state: Array  # Maps the measurement to the state,
    initial_offset: Array  # with this offset.
    log_arguments: Array
    offsets: Array
    log_scales: Array
    correction_sums: Array
    lower_bounds: Array
    upper_bounds: Array


class FilterOutput(NamedTuple):
    """The estimates for one frame."""

    boxes: Array  # (4, N) encoded
    logits: Array  # (3, N) existence, confidence, visibility
    center_variance: Array  # (2, N) squared Student-t scale, relative to the box size
    features: Array  # (input size, N) what the network received


def _build_matrices() -> FilterMatrices:
    state, observation, innovation, logs = create_basis(
        POSITION_NOISE.start, MEASUREMENT.start, 4, 10
    )
    mean, velocity, one = state[MEAN], state[VELOCITY], observation[CONSTANT]
    log_arguments = [
        state[POSITION_VARIANCE] + VARIANCE_FLOOR * one,
        state[VELOCITY_VARIANCE] + 1e-4 * one,
        observation[DURATIONS] + 0.03 * one,
    ]
    log_units = mean[[2, 3, 2, 3]] * [[1], [1], [0], [0]]
    log_deviations = logs[:4] / 2
    cues: list[Array] = [observation[COMMON_INNOVATION]]
    for rows in FLOW_VELOCITY, SCENE_VELOCITY, OCCLUDER_VELOCITY:
        cues.append(observation[rows] - velocity)
    reversions = [-velocity, state[AVERAGE_VELOCITY] - velocity, state[AVERAGE_BOX] - mean]
    # Pairs of an offset and the logarithm of its scale.
    scaled_offsets: list[tuple[Array, Array]] = [
        (innovation * 3, -log_units),
        (velocity * 0.7, -log_units),
        (cues[0] * 0.4, -log_units),
        (innovation * 0.25, -log_units - log_deviations),
        ((mean + innovation - state[LAST_MEASUREMENT]) * 2, -log_units),
        *((offset * 0.8, -log_units) for offset in (*cues[1:], *reversions[1:])),
        (observation[CAMERA_SHIFT] * 4, -log_units),
        (observation[OCCLUDER_OFFSET], -log_units),
        (observation[BORDER_OFFSETS], -mean[[2, 3, 2, 3]]),
        (logs[:8] * 0.12 + one * 0.4, logs[:8] * 0),
        (logs[8:] * 0.2 + one * 0.15, logs[8:] * 0),
        ((mean[2:3] - mean[3:]) * 0.4, one * 0),
        # Not features: the shift of a truncated box's center, and the unit of the box residual.
        (innovation[[2, 3, 2, 3]] * [[0.5], [0.5], [0], [0]], log_units),
        (one[[0, 0, 0, 0]] * 0.7, log_units + log_deviations * 0.6),
    ]
    offsets, log_scales = zip(*scaled_offsets, strict=True)
    # The terms that CORRECTION_GAINS weights. Their sums correct the position (per second), the
    # velocity, the average box and the average velocity.
    corrections = [*cues, *cues, *reversions, -reversions[2], -reversions[1]]
    term_counts = [CUE_COUNT, CUE_COUNT + 3, 1, 1]
    correction_sums = np.kron(np.repeat(np.eye(4), term_counts, 1), np.eye(4))

    initial_state, initial_offset = np.zeros((STATE.row_count, 4)), np.zeros((STATE.row_count, 1))
    initial_state[: VELOCITY.start] = np.tile(np.eye(4), (3, 1))
    initial_offset[POSITION_VARIANCE], initial_offset[VELOCITY_VARIANCE] = 0.02, 0.05
    upper_bounds = np.full((STATE.row_count, 1), 1e12)
    upper_bounds[MEAN][2:], upper_bounds[VELOCITY][2:] = 25, 2
    lower_bounds = -upper_bounds
    variance_rows = slice(POSITION_VARIANCE.start, VELOCITY_VARIANCE.stop)
    lower_bounds[variance_rows], upper_bounds[variance_rows] = 1e-7, 100
    return FilterMatrices(
        stack_rows([initial_state]),
        stack_rows([initial_offset]),
        stack_rows(log_arguments)[:, : -len(logs)].copy(),
        stack_rows([*offsets, *corrections]),
        stack_rows(log_scales),
        stack_rows([correction_sums]),
        stack_rows([lower_bounds]),
        stack_rows([upper_bounds]),
    )


MATRICES = _build_matrices()


def initialize_filters(matrices: FilterMatrices, measurements: Array) -> Array:
    """Return the (STATE.row_count, N) state of tracks that start at (4, N) encoded boxes."""
    return matrices.initial_state @ measurements + matrices.initial_offset


def predict_filters(
    xp: ModuleType, state: Array, time_step: Array, camera_shift: Array | None
) -> Array:
    """Advance the filters to the next frame.

    Args:
        xp: The array namespace.
        state: Shape (STATE.row_count, N).
        time_step: Seconds since the previous frame; a scalar or shape (1, N).
        camera_shift: The change of each encoded box due to camera motion, (4, N), or None.

    Returns:
        The predicted state, with the shape of `state`.
    """
    covariance = state[CROSS_COVARIANCE]
    velocity_variance = state[VELOCITY_VARIANCE] + state[VELOCITY_NOISE] * time_step
    new_covariance = covariance + velocity_variance * time_step
    variance_rate = covariance + new_covariance + state[POSITION_NOISE]
    boxes = [state[MEAN] + state[VELOCITY] * time_step, state[LAST_MEASUREMENT], state[AVERAGE_BOX]]
    if camera_shift is not None:
        boxes = [box + camera_shift for box in boxes]
    variances = state[POSITION_VARIANCE] + variance_rate * time_step, new_covariance
    return xp.concatenate(
        [*boxes, state[VELOCITY], *variances, velocity_variance, state[AVERAGE_VELOCITY.start :]]
    )


def update_filters(
    xp: ModuleType,
    matrices: FilterMatrices,
    network: Callable[[Array], Array],
    state: Array,
    observation: Array,
) -> tuple[Array, FilterOutput]:
    """Correct predicted filters with one frame's observation.

    Args:
        xp: The array namespace.
        matrices: MATRICES, as arrays of `xp`.
        network: Maps (features, N) to (OUTPUT.row_count, N).
        state: The result of `predict_filters` or `initialize_filters`.
        observation: The rows of OBSERVATION, followed by further network inputs.

    Returns:
        The corrected state, and the estimates for this frame.
    """
    mean, variance, covariance = state[MEAN], state[POSITION_VARIANCE], state[CROSS_COVARIANCE]
    measurement, memory = observation[MEASUREMENT], state[MEMORY]
    is_detected = xp.concatenate([observation[IS_DETECTED]] * 4)
    innovation = (measurement - mean) * is_detected
    table = xp.concatenate(
        [state[: POSITION_NOISE.start], observation[: MEASUREMENT.start], innovation]
    )
    table = xp.concatenate([table, xp.log(matrices.log_arguments @ table)])
    offsets, scales = matrices.offsets @ table, xp.exp(matrices.log_scales @ table)
    scaled_offsets = offsets[: len(scales)] * scales
    filter_features = compress_range(scaled_offsets[:FILTER_FEATURE_COUNT]) * 4
    features = xp.concatenate([filter_features, memory, observation[MEASUREMENT.stop :]])

    output = network(features)
    activations = xp.tanh(output[: LOG_FACTORS.start])
    gains = activations[: MEMORY_CANDIDATE.start] * 0.5 + 0.5
    factors = xp.exp(output[LOG_FACTORS].clip(-14, 7))
    corrections = matrices.correction_sums @ (gains[CORRECTION_GAINS] * offsets[len(scales) :])
    mean = mean + corrections[:4] * observation[TIME_STEP]

    # An occluder that truncates one side of a box moves its center by half of the size change.
    innovation = measurement - mean + activations[TRUNCATION_SIDE] * scaled_offsets[-8:-4]
    precision = is_detected / (variance + factors[:4])
    position_gain, velocity_gain = variance * precision, covariance * precision
    mean = mean + position_gain * innovation
    variance, retention = variance - position_gain * variance, gains[COVARIANCE_RETENTION]
    new_state = [
        mean,
        state[LAST_MEASUREMENT] + (measurement - state[LAST_MEASUREMENT]) * is_detected,
        state[AVERAGE_BOX] + corrections[8:12],
        state[VELOCITY] + corrections[4:8] + velocity_gain * factors[12:16] * innovation,
        variance,
        (covariance - position_gain * covariance) * retention,
        (state[VELOCITY_VARIANCE] - velocity_gain * covariance) * retention,
        state[AVERAGE_VELOCITY] + corrections[12:],
        factors[4:12],
        memory + gains[MEMORY_GATE] * (activations[MEMORY_CANDIDATE] - memory),
    ]
    state = xp.concatenate(new_state)
    state = xp.minimum(xp.maximum(state, matrices.lower_bounds), matrices.upper_bounds)
    boxes = mean + gains[MEASUREMENT_GATE] * is_detected * (measurement - mean)
    boxes = boxes + activations[BOX_RESIDUAL] * scaled_offsets[-4:]
    center_variance = state[POSITION_VARIANCE][:2] * factors[16:]
    return state, FilterOutput(boxes, output[LOGITS], center_variance, features)
