"""Time models in interleaved rounds, and optionally train and evaluate them on one data set."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmengine import Config

from mmocc.apis.export import export
from mmocc.apis.load import load
from mmocc.apis.train import train
from mmocc.apis.training_data import load_test_labels, load_training_data
from mmocc.benchmarking.interleaved import Measurements, benchmark_interleaved
from mmocc.benchmarking.model_loaders import (
    BENCHMARK_FRAME_COUNT,
    RUNTIMES,
    ModelSpec,
    check_exportable,
    create_model_loader,
)
from mmocc.checkpoints.checkpoint_format import read_checkpoint
from mmocc.checkpoints.config_loading import read_config
from mmocc.checkpoints.devices import resolve_device
from mmocc.checkpoints.model_loading import is_config
from mmocc.evaluation.scoring import Metrics, score
from mmocc.inference.pipeline import detect_labeled_video
from mmocc.io.output_guard import Outputs
from mmocc.io.video.labeled_frames import get_readable_frame_indices, read_frames
from mmocc.io.video.video_reader import read_video
from mmocc.runtime.export_format import is_export, read_export
from mmocc.structures import Image, Results
from mmocc.utils.errors import InputError
from mmocc.utils.progress import show_progress

_VALID_SIDES = range(32, 4097)


def benchmark(
    models: str | Path | Sequence[str | Path],
    *,
    size: tuple[int, int] | None = None,
    runtime: str = "torch",
    amp: bool = False,
    video: str | Path | None = None,
    data: str | Path | None = None,
    steps: int | None = None,
    work_dir: str | Path | None = None,
    rounds: int = 5,
    device: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Measurements]:
    """Measure the speed, memory and, with `data`, the accuracy of models.

    It spawns processes, so a script must call it under `if __name__ == "__main__":`.

    Args:
        models: Configs, checkpoints or exports. A config without weights gets random ones.
        size: The (height, width) in pixels to time at. The default is each model's input size.
        runtime: "torch", or "fp32" or "int8" to export each model first and time the export.
        amp: Run torch backbones in 16 bits if the hardware supports that.
        video: Time on its first frames. The default is a validation video of `data`, or else a
            generated video.
        data: A data directory. Each config is trained on it, and each model is evaluated.
        steps: With `data`, the number of training steps that each stage is scaled to.
        work_dir: With `data`, each trained model is saved in `work_dir`/NAME.
        rounds: The number of timed rounds for each model.
        device: The torch device. The default is a GPU if there is one.
        out: A .json file to write the result to.
        overwrite: Replace existing outputs and trained models.

    Returns:
        The measurements by model name.
    """
    if runtime not in RUNTIMES:
        raise InputError(f"`runtime` must be one of {', '.join(RUNTIMES)}, not {runtime!r}.")
    _check_options(size, rounds, data is not None, steps, work_dir)
    sources = [models] if isinstance(models, str | Path) else list(models)
    specs = _create_model_specs(list(dict.fromkeys(map(str, sources))), amp)
    if runtime != "torch" and (amp or device not in (None, "cpu")):
        raise InputError(f"`runtime={runtime}` runs on the CPU, and does not support `amp`.")
    device = resolve_device(device) if runtime == "torch" else "cpu"
    label_names = "train.json", "val.json", "stills/train.json", "stills/val.json"
    labels = [Path(data, name) for name in label_names] if data else []
    outputs = Outputs("benchmark", [*sources, video, *labels], overwrite=overwrite)
    outputs.check_file(out, [".json"])
    frames = None if video is None else list(read_video(video, stop=BENCHMARK_FRAME_COUNT))
    if frames == []:
        raise InputError(f"{video}: has no frames.")

    with TemporaryDirectory() as temporary_directory:
        metrics: dict[str, Measurements] = {name: {} for name in specs}
        if data is not None:
            validation_frames = _read_validation_frames(data)
            frames = frames or validation_frames
            if runtime != "torch":
                for spec in specs.values():
                    check_exportable(spec)
            specs = _train_models(
                specs, data, Path(work_dir or temporary_directory), steps, overwrite
            )
        loaders = {}
        for index, (name, spec) in enumerate(specs.items()):
            export_path = Path(temporary_directory, f"{index}.onnx")
            loaders[name] = create_model_loader(spec, runtime, frames, size, device, export_path)
            if data is not None:
                metrics[name] = _evaluate_model(
                    _export_for_evaluation(spec, runtime, data, export_path), data, device
                )
        timings = benchmark_interleaved(loaders, rounds)
    measurements = {
        name: {**timings[name], "random_weights": not spec.has_weights, **metrics[name]}
        for name, spec in specs.items()
    }
    if out is not None:
        outputs.write_text(out, json.dumps(measurements, indent=2) + "\n")
    return measurements


def _check_options(
    size: tuple[int, int] | None, rounds: int, has_data: bool, steps: int | None, work_dir: object
) -> None:
    if size is not None and not all(side in _VALID_SIDES for side in size):
        raise InputError(
            f"`size`: each side must be from {_VALID_SIDES[0]} to {_VALID_SIDES[-1]}, not {size}."
        )
    if rounds < 1:
        raise InputError(f"`rounds` must be 1 or more, not {rounds}.")
    if not has_data and (steps is not None or work_dir is not None):
        raise InputError("`steps` and `work_dir` apply to training, and require `data`.")


def _create_model_specs(sources: list[str], amp: bool) -> dict[str, ModelSpec]:
    """Return the specs by name: a config's stem if it is unique, and otherwise the path."""
    if not sources:
        raise InputError("Pass at least one config or checkpoint.")
    stems = [Path(source).stem if is_config(source) else source for source in sources]
    specs = {}
    for source, stem in zip(sources, stems, strict=True):
        config: Any = {}
        if is_export(source):
            read_export(source)
        else:
            config = read_config(source) if is_config(source) else read_checkpoint(source).config
        evaluator = config.get("test_evaluator")
        specs[stem if stems.count(stem) == 1 else source] = ModelSpec(
            source,
            has_weights=not is_config(source) or bool(config.get("load_from")),
            is_trainable=is_config(source) and "stages" in config,
            protocol=evaluator.get("protocol", "coco") if isinstance(evaluator, dict) else "coco",
            amp=amp,
        )
    return specs


def _read_validation_frames(data: str | Path) -> list[Image]:
    labels = load_training_data(Config(), data).val
    if labels is None:
        raise InputError(f"{data}: has no val.json to evaluate on.")
    longest_video = max(labels.videos, key=lambda video: len(video.frame_ids))
    frame_indices = get_readable_frame_indices(longest_video)[:BENCHMARK_FRAME_COUNT]
    return list(read_frames(longest_video, frame_indices.tolist()))


def _train_models(
    specs: dict[str, ModelSpec],
    data: str | Path,
    work_directory: Path,
    steps: int | None,
    overwrite: bool,
) -> dict[str, ModelSpec]:
    run_directories = {
        name: work_directory / name.replace("/", "_")
        for name, spec in specs.items()
        if spec.is_trainable
    }
    outputs = Outputs("train", [spec.source for spec in specs.values()], overwrite=overwrite)
    for name, spec in specs.items():  # Check all before training any.
        if not (spec.is_trainable or spec.has_weights):
            raise InputError(
                f"{spec.source}: has no stages to train, and no load_from to evaluate."
            )
        if spec.is_trainable:
            if (checkpoint_path := run_directories[name] / "model.pth").exists() and not overwrite:
                raise InputError(
                    f"{checkpoint_path}: a trained model already exists. Pass it instead of "
                    f"{name}, or use `overwrite=True`."
                )
            outputs.check_file(checkpoint_path, [".pth"])
    trained_specs = dict(specs)
    for name, run_directory in run_directories.items():
        checkpoint = train(
            specs[name].source,
            data,
            work_dir=run_directory,
            steps=steps,
            cfg_options={"validate": False},
            overwrite=overwrite,
        )
        trained_specs[name] = replace(specs[name], source=str(checkpoint), has_weights=True)
    return trained_specs


def _export_for_evaluation(
    spec: ModelSpec, runtime: str, data: str | Path, export_path: Path
) -> ModelSpec:
    """Export at the model's input size, calibrated on the training set, if `runtime` needs it."""
    if runtime == "torch" or is_export(spec.source):
        return spec
    calibrate = Path(data, "train.json") if runtime == "int8" else None
    path = export(
        spec.source,
        out=export_path.with_suffix(".scored.onnx"),
        int8=bool(calibrate),
        calibrate=calibrate,
    )
    return replace(spec, source=str(path))


def _evaluate_model(spec: ModelSpec, data: str | Path, device: str) -> Measurements:
    pipeline = (
        load(spec.source) if is_export(spec.source) else load(spec.source, device, amp=spec.amp)
    )
    labels = load_test_labels(Config(), data, pipeline.classes)

    def compute_metrics(memory: bool) -> Metrics:
        videos = show_progress(labels.videos, "scoring", unit="video")
        results = (detect_labeled_video(pipeline, video, memory=memory) for video in videos)
        return score(
            labels, Results(tuple(pipeline.classes), tuple(results)), protocol=spec.protocol
        )

    metrics = compute_metrics(memory=True)
    return {
        **{key: metrics[key] for key in ("AP50", "AP", "protocol")},
        "AP50_no_memory": compute_metrics(memory=False)["AP50"],
    }
