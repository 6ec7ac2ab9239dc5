"""The tracker's multilayer perceptrons in NumPy, and their weights file."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from mmocc.structures import FloatArray
from mmocc.utils.errors import InputError

PRETRAINED_WEIGHTS_PATH = Path(__file__).with_name("pretrained_tracker.npz")
_ZERO = np.zeros((), np.float32)

Weights = Mapping[str, FloatArray]  # "<network>.<layer index>.weight" and ".bias"
WeightsSource = str | os.PathLike[str] | Weights | None


class Perceptron:
    """A multilayer perceptron with ReLU activations, on feature-major arrays."""

    def __init__(self, weights: Weights, name: str, input_size: int, output_size: int) -> None:
        """Read the layers of network `name` from `weights`, and validate their shapes."""
        layers: list[tuple[FloatArray, FloatArray]] = []
        size, is_valid = input_size, True
        while (prefix := f"{name}.{len(layers)}") + ".weight" in weights:
            weight = np.ascontiguousarray(weights[f"{prefix}.weight"], np.float32)
            bias = np.asarray(weights.get(f"{prefix}.bias", ()), np.float32).reshape(-1, 1)
            is_valid &= weight.shape == (len(bias), size) and bool(np.isfinite(weight).all())
            layers.append((weight, bias))
            size = len(bias)
        if not (is_valid and layers and size == output_size):
            raise InputError(
                f"weights: no valid network {name!r} with {input_size} inputs and {output_size} "
                "outputs. Pass tracker weights trained with this version of mmocc."
            )
        # A constant unit in each hidden layer replaces the addition of the later biases.
        weights_and_biases = [np.hstack(layer) for layer in layers]
        for index, matrix in enumerate(weights_and_biases[:-1]):
            constant_unit = np.eye(1, matrix.shape[1], matrix.shape[1] - 1, np.float32)
            weights_and_biases[index] = np.vstack([matrix, constant_unit])
        first, *self._later_matrices = weights_and_biases
        self._first_weight, self._first_bias = first[:, :-1].copy(), first[:, -1:].copy()

    def __call__(self, features: FloatArray) -> FloatArray:
        """Map float32 features of shape (input_size, N) to (output_size, N)."""
        features = self._first_weight.dot(features)
        features += self._first_bias
        for matrix in self._later_matrices:
            features = matrix.dot(np.maximum(features, _ZERO, out=features))
        return features


def load_weights(source: WeightsSource = None) -> Weights:
    """Load tracker weights.

    Args:
        source: The path of an .npz file, a mapping from parameter name to array, or None for
            the pretrained weights.

    Returns:
        A mapping from parameter name to array.
    """
    if source is None:
        return dict(_load_pretrained_weights())
    if isinstance(source, Mapping):
        return source
    try:
        with open(source, "rb") as file, np.load(file) as archive:
            return {name: archive[name] for name in archive.files}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        reason = error.strerror if isinstance(error, OSError) else "not an .npz archive of arrays"
        raise InputError(f"weights={str(source)!r}: {reason}. Pass a weights file.") from error


def save_weights(weights: Weights, path: str | os.PathLike[str]) -> None:
    """Write `weights` to `path` as an .npz archive of float32 arrays."""
    arrays = {name: np.asarray(array, np.float32) for name, array in weights.items()}
    with open(path, "wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


@cache
def _load_pretrained_weights() -> Weights:
    return load_weights(PRETRAINED_WEIGHTS_PATH)
