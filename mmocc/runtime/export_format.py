"""The export format: an ONNX model with a JSON header under the metadata key `mmocc`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from mmocc.utils.errors import InputError, wrap_errors
from mmocc.utils.migrations import migrate_settings
from mmocc.utils.optional_imports import import_optional

if TYPE_CHECKING:
    from onnx import ModelProto

EXPORT_FORMAT_VERSION = 2
# The name of the frame input, and the name prefixes of the state inputs and outputs.
FRAME_INPUT, STATE_PREFIX, NEXT_STATE_PREFIX = "frame", "state.", "next."

_SideLength = Annotated[int, msgspec.Meta(ge=1, le=2**14)]
_PositiveInt = Annotated[int, msgspec.Meta(ge=1)]


class _VersionedHeader(msgspec.Struct):
    format: _PositiveInt


class ExportHeader(_VersionedHeader):
    """What a runtime needs besides the graph. docs/deployment.md describes the fields."""

    classes: tuple[str, ...]
    size: tuple[_SideLength, _SideLength]
    pad_to: _SideLength
    tracker: dict[str, float | int | bool | str]
    parameters: int
    int8: bool
    key_interval: _PositiveInt


def is_export(path: str | Path) -> bool:
    """Return whether `path` ends in .onnx, or starts with the protobuf tag of `ir_version`."""
    has_onnx_suffix = Path(path).suffix.lower() == ".onnx"
    if has_onnx_suffix or not Path(path).is_file():
        return has_onnx_suffix
    with open(path, "rb") as file:
        return file.read(1) == b"\x08"


def attach_header(onnx_model: ModelProto, header: ExportHeader) -> ModelProto:
    """Store `header` in the metadata of `onnx_model`, in place, and return `onnx_model`."""
    header_json = msgspec.json.encode(header).decode()
    import_optional("onnx", "export").helper.set_model_props(onnx_model, {"mmocc": header_json})
    return onnx_model


def read_export(path: str | Path) -> tuple[ModelProto, ExportHeader]:
    """Read and validate an export.

    Args:
        path: A file that `mmocc.export` wrote, in the current format or an earlier one.

    Returns:
        The ONNX model, and its header with the current setting names.
    """
    onnx = import_optional("onnx", "export")
    if Path(path).stat().st_size >= 2**31:
        raise InputError(f"{path}: not an export, because it exceeds ONNX's limit of 2 GB.")
    content = Path(path).read_bytes()  # Outside `wrap_errors`: an OSError is not corruption.
    with wrap_errors(path, "not an ONNX file, or a corrupt one", (Exception,)):  # protobuf
        onnx_model = onnx.load_model_from_string(content)
        header_json = {entry.key: entry.value for entry in onnx_model.metadata_props}.get("mmocc")
    if header_json is None:
        raise InputError(f"{path}: not an mmocc export. Create one with `export()`.")
    with wrap_errors(path, "its header is invalid", (msgspec.DecodeError,)):
        if (
            version := msgspec.json.decode(header_json, type=_VersionedHeader).format
        ) > EXPORT_FORMAT_VERSION:
            raise InputError(f"{path}: export format {version} needs a newer mmocc.")
        header = msgspec.json.decode(header_json, type=ExportHeader)
    if version == 1:
        header.tracker = migrate_settings(header.tracker, "KalmanTracker")
    if dependency := next(_find_external_dependencies(onnx_model), None):
        raise InputError(f"{path}: an export must be self-contained, but this needs {dependency}.")
    return onnx_model, header


def _find_external_dependencies(message: Any) -> Iterator[str]:
    """Describe each external tensor and custom operator, at any depth of an ONNX message."""
    message_type = message.DESCRIPTOR.name
    if message_type == "TensorProto":
        if message.data_location or message.external_data:
            yield f"another file for the tensor {message.name[:80]!r}"
        return
    if message_type == "NodeProto" and message.domain not in ("", "ai.onnx"):
        yield f"operators of {message.domain[:80]!r}"
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _find_external_dependencies(child)
