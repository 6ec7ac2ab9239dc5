"""Export a model as one ONNX graph."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from mmocc.io.input_sources import InputSource, resolve_inputs
from mmocc.io.output_guard import Outputs
from mmocc.runtime.export_format import is_export
from mmocc.runtime.sessions import check_export_dependencies
from mmocc.structures import DISPLAY_THRESHOLD, Image
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")

_MAX_SOURCE_FRAME_COUNT = 20_000  # Calibration frames are sampled from at most this many frames.


def export(
    model: str | Path,
    *,
    out: str | Path,
    int8: bool = False,
    calibrate: str | Path | Sequence[str | Path] | None = None,
    weights: str | Path | None = None,
    overwrite: bool = False,
) -> Path:
    """Export a model's per-frame step to ONNX.

    Args:
        model: A checkpoint, or a config's path or name.
        out: The .onnx file to write.
        int8: Quantize the wide layers. It requires `calibrate`.
        calibrate: Videos, frame directories or label files representative of the deployment data.
        weights: The checkpoint of a config.
        overwrite: Replace `out` even if it is not an unchanged output of this function.

    Returns:
        The path of the export.
    """
    calibration_paths = [calibrate] if isinstance(calibrate, str | Path) else list(calibrate or ())
    if int8 != bool(calibration_paths):
        raise InputError("`int8=True` and `calibrate` must be used together.")
    if is_export(model):
        raise InputError(f"{model}: is already an export. Pass its checkpoint.")
    sources = resolve_inputs(calibration_paths) if calibration_paths else []
    if any(source.is_live for source in sources):
        raise InputError("`calibrate` takes recorded video, not a camera or a stream.")
    input_files = chain(
        filter(None, [model, weights]),
        calibration_paths,
        *(source.list_files() for source in sources),
    )
    outputs = Outputs("export", input_files, overwrite=overwrite)
    outputs.check_file(out, [".onnx"])
    check_export_dependencies()
    # Imported after the argument checks, because they load torch and onnx.
    from mmocc.checkpoints.model_loading import load_model
    from mmocc.deploy.calibration import sample_calibration_frames
    from mmocc.deploy.frame_step import check_frame_step_support
    from mmocc.deploy.onnx_export import export_onnx_model
    from mmocc.models import create_pipeline

    detector = load_model(model, "cpu", weights, amp=False)
    check_frame_step_support(detector, model)
    frames = None
    if int8:
        frames = sample_calibration_frames(
            islice(_iterate_frames(sources), _MAX_SOURCE_FRAME_COUNT), detector.size
        )
        if not frames:
            raise InputError(f"{calibration_paths[0]}: has no frames to calibrate on.")
        pipeline = create_pipeline(detector)
        results = (next(pipeline.stream([frame], memory=False)) for frame in frames)
        if not any((detections.scores >= DISPLAY_THRESHOLD).any() for detections in results):
            logger.warning(
                "%s: the model detects no object in these frames, so the export may miss objects. "
                "Calibrate on video that contains them.",
                calibration_paths[0],
            )
    onnx_model = export_onnx_model(detector, model, calibration=frames)
    with outputs.stage(out) as temporary_path:
        temporary_path.write_bytes(onnx_model.SerializeToString())
    logger.info("Wrote %s.", out)
    return Path(out)


def _iterate_frames(sources: Sequence[InputSource]) -> Iterator[Image]:
    for source in sources:
        with source.open() as (frames, _):
            yield from (frame.image for frame in frames)
