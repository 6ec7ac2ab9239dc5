"""Store a detector as a NumPy .npz archive. docs/partial.md specifies the format."""

import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np

from mmocc.partial.cell_features import FEATURE_CHANNELS
from mmocc.partial.dpm import DPM_CHANNELS, DeformablePartModel, compute_root_size
from mmocc.partial.fhog import CELL_SIZE
from mmocc.partial.palette import COLOR_BIN_COUNT, DOMINANT_COLOR_COUNT
from mmocc.partial.partial_detector import PartialDetector
from mmocc.partial.relabeling import CONTEXT_FEATURE_COUNT, VisibilityNetwork
from mmocc.partial.templates import Templates
from mmocc.partial.window import BOX_CELL_COUNT, Window
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError, wrap_errors

FORMAT_NAME = "mmocc-partial"
FORMAT_VERSION = 1  # It also versions the features, on which the weights depend.
# Without these limits, a small file could exhaust the memory.
_MAX_ASPECT_RATIO, _MAX_PART_COUNT, _MAX_HIDDEN_UNITS = 25, 64, 1024
_MAX_UNCOMPRESSED_BYTES = 16 << 20  # A model has less than 1 MiB.
_ARCHIVE_ERRORS = (BadZipFile, EOFError, MemoryError, RuntimeError, ValueError, zlib.error)


def save_detector(detector: PartialDetector, path: str | Path) -> None:
    """Write `detector` to `path` atomically."""
    arrays: dict[str, Any] = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "name": detector.name,
        "silhouette": detector.window.silhouette,
        "palette": detector.palette,
        "object": detector.templates.object_weights,
        "occluder": detector.templates.occluder_weights,
        "cost": detector.templates.pairwise_cost,
        "bias": detector.templates.bias,
        "relabel_hidden": detector.visibility_network.hidden_weights,
        "relabel_output": detector.visibility_network.output_weights,
        "dpm_root": detector.dpm.root_filter,
        "dpm_parts": detector.dpm.part_filters,
        "dpm_anchors": detector.dpm.anchors,
        "dpm_springs": detector.dpm.deformation_costs,
        "dpm_bias": detector.dpm.bias,
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_detector(path: str | Path) -> PartialDetector:
    """Read and validate a model file. Nothing in the file is executed.

    Args:
        path: A file that `save_detector` wrote.

    Returns:
        The detector.
    """
    arrays = _read_archive(path)

    def check_array(key: str, is_valid: object) -> None:
        if not is_valid:
            raise InputError(f"{path}: is corrupt: {key!r} is missing or invalid. Train it again.")

    def get_array(key: str, *shape: int | None, dtype_kinds: str = "fiu") -> Any:
        """Return a validated array. None in `shape` matches any length."""
        array: Any = arrays.get(key)
        check_array(
            key,
            isinstance(array, np.ndarray)
            and array.dtype.kind in dtype_kinds
            and array.ndim == len(shape)
            and all(expected in (None, array.shape[axis]) for axis, expected in enumerate(shape))
            and (dtype_kinds == "U" or (np.abs(array) < 1e6).all()),
        )
        return array.astype(np.float32) if "f" in dtype_kinds else array

    if (version := int(get_array("version", dtype_kinds="iu"))) > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, and this mmocc reads up to {FORMAT_VERSION}. "
            "Upgrade mmocc."
        )
    silhouette = (get_array("silhouette", None, None) > 0) * np.uint8(255)
    check_array(
        "silhouette",
        silhouette.any()
        and 0.5 < silhouette.size / CELL_SIZE**2 / BOX_CELL_COUNT < 2
        and max(silhouette.shape) <= _MAX_ASPECT_RATIO * min(silhouette.shape),
    )
    window = Window(silhouette)
    templates = Templates(
        get_array("object", len(window.cells[0]), FEATURE_CHANNELS),
        get_array("occluder", FEATURE_CHANNELS),
        float(get_array("cost")),
        float(get_array("bias")),
    )
    check_array("cost", templates.pairwise_cost >= 0)
    root_shape = compute_root_size(window)[::-1]
    anchors = get_array("dpm_anchors", None, 2, dtype_kinds="iu").astype(int)
    part_side = get_array("dpm_parts", len(anchors), None, None, DPM_CHANNELS).shape[1]
    check_array(
        "dpm_anchors",
        part_side > 0
        and len(anchors) <= _MAX_PART_COUNT
        and (anchors >= 0).all()
        and (anchors + part_side <= 2 * root_shape).all(),
    )
    dpm = DeformablePartModel(
        get_array("dpm_root", *root_shape, DPM_CHANNELS),
        get_array("dpm_parts", len(anchors), part_side, part_side, DPM_CHANNELS),
        anchors,
        get_array("dpm_springs", len(anchors), 2, 2),
        float(get_array("dpm_bias")),
    )
    palette = get_array("palette", *[COLOR_BIN_COUNT] * 3, DOMINANT_COLOR_COUNT)
    weights = get_array("relabel_hidden", CONTEXT_FEATURE_COUNT, None)
    check_array("relabel_hidden", weights.shape[1] <= _MAX_HIDDEN_UNITS)
    network = VisibilityNetwork(weights, get_array("relabel_output", weights.shape[1]))
    name = str(get_array("name", dtype_kinds="U"))
    return PartialDetector(name, window, palette, templates, network, dpm)


def _read_archive(path: str | Path) -> dict[str, Any]:
    format_error = InputError(f"{path}: is not a model from `partial_train()`, or is truncated.")
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    with open(path, "rb") as file, wrap_errors(path, "is corrupt", _ARCHIVE_ERRORS):
        if not is_zipfile(file) or "format.npy" not in (archive := ZipFile(file)).namelist():
            raise format_error
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
            raise InputError(
                f"{path}: its uncompressed size exceeds the limit of "
                f"{_MAX_UNCOMPRESSED_BYTES >> 20} MiB."
            )
        file.seek(0)
        arrays = dict(np.load(file, allow_pickle=False))
    if str(arrays["format"]) != FORMAT_NAME:
        raise format_error
    return arrays
