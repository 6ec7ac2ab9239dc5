"""One session interface for ONNX Runtime and OpenVINO, with their telemetry disabled."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from mmocc.utils.optional_imports import import_optional

if TYPE_CHECKING:
    from onnx import ModelProto

NamedArrays = dict[str, np.ndarray]
Session = Callable[[NamedArrays], NamedArrays]  # From inputs to outputs, by name.


def get_thread_count() -> int:
    """Return OMP_NUM_THREADS, which torch also uses, or else 0 for one thread per core."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    return int(value) if value.isdecimal() else 0


def import_onnxruntime() -> ModuleType:
    """Return the onnxruntime module with telemetry disabled, or raise InputError."""
    module = import_optional("onnxruntime", "export")
    module.disable_telemetry_events()  # For Windows, which ignores the variable that mmocc sets.
    return module


def check_export_dependencies() -> None:
    """Raise InputError if a library that exporting needs is not installed."""
    import_optional("onnx", "export")
    import_onnxruntime()


def get_onnxruntime_errors() -> list[type[Exception]]:
    """Return the types that ONNX Runtime raises for a graph that it cannot load or run."""
    names = "Fail", "InvalidArgument", "InvalidGraph", "NotImplemented", "RuntimeException"
    return [getattr(import_onnxruntime().capi.onnxruntime_pybind11_state, name) for name in names]


def create_onnxruntime_session(onnx_model: ModelProto) -> Session:
    """Return a thread-safe function that runs `onnx_model` on the CPU with ONNX Runtime."""
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = get_thread_count(), 4
    # Do not busy-wait between frames: the video decoder needs the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(
        onnx_model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    names = [value.name for value in onnx_model.graph.output]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def create_openvino_session(onnx_model: ModelProto) -> Session:
    """Return a thread-safe function that runs `onnx_model` on the CPU with OpenVINO."""
    # Importing openvino sends telemetry through this module, unless that import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    core = import_optional("openvino", "export").Core()
    model = core.read_model(onnx_model.SerializeToString())
    # The default precision can be bfloat16, which is too coarse for boxes and state.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": get_thread_count()}
    compiled = core.compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False})
    request, names = (
        compiled.create_infer_request(),
        [value.name for value in onnx_model.graph.output],
    )

    request_lock = Lock()  # An inference request is not thread-safe.

    def run_request(inputs: NamedArrays) -> NamedArrays:
        with request_lock:
            return dict(zip(names, request.infer(inputs, share_inputs=True).values(), strict=True))

    return run_request


SESSION_FACTORIES = {"onnxruntime": create_onnxruntime_session, "openvino": create_openvino_session}


def select_installed_runtime(preferred: str) -> str:
    """Return `preferred`, unless only the other runtime is installed."""
    return next((name for name in (preferred, *SESSION_FACTORIES) if find_spec(name)), preferred)
