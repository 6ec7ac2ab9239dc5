"""`mmocc.evaluate` against TrackEval, and on each format of detections."""

import json
from pathlib import Path

import numpy as np
import pytest

import mmocc

FRAME_COUNT = 30
WALK_ROWS = [f"{frame},1,{10 + frame},30,20,40" for frame in (1, 2, 3)]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_text(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_rows(path, *columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(columns), fmt="%.10g", delimiter=",")


def write_sequence(name, rng, *, grid_size, has_unscored_rows):
    """Write crowded ground truth and results in random row order. A coarse grid causes ties."""
    track_count = 16
    shape = (FRAME_COUNT, track_count)
    origins = rng.uniform(0, 14, (track_count, 2)) + rng.normal(0, 0.3, (*shape, 2)).cumsum(0)
    sizes = np.broadcast_to(rng.uniform(6, 10, (track_count, 2)), origins.shape)
    boxes = np.concatenate([origins, sizes], -1)
    classes, flags = np.ones((2, track_count))
    if has_unscored_rows:
        classes[7:] = [1, 6, 13, *rng.choice([2, 7, 8, 12], 3), *rng.integers(2, 14, 3)]
        flags[7:] = [0, *rng.integers(0, 2, 8)]

    def sample_rows(probability):
        mask = (rng.random(shape) < probability) & (rng.random((FRAME_COUNT, 1)) < 0.9)
        return rng.permutation(np.argwhere(mask)).T

    def quantize_boxes(values):
        return np.round(values / grid_size) * grid_size

    frames, tracks = sample_rows(0.95)
    visibility = np.clip(0.3 + np.sin(tracks + frames / 3), 0, 1).round(2)
    columns = quantize_boxes(boxes[frames, tracks]), flags[tracks], classes[tracks], visibility
    write_rows(f"labels/{name}/gt/gt.txt", frames + 1, tracks + 1, *columns)
    write_text(f"labels/{name}/seqinfo.ini", f"[Sequence]\nseqLength={FRAME_COUNT}\n")
    frames, tracks = sample_rows(0.8)
    track_ids = (rng.random(shape) < 0.06).cumsum(0)[frames, tracks] * track_count + tracks
    noisy_boxes = quantize_boxes(boxes[frames, tracks] + rng.normal(0, 0.5, (len(frames), 4)))
    columns = noisy_boxes, rng.random(len(frames)), np.full((len(frames), 3), -1)
    write_rows(f"results/tracker/data/{name}.txt", frames + 1, track_ids, *columns)


def run_trackeval(benchmark, names):
    trackeval = pytest.importorskip("trackeval")
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": "labels",
            "TRACKERS_FOLDER": "results",
            "BENCHMARK": benchmark,
            "SEQ_INFO": dict.fromkeys(names, FRAME_COUNT),
            "SKIP_SPLIT_FOL": True,
            "PRINT_CONFIG": False,
        }
    )
    sequences = [
        dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("tracker", name), "pedestrian")
        for name in names
    ]
    result = {}
    for metric_name in "HOTA", "CLEAR", "Identity":
        metric = getattr(trackeval.metrics, metric_name)({"PRINT_CONFIG": False})
        result |= metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, sequences))))
    expected = {key: np.mean(result[key]) for key in ("HOTA", "DetA", "AssA", "MOTA", "IDF1")}
    return expected | {"ID_switches": result["IDSW"]}


def assert_equal_to_trackeval(metrics, expected):
    assert {key: metrics["identity"][key] for key in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("grid_size", [1 / 64, 2])
@pytest.mark.parametrize("seed", range(12))
def test_tracking_metrics_equal_trackeval_before_and_after_convert(seed, grid_size):
    rng, benchmark = np.random.default_rng(seed), ("MOT17", "MOT20")[seed % 2]
    names = [f"{benchmark}-0{index}" for index in range(1 + seed % 3)]
    for name in names:
        write_sequence(name, rng, grid_size=grid_size, has_unscored_rows=seed < 9)
    metrics = mmocc.evaluate("labels", "results/tracker/data")
    assert_equal_to_trackeval(metrics, run_trackeval(benchmark, names))
    assert metrics["identity"]["hidden_recall"] > 0
    mmocc.convert("labels", "labels.json")
    assert mmocc.evaluate("labels.json", "results/tracker/data") == metrics


def test_frame_range_of_merged_labels_equals_trackeval():
    write_sequence("walk", np.random.default_rng(0), grid_size=2, has_unscored_rows=True)
    write_text("other/gt/gt.txt", "25,1,0,0,5,5,1,1,1\n")
    write_text("other/gt/labels.txt", "car\n")  # Moves `person` to class index 1.
    mmocc.convert(["other", "labels/walk"], "labels.json", frames=(0, 20))
    metrics = mmocc.evaluate("labels.json", "results/tracker/data/walk.txt")
    for path in "labels/walk/gt/gt.txt", "results/tracker/data/walk.txt":
        rows = np.loadtxt(path, delimiter=",")
        write_rows(path, rows[rows[:, 0] <= 20])
    assert_equal_to_trackeval(metrics, run_trackeval("MOT17", ["walk"]))


def test_invalid_unscored_box_names_its_image():
    write_text("walk/gt/gt.txt", "1,1,0,0,5,5,1,1,1\n1,2,0,0,5,5,0,3,1\n")
    mmocc.convert("walk", "labels.json")
    content = json.loads(Path("labels.json").read_text())
    assert content["images"][0]["unscored_boxes"] == [[[0, 0, 5, 5], 1, False, 1]]
    content["images"][0]["unscored_boxes"][0][1] = 9
    write_text("labels.json", json.dumps(content))
    with pytest.raises(mmocc.InputError, match="image 1: an entry of unscored_boxes"):
        mmocc.evaluate("labels.json", "walk")


def write_walk(path, suffix=",0.9,-1,-1,-1", row_count=3):
    write_text(path, "".join(f"{row}{suffix}\n" for row in WALK_ROWS[:row_count]))


def get_summary(metrics):
    return metrics["AP50"]["all"], metrics["identity"]["IDF1"], metrics["frames_lacking"]


@pytest.mark.parametrize("suffix", ["", ",0.9,-1,-1,-1", ",-1,-1,-1,-1", ",0,-1,-1,-1"])
def test_mot_results_take_the_single_video_and_class_of_the_labels(suffix):
    write_walk("walk/gt/gt.txt", ",1,1,1")
    write_text("walk/gt/labels.txt", "car\n")
    write_walk("tracks.txt", suffix)
    assert get_summary(mmocc.evaluate("walk", "tracks.txt")) == (1, 1, 0)


def test_class_names_of_mot_results_are_kept():
    write_walk("walk/gt/gt.txt", ",1,1,1")
    write_walk("out/tracks.txt")
    write_text("out/labels.txt", "car\n")
    with pytest.raises(mmocc.InputError, match="no class in common"):
        mmocc.evaluate("walk", "out/tracks.txt")


@pytest.mark.parametrize("row_count, idf1", [(0, 0), (1, 0.5)])
def test_frames_after_the_last_row_are_empty(row_count, idf1):
    write_walk("walk/gt/gt.txt", ",1,1,1")
    write_walk("tracks.txt", row_count=row_count)
    assert get_summary(mmocc.evaluate("walk", "tracks.txt"))[1:] == (idf1, 0)


def test_mot_results_match_several_labeled_videos_by_name():
    for name in "walk", "run":
        write_walk(f"labels/{name}/gt/gt.txt", ",1,1,1")
    write_walk("tracks.txt", row_count=2)
    with pytest.raises(mmocc.InputError, match="video 'tracks' is not in the labels"):
        mmocc.evaluate("labels", "tracks.txt")
    metrics = mmocc.evaluate("labels", "tracks.txt", rename={"tracks": "run"})
    assert get_summary(metrics)[1:] == (0.5, 3)


@pytest.mark.parametrize(
    "format, path",
    [
        ("jsonl", "out.jsonl"),
        ("coco-vid", "out.json"),
        ("tao", "out.json"),
        ("coco-results", "out.json"),
        ("mot", "out"),
        ("mot", "out.zip"),
        ("kitti", "out.txt"),
        ("otb", "out.txt"),
        ("cvat", "out.xml"),
    ],
)
def test_converted_detections_give_the_same_metrics(format, path):
    write_walk("walk/gt/gt.txt", ",1,1,1")
    write_text("walk/seqinfo.ini", "[Sequence]\nimWidth=64\nimHeight=96\n")
    write_walk("walk.txt")
    mmocc.convert("walk.txt", path, to_format=format, labels=None if "coco" in format else "walk")
    assert get_summary(mmocc.evaluate("walk", path)) == (1, 1, 0)


def test_coco_results_without_names_use_the_ids_of_coco_labels():
    write_walk("walk/gt/gt.txt", ",1,1,1")
    mmocc.convert("walk", "labels.json")
    record = {"image_id": 1, "category_id": 1, "bbox": [11, 30, 20, 40], "score": 1, "track_id": 2}
    write_text("results.json", json.dumps([record]))
    assert get_summary(mmocc.evaluate("labels.json", "results.json"))[1:] == (0.5, 0)
    with pytest.raises(mmocc.InputError, match="labels must be the COCO file"):
        mmocc.evaluate("walk", "results.json")
