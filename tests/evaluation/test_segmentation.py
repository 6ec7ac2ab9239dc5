import json

import numpy as np
import PIL.Image
import pytest

import mmocc
from mmocc.cli import main
from mmocc.evaluation.cyclic_shift import write_shifted_dataset
from mmocc.io.annotations.formats import read_labels
from mmocc.io.masks import get_mask_name, read_binary_mask


def write_mask(path, *boxes, size=(64, 96)):
    pixels = np.zeros(size, np.uint8)
    for x1, y1, x2, y2, value in boxes:
        pixels[y1:y2, x1:x2] = value
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(path)


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """A box of 4x4 cells. The top left 2x2 are background, and the bottom row is occluded."""
    monkeypatch.chdir(tmp_path)
    write_mask(tmp_path / "test/cup/a.jpg")
    write_mask(tmp_path / "test/cup/a.occ.png", (0, 40, 96, 64, 255))
    (tmp_path / "test/cup/a.bbox").write_text("32 32 32 32")
    write_mask(tmp_path / "train/cup/x_mask.png", (10, 0, 74, 64, 255), (10, 0, 42, 32, 0))
    # The second detection is the true positive. Its mask omits one visible cell, and includes
    # two occluded cells and one background cell.
    visible_regions = (32, 16, 48, 40, 255), (16, 24, 24, 40, 255), (16, 40, 32, 48, 255)
    write_mask(tmp_path / "masks/b.1.png", (16, 16, 48, 48, 128), *visible_regions)
    boxes = [60, 0, 90, 30], [17, 16, 48, 47]
    detections = [{"bbox": box, "score": 0.5, "label": "cup"} for box in boxes]
    (tmp_path / "d.jsonl").write_text(
        json.dumps({"video": "b", "frame": 0, "detections": detections})
    )
    return tmp_path


def evaluate_segmentation(**options):
    return mmocc.evaluate("test", "d.jsonl", rename={"b": "a"}, **options)["segmentation"]


def test_errors_count_cells_of_true_positives(data_directory, capsys):
    expected = {"error": 4 / 16, "error_on_object": 3 / 12, "detections": 1}
    assert evaluate_segmentation(masks="masks", outlines="train") == {
        **expected,
        "by_class": {"cup": expected},
    }
    command = "evaluate test d.jsonl --map b=a --masks masks --outlines train/cup"
    assert main(command.split()) == 0
    assert "segmentation error" in capsys.readouterr().out


def test_image_object_mask_overrides_class_mask(data_directory):
    write_mask(data_directory / "test/cup/a_mask.png", (16, 16, 48, 48, 1))
    assert evaluate_segmentation(masks="masks", outlines="train")["error"] == 6 / 16


def test_error_is_none_without_true_positives(data_directory):
    (data_directory / "test/cup/a.bbox").write_text("16 16 8 8")
    assert evaluate_segmentation(masks="masks")["error"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"masks": "masks"}, "`outlines`"),
        ({"masks": "masks", "outlines": "masks"}, "has no cup/NAME_mask.png"),
        ({"masks": "train", "outlines": "train"}, "b.1.png"),
        ({"masks": ["masks", "masks"]}, "once for each"),
        ({"outlines": "train"}, "`masks`"),
    ],
)
def test_error_names_missing_input(data_directory, options, message):
    with pytest.raises(mmocc.InputError, match=message):
        evaluate_segmentation(**options)


def test_occluder_mask_shifts_with_its_image(data_directory):
    (still,) = write_shifted_dataset(read_labels("test"), "shifted").videos
    x1, y1, x2, y2 = still.objects.boxes[0].astype(int)
    rows = read_binary_mask(data_directory / "shifted/00000.occ.png")[y1:y2, x1:x2].all(axis=1)
    assert y1 != 16 and rows.tolist() == [False] * 24 + [True] * 8


def test_mask_names_are_unique_and_have_no_separator():
    frames = ("a/b", 0), ("a%2Fb", 0), ("a_b", 0), ("a", 1), ("a@1", 0), ("../é", 0)
    names = {get_mask_name(*frame, 0) for frame in frames}
    assert len(names) == len(frames) and not any("/" in name for name in names)
