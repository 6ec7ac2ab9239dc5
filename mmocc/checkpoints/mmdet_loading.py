"""Load an unmodified MMDetection config with its checkpoint."""

import logging
from pathlib import Path
from typing import Any

from mmdet.evaluation.functional import coco_classes
from mmdet.registry import DATASETS, MODELS
from mmengine import Config, Registry
from mmengine.model import revert_sync_batchnorm

from mmocc.checkpoints.config_loading import build_model, iterate_nested_dicts
from mmocc.checkpoints.openmmlab import (
    parse_class_names,
    read_openmmlab_checkpoint,
)
from mmocc.models import StockDetector, VideoDetector
from mmocc.tracking.tracker_factory import DEFAULT_TRACKER_TYPE
from mmocc.utils.errors import InputError
from mmocc.utils.hub import HUB_SCHEME


def is_mmdet_config(config: Config) -> bool:
    """Return whether a config's model is an image detector rather than a VideoDetector."""
    model_class = _get_component_class(config.model, MODELS)
    return isinstance(model_class, type) and not issubclass(model_class, VideoDetector)


def get_tracker_config(config: Config) -> dict[str, Any]:
    """Return an MMDetection config's `tracker`. A Kalman tracker coasts by default."""
    tracker = dict(config.get("tracker", {}))
    is_kalman = tracker.get("type", DEFAULT_TRACKER_TYPE) == DEFAULT_TRACKER_TYPE
    return {"coast": True, **tracker} if is_kalman else tracker


def build_mmdet_model(
    config: Config, source: str | Path, classes: tuple[str, ...] = ()
) -> StockDetector:
    """Build an MMDetection config's detector without loading any weights.

    Args:
        config: Its optional `tracker` configures the Kalman tracker, which coasts by default.
        source: The config's name, for error messages.
        classes: A checkpoint's class names, which take precedence over the config's.

    Returns:
        The model, on the CPU.
    """
    loaders = [config.get("test_dataloader"), config.get("val_dataloader")]
    dataset = next((node for node in iterate_nested_dicts(loaders) if "pipeline" in node), None)
    if dataset is None:
        raise InputError(f"{source}: has no test_dataloader, whose pipeline resizes the frames.")
    model_config = {
        "type": "StockDetector",
        "model": config.model,
        "pipeline": [step for step in dataset["pipeline"] if not _is_loading_transform(step)],
        "tracker": get_tracker_config(config),
    }
    model = build_model(
        model_config, _resolve_class_names(config, dataset, classes, source), source
    )
    return revert_sync_batchnorm(model)


def load_mmdet_model(config: Config, weights: str | Path, source: str | Path) -> StockDetector:
    """Build an MMDetection config's detector and load its weights.

    Args:
        config: As in `build_mmdet_model`.
        weights: An MMDetection checkpoint.
        source: The config's name, for error messages.

    Returns:
        The model, on the CPU.
    """
    if str(weights).startswith(HUB_SCHEME):
        raise InputError(f"{source}: a Hugging Face model runs only in torch, and does not export.")
    if "://" in str(weights):
        raise InputError(f"{source}: download {weights}, and pass the file as `weights`.")
    checkpoint = read_openmmlab_checkpoint(weights)
    model = build_mmdet_model(config, source, checkpoint.classes)
    try:
        missing, unexpected = model.detector.load_state_dict(checkpoint.weights, strict=False)
    except RuntimeError as error:
        raise InputError(
            f"{weights}: its weights do not fit {source}: {str(error).splitlines()[-1].strip()}"
        ) from error
    # Published checkpoints also contain the pixel statistics and an EMA of the weights.
    unexpected = [key for key in unexpected if not key.startswith(("data_preprocessor.", "ema_"))]
    if mismatched := missing + unexpected:
        raise InputError(
            f"{weights}: its weights do not fit {source}: {len(missing)} are missing and "
            f"{len(unexpected)} are unexpected, such as {mismatched[0]}. Was it trained with "
            "another config?"
        )
    return model


def _get_component_class(component: dict[str, Any], registry: Registry) -> object:
    """Resolve a `type`, which is a registered name or, in a lazy config, the class itself."""
    return registry.get(name) if isinstance(name := component.get("type"), str) else name


def _is_loading_transform(transform: dict[str, Any]) -> bool:
    type_name = getattr(transform["type"], "__name__", transform["type"])
    return type_name.rpartition(".")[2].startswith("Load")


def _resolve_class_names(
    config: Config, dataset: dict[str, Any], checkpoint_classes: tuple[str, ...], source: str | Path
) -> tuple[str, ...]:
    """Return the first list of names whose length equals the detector's `num_classes`."""
    heads = [config.model.get(key) for key in ("roi_head", "bbox_head", "mask_head")]
    heads = [(head or {}).get("bbox_head", head) for head in heads]
    class_count = next(
        (node["num_classes"] for node in iterate_nested_dicts(heads) if "num_classes" in node), 0
    )
    dataset_class = _get_component_class(dataset, DATASETS)
    metainfos = [dataset.get("metainfo") or {}, getattr(dataset_class, "METAINFO", {})]
    for names in (checkpoint_classes, *(parse_class_names(m.get("classes")) for m in metainfos)):
        if names and class_count in (0, len(names)):
            return names
    if not class_count:
        return tuple(coco_classes())  # MMDetection's default.
    logging.getLogger("mmocc").warning(
        f"{source}: its {class_count} classes have no names, so they are numbered."
    )
    return tuple(f"class_{index}" for index in range(class_count))
