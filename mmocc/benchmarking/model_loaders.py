"""Prepare a model and its input frames for the worker process that times it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import torch

from mmocc.benchmarking.interleaved import ModelLoader, load_export
from mmocc.benchmarking.random_models import (
    DUMMY_CLASSES,
    inject_dummy_detections,
    predict_with_dummy_detections,
)
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.checkpoints.mmdet_loading import build_mmdet_model, is_mmdet_config
from mmocc.checkpoints.model_loading import load_model, load_transformers_config
from mmocc.deploy.frame_step import check_frame_step_support
from mmocc.deploy.static_heads import predict_static
from mmocc.inference.pipeline import VideoPipeline
from mmocc.io.video.resizing import compute_resized_shape
from mmocc.models import VideoDetector, create_pipeline
from mmocc.runtime.export_format import is_export, read_export
from mmocc.runtime.sessions import check_export_dependencies
from mmocc.structures import Image
from mmocc.synth.videos import make_video
from mmocc.utils.atomic import annotate_disk_full_errors

RUNTIMES = ("torch", "fp32", "int8")
BENCHMARK_FRAME_COUNT = 24
Size = tuple[int, int]


@dataclass(frozen=True)
class ModelSpec:
    """A model to benchmark."""

    source: str  # a config, a checkpoint or an export
    has_weights: bool  # False for a config without `load_from`
    is_trainable: bool  # whether it is a config with training stages
    protocol: str  # of evaluation
    amp: bool


def check_exportable(spec: ModelSpec) -> None:
    """Raise InputError now if the model could not be exported after its training."""
    check_export_dependencies()
    if spec.is_trainable:
        check_frame_step_support(
            _build_model(replace(spec, has_weights=False), None, "cpu"), spec.source
        )


def create_model_loader(
    spec: ModelSpec,
    runtime: str,
    frames: list[Image] | None,
    size: Size | None,
    device: str,
    export_path: Path,
) -> ModelLoader:
    """Create the function that loads a model in its worker process.

    Args:
        spec: The model.
        runtime: One of RUNTIMES. Any other than "torch" exports the model now.
        frames: RGB uint8 source frames, or None for a generated video.
        size: The (height, width) to time at, or None for the model's input size.
        device: The torch device.
        export_path: The temporary path to export to.

    Returns:
        A picklable function.
    """
    if is_export(spec.source):
        frames = _resize_frames(frames, size, read_export(spec.source)[1].size)
        return partial(load_export, Path(spec.source), frames)
    if runtime == "torch":
        return partial(_load_torch_model, spec, frames, size, device, torch.get_num_threads())
    check_export_dependencies()
    from mmocc.deploy.onnx_export import export_onnx_model  # It needs the optional onnx package.

    model = _build_model(spec, size, "cpu")
    frames = _resize_frames(frames, size, model.size)
    model.size = frames[0].shape[:2]
    onnx_model = export_onnx_model(
        model,
        spec.source,
        calibration=frames[::6] if runtime == "int8" else None,
        predict_boxes=predict_static if spec.has_weights else predict_with_dummy_detections,
    )
    with annotate_disk_full_errors(export_path):
        export_path.write_bytes(onnx_model.SerializeToString())
    return partial(load_export, export_path, frames)


def _load_torch_model(
    spec: ModelSpec, frames: list[Image] | None, size: Size | None, device: str, thread_count: int
) -> tuple[VideoPipeline, list[Image]]:
    torch.set_num_threads(thread_count)
    if pipeline := load_transformers_config(spec.source, device, None, spec.amp, size):
        return pipeline, _resize_frames(frames, size, pipeline.detector.size)
    model = _build_model(spec, size, device)
    if not spec.has_weights:
        inject_dummy_detections(model)
    return create_pipeline(model), _resize_frames(frames, size, model.size)


def _build_model(spec: ModelSpec, size: Size | None, device: str) -> VideoDetector:
    if spec.has_weights:
        model = load_model(spec.source, device, None, spec.amp)
    else:
        config = read_config(spec.source)
        torch.manual_seed(0)
        if is_mmdet_config(config):
            model = build_mmdet_model(config, spec.source)
        else:
            model = build_model(config.model, DUMMY_CLASSES, spec.source)
        model.to(device).eval().optimize_for_inference(spec.amp)
    if size is not None:
        model.set_input_size(size)
    return model


def _resize_frames(
    frames: list[Image] | None, size: Size | None, model_size: Sequence[int]
) -> list[Image]:
    """Return frames at the network's input size, so that resizing is not timed."""
    if frames is None:
        frames = list(
            make_video(np.random.default_rng(0), size=(180, 300), frames=BENCHMARK_FRAME_COUNT)[0]
        )
        size = size or (min(model_size), max(model_size))
    height, width = size or compute_resized_shape(
        frames[0].shape[0], frames[0].shape[1], model_size
    )
    return [cast(Image, cv2.resize(frame, (width, height))) for frame in frames]
