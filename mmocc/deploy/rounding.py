"""Quantize a layer's weights and activations so as to minimize its output error.

Shapes: `cells` are (N, C) samples of a tensor; a layer has O output channels with K weights each;
`patches` are (P, K) samples of its input.
"""

from dataclasses import dataclass

import numpy as np

from mmocc.structures import FloatArray

# 7 bits: without VNNI, a CPU sums two products in 16 bits, which 8-bit weights would overflow.
_MAX_WEIGHT = 63
_MAX_BIAS = 2**30  # Half the range of the int32 accumulator.
_BLOCK_SIZE = 576  # Weights that compensate each other's errors: 64 channels of a 3x3 kernel.
# Clamp each channel's range to at least 5% of the largest: calibration can underestimate it.
_MIN_RANGE_FRACTION, _EQUALIZATION_EXPONENT = 0.05, 0.75


@dataclass(frozen=True)
class ActivationEncoding:
    """A tensor is stored in uint8 as `tensor * gains / scale + zero_point`."""

    gains: FloatArray  # (C,) factors that equalize the channels' ranges
    scale: np.ndarray  # float32 scalar
    zero_point: np.ndarray  # uint8 scalar


def compute_channel_gains(group: list[FloatArray]) -> FloatArray:
    """Compute the factors that equalize the channel ranges.

    Args:
        group: The (N, C) cells of each tensor that must use the same factors.

    Returns:
        Factors of shape (C,).
    """
    ranges = np.abs(np.vstack(group)).max(axis=0)
    fractions = np.maximum(ranges / max(ranges.max(), 1e-12), _MIN_RANGE_FRACTION)
    return fractions**-_EQUALIZATION_EXPONENT


def compute_activation_encoding(cells: FloatArray, gains: FloatArray) -> ActivationEncoding:
    """Compute a tensor's uint8 encoding.

    Args:
        cells: Calibration activations of shape (N, C).
        gains: Equalization factors of shape (C,).

    Returns:
        The encoding whose 256 levels span zero and `cells * gains`.
    """
    cells = cells * gains
    minimum, maximum = min(cells.min(), 0), max(cells.max(), 1e-6)
    scale = (maximum - minimum) / 255
    return ActivationEncoding(
        gains, np.array(scale, np.float32), np.array(np.rint(-minimum / scale), np.uint8)
    )


def quantize_layer(
    weights: FloatArray,
    bias: FloatArray,
    patches: FloatArray,
    input_encoding: ActivationEncoding,
    output_gains: FloatArray,
) -> list[tuple[np.ndarray, FloatArray]]:
    """Quantize a convolution or a linear layer, and fold the channel gains into it.

    Args:
        weights: Array of shape (O, C, ...).
        bias: (O,)
        patches: (P, K) input samples, without gains.
        input_encoding: The quantized layer expects its input multiplied by these gains.
        output_gains: (O,) factors that the quantized layer applies to its output.

    Returns:
        The int8 weights and the int32 bias, each paired with its (O,) scales.
    """
    input_gains = np.repeat(input_encoding.gains, weights[0, 0].size)
    min_scales = np.abs(bias) / (input_encoding.scale * np.float32(_MAX_BIAS))
    int_weights, scales, bias_correction = quantize_weights(
        weights.reshape(len(weights), -1) / input_gains, patches * input_gains, min_scales
    )
    bias_scales = input_encoding.scale * scales
    int_bias = np.rint((bias + bias_correction) / bias_scales).astype(np.int32)
    return [
        (int_weights.reshape(weights.shape), scales * output_gains),
        (int_bias, bias_scales * output_gains),
    ]


def quantize_weights(
    weights: FloatArray, patches: FloatArray, min_scales: FloatArray | float = 0.0
) -> tuple[np.ndarray, FloatArray, FloatArray]:
    """Quantize a weight matrix with one scale per output channel.

    Args:
        weights: Array of shape (O, K).
        patches: (P, K) input samples.
        min_scales: Lower bounds of the scales.

    Returns:
        The (O, K) int8 weights, the (O,) scales, and the (O,) correction to add to the bias.
    """
    ranges = np.abs(weights).max(axis=1)
    scales = np.maximum(np.maximum(ranges, 1e-3 * ranges.max() + 1e-12) / _MAX_WEIGHT, min_scales)
    targets, mean = weights / scales[:, None], patches.mean(axis=0)
    blocks = [slice(start, start + _BLOCK_SIZE) for start in range(0, len(mean), _BLOCK_SIZE)]
    rounded = np.hstack(
        [_round_with_error_feedback(targets[:, b], patches[:, b] - mean[b]) for b in blocks]
    )
    return rounded.astype(np.int8), scales, (targets - rounded) @ mean * scales


def _round_with_error_feedback(targets: FloatArray, patches: FloatArray) -> FloatArray:
    """Round one column at a time, compensating for the errors of the earlier ones, as in GPTQ."""
    covariance = (patches.T @ patches).astype(np.float64)
    covariance += np.eye(len(covariance)) * (0.01 * covariance.diagonal().mean() + 1e-12)
    cholesky = np.linalg.cholesky(covariance)
    feedback = np.ascontiguousarray((cholesky / cholesky.diagonal()).T, np.float32)
    targets = np.ascontiguousarray(targets.T)
    rounded, errors = np.empty_like(targets), np.zeros_like(targets)
    for k in reversed(range(len(targets))):
        compensated = targets[k] + feedback[k, k + 1 :] @ errors[k + 1 :]
        rounded[k] = np.rint(compensated).clip(-_MAX_WEIGHT, _MAX_WEIGHT)
        errors[k] = targets[k] - rounded[k]
    return rounded.T
