"""The tracker's networks in torch, and their initial weights."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from mmocc.structures import FloatArray
from mmocc.tracking.learned import pair_features, track_filter
from mmocc.tracking.learned.tracker_core import NETWORK_SIZES
from mmocc.tracking.learned.tracker_networks import Weights

# With the constant unit that `Perceptron` adds, each size is a multiple of 16.
HIDDEN_SIZES = {"screening": (47, 31), "matching": (127, 63), "track": (127, 79)}


class TrainablePerceptron(nn.Module):
    """The torch counterpart of `Perceptron`."""

    def __init__(self, weights: Weights, name: str) -> None:
        """Copy the layers of network `name` from `weights`."""
        super().__init__()
        self._name = name
        prefixes = [f"{name}.{index}" for index in range(len(weights))]
        prefixes = [prefix for prefix in prefixes if f"{prefix}.weight" in weights]
        self.weights, self.biases = (
            nn.ParameterList(
                torch.tensor(weights[f"{prefix}.{kind}"]).float() for prefix in prefixes
            )
            for kind in ("weight", "bias")
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map (input size, N) to (output size, N)."""
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            features = torch.addmm(bias[:, None], weight, features.relu() if index else features)
        return features

    def export_weights(self) -> dict[str, FloatArray]:
        """Return a copy of the parameters, named as in a weights file."""
        return {
            f"{self._name}.{index}.{kind}": parameter.detach().cpu().numpy().copy()
            for kind, parameters in (("weight", self.weights), ("bias", self.biases))
            for index, parameter in enumerate(parameters)
        }


def create_initial_weights(rng: np.random.Generator) -> dict[str, FloatArray]:
    """Return random weights that behave like a Kalman tracker which matches by IoU."""
    weights = {}
    for name, hidden_sizes in HIDDEN_SIZES.items():
        input_size, output_size = NETWORK_SIZES[name]
        weights.update(create_random_layers(rng, name, [input_size, *hidden_sizes, output_size]))
    for name in ("screening", "matching"):
        # The first unit of each layer passes the IoU through to the logit.
        for index in range(len(HIDDEN_SIZES[name]) + 1):
            first_unit = weights[f"{name}.{index}.weight"][0]
            first_unit[:] = 0
            first_unit[0 if index else pair_features.IOU] = 1.6
        weights[f"{name}.{len(HIDDEN_SIZES[name])}.bias"][:] = -5.3

    # The filter's sigmoid is (tanh + 1) / 2, so a bias of -2.5 is a gain of 0.007.
    bias = weights[f"track.{len(HIDDEN_SIZES['track'])}.bias"]
    bias[track_filter.MEMORY_GATE] = np.linspace(-2, 1, track_filter.MEMORY_SIZE)
    cue_biases = [-0.7, -2, -2, -2, -1.5, -2.7, -2.7, -2.7]
    bias[track_filter.CORRECTION_GAINS] = np.repeat([*cue_biases, -2.5, -2, -2, -1.5, -1.5], 4)
    bias[track_filter.COVARIANCE_RETENTION] = 2.2
    bias[track_filter.MEASUREMENT_GATE] = -0.5
    noise = [[3e-3, 1e-3, 6e-3, 2e-3], [5e-3, 1e-3, 5e-3, 1e-3], [0.5, 0.03, 0.02, 0.01]]
    bias[track_filter.LOG_FACTORS][:12] = np.log(noise).ravel()
    return weights


def create_random_layers(
    rng: np.random.Generator, name: str, sizes: list[int]
) -> dict[str, FloatArray]:
    """Return the weights of a perceptron with the layer `sizes` and outputs near 0."""
    weights: dict[str, FloatArray] = {}
    for index, (input_size, size) in enumerate(zip(sizes, sizes[1:], strict=False)):
        gain = 0.05 if index == len(sizes) - 2 else 1.0
        weight = rng.normal(0, gain / np.sqrt(input_size), (size, input_size))
        weights[f"{name}.{index}.weight"] = weight.astype(np.float32)
        weights[f"{name}.{index}.bias"] = np.zeros(size, np.float32)
    return weights
