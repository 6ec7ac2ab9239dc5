import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mmocc
from mmocc.cli import main
from mmocc.engine.tracker_sequences import collect_segments, index_detections
from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.structures import UNKNOWN, Labels, Objects, Video
from mmocc.tracking.learned import load_weights

FRAME_COUNT = 20
COMMAND = ["train", "tracker", "--data", ".", "--steps", "1", "--detections"]


def create_video(name, frame_ids=range(FRAME_COUNT), **columns):
    """Return two objects that move right, without a media file."""
    frames = np.repeat(frame_ids, 2)
    corners = np.stack([10 + 3 * frames, np.tile([10, 60], len(frame_ids))], 1)
    columns = {"track_ids": np.tile([0, 1], len(frame_ids)), **columns}
    objects = Objects.from_columns(np.hstack([corners, corners + 20]), frames=frames, **columns)
    return Video(name, 160, 120, np.array(frame_ids), objects, fps=10.0)


def write_mot_detections(name, video):
    rows = zip(video.objects.frames, video.objects.boxes, strict=True)
    lines = (f"{frame + 1},-1,{x + 1},{y + 1},20,20,0.9,-1,-1,-1\n" for frame, (x, y, *_) in rows)
    Path(name).write_text("".join(lines))


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split, name in ("train", "first"), ("val", "second"):
        write_coco_vid(Labels(("car",), (create_video(name),)), tmp_path / f"{split}.json")
        write_mot_detections(f"{name}.txt", create_video(name))


def test_command_writes_weights_that_track_loads_and_reports_hota(capsys):
    assert main([*COMMAND, "first.txt", "second.txt"]) == 0
    scores = re.search(r"HOTA on val.json: (\S+) before, (\S+) after", capsys.readouterr().err)
    assert min(map(float, scores.groups())) > 0.7
    path = "work_dirs/tracker/tracker.npz"
    weights, pretrained = load_weights(path), load_weights()
    assert weights.keys() == pretrained.keys()
    assert not np.array_equal(weights["track.0.weight"], pretrained["track.0.weight"])
    counts = mmocc.track(out="tracks.jsonl", detections="second.txt", tracker=path, fps=10)
    assert counts == {"second": FRAME_COUNT}


def test_training_starts_from_init_and_skips_hota_without_val_detections(caplog):
    np.savez("init.npz", **load_weights(), marker=np.ones(1))
    with caplog.at_level("INFO", "mmocc"):
        path = mmocc.train_tracker(".", "first.txt", work_dir="run", init="init.npz", steps=1)
    assert "marker" in load_weights(path) and "No HOTA is reported" in caplog.text


def test_existing_weights_need_overwrite_and_init_is_never_replaced():
    Path("tracker.npz").write_text("existing")
    with pytest.raises(mmocc.InputError, match="already exists"):
        mmocc.train_tracker(".", "first.txt", work_dir=".")
    with pytest.raises(mmocc.InputError, match="is an input"):
        mmocc.train_tracker(".", "first.txt", work_dir=".", init="tracker.npz", overwrite=True)
    assert Path("tracker.npz").read_text() == "existing"


@pytest.mark.parametrize("track_ids", [UNKNOWN, np.arange(2 * FRAME_COUNT)])
def test_labels_without_tracks_are_rejected(track_ids):
    video = create_video("first", track_ids=track_ids)
    write_coco_vid(Labels(("car",), (video,)), Path("train.json"))
    with pytest.raises(mmocc.InputError, match=r"train\.json: has no track ids"):
        mmocc.train_tracker(".", "first.txt")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (COMMAND[:-1], "needs --data DIR and --detections FILE"),
        ([*COMMAND, "second.txt"], "Run the detector on the training videos"),
        ([*COMMAND, "third.txt"], "has none of the labeled videos"),
        ([*COMMAND, "first.txt", "--steps", "0"], "--steps must be 1 or more"),
        ([*COMMAND, "first.txt", "--amp"], "--amp does not apply"),
        ([*COMMAND, "first.txt", "--init", "val.json"], "--init val.json"),
        ([*COMMAND, "first.txt", "--data", "missing"], "has no train.json"),
        (["train", "frame_tiny", "--detections", "first.txt"], "only to `mmocc train tracker`"),
    ],
)
def test_invalid_arguments_give_one_line(arguments, expected_message, capsys):
    write_mot_detections("third.txt", create_video("third"))
    assert main(arguments) == 1
    assert expected_message in capsys.readouterr().err
    assert not Path("work_dirs").exists()


def read_segments(video, path):
    labels = Labels(("car",), (video,))
    return collect_segments(labels, index_detections([path], [labels]), Path("train.json"))


def test_sparse_labels_give_evenly_spaced_segments():
    segments = read_segments(create_video("renamed", [0, 2, 4, 6, 11, 13, 15, 19]), "first.txt")
    assert [(len(x.detections), x.frame_rate) for x in segments] == [(4, 5.0), (3, 5.0)]
    sequence = segments[1].convert_to_sequence()
    np.testing.assert_allclose(sequence.detections[2].boxes, sequence.boxes[-2:], atol=1)


def test_detections_of_ignored_objects_are_not_false_positives():
    video = create_video("first")
    objects = replace(video.objects, ignored=video.objects.track_ids == 1)
    (segment,) = read_segments(replace(video, objects=objects), "first.txt")
    assert {len(rows) for rows in segment.convert_to_sequence().detections} == {1}


def test_unlabeled_classes_and_unprocessed_frames_are_dropped():
    rows = [{"bbox": [9, 9, 20, 20], "score": 0.9, "label": label} for label in ("car", "dog")]
    lines = (json.dumps({"video": "first", "frame": i, "detections": rows}) for i in range(5))
    Path("model.jsonl").write_text("\n".join(lines) + "\n")
    (segment,) = read_segments(create_video("first"), "model.jsonl")
    assert [len(rows) for rows in segment.detections] == [1] * 5
