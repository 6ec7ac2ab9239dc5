"""Unmodified MMDetection configs and checkpoints, and DETR from the Hugging Face hub."""

import json

import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector
from mmdet.registry import MODELS
from mmengine import Config, DefaultScope
from mmengine.logging import HistoryBuffer

import mmocc
from mmocc import InputError
from mmocc.checkpoints.config_loading import read_config
from mmocc.cli import main
from mmocc.structures import Detections

FRAME = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
PIPELINE = [
    {"type": "LoadImageFromFile"},
    {"type": "Resize", "scale": (96, 64), "keep_ratio": True},
    {"type": "PackDetInputs"},
]


def write_mmdet_files(toy, directory, detector_name="faster_rcnn", classes=("nut", "bolt")):
    """Write a config and an MMEngine checkpoint. Return their paths and the detector."""
    model = read_config(toy.mmdet_configs[detector_name]).to_dict()["model"]["detector"]
    model.get("roi_head", model)["bbox_head"]["num_classes"] = 2
    config = Config({"model": model, "test_dataloader": {"dataset": {"pipeline": PIPELINE}}})
    config.dump(directory / "detector.py")
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        detector = MODELS.build(config.model).eval()
    for layer in detector.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
    checkpoint = {
        "state_dict": detector.state_dict(),
        "meta": {"dataset_meta": {"classes": classes}},
        "message_hub": {"log_scalars": {"loss": HistoryBuffer([1.0], [1])}},
    }
    torch.save(checkpoint, directory / "detector.pth")
    detector.cfg = config
    return directory / "detector.py", directory / "detector.pth", detector


@pytest.mark.parametrize("detector_name", ["faster_rcnn", "fcos"])
def test_detections_equal_those_of_inference_detector(detector_name, toy, tmp_path):
    config, weights, detector = write_mmdet_files(toy, tmp_path, detector_name)
    with DefaultScope.overwrite_default_scope("mmdet"):
        expected = inference_detector(detector, FRAME[..., ::-1].copy()).pred_instances
    model = mmocc.load(config, "cpu", weights=weights)
    (detections,) = model.stream([FRAME])
    assert len(detections) and (model.classes, model.detector.size) == (("nut", "bolt"), (64, 96))
    np.testing.assert_allclose(detections.scores, expected.scores, atol=1e-5)
    np.testing.assert_allclose(detections.boxes, expected.bboxes, atol=1e-2)


def test_lost_track_coasts_unless_memory_is_disabled(toy, tmp_path):
    config, weights, _ = write_mmdet_files(toy, tmp_path)
    model = mmocc.load(config, "cpu", weights=weights)
    visible_detections = Detections(np.array([[5.0, 5, 25, 25]]), np.array([0.9]), np.array([0]))
    model.detector.detect_batches = lambda batches, **_: (
        (visible_detections[np.array([frame.any()])], None) for batch in batches for frame in batch
    )
    frames = [FRAME] * 3 + [0 * FRAME]
    *_, last_detected, coasted = model.stream(frames)
    assert coasted.visibility.tolist() == [0] and coasted.track_ids == last_detected.track_ids
    assert [len(detections) for detections in model.stream(frames, memory=False)] == [1, 1, 1, 0]


def test_detect_accepts_mmdet_config_and_numbers_unnamed_classes(toy, tmp_path, capsys):
    config, weights, _ = write_mmdet_files(toy, tmp_path, classes=None)
    out = tmp_path / "out.jsonl"
    arguments = ["detect", config, toy.data / "a.mp4", "--weights", weights, "--out", out]
    assert main([str(argument) for argument in arguments]) == 0
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert len(lines) == 6 and lines[0]["detections"][0]["label"] in ("class_0", "class_1")
    assert "its 2 classes have no names" in capsys.readouterr().err


def test_missing_or_mismatched_weights_are_rejected(toy, tmp_path):
    (other_directory := tmp_path / "other").mkdir()
    config, weights, _ = write_mmdet_files(toy, tmp_path, "retinanet")
    for model, weights_argument, message in [
        (config, None, "names no weights"),
        (config, write_mmdet_files(toy, other_directory)[1], "do not fit"),
        (config, "https://example.invalid/a.pth", "download https"),
        (weights, weights, "`weights` requires a config"),
        (weights, None, "not an mmocc checkpoint.* needs its config and `weights`"),
    ]:
        with pytest.raises(InputError, match=message):
            mmocc.load(model, "cpu", weights=weights_argument)
