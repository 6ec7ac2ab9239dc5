from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import mmocc
from mmocc import InputError
from mmocc.checkpoints.checkpoint_format import check_config_is_safe
from mmocc.checkpoints.config_loading import build_model, list_shipped_configs, read_config
from mmocc.checkpoints.model_loading import load_model


@pytest.fixture
def checkpoint(toy_model):
    return torch.load(toy_model, weights_only=True)


@pytest.fixture
def get_load_error(tmp_path):
    """A function that saves its argument as a checkpoint, and returns the error of loading it."""

    def save_and_load(content):
        path = tmp_path / "model.pth"
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
        with pytest.raises(InputError, match=r"^\S+model\.pth: [^\n]+$") as error_info:
            mmocc.load(path)
        return str(error_info.value)

    return save_and_load


def test_checkpoint_and_config_restore_the_same_model(toy, toy_model, checkpoint, tmp_path):
    config = tmp_path / "config.py"
    config.write_text(f"_base_ = {str(toy.config)!r}\nload_from = {str(toy_model)!r}")
    expected = build_model(read_config(toy.config).model, checkpoint["classes"], "")
    expected.load_state_dict(checkpoint["state_dict"])
    expected.eval().optimize_for_inference()
    for model in (load_model(path, "cpu", None, amp=False) for path in (toy_model, config)):
        assert model.classes == ("nut", "bolt") and model.size == (32, 48) and not model.training
        assert_close(model.state_dict(), expected.state_dict(), atol=0, rtol=0)


def test_every_shipped_model_config_is_safe():
    for name in list_shipped_configs():
        assert check_config_is_safe(read_config(name).model, name) is None


def test_pickled_call_is_not_executed(checkpoint, get_load_error, tmp_path):
    class PickledCall:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert "more than plain data" in get_load_error({**checkpoint, "classes": PickledCall()})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("setting", ["nms", "type", "scope", "teacher_config", "custom_imports"])
def test_stored_config_executes_no_code(checkpoint, get_load_error, tmp_path, monkeypatch, setting):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    (tmp_path / "unregistered.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    detector = checkpoint["config"]["model"]["detector"]
    match setting:
        case "nms":  # MMCV evaluates this name.
            detector["test_cfg"]["rcnn"]["nms"]["type"] = code
        case "type":
            detector["type"] = "unregistered.Detector"
        case "scope":
            detector["_scope_"] = "unregistered"
        case "teacher_config":
            detector["teacher_config"] = str(tmp_path / "unregistered.py")
        case "custom_imports":
            checkpoint["config"]["custom_imports"] = {"imports": ["unregistered"]}
            detector["type"] = "UnregisteredDetector"
    expected_message = {"nms": "open(", "scope": "FasterRCNN", "teacher_config": setting}.get(
        setting, "Detector"
    )
    assert expected_message in get_load_error(checkpoint)
    assert not (tmp_path / "ran").exists()


def test_stored_config_opens_no_other_file(checkpoint, get_load_error):
    assigner = {"type": "AppearanceFreeLink", "checkpoint": "other.pth"}
    checkpoint["config"]["model"]["detector"]["train_cfg"]["rpn"]["assigner"] = assigner
    assert "would open another file" in get_load_error(checkpoint)


def test_newer_format_is_rejected(checkpoint, get_load_error):
    assert "needs a newer mmocc" in get_load_error({"mmocc": checkpoint["mmocc"] + 1})


def test_corrupt_and_unrelated_files_are_rejected(toy_model, checkpoint, get_load_error):
    cyclic_config = {}
    cyclic_config["detector"] = cyclic_config
    for content in (
        b"",
        b"text",
        toy_model.read_bytes()[:-100],
        [1, 2],
        {"state_dict": checkpoint["state_dict"]},
        {**checkpoint, "classes": [1, 2]},
        {**checkpoint, "training": {"step": 1}},
        {**checkpoint, "state_dict": {"detector": "weights"}},
        {**checkpoint, "config": {"model": {"type": "VideoDetector", "detector": []}}},
        {**checkpoint, "config": {"model": cyclic_config}},
        {**checkpoint, "mmocc": 1, "config": {"model": cyclic_config}},
    ):
        get_load_error(content)


def test_mismatched_weight_name_or_shape_is_rejected(checkpoint, get_load_error):
    weights, name = checkpoint["state_dict"], "temporal.cell.from_memory.weight"
    renamed = {key.replace(name, "other"): value for key, value in weights.items()}
    for mismatched_weights in renamed, {**weights, name: torch.zeros(1)}:
        assert name in get_load_error({**checkpoint, "state_dict": mismatched_weights})
