"""Translate the config stored in an MMTracking checkpoint to mmocc's model settings."""

import ast
from typing import Any

from mmocc.checkpoints.config_loading import iterate_nested_dicts
from mmocc.models.detectors.video_detector import Settings

_MAX_CONFIG_LENGTH = 2**20  # Characters; a typical config has about 15,000.


def parse_config(text: str) -> Settings:
    """Parse a config as MMCV prints it, without executing it.

    Args:
        text: Python source.

    Returns:
        Its top-level assignments. Expressions other than literals and `dict(...)` become None.
    """
    if len(text) > _MAX_CONFIG_LENGTH:
        raise ValueError(f"it is longer than {_MAX_CONFIG_LENGTH:,} characters")
    return {
        statement.targets[0].id: _evaluate_node(statement.value)
        for statement in ast.parse(text).body
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
    }


def _evaluate_node(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=args, keywords=keywords):
            return dict(*map(_evaluate_node, args)) | {
                keyword.arg: _evaluate_node(keyword.value) for keyword in keywords
            }
        case ast.Dict(keys=keys, values=values):
            return {
                key and _evaluate_node(key): _evaluate_node(item)
                for key, item in zip(keys, values, strict=True)
            }
        case ast.List(elts=items):
            return list(map(_evaluate_node, items))
        case ast.Tuple(elts=items):
            return tuple(map(_evaluate_node, items))
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None  # Such as a bare `inf`, in a setting that is not used.


def apply_mmtrack_config(model: Settings, mmtrack_config: Settings) -> None:
    """Copy every setting that affects inference from an MMTracking config.

    Args:
        model: The `model` of the corresponding mmocc config, modified in place.
        mmtrack_config: The result of `parse_config`. Its nested dicts are reused and modified.

    Raises:
        ValueError: A setting has a value that mmocc does not support.
    """
    target_detector, source_detector = model["detector"], mmtrack_config["model"]["detector"]
    for component in iterate_nested_dicts(source_detector):
        component.pop("init_cfg", None)
        component.pop("pretrained", None)
    target_detector.update(
        {key: source_detector.get(key) for key in ("backbone", "neck", "rpn_head", "roi_head")}
    )
    if test_cfg := source_detector.get("test_cfg"):
        target_detector["test_cfg"] = test_cfg
        rpn = test_cfg["rpn"]  # MMDetection renamed these two in 2.10.
        rpn.setdefault("max_per_img", rpn.pop("max_num", None))
        rpn.setdefault("nms", {"type": "nms", "iou_threshold": rpn.pop("nms_thr", None)})

    test_dataset = mmtrack_config.get("data", {}).get("test", {})
    for transform in iterate_nested_dicts(test_dataset.get("pipeline")):
        if "img_scale" in transform:
            model["size"] = tuple(sorted(transform["img_scale"]))
        if "keep_ratio" in transform:
            _check_supported_values(transform, keep_ratio=True)
        if "mean" in transform:
            target_detector["data_preprocessor"].update(
                mean=transform["mean"],
                std=transform["std"],
                bgr_to_rgb=transform.get("to_rgb", True),
            )
        if "size_divisor" in transform:
            target_detector["data_preprocessor"]["pad_size_divisor"] = transform["size_divisor"]

    _check_supported_values(
        mmtrack_config["model"].get("motion", {}), img_scale_factor=0.5, flow_scale_factor=5.0
    )
    sampler = test_dataset.get("ref_img_sampler") or {}
    if model["type"] == "DFF":
        model["key_interval"] = (mmtrack_config["model"].get("test_cfg") or {}).get(
            "key_frame_interval", 10
        )
    elif model["type"] == "FGFA":
        frame_range = sampler.get("frame_range", 15)
        radius = frame_range if isinstance(frame_range, int) else frame_range[1]
        _check_supported_values(sampler, method="test_with_fix_stride", stride=1)
        if frame_range not in (radius, [-radius, radius]):
            raise ValueError(
                f"frame_range is {frame_range}, and only a symmetric range is supported"
            )
        model.update(
            radius=radius, channels=mmtrack_config["model"]["aggregator"].get("channels", 256)
        )
    else:
        _check_supported_values(sampler, method="test_with_adaptive_stride")
        model["references"] = sampler.get("num_ref_imgs", 14)
        _move_attention_settings(model)


def _move_attention_settings(model: Settings) -> None:
    """Move the attention settings from MMTracking's RoI head to the model's top level."""
    roi_head = model["detector"]["roi_head"]
    head, extractor = roi_head["bbox_head"], roi_head["bbox_roi_extractor"]
    roi_head["type"], head["type"] = "StandardRoIHead", "ConvFCBBoxHead"
    model["attention_heads"] = head.pop("aggregator").get("num_attention_blocks", 16)
    if extractor["type"] == "TemporalRoIAlign":
        extractor["type"] = "SingleRoIExtractor"
        model["roi_align"] = {
            "channels": extractor["out_channels"],
            "points": extractor.pop("num_most_similar_points", 2),
            "heads": extractor.pop("num_temporal_attention_blocks", 4),
        }


def _check_supported_values(settings: Settings, **supported: Any) -> None:
    for key, value in supported.items():
        if settings.get(key, value) != value:
            raise ValueError(f"{key} is {settings[key]!r}, and only {value!r} is supported")
