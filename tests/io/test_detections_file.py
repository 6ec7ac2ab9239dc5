import json
import random

import numpy as np
import pytest

from mmocc.io import detections_file
from mmocc.io.detections_file import DetectionsWriter, read_detections
from mmocc.structures import Detections
from mmocc.utils.errors import InputError

BOX = {"bbox": [1, 2, 3, 4], "score": 0.5, "label": "b"}


def format_line(frame=0, **overrides):
    return json.dumps({"video": "v", "frame": frame, "detections": [BOX | overrides]}) + "\n"


def test_unknown_visibility_and_track_are_omitted(tmp_path):
    boxes, scores = np.float32([[1, 2, 3, 4]] * 2), np.float32([0.5, 0.1])
    detections = Detections(
        boxes, scores, np.array([1, 0]), np.array([np.nan, 0]), np.array([-1, 0])
    )
    with DetectionsWriter(tmp_path / "d.jsonl", ["a", "b"]) as writer:
        writer.write("v", np.int64(3), detections)
    assert json.loads((tmp_path / "d.jsonl").read_text()) == {
        "video": "v",
        "frame": 3,
        "detections": [BOX, BOX | {"score": 0.1, "label": "a", "visibility": 0, "track": 0}],
    }


def test_write_error_leaves_no_file(tmp_path):
    detections = Detections(np.full((1, 4), np.nan), np.ones(1), np.zeros(1, int))
    with pytest.raises(InputError), DetectionsWriter(tmp_path / "d.jsonl", ["a"]) as writer:
        writer.write("v", 0, detections)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(5))
def test_lines_are_read_in_any_order(tmp_path, seed):
    rng = random.Random(seed)
    expected = {
        (video, frame): [(rng.choice("cab"), rng.random()) for _ in range(rng.randrange(3))]
        for video in "xé"
        for frame in rng.sample(range(50), 9)
    }
    lines = [
        {
            "video": video,
            "frame": frame,
            "detections": [BOX | {"label": label, "score": score} for label, score in detections],
        }
        for (video, frame), detections in expected.items()
    ]
    rng.shuffle(lines)
    (tmp_path / "d.jsonl").write_text("\r\n\r\n".join(map(json.dumps, lines)), "utf-8-sig")
    results, actual = read_detections(tmp_path / "d.jsonl"), {}
    for video in results.videos:
        assert (np.diff(video.frames) >= 0).all() and video.detections.track_ids is None
        for frame in video.frame_ids:
            detections = video.detections[video.frames == frame]
            names = [results.classes[label] for label in detections.labels]
            actual[video.name, frame] = list(zip(names, detections.scores, strict=True))
    assert actual == expected


def test_null_and_negative_mean_unknown(tmp_path):
    values = [(0.25, 2**53), (None, None), (-1, -7), (0, 0)]
    text = "".join(
        format_line(frame, visibility=visibility, track=track_id)
        for frame, (visibility, track_id) in enumerate(values)
    )
    (tmp_path / "d.jsonl").write_text(text)
    detections = read_detections(tmp_path / "d.jsonl").videos[0].detections
    np.testing.assert_equal(detections.visibility, [0.25, np.nan, np.nan, 0])
    assert detections.track_ids.tolist() == [2**53, -1, -1, 0]
    assert detections.boxes.tolist() == [BOX["bbox"]] * 4


def test_file_without_detections_is_read(tmp_path):
    (tmp_path / "d.jsonl").write_text('{"video": "v", "frame": 4, "detections": []}')
    results = read_detections(tmp_path / "d.jsonl")
    (video,) = results.videos
    assert (results.classes, video.frame_ids, video.detections.boxes.shape) == ((), 4, (0, 4))


def test_coco_results_error_suggests_convert(tmp_path):
    (tmp_path / "d.json").write_text('[\n  {"image_id": 1}\n]')
    with pytest.raises(InputError, match=r"`convert\(\)`"):
        read_detections(tmp_path / "d.json")


@pytest.mark.parametrize(
    ("invalid_line", "message"),
    [
        (format_line(1)[:30], "not valid JSON"),
        (format_line(0), "also on line 1"),
        (format_line(-1), "frame"),
        (format_line(1, bbox=[5, 5, 1, 1]), "x1, y1, x2, y2"),
        (format_line(1, score=float("nan")), "NaN"),
        (format_line(1, bbox=[0, 0, 1, 1e30]), "out of range"),
        (format_line(1, label=3), "label"),
        ('{"extra":' + "[" * 1_000_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_invalid_line_error_names_line_number(tmp_path, monkeypatch, invalid_line, message):
    monkeypatch.setattr(detections_file, "VALIDATION_BATCH_SIZE", 1)
    (tmp_path / "d.jsonl").write_text(format_line() + invalid_line)
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_detections(tmp_path / "d.jsonl")
