"""Convert a checkpoint of MMTracking 0.x's DFF, FGFA, SELSA or Temporal RoI Align."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from mmocc.checkpoints.checkpoint_format import (
    Checkpoint,
    check_config_is_serializable,
    restore_model,
    write_checkpoint,
)
from mmocc.checkpoints.config_loading import read_config
from mmocc.checkpoints.mmtrack_config import apply_mmtrack_config, parse_config
from mmocc.checkpoints.openmmlab import read_openmmlab_checkpoint, rename_weights
from mmocc.io.annotations.imagenet_reader import VID_CLASSES
from mmocc.io.output_guard import Outputs
from mmocc.utils.errors import SETTING_ERRORS, InputError, wrap_errors

logger = logging.getLogger("mmocc")

# The stored config is arbitrary text: it may not parse, and any value may have any type.
_CONFIG_ERRORS = (
    *SETTING_ERRORS,
    AttributeError,
    IndexError,
    MemoryError,
    RecursionError,
    SyntaxError,
)
# The first of these weight name prefixes in a checkpoint identifies its method.
_METHOD_PREFIXES = {
    "troialign": "detector.roi_head.bbox_roi_extractor.embed_network.",
    "selsa": "detector.roi_head.bbox_head.aggregator.",
    "fgfa": "aggregator.embed_convs.",
    "dff": "motion.predict_flow.",
}
_ATTENTION_RENAMES = {"fc_embed": "query", "ref_fc_embed": "key", "ref_fc": "value", "fc": "out"}
# MMTracking numbers the flow network's layers from 1, and from fine to coarse.
_RENAMES: list[tuple[str, Any]] = [
    (
        r"^motion\.conv(\d)\.(\d)\.conv",
        lambda match: f"flow.stages.{int(match[1]) - 1}.{2 * int(match[2])}",
    ),
    (r"^motion\.deconv(\d)\.conv", lambda match: f"flow.refinements.{5 - int(match[1])}.features"),
    (
        r"^motion\.upsample_flow(\d)\.conv",
        lambda match: f"flow.refinements.{5 - int(match[1])}.flow",
    ),
    (
        r"^motion\.predict_flow(\d)\.conv",
        lambda match: f"flow.refinements.{6 - int(match[1])}.predict",
    ),
    (r"^motion\.predict_flow\.conv", "flow.predict"),
    (r"^aggregator\.embed_convs\.0\.conv", "embed"),
    (r"^.*\.embed_network\.conv", "roi_align.embed"),
    (
        rf"^.*\.aggregator\.(\d+)\.({'|'.join(_ATTENTION_RENAMES)})(?=\.)",
        lambda match: f"attention.{match[1]}.{_ATTENTION_RENAMES[match[2]]}",
    ),
]


def convert_mmtrack(source: Path, out: Path, *, overwrite: bool = False) -> None:
    """Write an mmocc checkpoint with an MMTracking checkpoint's weights, classes and test settings.

    Args:
        source: The MMTracking checkpoint.
        out: The .pth or .pt file to write.
        overwrite: Whether to replace an existing file.
    """
    outputs = Outputs("convert", [source], overwrite=overwrite)
    outputs.check_file(out, [".pth", ".pt"])
    mmtrack_checkpoint = read_openmmlab_checkpoint(source)
    weights = mmtrack_checkpoint.weights
    methods = [
        method
        for method, prefix in _METHOD_PREFIXES.items()
        if any(name.startswith(prefix) for name in weights)
    ]
    classifier_bias = weights.get("detector.roi_head.bbox_head.fc_cls.bias")
    if not methods or classifier_bias is None:
        raise InputError(
            f"{source}: not MMTracking's DFF, FGFA, SELSA or Temporal RoI Align on Faster R-CNN."
        )
    depth = 101 if "detector.backbone.layer3.22.conv1.weight" in weights else 50
    config_name = f"{methods[0]}_r{depth}_vid"
    config = read_config(config_name).to_dict()
    if mmtrack_checkpoint.config:
        with wrap_errors(source, "cannot convert its stored config", _CONFIG_ERRORS):
            apply_mmtrack_config(config["model"], parse_config(mmtrack_checkpoint.config))
    else:
        logger.warning(f"{source}: contains no config, so it gets the settings of {config_name}.")
        _infer_resnext_settings(config["model"]["detector"]["backbone"], weights)
    config["model"]["backbone_weights"] = None
    check_config_is_serializable(config, source)

    classes = _resolve_class_names(mmtrack_checkpoint.classes, len(classifier_bias) - 1, source)
    checkpoint = Checkpoint(config, classes, rename_weights(weights, _RENAMES))
    restore_model(checkpoint, source)  # Verify that the result loads.
    with outputs.stage(out) as temporary_path:
        write_checkpoint(checkpoint, temporary_path)
    logger.info(f"Wrote {out}: {methods[0]} with {len(classes)} classes.")


def _infer_resnext_settings(backbone: dict[str, Any], weights: Mapping[str, Tensor]) -> None:
    kernel = weights.get("detector.backbone.layer1.0.conv2.weight")
    if kernel is not None and kernel.shape[1] < kernel.shape[0]:
        backbone.update(
            type="ResNeXt", groups=kernel.shape[0] // kernel.shape[1], base_width=kernel.shape[1]
        )


def _resolve_class_names(
    classes: tuple[str, ...], class_count: int, source: Path
) -> tuple[str, ...]:
    if len(classes) == class_count:
        return classes
    is_vid = class_count == len(VID_CLASSES)
    logger.warning(
        f"{source}: does not name its {class_count} classes, so they are "
        + ("assumed to be ImageNet VID's." if is_vid else "numbered.")
    )
    return VID_CLASSES if is_vid else tuple(f"class_{index}" for index in range(class_count))
