"""Renamed settings, and which errors become InputError."""

import pytest

import mmocc
from mmocc import InputError
from mmocc.checkpoints.config_loading import build_model, read_config

# A shipped config, the component's key in its model, the version 1 name and the current name.
RENAMED_SETTINGS = [
    ("permanence/permanence_tiny.py", "memory", "slots", "max_tracks"),
    ("permanence/permanence_tiny.py", "memory", "caution", "occluded_logit_offset"),
    ("permanence/permanence_tiny.py", "memory", "shrink", "downsample_factor"),
    ("baselines/kalman_tiny.py", "tracker", "patience", "lost_track_timeout"),
    ("baselines/kalman_tiny.py", "tracker", "reach", "gating_radius"),
    ("stmm/stmm_tiny.py", "tracker", "patience", "lost_track_timeout"),  # It sets no tracker.
]


@pytest.mark.parametrize(("base", "component", "old_name", "new_name"), RENAMED_SETTINGS)
def test_old_setting_in_config_file_or_option_names_its_replacement(
    tmp_path, run_failing_command, base, component, old_name, new_name
):
    (config := tmp_path / "config.py").write_text(f"_base_ = 'mmocc::{base}'\n")
    option = f"model.{component}.{old_name}=2"
    assert new_name in run_failing_command("train", config, "--cfg-options", option)
    config.write_text(f"{config.read_text()}model = dict({component}=dict({old_name}=2))")
    assert f"{old_name} was renamed to {new_name}" in run_failing_command("train", config)


@pytest.mark.parametrize(
    ("old_name", "new_name"), [("patience", "lost_track_timeout"), ("reach", "gating_radius")]
)
def test_old_tracker_setting_of_mmdet_config_names_its_replacement(tmp_path, old_name, new_name):
    (config := tmp_path / "config.py").write_text(
        f"_base_ = 'mmdet::_base_/models/retinanet_r50_fpn.py'\ntracker = dict({old_name}=2)"
    )
    with pytest.raises(InputError, match=f"{old_name} was renamed to {new_name}"):
        mmocc.load(config, "cpu", weights=tmp_path / "detector.pth")
    with pytest.raises(InputError, match=new_name):
        read_config("kalman_detr_r50_coco", {f"tracker.{old_name}": 2})


def test_option_can_set_a_parameter_of_the_default_tracker():
    assert read_config("kalman_detr_r50_coco", {"tracker.min_iou": 0.4}).tracker.min_iou == 0.4


def test_attribute_error_in_mmdet_for_missing_setting_becomes_input_error():
    model_config = read_config("frame_tiny").model
    del model_config.detector.train_cfg["rpn"]
    with pytest.raises(InputError, match="frame_tiny: cannot build its model: .*rpn"):
        build_model(model_config, ["nut"], "frame_tiny")


@pytest.mark.parametrize(
    ("target", "error_type"),
    [
        ("mmocc.models.VisibilityHead.__init__", AttributeError),
        ("mmocc.models.VisibilityHead.__init__", IndexError),
        ("mmocc.checkpoints.checkpoint_format.iterate_nested_dicts", KeyError),
        ("mmocc.models.VideoDetector.optimize_for_inference", TypeError),
    ],
)
def test_bug_in_loading_keeps_its_traceback(toy_model, monkeypatch, target, error_type):
    def raise_error(*args, **kwargs):
        raise error_type("injected bug")

    monkeypatch.setattr(target, raise_error)
    with pytest.raises(error_type, match="injected bug") as error_info:
        mmocc.load(toy_model, "cpu")
    assert error_info.traceback[-1].name == "raise_error"
