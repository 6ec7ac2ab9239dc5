"""Time models in interleaved rounds. Each runs in a worker process, to isolate its peak memory."""

import os
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from mmocc.benchmarking.latency_timer import LatencyTimer
from mmocc.inference.exported_detector import ExportedDetector, load_exported_pipeline
from mmocc.inference.pipeline import VideoPipeline
from mmocc.runtime.sessions import get_thread_count
from mmocc.structures import Image
from mmocc.utils.errors import SETTING_ERRORS, InputError, wrap_errors
from mmocc.utils.progress import show_progress

ModelLoader = Callable[[], tuple[VideoPipeline, Sequence[Image]]]  # Must be picklable.
Measurements = dict[str, Any]  # One model's entry in the JSON output.

_worker_state: dict[str, Any] = {}  # In a worker process: its "pipeline", "frames" and "timer".


def benchmark_interleaved(
    loaders: Mapping[str, ModelLoader], rounds: int
) -> dict[str, Measurements]:
    """Time models round-robin, so that a drift in the machine's speed affects all equally.

    Args:
        loaders: By model name, a function that returns the pipeline and the frames to time.
        rounds: The number of timed rounds for each model.

    Returns:
        The measurements by model name.
    """
    with ExitStack() as stack:
        workers = {name: stack.enter_context(_create_worker()) for name in loaders}
        futures = {name: workers[name].submit(_load_model, load) for name, load in loaders.items()}
        for name, future in futures.items():
            _wait_for_result(name, future)
        for name in show_progress(workers, "warming up", unit="model"):
            _wait_for_result(name, workers[name].submit(_warm_up_model, rounds))
        for name in show_progress([*workers] * rounds, "timing", unit="round"):
            _wait_for_result(name, workers[name].submit(_run_round))
        return {
            name: _wait_for_result(name, worker.submit(_collect_measurements))
            for name, worker in workers.items()
        }


def load_export(path: Path, frames: Sequence[Image]) -> tuple[VideoPipeline, Sequence[Image]]:
    """Load an export in a worker process, without importing torch.

    Args:
        path: The ONNX file.
        frames: The frames to time. The pipeline is set to process them without resizing.

    Returns:
        The pipeline and `frames`.
    """
    pipeline = load_exported_pipeline(path)
    pipeline.detector.size = frames[0].shape[:2]
    return pipeline, frames


def _create_worker() -> ProcessPoolExecutor:
    # With the default SIGINT handler, Ctrl-C ends the process without a traceback.
    return ProcessPoolExecutor(
        1, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL)
    )


def _wait_for_result(name: str, future: Future[Any]) -> Any:
    # torch raises RuntimeError for a config with mismatched shapes, and when out of memory.
    with wrap_errors(name, "cannot be timed", (*SETTING_ERRORS, RuntimeError, MemoryError)):
        try:
            return future.result()
        except BrokenExecutor as error:
            raise InputError(
                f"{name}: its worker process was terminated. If the machine ran out of memory, "
                "time fewer models at once."
            ) from error


# The functions below run in a worker process.


def _load_model(loader: ModelLoader) -> None:
    _worker_state["pipeline"], _worker_state["frames"] = loader()


def _warm_up_model(rounds: int) -> None:
    _worker_state["timer"] = LatencyTimer(
        _worker_state["pipeline"], _worker_state["frames"], rounds
    )


def _run_round() -> None:
    _worker_state["timer"].run_round()


def _collect_measurements() -> Measurements:
    detector = _worker_state["pipeline"].detector
    return {
        **_worker_state["timer"].compute_statistics(),
        "peak_memory_mb": _get_peak_memory_bytes() / 1e6,
        "causal": detector.causal,
        "size": list(_worker_state["frames"][0].shape[:2]),
        **_describe_runtime(detector),
    }


def _describe_runtime(detector: Any) -> Measurements:
    if isinstance(detector, ExportedDetector):
        return {
            "runtime": "int8" if detector.header.int8 else "fp32",
            "library": detector.runtime,
            "peak_gpu_memory_mb": None,
            "parameters": detector.header.parameters,
            "device": "cpu",
            "threads": get_thread_count() or os.cpu_count(),
        }
    import torch

    device = detector.model.device
    gpu_memory = torch.cuda.max_memory_allocated(device) / 1e6 if device.type == "cuda" else None
    return {
        "runtime": "torch",
        "library": "torch",
        "peak_gpu_memory_mb": gpu_memory,
        "parameters": sum(parameter.numel() for parameter in detector.model.parameters()),
        "device": str(device),
        "threads": torch.get_num_threads(),
    }


def _get_peak_memory_bytes() -> int:
    if sys.platform == "linux":  # On Linux, getrusage inherits the parent's peak.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
