import json

import numpy as np
import pytest

import mmocc
from mmocc.cli import main
from mmocc.io.annotations.formats import read_labels
from mmocc.io.video.video_writer import VideoWriter

FRAME_COUNT, FPS, HEIGHT, WIDTH = 60, 20, 120, 240
HIDDEN_FRAMES = range(27, 34)


def get_box(frame_index):
    return [20 + 3 * frame_index, 40, 40 + 3 * frame_index, 80]


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def run_track(*arguments):
    assert main(["track", *map(str, arguments)]) == 0


@pytest.fixture
def video(tmp_path):
    """A box that passes behind a static occluder."""
    background = np.random.default_rng(0).integers(0, 90, (HEIGHT, WIDTH, 3), np.uint8)
    with VideoWriter(path := tmp_path / "walk.mp4", FPS) as writer:
        for frame_index in range(FRAME_COUNT):
            image, (x1, y1, x2, y2) = background.copy(), get_box(frame_index)
            image[y1:y2, x1:x2] = (250, 40, 40)
            image[20:100, 98:142] = (40, 40, 250)
            writer.write(image)
    return path


@pytest.fixture
def detections(tmp_path):
    """MOT detections of the occluder, and of the box while it is visible."""
    rows = []
    for index in range(FRAME_COUNT):
        rows.append(f"{index + 1},-1,98,20,44,80,0.95,-1,-1,-1")
        if index not in HIDDEN_FRAMES:
            rows.append(f"{index + 1},-1,{get_box(index)[0]},40,20,40,0.9,-1,-1,-1")
    (path := tmp_path / "public.txt").write_text("\n".join(rows))
    return path


def find_moving_row(line):
    distances = [
        np.abs(np.subtract(r["bbox"], get_box(line["frame"]))).max() for r in line["detections"]
    ]
    assert min(distances) < 8
    return line["detections"][np.argmin(distances)]


@pytest.mark.parametrize("options", [[], ["--offline"], ["--tracker", "kalman"]])
@pytest.mark.parametrize("has_video", [True, False])
def test_track_keeps_the_id_through_an_occlusion(video, detections, tmp_path, has_video, options):
    source = [video] if has_video else ["--size", f"{HEIGHT}x{WIDTH}", "--fps", FPS]
    run_track(*source, "--detections", detections, "--out", tmp_path / "out.jsonl", *options)
    lines = read_lines(tmp_path / "out.jsonl")
    assert {line["video"] for line in lines} == {"walk" if has_video else "public"}
    assert [line["time"] for line in lines] == pytest.approx(np.arange(FRAME_COUNT) / FPS)
    before, hidden, after = (find_moving_row(lines[index]) for index in (20, 28, 45))
    assert before["track"] == hidden["track"] == after["track"]
    assert [row["detected"] for row in (before, hidden, after)] == [True, False, True]
    assert all("track" in row for line in lines for row in line["detections"])


@pytest.mark.parametrize("name", ["out.txt", "out.json", "out.xml"])
def test_extension_selects_the_format(video, detections, tmp_path, name):
    mmocc.track(video, detections=detections, out=tmp_path / "out.jsonl")
    mmocc.track(video, detections=detections, out=tmp_path / name)
    expected = find_moving_row(read_lines(tmp_path / "out.jsonl")[10])["bbox"]
    boxes = read_labels(tmp_path / name).videos[0].get_objects(10).boxes
    assert np.abs(boxes - expected).max(1).min() < 0.01


def test_frame_range_keeps_source_indices_and_renders_them(video, detections, tmp_path):
    out, render = tmp_path / "out.jsonl", tmp_path / "out.mp4"
    options = ["--frames", "10:25", "--offline", "--render", render]
    run_track(video, "--detections", detections, "--out", out, *options)
    assert [line["frame"] for line in read_lines(out)] == list(range(10, 25))
    assert len(list(mmocc.read_video(render))) == 15


def test_frames_after_the_last_mot_row_are_empty(video, detections, tmp_path):
    detections.write_text("\n".join(detections.read_text().splitlines()[:20]))
    counts = mmocc.track(video, detections=detections, out=tmp_path / "out.jsonl")
    assert counts == {"walk": FRAME_COUNT}


def test_detector_and_its_stored_output_give_the_same_tracks(toy, toy_model, tmp_path):
    labels, stored = toy.data / "val.json", tmp_path / "stored.jsonl"
    tracker = mmocc.Tracker(score_threshold=0)
    mmocc.detect(toy_model, labels, out=stored)
    mmocc.track(labels, detector=toy_model, tracker=tracker, out=tmp_path / "direct.jsonl")
    mmocc.track(labels, detections=stored, tracker=tracker, out=tmp_path / "replayed.jsonl")
    direct, replayed = (read_lines(tmp_path / f"{name}.jsonl") for name in ("direct", "replayed"))
    assert [line["video"] for line in direct] == ["c"] * 6 + ["d"] * 6
    for index in (0, 6):  # Later frames amplify the file's rounding.
        first, second = (
            [r["bbox"] for r in lines[index]["detections"]] for lines in (direct, replayed)
        )
        assert first
        np.testing.assert_allclose(np.sort(first, 0), np.sort(second, 0), atol=0.1)


def test_classes_are_filtered_before_tracking(tmp_path):
    rows = [
        {"bbox": [x, 0, x + 20, 30], "score": 0.9, "label": n} for x, n in ((0, "a"), (50, "b"))
    ]
    lines = (json.dumps({"video": "v", "frame": i, "detections": rows}) for i in range(10))
    (path := tmp_path / "in.jsonl").write_text("\n".join(lines))
    mmocc.track(detections=path, fps=10, classes=["b"], out=tmp_path / "out.jsonl")
    (row,) = read_lines(tmp_path / "out.jsonl")[-1]["detections"]
    assert (row["label"], row["track"]) == ("b", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--detections DET", "add --fps and --size"),
        ("--detections DET --fps 0", "--fps must be a positive number"),
        ("--detections DET --fps 20 --render r.mp4", "Name a video"),
        ("", "Name a video"),
        ("VIDEO --detections DET --size 10x10", "--size replaces the video"),
        ("VIDEO --detections DET --tracker bytetrack", "--tracker is pretrained, kalman or"),
        ("VIDEO --detections DET --tracker kalman --offline", "--offline needs the pretrained"),
        ("VIDEO --detections DET --classes car", "no 'car'"),
        ("VIDEO --detections DET --frames 9:3", "--frames must have"),
        ("VIDEO --detections DET --frames 500:", "no frames"),
        ("VIDEO --detections DET --out DET --overwrite", "is an input"),
        ("VIDEO --detections DET --out out.parquet", "no format has the extension"),
    ],
)
def test_invalid_arguments_give_one_line(
    video, detections, tmp_path, monkeypatch, run_failing_command, arguments, message
):
    monkeypatch.chdir(tmp_path)
    resolved = [
        {"VIDEO": video, "DET": detections}.get(argument, argument)
        for argument in arguments.split()
    ]
    assert message in run_failing_command("track", "--out", "out.jsonl", *resolved)
    assert not (tmp_path / "out.jsonl").exists()


def test_detections_of_a_longer_video_are_an_error(video, detections, tmp_path):
    detections.write_text(detections.read_text() + "\n99,-1,1,1,5,5,0.9,-1,-1,-1")
    with pytest.raises(mmocc.InputError, match="has boxes up to frame 98"):
        mmocc.track(video, detections=detections, out=tmp_path / "out.jsonl")


@pytest.mark.parametrize("name", ["out.jsonl", "out.txt"])
@pytest.mark.parametrize("offline", [False, True])
def test_file_without_boxes_gives_no_rows(tmp_path, name, offline):
    (path := tmp_path / "in.jsonl").write_text('{"video": "v", "frame": 0, "detections": []}')
    assert mmocc.track(detections=path, fps=10, out=tmp_path / name, offline=offline) == {"v": 1}
    assert (tmp_path / name).read_text().strip() in (
        "",
        '{"video":"v","frame":0,"time":0.0,"detections":[]}',
    )
