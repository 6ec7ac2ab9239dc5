"""Checkpoints with MMTracking's names and configs, on a narrow Faster R-CNN."""

import copy
import os

import pytest
import torch
from mmengine import Config
from torch.testing import assert_close

import mmocc
from mmocc.checkpoints.checkpoint_format import read_checkpoint
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.checkpoints.mmtrack_config import apply_mmtrack_config, parse_config
from mmocc.checkpoints.model_loading import load_model
from mmocc.cli import main
from mmocc.models import create_pipeline

CLASSES = ("nut", "bolt")
DETECTOR = read_config("selsa_tiny").to_dict()["model"]["detector"]
PIPELINE = [
    {"type": "SeqResize", "img_scale": (80, 48), "keep_ratio": True},
    {"type": "SeqNormalize", "mean": [1.0, 2.0, 3.0], "std": [9.0] * 3, "to_rgb": False},
]
# MMTracking's weight name prefixes, by mmocc's.
MMTRACK_PREFIXES = {
    "embed.": "aggregator.embed_convs.0.conv.",
    "roi_align.embed.": "detector.roi_head.bbox_roi_extractor.embed_network.conv.",
    "flow.predict.": "motion.predict_flow.conv.",
    **{
        f"attention.{index}.{name}.": (
            f"detector.roi_head.bbox_head.aggregator.{index}.{mmtrack_name}."
        )
        for index in range(2)
        for name, mmtrack_name in [
            ("query", "fc_embed"),
            ("key", "ref_fc_embed"),
            ("value", "ref_fc"),
            ("out", "fc"),
        ]
    },
    **{
        f"flow.stages.{stage}.{2 * layer}.": f"motion.conv{stage + 1}.{layer}.conv."
        for stage in range(6)
        for layer in range(2)
    },
    **{
        f"flow.refinements.{index}.{name}.": f"motion.{mmtrack_name}{first_index - index}.conv."
        for index in range(4)
        for name, mmtrack_name, first_index in [
            ("features", "deconv", 5),
            ("flow", "upsample_flow", 5),
            ("predict", "predict_flow", 6),
        ]
    },
}


def create_mmtrack_config(method, /, **sampler):
    model = {"detector": copy.deepcopy(DETECTOR), "aggregator": {"channels": 32}}
    model["detector"]["backbone"]["init_cfg"] = {"type": "Pretrained", "checkpoint": "x://y"}
    model["test_cfg"] = {"key_frame_interval": 4}
    if method in ("selsa", "troialign"):
        head = model["detector"]["roi_head"]
        head["type"] = "SelsaRoIHead"
        aggregator = {"type": "SelsaAggregator", "num_attention_blocks": 4}
        head["bbox_head"].update(type="SelsaBBoxHead", num_shared_fcs=2, aggregator=aggregator)
    if method == "troialign":
        head["bbox_roi_extractor"].update(type="TemporalRoIAlign", num_most_similar_points=3)
    return {"model": model, "data": {"test": {"pipeline": PIPELINE, "ref_img_sampler": sampler}}}


def save_mmtrack_checkpoint(path, method, config, **meta):
    """Write a checkpoint as MMTracking does, and return its weights under mmocc's names."""
    settings = {**read_config(f"{method}_tiny").model, "detector": DETECTOR}
    if "flow" in settings:
        settings["flow"] = {}
    weights = build_model(settings, CLASSES, method).state_dict()
    mmtrack_weights = {}
    for name, tensor in weights.items():
        prefix = next(filter(name.startswith, MMTRACK_PREFIXES), "")
        mmtrack_weights[
            "module." + MMTRACK_PREFIXES.get(prefix, "") + name.removeprefix(prefix)
        ] = tensor
    torch.save(
        {"state_dict": mmtrack_weights, "meta": {"config": Config(config).pretty_text, **meta}},
        path,
    )
    return weights


@pytest.mark.parametrize("method", ["fgfa", "troialign"])
def test_conversion_preserves_weights_classes_and_settings(method, tmp_path, toy):
    source, out = tmp_path / "epoch_7.pth", tmp_path / "model.pth"
    config = create_mmtrack_config(method, frame_range=[-1, 1], num_ref_imgs=2)
    weights = save_mmtrack_checkpoint(source, method, config, CLASSES=CLASSES)
    assert main(["convert", str(source), "--from", "mmtrack", "--out", str(out)]) == 0

    model = load_model(out, "cpu", None, amp=False)
    assert_close(read_checkpoint(out).state_dict, dict(weights), atol=0, rtol=0)
    assert (model.classes, model.size) == (CLASSES, (48, 80))
    assert model.detector.data_preprocessor.mean.flatten().tolist() == [1, 2, 3]
    if method == "fgfa":
        assert model.radius == 1 and model.flow.mmtrack_grid
    else:
        assert (model.references, model.roi_align.points, model.attention[0].heads) == (2, 3, 4)
    assert (
        len(list(create_pipeline(model).stream(mmocc.read_video(toy.data / "a.mp4", stop=2)))) == 2
    )


def test_unnamed_classes_are_numbered_with_a_warning(tmp_path, caplog):
    save_mmtrack_checkpoint(tmp_path / "a.pth", "selsa", create_mmtrack_config("selsa"))
    mmocc.convert(tmp_path / "a.pth", tmp_path / "b.pth", from_format="mmtrack")
    assert mmocc.load(tmp_path / "b.pth").classes == ("class_0", "class_1")
    assert "does not name its 2 classes" in caplog.text


def test_deprecated_rpn_setting_names_are_translated():
    mmtrack_config, model_config = (
        create_mmtrack_config("dff"),
        read_config("dff_r50_vid").to_dict()["model"],
    )
    mmtrack_config["model"]["detector"]["test_cfg"]["rpn"] = {"max_num": 7, "nms_thr": 0.6}
    apply_mmtrack_config(model_config, mmtrack_config)
    assert (
        model_config["key_interval"] == 4 and "init_cfg" not in model_config["detector"]["backbone"]
    )
    expected = {"max_per_img": 7, "nms": {"type": "nms", "iou_threshold": 0.6}}
    assert model_config["detector"]["test_cfg"]["rpn"] == expected


def test_stored_config_is_parsed_without_execution():
    text = "import os\na = dict(b=[1, (2, -3)], c={'d': None})\ne = print('ran')\n"
    assert parse_config(text) == {"a": {"b": [1, (2, -3)], "c": {"d": None}}, "e": None}


class PickledCall:
    def __reduce__(self):
        return os.getcwd, ()


def save_with_invalid_config_text(path):
    save_mmtrack_checkpoint(path, "selsa", create_mmtrack_config("selsa"))
    torch.save({**torch.load(path, weights_only=True), "meta": {"config": "model = dict("}}, path)


def save_with_missing_weight(path):
    save_mmtrack_checkpoint(path, "selsa", create_mmtrack_config("selsa"), CLASSES=CLASSES)
    checkpoint = torch.load(path, weights_only=True)
    del checkpoint["state_dict"]["module.detector.roi_head.bbox_head.aggregator.1.fc.bias"]
    torch.save(checkpoint, path)


@pytest.mark.parametrize(
    ("write_source", "message"),
    [
        (lambda path: path.write_bytes(b"<html>404</html>"), "not a checkpoint"),
        (lambda path: torch.save({"meta": PickledCall()}, path), "getcwd"),
        (lambda path: torch.save({"epoch": 7}, path), "contains no state_dict"),
        (lambda path: torch.save({"fc.bias": torch.ones(1)}, path), "not MMTracking's DFF"),
        (save_with_invalid_config_text, "cannot convert its stored config"),
        (save_with_missing_weight, "such as attention.1.out.bias"),
        (
            lambda path: save_mmtrack_checkpoint(
                path, "selsa", create_mmtrack_config("selsa", method="uniform")
            ),
            "only 'test_with_adaptive_stride' is supported",
        ),
    ],
)
def test_unsupported_checkpoint_is_rejected(write_source, message, tmp_path, run_failing_command):
    write_source(source := tmp_path / "a.pth")
    line = run_failing_command("convert", source, "--from", "mmtrack", "--out", tmp_path / "b.pth")
    assert message in line and "a.pth" in line
    assert not (tmp_path / "b.pth").exists()
