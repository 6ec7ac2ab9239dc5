"""Run an ONNX export without torch."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mmocc.inference.detector_protocol import Detector, DetectorOutput, compute_memory_map
from mmocc.inference.pipeline import VideoPipeline
from mmocc.runtime.export_format import (
    FRAME_INPUT,
    NEXT_STATE_PREFIX,
    STATE_PREFIX,
    read_export,
)
from mmocc.runtime.sessions import SESSION_FACTORIES, NamedArrays, select_installed_runtime
from mmocc.structures import Detections, Image
from mmocc.utils.errors import InputError, wrap_errors
from mmocc.utils.optional_imports import import_optional

_MEMORY_OUTPUT = NEXT_STATE_PREFIX + "0.memory"  # The temporal neck's first feature level.
_OPENVINO_MIN_PARAMETER_COUNT = 10**7
# Each output's NumPy dtype kind, followed by the shape of one row.
_OUTPUT_TYPES: dict[str, tuple[Any, ...]] = {
    "boxes": ("f", 4),
    "scores": ("f",),
    "labels": ("i",),
    "visibility": ("f",),
    "track_ids": ("i",),
}


class SteppedDetector(Detector):
    """A detector that is one function from a frame and a state to outputs and the next state."""

    source: object  # The file or config that error messages name.
    pad_to: int

    def step(self, image: Image, state: Any, *, memory_maps: bool) -> tuple[NamedArrays, Any]:
        """Return the graph's outputs and the next state. The initial state is None."""
        raise NotImplementedError

    def detect_batches(
        self, batches: Iterator[list[Image]], *, memory: bool, memory_maps: bool
    ) -> Iterator[DetectorOutput]:
        state, memory_map = None, None
        for image in chain.from_iterable(batches):
            outputs, state = self.step(image, state if memory else None, memory_maps=memory_maps)
            if memory_maps:
                features = outputs[_MEMORY_OUTPUT][0]
                memory_map = compute_memory_map(features, image.shape[:2], self.pad_to)
            yield self._parse_outputs(outputs), memory_map

    def _parse_outputs(self, outputs: NamedArrays) -> Detections:
        """Validate the outputs, which come from a user's file, and drop the padding rows."""
        row_count = len(outputs["scores"])
        for name, (kind, *row_shape) in _OUTPUT_TYPES.items():
            array = outputs.get(name)
            if array is not None and (array.dtype.kind, *array.shape) != (
                kind,
                row_count,
                *row_shape,
            ):
                raise InputError(
                    f"{self.source}: its {name} are {array.dtype} of shape {array.shape}."
                )
        columns = {name: outputs[name] for name in _OUTPUT_TYPES if name in outputs}
        detections = Detections(**columns)[outputs["scores"] > 0]
        if ((detections.labels < 0) | (detections.labels >= len(self.classes))).any():
            raise InputError(
                f"{self.source}: it outputs a label outside its {len(self.classes)} classes."
            )
        return detections


class ExportedDetector(SteppedDetector):
    """An export on ONNX Runtime or OpenVINO.

    Args:
        path: A file that `mmocc.export` wrote.
        runtime: "onnxruntime" or "openvino". The default depends on the model.
    """

    def __init__(self, path: str | Path, runtime: str | None = None) -> None:
        onnx_model, header = read_export(path)
        self.source, self.header, self.pad_to = path, header, header.pad_to
        self.classes, self.size, self.key_interval = (
            header.classes,
            header.size,
            header.key_interval,
        )
        self.output_names = {value.name for value in onnx_model.graph.output}
        if missing := {"boxes", "scores", "labels"} - self.output_names:
            raise InputError(f"{path}: its graph has no output {min(missing)!r}.")
        self.has_memory_map = _MEMORY_OUTPUT in self.output_names
        # OpenVINO has the faster integer convolutions, and ONNX Runtime the lower overhead.
        is_large_int8 = header.int8 and header.parameters > _OPENVINO_MIN_PARAMETER_COUNT
        self.runtime = runtime or select_installed_runtime(
            "openvino" if is_large_int8 else "onnxruntime"
        )
        with wrap_errors(path, "cannot be loaded", (Exception,)):
            self._initial_state = create_initial_state(onnx_model)
            self._session = SESSION_FACTORIES[self.runtime](onnx_model)

    def step(self, image: Image, state: Any, *, memory_maps: bool) -> tuple[NamedArrays, Any]:
        with wrap_errors(self.source, "cannot run", (Exception,)):
            outputs = self._session({FRAME_INPUT: image, **(state or self._initial_state)})
        return outputs, get_next_state(outputs)


def load_exported_pipeline(path: str | Path, runtime: str | None = None) -> VideoPipeline:
    """Load an export with the tracker that its header configures.

    Args:
        path: A file that `mmocc.export` wrote.
        runtime: As in ExportedDetector.

    Returns:
        A pipeline, which has no separate tracker if the graph outputs track ids.
    """
    detector = ExportedDetector(path, runtime)
    if "track_ids" in detector.output_names:
        return VideoPipeline(detector, None)
    from mmocc.tracking.tracker_factory import build_tracker  # SciPy is slow to import.

    with wrap_errors(path, "its header's tracker is damaged"):
        return VideoPipeline(detector, build_tracker(detector.header.tracker))


def create_initial_state(onnx_model: Any) -> NamedArrays:
    """Return the state inputs for a video's first frame: zeros, with 1 for each dynamic axis."""
    get_dtype = import_optional("onnx", "export").helper.tensor_dtype_to_np_dtype
    input_types = {value.name: value.type.tensor_type for value in onnx_model.graph.input}
    return {
        name: np.zeros(
            [axis.dim_value or 1 for axis in tensor_type.shape.dim],
            get_dtype(tensor_type.elem_type),
        )
        for name, tensor_type in input_types.items()
        if name != FRAME_INPUT
    }


def get_next_state(outputs: NamedArrays) -> NamedArrays:
    """Return the state outputs of one step under the names of the next step's inputs."""
    return {
        STATE_PREFIX + name.removeprefix(NEXT_STATE_PREFIX): array
        for name, array in outputs.items()
        if name.startswith(NEXT_STATE_PREFIX)
    }
