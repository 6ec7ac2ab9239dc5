import json
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from mmocc.apis.check import check, load_training_labels
from mmocc.cli import main
from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Labels, Objects, Video
from mmocc.utils.errors import InputError


@pytest.fixture
def create_video(tmp_path):
    with VideoWriter(tmp_path / "clip.mp4") as writer:
        for _ in range(12):
            writer.write(np.zeros((24, 32, 3), np.uint8))

    def create_labeled_video(frames, **overrides):
        objects = Objects.from_columns([[4, 4, 20, 20]] * len(frames), frames=frames, track_ids=5)
        video = Video("clip", 32, 24, np.array(frames), objects, tmp_path / "clip.mp4")
        return replace(video, **overrides)

    return create_labeled_video


def write_labels(path, *videos, classes=("nut", "bolt")):
    write_coco_vid(Labels(classes, videos), path)
    return path


def test_report_counts_boxes_and_occlusion_lengths(tmp_path):
    visibility = [1, 0, 0, 0.5, 0, 0.1, 0, 0, np.nan]
    objects = Objects.from_columns(
        [[0, 0, 5, 5]] * 9,
        frames=[0, 10, 20, 30, 40, 60, 0, 10, 10],
        track_ids=[1] * 6 + [2, 2, -1],
        labels=[0] * 6 + [1] * 3,
        visibility=visibility,
    )
    video = Video("v", 9, 9, np.arange(0, 70, 10), objects)
    report = check(write_labels(tmp_path / "a.json", video, replace(video, name="w")))
    (counts,) = report.counts.values()
    assert counts.format_summary() == "2 videos, 14 frames, 18 boxes, 4 tracks"
    assert [counts.by_class["nut"][key] for key in ("visible", "partial", "hidden")] == [2, 2, 8]
    assert counts.by_class["bolt"]["unknown"] == 2
    assert counts.occlusions["hidden"].tolist() == [11, 1, 1, 11] * 2
    assert not report.problems and "no media file was found" in str(report)


def test_all_problems_are_reported_together(tmp_path, create_video, capsys):
    missing_video = create_video([0], name="absent", path=tmp_path / "absent.mp4")
    path = write_labels(tmp_path / "a.json", create_video([0, 1, 12], width=64), missing_video)
    content = json.loads(path.read_text())
    content["annotations"][0]["bbox"][2] = -1
    content["annotations"][1]["bbox"][0] = float("nan")
    path.write_text(json.dumps(content))
    assert main(["check", str(path), "--out", str(tmp_path / "sheet.png")]) == 1
    out, err = capsys.readouterr()
    for expected_text in ("negative", "NaN", "64x24", "track 5, frame 12", "absent.mp4 is missing"):
        assert expected_text in out
    assert "5 problems" in err


def test_control_characters_in_names_are_escaped(tmp_path, create_video, capsys):
    missing_video = create_video([0], name="a\x1b[2J\nb", path=tmp_path / "absent.mp4")
    path = write_labels(
        tmp_path / "a.json", create_video([0]), missing_video, classes=("\x1b[1m", "\x1b[2m")
    )
    assert main(["check", str(path), "--out", str(tmp_path / "sheet.png")]) == 1
    assert main(["check", "\x1b[4m"]) == 1
    text = "".join(capsys.readouterr())
    assert "\x1b" not in text and all(f"\\x1b[{code}" in text for code in ("2J", "1m", "2m", "4m"))


def test_contact_sheet_contains_boxes(tmp_path, create_video, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["check", str(write_labels(tmp_path / "a.json", create_video([0, 5])))]) == 0
    sheet = np.asarray(PIL.Image.open(tmp_path / "work_dirs/check/a.jpg"))
    # Two black frames, 16 times their size, with a box from x = 4 to x = 20 on each.
    assert np.flatnonzero(sheet[200, ::4].max(1) > 100).tolist() == [16, 80, 145, 209]


def test_val_labels_use_class_order_of_train(tmp_path, create_video):
    write_labels(tmp_path / "train.json", create_video([0, 1]))
    assert load_training_labels(tmp_path)[1] is None
    write_labels(tmp_path / "val.json", create_video([2, 3]), classes=("bolt", "nut", "unused"))
    train, val = load_training_labels(tmp_path)
    assert val.classes == train.classes and val.videos[0].objects.labels.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("frames", "file", "classes", "message"),
    [
        ([0, 4], "clip.mp4", ("nut",), "both train.json and val.json"),
        ([1, 3], "clip.mp4", ("nut",), "both train.json and val.json"),
        ([0, 4], "copy.mp4", ("nut",), "both train.json and val.json"),
        ([8], "clip.mp4", ("Nut",), "class 'Nut' is not among"),
        ([8, 12], "clip.mp4", ("nut",), "frame 12: .* only 12 frames"),
        ([8], "absent.mp4", ("nut",), "absent.mp4 is missing"),
        ([8], "train.json", ("nut",), "video clip: .*train.json"),
    ],
)
def test_invalid_val_labels_are_rejected(tmp_path, create_video, frames, file, classes, message):
    (tmp_path / "copy.mp4").write_bytes((tmp_path / "clip.mp4").read_bytes())
    write_labels(tmp_path / "train.json", create_video([0, 4]))
    write_labels(tmp_path / "val.json", create_video(frames, path=tmp_path / file), classes=classes)
    with pytest.raises(InputError, match=f"val.json: .*{message}"):
        load_training_labels(tmp_path)


def test_image_in_both_splits_is_rejected(tmp_path, create_video):
    PIL.Image.new("RGB", (32, 24)).save(tmp_path / "a.png")
    for split in ("train", "val"):
        write_labels(
            tmp_path / f"{split}.json",
            create_video([0], path=None, files=[str(tmp_path / "a.png")]),
        )
    with pytest.raises(InputError, match="both train.json and val.json"):
        load_training_labels(tmp_path)


def test_missing_or_empty_train_labels_are_rejected(tmp_path, create_video):
    with pytest.raises(InputError, match="contains no train.json"):
        load_training_labels(tmp_path)
    write_labels(tmp_path / "train.json", create_video([0], objects=Objects.from_columns()))
    with pytest.raises(InputError, match="no boxes"):
        load_training_labels(tmp_path)
