"""Quantize a float model's wide layers to INT8, with QuantizeLinear and DequantizeLinear nodes.

Output layers, box geometry, a recurrent cell's activations and the object memory stay in float.
"""

import copy
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from mmocc.deploy.calibration import ActivationSamples, KernelSize, collect_activations
from mmocc.deploy.rounding import (
    ActivationEncoding,
    compute_activation_encoding,
    compute_channel_gains,
    quantize_layer,
)
from mmocc.runtime.sessions import NamedArrays
from mmocc.structures import FloatArray, Image

# Matches weight names, and so depends on the attribute names of VideoDetector and DFF. torch
# renames a weight to onnx::Conv_N when it folds a batch norm into it.
_QUANTIZED_WEIGHT_PATTERN = re.compile(
    r"^onnx::Conv_|\.(detector|temporal|flow)\.(?!.*\b(rpn|fc)_(cls|reg)\b)"
)
# A layer with fewer channels is no faster in INT8, unless its input is one or two RGB frames.
_MIN_CHANNEL_COUNT, _MAX_IMAGE_CHANNEL_COUNT = 64, 6
_PASSTHROUGH_OPS = ("Add", "MaxPool")  # Quantized too if all of their inputs are.


def quantize_model(
    onnx_model: ModelProto, frames: Sequence[Image], initial_state: NamedArrays | None = None
) -> ModelProto:
    """Apply static post-training quantization.

    Args:
        onnx_model: A traced frame step in float. It is not modified.
        frames: Calibration frames at the network's input size.
        initial_state: The state inputs for the first frame, or None for zeros.

    Returns:
        The INT8 model, with the same inputs and outputs.
    """
    graph, weights = onnx_model.graph, _read_weights(onnx_model)
    layers = {node.output[0]: node for node in graph.node if _is_quantizable(node, weights)}
    quantized_outputs, groups = _find_quantized_tensors(onnx_model, layers)
    quantized_names = set(quantized_outputs.values())
    kernel_sizes: dict[str, set[KernelSize]] = {name: set() for name in quantized_outputs.values()}
    for node in layers.values():
        kernel_sizes.setdefault(node.input[0], set()).add(weights[node.input[1]].shape[2:])
    samples = collect_activations(onnx_model, frames, kernel_sizes, initial_state)
    encodings = _compute_encodings(samples, groups)

    builder = _GraphBuilder(onnx_model, encodings, samples.ranks)
    for node in map(copy.deepcopy, graph.node):
        if (output_name := node.output[0]) in layers:
            input_name, (weight, *bias) = node.input[0], (weights[x] for x in node.input[1:])
            parameters = quantize_layer(
                weight,
                bias[0] if bias else np.zeros(len(weight), np.float32),
                samples.patches[input_name, weight.shape[2:]],
                encodings[input_name],
                encodings[quantized_outputs[output_name]].gains,
            )
            node.input[:] = [
                builder.add_dequantize(input_name),
                *(builder.add_parameter(*parameter) for parameter in parameters),
            ]
        else:
            is_quantized = output_name in quantized_outputs
            add_input = builder.add_dequantize if is_quantized else builder.add_float_view
            node.input[:] = [add_input(x) if x in quantized_names else x for x in node.input]
        builder.nodes.append(node)
        for index, name in enumerate(node.output):
            if name in quantized_names and name in builder.output_names:
                node.output[index] = f"{name}.scaled"  # A graph output must not carry the gains.
                builder.add_quantize(name, node.output[index])
                builder.add_float_view(name, output_name=name)
            elif name in encodings:
                builder.add_quantize(name, name)
    return builder.build_model()


def _compute_encodings(
    samples: ActivationSamples, groups: list[set[str]]
) -> dict[str, ActivationEncoding]:
    """Only a quantized layer's output can have gains, because they are folded into its weights."""
    gains = {name: np.ones(cells.shape[1], np.float32) for name, cells in samples.cells.items()}
    for group in groups:
        gains |= dict.fromkeys(group, compute_channel_gains([samples.cells[x] for x in group]))
    return {
        name: compute_activation_encoding(cells, gains[name])
        for name, cells in samples.cells.items()
    }


def _is_quantizable(node: NodeProto, weights: dict[str, FloatArray]) -> bool:
    name = node.input[1] if node.op_type in ("Conv", "Gemm") else ""
    is_grouped = any(attribute.name == "group" and attribute.i > 1 for attribute in node.attribute)
    if is_grouped or name not in weights or not _QUANTIZED_WEIGHT_PATTERN.search(name):
        return False
    out_channels, in_channels = weights[name].shape[:2]
    return out_channels >= _MIN_CHANNEL_COUNT and not (
        _MAX_IMAGE_CHANNEL_COUNT < in_channels < _MIN_CHANNEL_COUNT
    )


def _read_weights(onnx_model: ModelProto) -> dict[str, FloatArray]:
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx_model.graph.initializer}
    for node in onnx_model.graph.node:  # torch deduplicates equal weights with Identity nodes.
        if node.op_type == "Identity" and node.input[0] in arrays:
            arrays[node.output[0]] = arrays[node.input[0]]
    return arrays


def _find_quantized_tensors(
    onnx_model: ModelProto, layers: dict[str, NodeProto]
) -> tuple[dict[str, str], list[set[str]]]:
    """Find the tensors that integer nodes produce.

    Returns:
        A map from each integer node's output to the tensor that is quantized for it, which is
        that output or the output of the ReLU that follows it. Also those tensors in groups that
        must share their gains, because a passthrough op connects them.
    """
    consumers = defaultdict(list)
    for node in onnx_model.graph.node:
        for name in node.input:
            consumers[name].append(node)
    graph_outputs = {value.name for value in onnx_model.graph.output}
    quantized_outputs: dict[str, str] = {}
    groups: dict[str, set[str]] = {}
    for node in onnx_model.graph.node:
        is_passthrough = node.op_type in _PASSTHROUGH_OPS and all(x in groups for x in node.input)
        if (name := node.output[0]) in layers or is_passthrough:
            consumer_types = [consumer.op_type for consumer in consumers[name]]
            fuses_relu = name not in graph_outputs and consumer_types == ["Relu"]
            quantized_outputs[name] = consumers[name][0].output[0] if fuses_relu else name
            input_groups = (groups[x] for x in node.input if is_passthrough)
            group = {quantized_outputs[name]}.union(*input_groups)
            groups |= dict.fromkeys(group, group)
    return quantized_outputs, list({id(group): group for group in groups.values()}.values())


class _GraphBuilder:
    """Collects the nodes of a quantized copy of a model. `add_` methods return an output name."""

    def __init__(
        self,
        onnx_model: ModelProto,
        encodings: dict[str, ActivationEncoding],
        ranks: dict[str, int],
    ) -> None:
        self.onnx_model, self.encodings, self.ranks = copy.deepcopy(onnx_model), encodings, ranks
        self.output_names = {value.name for value in onnx_model.graph.output}
        self.nodes: list[NodeProto] = []
        self.initializers = list(onnx_model.graph.initializer)

    def add_quantize(self, name: str, input_name: str) -> str:
        """Quantize `input_name` with the encoding of the tensor `name`."""
        constants = self.encodings[name].scale, self.encodings[name].zero_point
        return self._add_node("QuantizeLinear", [input_name], constants, f"{name}.u8")

    def add_dequantize(self, name: str) -> str:
        """Dequantize a tensor for one consumer: runtimes fuse only nodes that are not shared."""
        constants = self.encodings[name].scale, self.encodings[name].zero_point
        return self._add_node("DequantizeLinear", [f"{name}.u8"], constants)

    def add_float_view(self, name: str, output_name: str = "") -> str:
        """Dequantize a tensor and divide it by its gains, for a consumer that runs in float."""
        inverse_gains = 1 / self.encodings[name].gains.reshape(-1, *[1] * (self.ranks[name] - 2))
        return self._add_node("Mul", [self.add_dequantize(name)], [inverse_gains], output_name)

    def add_parameter(self, values: np.ndarray, scales: FloatArray) -> str:
        """Add an integer weight or bias, dequantized with one scale per output channel."""
        constants = values, scales.astype(np.float32), np.zeros(len(scales), values.dtype)
        return self._add_node("DequantizeLinear", [], constants, axis=0)

    def build_model(self) -> ModelProto:
        """Return the model, without the nodes and initializers that no output depends on."""
        used_names, used_nodes = set(self.output_names), []
        for node in reversed(self.nodes):
            if used_names.intersection(node.output):
                used_names.update(node.input)
                used_nodes.append(node)
        graph = self.onnx_model.graph
        del graph.node[:], graph.initializer[:]
        graph.node.extend(reversed(used_nodes))
        graph.initializer.extend(x for x in self.initializers if x.name in used_names)
        return self.onnx_model

    def _add_node(
        self,
        op_type: str,
        input_names: list[str],
        constants: Sequence[np.ndarray],
        output_name: str = "",
        axis: int | None = None,
    ) -> str:
        name = output_name or f"int8.{len(self.nodes)}"
        constant_names = [f"{name}.{len(input_names) + i}" for i in range(len(constants))]
        self.initializers += map(numpy_helper.from_array, constants, constant_names)
        self.nodes.append(
            helper.make_node(op_type, input_names + constant_names, [name], name, axis=axis)
        )
        return name
