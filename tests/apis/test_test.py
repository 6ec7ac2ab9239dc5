import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import mmocc
from mmocc.io.video.video_reader import probe_video

TOOLS_DIRECTORY = Path(__file__).parents[2] / "tools"


def test_results_equal_those_of_detect_and_evaluate(toy, toy_model, tmp_path):
    data = tmp_path / "data"
    val = [
        toy.create_video(data, "sparse", frames=21, label_interval=10),
        toy.create_video(data, "directory", kind="directory"),
    ]
    toy.write_data(data, val=val)
    out, show_dir = tmp_path / "test.jsonl", tmp_path / "renders"
    metrics = mmocc.test(toy.config, toy_model, data, out=out, show_dir=show_dir)
    mmocc.detect(toy_model, data / "val.json", out=tmp_path / "detect.jsonl")
    assert out.read_text() == (tmp_path / "detect.jsonl").read_text()
    assert len(out.read_text().splitlines()) == 21 + 6  # The memory ran over every frame.
    expected_metrics = mmocc.evaluate(data / "val.json", out)
    assert metrics["AP50/all"] == pytest.approx(expected_metrics["AP50"]["all"], abs=1e-3)
    assert {file.name: probe_video(file).frame_count for file in show_dir.iterdir()} == {
        "sparse.mp4": 21,
        "directory.mp4": 6,
    }


def test_show_dir_removes_only_stale_videos_that_it_wrote(toy, toy_model, tmp_path):
    show_dir = tmp_path / "renders"
    mmocc.test(toy.config, toy_model, toy.data, show_dir=show_dir)
    (show_dir / "other.mp4").write_text("unrelated")
    data = toy.write_data(tmp_path / "data", val=[toy.create_video(tmp_path / "data", "c")])
    mmocc.test(toy.config, toy_model, data, show_dir=show_dir)
    assert sorted(path.name for path in show_dir.iterdir()) == ["c.mp4", "other.mp4"]


def test_tool_scripts_accept_mmdet_flags(toy, tmp_path, monkeypatch):
    def run_tool(tool, *arguments):
        monkeypatch.setattr(sys, "argv", [tool, *map(str, arguments), "--launcher", "none"])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(TOOLS_DIRECTORY / tool), run_name="__main__")

    monkeypatch.chdir(tmp_path)
    options = "--local-rank", 0, "--cfg-options", f"data_root={toy.data}"
    run_tool("train.py", toy.config, "--resume", "auto", *options, "steps=1")
    max_detections_option = "model.detector.test_cfg.rcnn.max_per_img=2"
    run_tool(
        "test.py",
        toy.config,
        "work_dirs/small/model.pth",
        "--out",
        "o.jsonl",
        *options,
        max_detections_option,
    )
    lines = Path("o.jsonl").read_text().splitlines()
    assert [len(json.loads(line)["detections"]) for line in lines] == [2] * 12
    assert sorted(file.name for file in tmp_path.iterdir()) == ["o.jsonl", "work_dirs"]


@pytest.mark.parametrize(
    ("flag", "name"), [("--out", "val.json"), ("--out", "c.mp4"), ("--show-dir", "")]
)
def test_output_never_replaces_an_input(toy, toy_model, tmp_path, run_failing_command, flag, name):
    data = shutil.copytree(toy.data, tmp_path / "data")
    assert "is an input" in run_failing_command(
        "test", toy.config, toy_model, "--data", data, flag, data / name
    )


@pytest.mark.parametrize(
    ("original_text", "replacement_text", "expected_message"),
    [
        ('"nut"', '"gear"', "gear"),
        ("d.mp4", "absent.mp4", "absent.mp4"),
        ('"width":48', '"width":96', "frame size"),
        ("{", "", "val.json"),
    ],
)
def test_mismatched_labels_are_rejected(
    toy, toy_model, tmp_path, run_failing_command, original_text, replacement_text, expected_message
):
    data = shutil.copytree(toy.data, tmp_path / "data")
    text = (data / "val.json").read_text().replace('"category_id":2', '"category_id":1')
    (data / "val.json").write_text(text.replace(original_text, replacement_text))
    out = tmp_path / "out.jsonl"
    assert expected_message in run_failing_command(
        "test", toy.config, toy_model, "--data", data, "--out", out
    )
    assert not out.exists()


def test_mismatched_config_or_missing_data_is_rejected(toy, toy_model, run_failing_command):
    assert "do not fit" in run_failing_command(
        "test", "learned_align_tiny", toy_model, "--data", toy.data
    )
    assert "Did you mean stmm_tiny" in run_failing_command(
        "test", "stm_tiny", toy_model, "--data", toy.data
    )
    assert "--data" in run_failing_command("test", toy.config, toy_model)
