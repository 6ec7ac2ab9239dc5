"""Convert a torch model to an ONNX model, and check that their outputs agree."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from onnx import ModelProto

from mmocc.deploy.frame_step import FrameStep, check_frame_step_support
from mmocc.deploy.key_frames import KeyFrameStep, WarpStep, merge_key_frame_branches
from mmocc.deploy.quantization import quantize_model
from mmocc.deploy.static_heads import predict_static
from mmocc.deploy.tracing import trace_frame_step
from mmocc.inference.exported_detector import create_initial_state, get_next_state
from mmocc.models import VideoDetector, create_pipeline
from mmocc.models.baselines import DFF
from mmocc.models.tensor_table import BoxPredictions, select_nonempty_rows
from mmocc.models.trackers import ObjectMemory
from mmocc.runtime.export_format import (
    EXPORT_FORMAT_VERSION,
    FRAME_INPUT,
    ExportHeader,
    attach_header,
)
from mmocc.runtime.sessions import create_onnxruntime_session, get_onnxruntime_errors
from mmocc.structures import Image
from mmocc.utils.errors import SETTING_ERRORS, InputError, wrap_errors

_SCORE_TOLERANCE = 0.02


def export_onnx_model(
    model: VideoDetector,
    source: object,
    *,
    calibration: Sequence[Image] | None = None,
    predict_boxes: Callable[..., BoxPredictions] = predict_static,
) -> ModelProto:
    """Export a model's frame step.

    Args:
        model: A model in eval mode on the CPU.
        source: The file or config that error messages name.
        calibration: RGB uint8 frames at the network's input size, to quantize to INT8 with.
            None gives a float model.
        predict_boxes: As in FrameStep. Any other than the default skips the check against torch.

    Returns:
        The ONNX model with its header.
    """
    check_frame_step_support(model, source)
    size = min(model.size), max(model.size)
    # A user's module can fail in torch's tracer or exporter, which raise RuntimeError, or yield a
    # graph that ONNX Runtime rejects.
    error_types: tuple[type[Exception], ...] = (
        *SETTING_ERRORS,
        RuntimeError,
        *get_onnxruntime_errors(),
    )
    with wrap_errors(source, "cannot be exported", error_types):
        branches = [
            trace_frame_step(
                step_type(model, select_rows=select_nonempty_rows, predict_boxes=predict_boxes),
                size,
            )
            for step_type in ((KeyFrameStep, WarpStep) if isinstance(model, DFF) else (FrameStep,))
        ]
        if predict_boxes is predict_static:
            _check_against_torch(_merge_branches(branches), model, source)
        if calibration is not None:
            branches = _quantize_branches(branches, calibration)
    header = ExportHeader(
        format=EXPORT_FORMAT_VERSION,
        classes=tuple(model.classes),
        size=size,
        pad_to=model.detector.data_preprocessor.pad_size_divisor,
        tracker={} if isinstance(model.tracker, ObjectMemory) else model.tracker_config,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        int8=calibration is not None,
        key_interval=model.key_interval,
    )
    return attach_header(_merge_branches(branches), header)


def _merge_branches(branches: list[ModelProto]) -> ModelProto:
    return merge_key_frame_branches(*branches) if len(branches) > 1 else branches[0]


def _quantize_branches(branches: list[ModelProto], frames: Sequence[Image]) -> list[ModelProto]:
    if len(branches) == 1:
        return [quantize_model(branches[0], frames)]
    key_model, warp_model = branches
    key_inputs = {FRAME_INPUT: frames[0], **create_initial_state(key_model)}
    key_state = get_next_state(create_onnxruntime_session(key_model)(key_inputs))
    warp_frames = [frame for frame in frames if frame.shape == frames[0].shape]
    return [quantize_model(key_model, frames), quantize_model(warp_model, warp_frames, key_state)]


@torch.inference_mode()
def _check_against_torch(onnx_model: ModelProto, model: VideoDetector, source: object) -> None:
    """Compare the top scores at a second frame size, since tracing freezes control flow."""
    shape = (min(model.size) * 3 // 4 + 1, min(model.size), 3)
    session, state = create_onnxruntime_session(onnx_model), create_initial_state(onnx_model)
    frames = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    pipeline = create_pipeline(model)
    pipeline.detector.size = shape[:2]
    if not isinstance(model.tracker, ObjectMemory):  # Any other tracker is outside the graph.
        pipeline.tracker = None
    for frame, expected in zip(frames, pipeline.stream(frames, batch=1), strict=True):
        outputs = session({FRAME_INPUT: frame, **state})
        state = get_next_state(outputs)
        if not abs(outputs["scores"][0] - expected.scores.max(initial=0)) < _SCORE_TOLERANCE:
            raise InputError(
                f"{source}: the export's scores differ from the model's. A custom module must not "
                "branch on its input, and its initial state must be zeros."
            )
