import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from mmocc.cli import main


def write_detections(path, frames=(0, 1), video="clip", label="nut"):
    detections = [{"bbox": [10, 10, 30, 30], "score": 0.9, "label": label, "track": 1}]
    lines = [
        {"video": video, "frame": frame, "detections": detections * (frame in frames)}
        for frame in (0, 1)
    ]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    box = {"category_id": 1, "instance_id": 0, "bbox": [10, 10, 20, 20]}
    labels = {
        "categories": [{"id": 1, "name": "nut"}],
        "videos": [{"id": 1, "name": "clip", "file_name": "clip.mp4", "width": 64, "height": 64}],
        "images": [{"id": frame, "video_id": 1, "frame_id": frame} for frame in (0, 1)],
        "annotations": [
            box | {"id": frame, "image_id": frame, "visibility": 1 - frame} for frame in (0, 1)
        ],
    }
    Path("val.json").write_text(json.dumps(labels))
    write_detections("a.jsonl", frames=[0])


def run_evaluate(arguments):
    return main(["evaluate", "val.json", *arguments.split()])


def read_metrics():
    return json.loads(Path("m.json").read_text())


def test_prints_the_table_and_writes_the_metrics(capsys):
    assert run_evaluate("a.jsonl --out m.json") == 0
    assert read_metrics()["AP50"] == {
        "all": pytest.approx(51 / 101),
        "visible": 1,
        "partial": None,
        "hidden": 0,
        "hidden>20": None,
    }
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["visible", "1", "1.000", "1.000"] in lines and ["partial", "0", "-", "-"] in lines


def test_compares_files_with_same_stem(capsys):
    write_detections("b/a.jsonl")
    write_detections("c/a.jsonl", frames=[])
    assert run_evaluate("b/a.jsonl c/a.jsonl --out m.json --report r.html --protocol vid") == 0
    hidden = {path: metrics["AP50"]["hidden"] for path, metrics in read_metrics().items()}
    assert hidden == {"b/a.jsonl": 1, "c/a.jsonl": 0}
    assert "VID AP50 b  VID AP50 c  COCO AP50 b" in capsys.readouterr().out
    assert "<h3>c</h3>" in Path("r.html").read_text(encoding="utf-8")


def test_tracking_metrics_appear_in_the_comparison_and_the_report(capsys):
    Path("b.txt").write_text("1,1,10,10,20,20,0.9,-1,-1,-1\n2,2,10,10,20,20,0.9,-1,-1,-1\n")
    assert run_evaluate("a.jsonl b.txt --report r.html") == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["HOTA", "0.500", "0.707"] in lines and ["ID", "switches", "0", "1"] in lines
    assert "<td>hidden recall</td><td>0.000</td>" in Path("r.html").read_text(encoding="utf-8")


def test_map_renames_classes_and_videos(capsys):
    write_detections("b.jsonl", video="take2", label="bolt")
    assert run_evaluate("b.jsonl --map bolt=nut --map take2=clip --map cat=nut --out m.json") == 0
    assert read_metrics()["AP50"]["all"] == 1
    assert "changed nothing for 'cat'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("b.jsonl --map bolt=nut", "--map 'take2=clip'"),
        ("b.jsonl --map take2=clip", "b.jsonl: no class in common"),
        ("a.jsonl --map nut=bolt", "no class or video 'bolt'"),
        ("a.jsonl --map nut", "FROM=TO"),
        ("a.jsonl --map bolt=nut --map bolt=clip", "already mapped"),
        ("a.jsonl missing.jsonl", "missing.jsonl: No such file"),
        ("a.jsonl --report ./val.json", "val.json"),
        ("a.jsonl --report a.jsonl", "a.jsonl"),
        ("a.jsonl --report m.json", "m.json"),
        ("a.jsonl --report .", ".: is a "),
    ],
)
def test_invalid_input_prints_one_line_and_changes_no_file(capsys, arguments, message):
    write_detections("b.jsonl", video="take2", label="bolt")
    original_contents = {path: path.read_bytes() for path in Path().iterdir()}
    assert run_evaluate(f"{arguments} --out m.json") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_contents


def test_name_outside_terminal_encoding_is_escaped(monkeypatch):
    write_detections("é.jsonl")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert run_evaluate("a.jsonl é.jsonl") == 0
    assert rb"AP50 \xe9" in sys.stdout.buffer.getvalue()


def test_does_not_import_torch():
    script = "import sys, mmocc.cli; sys.exit(mmocc.cli.main() or 'torch' in sys.modules)"
    arguments = ["evaluate", "val.json", "a.jsonl", "--report", "r.html"]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 0


def test_sequence_directory_accepts_outputs_but_protects_labels():
    Path("clip/gt").mkdir(parents=True)
    Path("clip/gt/gt.txt").write_text("1,1,10,10,20,20,1,1,0.9\n2,1,10,10,20,20,1,1,0.05\n")
    write_detections("a.jsonl", label="person")
    command = ["evaluate", "clip", "a.jsonl", "--report", "clip/r.html", "--out"]
    assert [main([*command, "clip/m.json"]) for _ in range(2)] == [0, 0]
    assert main([*command, "clip/gt/gt.txt"]) == 1
