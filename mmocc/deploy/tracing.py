"""Trace a FrameStep into one ONNX graph that takes frames of any size."""

import io
import warnings
from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn

from mmocc.deploy.frame_step import FrameStep
from mmocc.runtime.export_format import FRAME_INPUT, NEXT_STATE_PREFIX, STATE_PREFIX

_OPSET_VERSION = 17


class _FlattenedStep(nn.Module):
    """A FrameStep with positional inputs and outputs, as the exporter requires."""

    def __init__(self, step: FrameStep, state_names: Sequence[str]) -> None:
        super().__init__()
        self.step, self.state_names = step, state_names
        self.eval()

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        outputs, next_state = self.step(frame, dict(zip(self.state_names, state, strict=True)))
        return (*outputs.values(), *(next_state[name] for name in self.state_names))


@torch.no_grad()
def trace_frame_step(step: FrameStep, shape: tuple[int, int]) -> onnx.ModelProto:
    """Trace a step.

    Args:
        step: A step on the CPU.
        shape: The (height, width) of the example frame.

    Returns:
        A float model, in which every axis that depends on the frame size is dynamic.
    """
    frame = torch.zeros(*shape, 3, dtype=torch.uint8)
    outputs, state = step(frame, {})
    _, half_size_state = step(frame[: shape[0] // 2, : shape[1] // 2], {})
    axes = {FRAME_INPUT: {0: "height", 1: "width"}} | {name: {0: "rows"} for name in outputs}
    for name, value in state.items():
        lengths = enumerate(zip(value.shape, half_size_state[name].shape, strict=True))
        dynamic_axes = [
            axis for axis, (length, half_size_length) in lengths if length != half_size_length
        ]
        for prefix in (STATE_PREFIX, NEXT_STATE_PREFIX):
            axes[prefix + name] = {axis: f"{prefix}{name}.{axis}" for axis in dynamic_axes}
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TracerWarnings. The caller checks the result.
        torch.onnx.export(
            _FlattenedStep(step, list(state)),
            (frame, *state.values()),
            buffer,  # type: ignore[arg-type]
            input_names=[FRAME_INPUT, *(STATE_PREFIX + name for name in state)],
            output_names=[*outputs, *(NEXT_STATE_PREFIX + name for name in state)],
            dynamic_axes=axes,
            opset_version=_OPSET_VERSION,
            dynamo=False,
        )
    return onnx.load_model_from_string(buffer.getvalue())
