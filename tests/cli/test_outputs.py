"""No command destroys a file, and each writes the format that its output's extension names."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

import mmocc
from mmocc.cli import main
from mmocc.inference.detector_protocol import Detector
from mmocc.inference.pipeline import VideoPipeline
from mmocc.io.annotations.formats import read_labels
from mmocc.io.detections_file import read_detections
from mmocc.io.video.video_reader import probe_video
from mmocc.structures import Detections


class ConstantDetector(Detector):
    """Outputs the same box on every frame, and raises `signal_number` on the fourth."""

    classes, size, resizes_frames = ("nut",), (32, 48), True

    def __init__(self, signal_number=None):
        self.signal_number = signal_number

    def detect_batches(self, batches, *, memory, memory_maps):
        for index, _ in enumerate(chain.from_iterable(batches)):
            if self.signal_number and index == 3:
                signal.raise_signal(self.signal_number)
            yield Detections(np.array([[1.0, 1, 9, 9]]), np.ones(1), np.zeros(1, int)), None


def run_command(command):
    return main(command.split())


def read_files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def use_detector(monkeypatch, detector):
    monkeypatch.setattr("mmocc.apis.detect.load", lambda *_, **__: VideoPipeline(detector, None))


@pytest.fixture(autouse=True)
def _create_inputs(toy, tmp_path, monkeypatch):
    """a.mp4 to d.mp4, train.json, val.json, and detections of two classes on video c."""
    monkeypatch.chdir(shutil.copytree(toy.data, tmp_path / "data"))
    boxes = [
        {"bbox": [10, 10, 30, 30], "score": 0.9, "label": "person", "track": 1, "visibility": 0},
        {"bbox": [1, 1, 9, 9], "score": 0.5, "label": "nut", "track": 2, "visibility": 1},
        *[{"bbox": [40, 1, 45, 9], "score": 0.1, "label": "nut"}] * 2,
    ]
    lines = (json.dumps({"video": "c", "frame": index, "detections": boxes}) for index in range(3))
    Path("detections.jsonl").write_text("\n".join(lines))
    use_detector(monkeypatch, ConstantDetector())


@pytest.mark.parametrize(
    "command",
    [
        "detect m --out o.jsonl --render a.mp4 b.mp4",
        "detect m b.mp4 --out detections.jsonl",
        "evaluate val.json detections.jsonl --out train.json",
        "evaluate val.json detections.jsonl --report user.html",
        "convert detections.jsonl --video c.mp4 --out user.zip",
        "convert detections.jsonl --out user.txt",
        "convert val.json --val 0.5 --out user",
        "check val.json --out user.jpg",
        "synth stills --count 2 --out user",
    ],
)
def test_unrelated_file_needs_overwrite(command, run_failing_command):
    Path("user").mkdir()
    for name in "user.html", "user.zip", "user.txt", "user.jpg", "user/train.json":
        Path(name).write_text("unrelated")
    expected = read_files()
    assert "--overwrite" in run_failing_command(*command.split())
    assert read_files() == expected
    assert run_command(f"{command} --overwrite") == 0
    assert run_command(command) == 0


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export m.pth --out", "user.onnx"),
        ("convert m.pth --from mmtrack --out", "user.pth"),
        ("benchmark permanence_tiny --out", "user.json"),
        ("partial train object --negatives . --out", "user.npz"),
    ],
)
def test_slow_commands_check_output_first(command, name, run_failing_command):
    Path(name).write_text("unrelated")
    assert "--overwrite" in run_failing_command(*command.split(), name)
    assert "must end in" in run_failing_command(*command.split(), "new.csv")
    assert Path(name).read_text() == "unrelated"


@pytest.mark.parametrize(
    "command",
    [
        *(f"convert detections.jsonl --out x.{suffix}" for suffix in ("csv", "parquet", "mp4")),
        "convert detections.jsonl --to jsonl --out x.json",
        "convert detections.jsonl --to mot --out x.csv",
        "convert val.json --val 0.5 --out x.csv",
        "convert detections.jsonl --out labels.txt",
        "detect m b.mp4 --out val.json",
        "evaluate val.json detections.jsonl --out x.csv",
        "evaluate val.json detections.jsonl --report x.pdf",
        "synth videos --out x.mp4",
    ],
)
def test_extension_of_another_format_is_rejected(command, run_failing_command):
    expected = read_files()
    assert command.split()[-1] in run_failing_command(*command.split(), "--overwrite")
    assert read_files() == expected


def test_finished_model_needs_overwrite_and_survives_interrupt(
    toy, toy_model, monkeypatch, run_failing_command
):
    Path("run").mkdir()
    expected = Path(shutil.copy(toy_model, "run/model.pth")).read_bytes()
    command = f"train {toy.config} --data . --work-dir run --steps 1"
    assert "is an input" in run_failing_command(
        *command.split(), "--overwrite", "--init", "run/model.pth"
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            "mmocc.engine.work_directory.write_checkpoint",
            lambda *_: signal.raise_signal(signal.SIGTERM),
        )
        assert run_command(f"{command} --overwrite") == 130
    assert run_command(f"{command} --resume") == 1
    assert mmocc.load("run/model.new.pth").classes == ("nut", "bolt")
    assert Path("run/model.pth").read_bytes() == expected
    assert run_command(f"{command} --resume --overwrite") == 0
    assert Path("run/model.pth").read_bytes() != expected
    assert "--overwrite" in run_failing_command(*command.split())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_interrupted_detect_keeps_complete_outputs(signal_number, monkeypatch, capsys, request):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, previous_handler))
    command = "detect m a.mp4 --out o.jsonl --render v.mp4"
    assert run_command(command) == 0
    expected = read_files()
    use_detector(monkeypatch, ConstantDetector(signal_number))
    assert run_command(command) == 130
    assert "o.partial.jsonl" in capsys.readouterr().err
    assert len(Path("o.partial.jsonl").read_text().splitlines()) == 3
    assert probe_video("v.partial.mp4").frame_count == 3
    actual = read_files()
    del actual["o.partial.jsonl"], actual["v.partial.mp4"]
    assert actual == expected


def test_render_glob_over_several_videos_is_rejected(run_failing_command):
    expected = read_files()
    line = run_failing_command(
        "detect", "m", "--out", "o.jsonl", "--render", "a.mp4", "b.mp4", "c.mp4"
    )
    assert "a.mp4: already exists" in line and read_files() == expected


def test_ignored_sighup_stays_ignored(monkeypatch, request):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, previous_handler))
    use_detector(monkeypatch, ConstantDetector(signal.SIGHUP))
    assert run_command("detect m a.mp4 --out o.jsonl") == 0


def test_truncated_video_keeps_complete_detections():
    assert run_command("detect m a.mp4 --out o.jsonl") == 0
    expected = Path("o.jsonl").read_text()
    Path("a.mp4").write_bytes(Path("a.mp4").read_bytes()[:-3])
    assert run_command("detect m a.mp4 --out o.jsonl") == 1
    assert Path("o.jsonl").read_text() == expected
    assert len(Path("o.partial.jsonl").read_text().splitlines()) == 5


@pytest.mark.parametrize("frame_count", [2, 150])  # Fails on closing the video, or on a frame.
def test_failed_render_keeps_detections(toy, frame_count):
    toy.create_video(Path(), "noise", frames=frame_count, shape=(200, 300))
    names = set(read_files())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(mmocc.InputError, match="v.mp4: rendering failed: File too large"):
            mmocc.detect("m", "noise.mp4", out="o.jsonl", render="v.mp4")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(Path("o.jsonl").read_text().splitlines()) == frame_count
    assert set(read_files()) == names | {"o.jsonl"}


def test_mot_file_does_not_change_how_other_files_read(capsys):
    Path("c.txt").write_text("".join(f"{frame},1,10,10,20,20,1,1,0.5\n" for frame in (1, 2, 3)))
    assert run_command("convert detections.jsonl --out tracks.txt") == 0
    assert "tracks.txt.mmocc.ini" in capsys.readouterr().err
    assert mmocc.evaluate("c.txt", "detections.jsonl")["AP50"]["all"] == 1
    labels = read_labels("tracks.txt")
    objects = labels.videos[0].objects
    assert [labels.classes[label] for label in objects.labels] == ["person", "nut"] * 3
    assert objects.visibility.tolist() == [0, 1] * 3
    assert run_command("convert c.txt --out tracks.txt") == 0
    assert read_labels("tracks.txt").classes == ("person",)


def test_det_txt_keeps_untracked_boxes():
    mmocc.convert("detections.jsonl", "det.txt")
    mmocc.convert("det.txt", "restored.jsonl")
    expected, actual = map(read_detections, ("detections.jsonl", "restored.jsonl"))
    assert actual.classes == expected.classes
    np.testing.assert_equal(vars(actual.videos[0].detections), vars(expected.videos[0].detections))


@pytest.mark.parametrize("has_tracks", [True, False])
def test_trackeval_accepts_mot_results(has_tracks):
    trackeval = pytest.importorskip("trackeval")
    if not has_tracks:
        text = Path("detections.jsonl").read_text()
        Path("detections.jsonl").write_text(text.replace('"track"', '"unused"'))
    mmocc.convert("detections.jsonl", "trackers/mmocc/data/c.txt")
    Path("gt/c/gt").mkdir(parents=True)
    Path("gt/c/gt/gt.txt").write_text(
        "".join(f"{frame},1,10,10,20,20,1,1,1\n" for frame in (1, 2, 3))
    )
    dataset = trackeval.datasets.MotChallenge2DBox(
        {"GT_FOLDER": "gt", "TRACKERS_FOLDER": "trackers", "SKIP_SPLIT_FOL": True}
        | {"SEQ_INFO": {"c": 3}}
    )
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("mmocc", "c"), "pedestrian")
    assert data["num_tracker_dets"] == (6 if has_tracks else 12)
    assert trackeval.metrics.CLEAR().eval_sequence(data)["CLR_TP"] == 3


def test_coco_results_carry_track_id():
    mmocc.convert("detections.jsonl", "results.json", to_format="coco-results")
    records = json.loads(Path("results.json").read_text())
    assert [record.get("track_id") for record in records] == [1, 2, None, None] * 3


@pytest.mark.parametrize("name", ["mot", "mot.zip", "mot.txt"])
@pytest.mark.parametrize("separator", ["\n", "\r\n", "\u2028"])
def test_class_name_with_line_break_round_trips(toy, name, separator):
    classes = (f"two{separator}lines", "small bolt")
    toy.write_data(Path(), [toy.create_video(Path(), "e")], classes=classes)
    mmocc.convert("train.json", name, to_format="mot")
    assert read_labels(name).classes == classes


def test_command_runs_without_posix_signals_and_fcntl():
    script = """
import signal, sys
del signal.SIGHUP, signal.SIGPIPE
sys.modules["fcntl"] = None
from mmocc.cli import main
sys.exit(main(["convert", "detections.jsonl", "--out", "copy.jsonl"]))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(Path("copy.jsonl").read_text().splitlines()) == 3


def test_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"mmocc {mmocc.__version__}\n"


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "evaluate val.json detections.jsonl",
        "train {config} --data . --steps 1 --cfg-options stages.frame.stills=False",
    ],
)
def test_closed_pipe_ends_command_quietly(toy, command):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    arguments = [sys.executable, "-m", "mmocc", *command.format(config=toy.config).split()]
    with open(write_descriptor, "wb") as pipe:
        process = subprocess.run(arguments, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert process.returncode == (0 if command == "--help" else 141)
    assert not any(word in process.stderr for word in ("Broken", "Traceback", "mmocc: "))
