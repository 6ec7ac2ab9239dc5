import json
import re

import numpy as np
import pytest
from pycocotools.coco import COCO

from mmocc.apis.check import load_training_labels
from mmocc.cli import main
from mmocc.io.annotations.formats import read_labels
from mmocc.io.detections_file import read_detections
from mmocc.io.video.video_writer import VideoWriter


def create_sequence(directory, frame_count=10, labeled_count=10, brightness=0):
    (directory / "gt").mkdir(parents=True)
    (directory / "gt/gt.txt").write_text(
        "".join(f"{index + 1},1,{index},2,8,8\n" for index in range(labeled_count))
    )
    with VideoWriter(directory / f"{directory.name}.mp4") as writer:
        for _ in range(frame_count):
            writer.write(np.full((24, 32, 3), brightness, np.uint8))
    return directory


def run_convert(*arguments):
    return main(["convert", *map(str, arguments)])


@pytest.fixture
def detections_path(tmp_path):
    lines = []
    for frame, score in enumerate([0.1, 0.9, 0.1, 0.9, 0.1]):
        box = {"bbox": [1, 2, 5, 8], "score": score, "label": "person"}
        boxes = [box | {"track": 4, "visibility": score}, box | {"score": 0.05}]
        lines.append(json.dumps({"video": "walk", "frame": frame, "detections": boxes}))
    (tmp_path / "detections.jsonl").write_text("\n".join(lines))
    return tmp_path / "detections.jsonl"


def test_frame_range_keeps_indices_and_video_path_resolves_through_symlink(tmp_path, monkeypatch):
    create_sequence(tmp_path / "walk")
    (tmp_path / "a/b/c").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "a/b/c")
    monkeypatch.chdir(tmp_path)
    assert run_convert("walk", "--frames", "3:6", "--out", "link/part.json") == 0
    written = json.loads((tmp_path / "link/part.json").read_text())
    assert [image["frame_id"] for image in written["images"]] == [3, 4, 5]
    assert [box["bbox"][0] for box in written["annotations"]] == [3, 4, 5]
    assert (tmp_path / "link" / written["videos"][0]["file_name"]).is_file()


def test_val_splits_one_video_by_time(tmp_path):
    assert (
        run_convert(create_sequence(tmp_path / "walk"), "--val", 0.2, "--out", tmp_path / "d") == 0
    )
    train, val = load_training_labels(tmp_path / "d")
    assert train.videos[0].frame_ids.tolist() == list(range(8))
    assert val.videos[0].frame_ids.tolist() == val.videos[0].objects.frames.tolist() == [8, 9]


def test_val_splits_several_videos_by_video(tmp_path):
    for index in range(4):
        create_sequence(tmp_path / f"all/s{index}", brightness=50 * index)
    assert run_convert(tmp_path / "all", "--val", 0.25, "--out", tmp_path / "d") == 0
    train, val = (
        [video.name for video in part.videos] for part in load_training_labels(tmp_path / "d")
    )
    assert len(val) == 1 and sorted(train + val) == ["s0", "s1", "s2", "s3"]


def test_sources_are_merged_by_class_name(tmp_path):
    walk_sequence, ride_sequence = (
        create_sequence(tmp_path / "walk"),
        create_sequence(tmp_path / "ride"),
    )
    (ride_sequence / "gt/labels.txt").write_text("bike\nperson\n")
    (ride_sequence / "gt/gt.txt").write_text("1,1,0,0,5,5,1,1\n1,2,9,9,5,5,1,2\n")
    assert run_convert(walk_sequence, ride_sequence, "--out", tmp_path / "both.json") == 0
    merged = read_labels(tmp_path / "both.json")
    assert merged.classes == ("person", "bike")
    assert [video.path.name for video in merged.videos] == ["walk.mp4", "ride.mp4"]
    assert merged.videos[1].objects.labels.tolist() == [1, 0]


def test_video_option_attaches_file_or_directory_of_videos(tmp_path):
    video_path = create_sequence(tmp_path / "phone") / "phone.mp4"
    for name in ("phone", "other"):
        (tmp_path / f"{name}.txt").write_text("1,1,1,1,5,5\n")
    (video,) = read_labels(tmp_path / "other.txt", video=video_path).videos
    assert (video.name, video.path, video.width) == ("phone", video_path, 32)
    (video_path.parent / "other.mov").write_bytes(video_path.read_bytes())
    (tmp_path / "rows").mkdir()
    for name in ("phone", "other"):
        (tmp_path / f"{name}.txt").rename(tmp_path / f"rows/{name}.txt")
    videos = read_labels(tmp_path / "rows", video=video_path.parent).videos
    assert [video.path.name for video in videos] == ["other.mov", "phone.mp4"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("short --out out.json", "track 1, frame 4: .* has only 4 frames"),
        ("walk --frames 20:30 --out out.json", "no labeled frame lies in 20:30"),
        ("walk --val 20 --out out", "between 0 and 1"),
        ("walk --val 0.2 --out short", "not empty"),
        ("walk --to mot --out short/gt/gt.txt/a", "not a writable directory"),
        ("walk --to vid --out short/gt/gt.txt", "is a file. Name a directory"),
        ("walk --to cvat --out short", "is a directory. Name a file"),
        ("walk walk/gt/gt.txt --out out.json", "video walk is also in walk"),
        ("walk short --video walk/walk.mp4 --out out.json", "--video takes one source"),
        ("walk --video none.mp4 --out out.json", "none.mp4: no such file"),
        ("none.xml --out out.json", "none.xml: no such file"),
        ("walk/walk.mp4 --out out.json", "cannot detect its label format"),
        ("walk --out walk/gt/gt.txt", "is an input"),
        ("walk/gt/gt.txt --out walk/walk.mp4", "no format has the extension .mp4"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    create_sequence(tmp_path / "walk"), create_sequence(tmp_path / "short", frame_count=4)
    monkeypatch.chdir(tmp_path)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert run_convert(*arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_cvat_output_keeps_hidden_interval_and_drops_low_scores(detections_path, tmp_path):
    assert run_convert(detections_path, "--out", tmp_path / "tracks.xml") == 0
    (video,) = read_labels(tmp_path / "tracks.xml").videos
    assert video.frame_ids.tolist() == [0, 1, 2, 3, 4]
    assert video.objects.frames.tolist() == [1, 2, 3]
    assert video.objects.occluded.tolist() == [0, 1, 0]


@pytest.mark.parametrize("format", ["coco-results", "coco-vid", "jsonl"])
def test_detections_round_trip(detections_path, tmp_path, format):
    assert (
        run_convert(detections_path, "--to", format, "--min-score", 0, "--out", tmp_path / "out")
        == 0
    )
    assert run_convert(tmp_path / "out", "--out", tmp_path / "restored.jsonl") == 0
    before, after = (
        read_detections(path) for path in (detections_path, tmp_path / "restored.jsonl")
    )
    assert (after.classes, after.videos[0].name) == (("person",), "walk")
    np.testing.assert_equal(vars(after.videos[0].detections), vars(before.videos[0].detections))


def test_coco_results_use_ids_from_labels(detections_path, tmp_path):
    labels = {
        "info": {},
        "categories": [{"id": 7, "name": "person"}],
        "videos": [{"id": 1, "name": "walk"}],
        "images": [{"id": 50 - index, "video_id": 1, "frame_id": index} for index in (1, 2)],
        "annotations": [],
    }
    labels_path, out = tmp_path / "labels.json", tmp_path / "results.json"
    labels_path.write_text(json.dumps(labels))
    assert (
        run_convert(detections_path, "--to", "coco-results", "--labels", labels_path, "--out", out)
        == 0
    )
    results_by_image = COCO(labels_path).loadRes(str(out)).imgToAnns
    assert {
        image_id: [box["score"] for box in results_by_image[image_id]]
        for image_id in results_by_image
    } == {
        49: [0.9, 0.05],
        48: [0.1, 0.05],
    }
    out.write_text('[{"image_id": 48, "category_id": 7, "bbox": [1, 2, 4, 6], "score": 0.5}]')
    assert run_convert(out, "--out", tmp_path / "restored.jsonl") == 1
    assert run_convert(out, "--labels", labels_path, "--out", tmp_path / "restored.jsonl") == 0
    (video,) = read_detections(tmp_path / "restored.jsonl").videos
    assert (video.frame_ids.tolist(), video.frames.tolist()) == ([1, 2], [2])
