"""Export DFF as one graph, with a branch for key frames and a branch for the other frames."""

import torch
from onnx import GraphProto, ModelProto, TensorProto, compose, helper
from torch import Tensor

from mmocc.deploy.frame_step import FrameStep
from mmocc.models.baselines import DFF
from mmocc.models.necks import Features, State
from mmocc.runtime.export_format import STATE_PREFIX

_COUNTDOWN = "key_countdown"  # The state entry that counts the frames until the next key frame.


class KeyFrameStep(FrameStep):
    """DFF's step on a key frame."""

    model: DFF

    def extract_features(self, frames: Tensor, state: State) -> tuple[Features, Features, State]:
        """See FrameStep. It runs the backbone, and stores its features in the state."""
        features, key_state = self.model.encode_key_frame(*self.model.preprocess_inputs(frames))
        key_state[_COUNTDOWN] = torch.tensor([self.model.key_interval - 1])
        return features, features, key_state


class WarpStep(KeyFrameStep):
    """DFF's step between key frames."""

    def extract_features(self, frames: Tensor, state: State) -> tuple[Features, Features, State]:
        """See FrameStep. It warps the key frame's features."""
        if not state:  # The tracer calls it this way to get the state's shapes.
            return super().extract_features(frames, state)
        features = self.model.warp_key_features(self.model.preprocess_inputs(frames)[1], state)
        return features, features, state | {_COUNTDOWN: state[_COUNTDOWN] - 1}


def merge_key_frame_branches(key_model: ModelProto, warp_model: ModelProto) -> ModelProto:
    """Combine DFF's two steps under an If node.

    Args:
        key_model: The traced KeyFrameStep.
        warp_model: The traced WarpStep.

    Returns:
        A model with the inputs and outputs of `warp_model`.
    """
    inputs, outputs = warp_model.graph.input, warp_model.graph.output
    nodes = [
        helper.make_node("Cast", [STATE_PREFIX + _COUNTDOWN], ["is_warped"], to=TensorProto.BOOL),
        helper.make_node(
            "If",
            ["is_warped"],
            [value.name for value in outputs],
            then_branch=_create_branch(warp_model, "warp/"),
            else_branch=_create_branch(key_model, "key/"),
        ),
    ]
    return helper.make_model(
        helper.make_graph(nodes, "dff", inputs, outputs),
        ir_version=warp_model.ir_version,
        opset_imports=warp_model.opset_import,
    )


def _create_branch(onnx_model: ModelProto, prefix: str) -> GraphProto:
    # A subgraph reads the outer graph's inputs by name, and its other names must be unique.
    graph = compose.add_prefix_graph(onnx_model.graph, prefix)
    input_nodes = [
        helper.make_node("Identity", [value.name.removeprefix(prefix)], [value.name])
        for value in graph.input
    ]
    return helper.make_graph(
        [*input_nodes, *graph.node], prefix, [], graph.output, graph.initializer
    )
