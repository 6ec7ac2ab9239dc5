"""Load a checkpoint or a config as a torch model for inference."""

from pathlib import Path

from mmengine import Config

from mmocc.checkpoints.checkpoint_format import load_weights_strict, read_checkpoint, restore_model
from mmocc.checkpoints.config_loading import build_model, iterate_nested_dicts, read_config
from mmocc.checkpoints.devices import resolve_device
from mmocc.checkpoints.mmdet_loading import get_tracker_config, is_mmdet_config, load_mmdet_model
from mmocc.checkpoints.transformers_detector import TransformersDetector
from mmocc.inference.pipeline import VideoPipeline
from mmocc.models import VideoDetector
from mmocc.tracking.tracker_factory import build_tracker
from mmocc.utils.errors import InputError, wrap_errors
from mmocc.utils.hub import is_transformers_model

_OPENMMLAB_HINT = (
    " An MMDetection checkpoint needs its config and `weights`, and an MMTracking checkpoint "
    "needs `convert(from_format='mmtrack')`."
)


def load_model(
    source: str | Path, device: str | None, weights: str | Path | None, amp: bool
) -> VideoDetector:
    """Load a model and optimize it for inference.

    Args:
        source: A checkpoint, a config file, or the name of a shipped config.
        device: As in `resolve_device`.
        weights: The checkpoint for a config. The default is the config's `load_from`.
        amp: Whether to run the backbone in 16 bits.

    Returns:
        The model on `device`, in evaluation mode.
    """
    device = resolve_device(device)
    if is_config(source):
        config = read_config(source)
        if not (weights := weights or config.get("load_from")):
            raise InputError(
                f"{source}: this config names no weights. Train it, or pass `weights`."
            )
        load_from_config = load_mmdet_model if is_mmdet_config(config) else load_mmocc_model
        model = load_from_config(config, weights, source)
    elif weights is not None:
        raise InputError(f"{source}: `weights` requires a config, and this is not one.")
    else:
        model = restore_model(read_checkpoint(source, error_hint=_OPENMMLAB_HINT), source)
    model.to(device).eval().optimize_for_inference(amp)
    return model


def load_transformers_config(
    source: str | Path,
    device: str | None,
    weights: str | Path | None,
    amp: bool,
    size: tuple[int, int] | None = None,
) -> VideoPipeline | None:
    """Load a config whose weights are a Hugging Face model, through `transformers`.

    The config gives only its `tracker` and the scale of its test transforms.

    Args:
        source: As in `load_model`.
        device: As in `load_model`.
        weights: As in `load_model`.
        amp: As in `load_model`.
        size: Replaces the config's scale.

    Returns:
        The pipeline, or None if `source` is anything else.
    """
    if not is_config(source):
        return None
    config = read_config(source)
    name = str(weights or config.get("load_from"))
    if name.endswith(".safetensors"):
        name = str(Path(name).parent)
        if not is_transformers_model(name):
            raise InputError(
                f"{name}: also needs the repository's config.json and preprocessor_config.json."
            )
    elif not is_transformers_model(name):
        return None
    scales = (node.get("scale") for node in iterate_nested_dicts(config.get("test_dataloader")))
    with wrap_errors(source, "cannot build its tracker"):
        tracker = build_tracker(get_tracker_config(config))
    detector = TransformersDetector(name, device, size or next(filter(None, scales), None), amp=amp)
    return VideoPipeline(detector, tracker)


def load_mmocc_model(config: Config, weights: str | Path, source: str | Path) -> VideoDetector:
    """Build a config's model with the classes and weights of an mmocc checkpoint.

    Args:
        config: Used instead of the config stored in the checkpoint.
        weights: The checkpoint file.
        source: The config's name, for error messages.

    Returns:
        The model, on the CPU.
    """
    checkpoint = read_checkpoint(weights)
    model = build_model(config.model, checkpoint.classes, source)
    load_weights_strict(model, checkpoint.state_dict, weights)
    return model


def is_config(source: str | Path) -> bool:
    """Return whether `source` is a .py file or a bare name that is not an existing path."""
    path = Path(source)
    return path.suffix == ".py" or not (path.suffix or path.exists())
