"""Files that mmocc 0.2.0 (commit 7ba24b3) wrote still open and give the same results.

The tests use the public API only. Never regenerate a fixture to make one pass: see
fixtures/README.md.
"""

import json
import lzma
import math
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import PIL.Image
import pytest

import mmocc
from mmocc.utils.migrations import RENAMES

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
scene = SimpleNamespace(**runpy.run_path(str(FIXTURE_DIRECTORY / "scene.py")))

# Box coordinates in pixels; scores and visibility.
FLOAT_TOLERANCE = {"box_tolerance": 0.02, "score_tolerance": 0.002}
# Integer kernels differ between CPUs, and a resumed step samples new augmentations.
APPROXIMATE_TOLERANCE = {"box_tolerance": 1.5, "score_tolerance": 0.1}
CONFIDENT_SCORE = 0.7


@pytest.fixture(autouse=True)
def extract_fixtures(tmp_path, monkeypatch):
    """Run each test in a decompressed copy of the fixtures, beside the generated frames."""
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("*.xz"):
        path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
    scene.write_videos(tmp_path)
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text())


def read_rows(path):
    """Flatten a detections file to one dict for each detection."""
    frames = map(json.loads, Path(path).read_text().splitlines())
    return [
        {"video": frame["video"], "frame": frame["frame"], **row}
        for frame in frames
        for row in frame["detections"]
    ]


def assert_rows_match(actual_rows, expected_rows, *, box_tolerance, score_tolerance):
    """Assert that each expected row has a counterpart. Actual rows may have additional keys."""
    assert expected_rows
    for expected in expected_rows:
        actual = min(
            (
                row
                for row in actual_rows
                if all(row[key] == expected[key] for key in ("video", "frame", "label"))
            ),
            key=lambda row: math.dist(
                [*row["bbox"], row["score"]], [*expected["bbox"], expected["score"]]
            ),
        )
        assert actual["bbox"] == pytest.approx(expected["bbox"], abs=box_tolerance), expected
        for key in ("score", "visibility"):
            assert actual.get(key) == pytest.approx(expected.get(key), abs=score_tolerance)
        assert actual.get("track") == expected.get("track"), expected


def assert_confident_rows_match(actual_path, expected_path):
    """Compare the two real objects' tracks; false positives near a threshold may differ."""
    expected_rows = [
        row
        for row in read_rows(expected_path)
        if row["score"] >= CONFIDENT_SCORE and row["track"] in (0, 1)
    ]
    assert len(expected_rows) >= scene.FRAME_COUNT
    assert_rows_match(read_rows(actual_path), expected_rows, **APPROXIMATE_TOLERANCE)


def flatten_tree(tree, prefix=""):
    """Map the dotted path of each leaf of a JSON value to that leaf."""
    if not isinstance(tree, dict | list):
        return {prefix: tree}
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {
        path: leaf
        for key, child in children
        for path, leaf in flatten_tree(child, f"{prefix}.{key}").items()
    }


def assert_contains_tree(actual, expected):
    """Later versions may add keys, but keep the released keys and their values."""
    actual_leaves, expected_leaves = flatten_tree(actual), flatten_tree(expected)
    assert {path: actual_leaves[path] for path in expected_leaves} == pytest.approx(expected_leaves)


@pytest.mark.parametrize(
    ("model_name", "runtime"),
    [
        ("permanence.pth", None),
        ("kalman.pth", None),
        ("temporal.pth", None),
        ("permanence.onnx", "onnxruntime"),
        ("permanence.onnx", "openvino"),
        ("kalman.onnx", "onnxruntime"),
    ],
)
def test_model_reproduces_released_detections(model_name, runtime):
    model = mmocc.load(model_name, "cpu", runtime=runtime)
    assert model.classes == ("nut", "bolt")
    mmocc.detect(model, "labels.json", out="actual.jsonl")
    actual_rows = read_rows("actual.jsonl")
    expected_rows = read_rows(f"expected/{model_name}.jsonl")
    assert len(actual_rows) == len(expected_rows)
    assert_rows_match(actual_rows, expected_rows, **FLOAT_TOLERANCE)


@pytest.mark.parametrize("model_name", ["permanence.pth", "kalman.pth"])
def test_released_detections_include_hidden_tracks(model_name):
    rows = read_rows(f"expected/{model_name}.jsonl")
    assert any("track" in row and row.get("visibility", 1) <= 0.1 for row in rows)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_int8_export_reproduces_released_detections(runtime):
    initializers = onnx.load("permanence_int8.onnx").graph.initializer
    int8_ranks = {len(each.dims) for each in initializers if each.data_type == each.INT8}
    assert {2, 4} <= int8_ranks  # A linear layer and a convolution are quantized.
    mmocc.detect("permanence_int8.onnx", "labels.json", out="actual.jsonl", runtime=runtime)
    assert_confident_rows_match("actual.jsonl", "expected/permanence_int8.onnx.jsonl")


def test_unfinished_run_resumes_from_its_last_step(caplog):
    Path("run").mkdir()
    shutil.move("last.pth", "run")
    with pytest.raises(mmocc.InputError, match="setting caution was renamed to occluded_logit"):
        mmocc.train("permanence_config.py", ".", work_dir="run", resume=True)
    config = Path("permanence_config.py")  # Apply the upgrade step of CHANGELOG.md.
    for old_name, new_name in RENAMES["ObjectMemory"].items():
        config.write_text(config.read_text().replace(f"{old_name}=", f"{new_name}="))
    with caplog.at_level("INFO", "mmocc"):
        model_path = mmocc.train("permanence_config.py", ".", work_dir="run", resume=True)
    assert "Stage 2 of 2" in caplog.text and "Stage 1 of 2" not in caplog.text
    mmocc.detect(model_path, "labels.json", out="actual.jsonl", device="cpu")
    assert_confident_rows_match("actual.jsonl", "expected/permanence.pth.jsonl")


def test_partial_model_reproduces_released_detection_and_mask():
    image, _ = scene.generate_still(scene.TEST_SEED, has_object=True, is_occluded=True)
    result = mmocc.partial_load("partial.npz").detect(image, top=1)
    for name, expected in read_json("expected/partial.json").items():
        np.testing.assert_allclose(getattr(result.detections, name), expected, atol=0.01)
    (mask,) = result.masks()
    with PIL.Image.open("expected/partial_mask.png") as expected_mask:
        assert (mask == np.asarray(expected_mask)).mean() > 0.995


def test_labels_and_detections_reproduce_released_metrics():
    metrics = mmocc.evaluate("labels.json", "detections.jsonl")
    assert_contains_tree(metrics, read_json("expected/metrics.json"))


def test_labels_round_trip_through_convert():
    mmocc.convert("labels.json", "actual.json")
    assert_contains_tree(read_json("actual.json"), read_json("labels.json"))


def test_detections_convert_to_released_mot_rows():
    mmocc.convert("detections.jsonl", "mot/actual.txt", labels="labels.json")
    actual, expected = (
        np.loadtxt(path, delimiter=",", usecols=range(7))  # Frame, track id, box and score.
        for path in ("mot/actual.txt", "expected/detections.txt")
    )
    np.testing.assert_allclose(actual[actual[:, 1] > 0], expected[expected[:, 1] > 0])
