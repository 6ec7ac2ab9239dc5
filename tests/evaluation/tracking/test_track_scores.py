"""The tracking metrics against TrackEval, and the occlusion metrics against a reference loop."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mmocc.evaluation.tracking import (
    GroundTruthTracks,
    PredictedTracks,
    average_metrics,
    evaluate_classes,
    evaluate_sequence,
    sum_counts,
)
from mmocc.structures import UNKNOWN
from mmocc.structures.boxes import compute_iou
from mmocc.utils.errors import InputError

FRAME_COUNT = 40
BOX = np.array([[0.0, 0, 10, 10]])


def generate_sequence(seed):
    """Return a crowded sequence. Even seeds use a coarse grid, which makes many exact ties."""
    rng = np.random.default_rng(seed)
    track_count = rng.integers(1, 14)
    shape = (FRAME_COUNT, track_count)
    origins = rng.uniform(0, 12, (track_count, 2)) + rng.normal(0, 0.3, (*shape, 2)).cumsum(0)
    sizes = np.broadcast_to(rng.uniform(6, 10, (track_count, 2)), origins.shape)
    boxes = np.concatenate([origins, origins + sizes], -1)
    grid_size = 1 / 64 if seed % 2 else 2
    phases = rng.uniform(0, 7, track_count) + np.arange(FRAME_COUNT)[:, None] / 3
    visibility = np.clip(0.3 + np.sin(phases), 0, 1).round(1)
    visibility[rng.random(shape) < 0.03] = np.nan

    def sample_rows(probability):
        mask = (rng.random(shape) < probability) & (rng.random((FRAME_COUNT, 1)) < 0.9)
        return tuple(rng.permutation(np.argwhere(mask)).T)

    rows = sample_rows(0.95)
    roles = rng.choice(3, track_count, p=(0.7, 0.15, 0.15))[rows[1]]
    ground_truth = GroundTruthTracks(
        rows[0],
        rows[1] * 3,
        np.round(boxes[rows] / grid_size) * grid_size,
        visibility=visibility[rows],
        ignored=roles == 1,
        excluded=roles == 2,
        labels=rows[1] % 2,
    )
    columns = []
    for copy_index, probability in enumerate((0.8, 0.3)):
        rows = sample_rows(probability)
        fragments = (rng.random(shape) < 0.06).cumsum(0)[rows]
        track_ids = (fragments * track_count + rows[1]) * 2 + copy_index
        noisy_boxes = boxes[rows] + rng.normal(0, 0.5, (len(rows[0]), 4))
        noisy_boxes = np.round(noisy_boxes / grid_size) * grid_size
        columns.append((rows[0], track_ids, noisy_boxes, rows[1] % 2))
    return ground_truth, PredictedTracks(*map(np.concatenate, zip(*columns, strict=True)))


def write_mot_file(path, table, flags, classes):
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = table.boxes[:, 2:] - table.boxes[:, :2]
    columns = [table.frames + 1, table.track_ids, table.boxes[:, :2], sizes, flags, classes]
    np.savetxt(path, np.column_stack(columns), fmt="%.12g", delimiter=",")


def run_trackeval(directory, ground_truth, predictions):
    """Return TrackEval's HOTA, CLEAR and Identity results, computed from MOTChallenge files."""
    trackeval = pytest.importorskip("trackeval")
    # Excluded rows alternate between vehicles and pedestrians with flag 0.
    is_vehicle = ground_truth.excluded & (ground_truth.track_ids % 2 == 0)
    classes = np.select([ground_truth.ignored, is_vehicle], [7, 3], 1)
    flags = ~ground_truth.excluded | is_vehicle
    write_mot_file(directory / "labels/walk/gt/gt.txt", ground_truth, flags, classes)
    ones = np.ones(len(predictions))
    write_mot_file(directory / "outputs/tracker/data/walk.txt", predictions, ones, ones)
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(directory / "labels"),
            "TRACKERS_FOLDER": str(directory / "outputs"),
            "SEQ_INFO": {"walk": FRAME_COUNT},
            "SKIP_SPLIT_FOL": True,
            "PRINT_CONFIG": False,
        }
    )
    raw_data = dataset.get_raw_seq_data("tracker", "walk")
    data = dataset.get_preprocessed_seq_data(raw_data, "pedestrian")
    return [metric.eval_sequence(data) for metric in create_trackeval_metrics()]


def create_trackeval_metrics():
    metrics = pytest.importorskip("trackeval").metrics
    config = {"PRINT_CONFIG": False}
    return [metrics.HOTA(), metrics.CLEAR(dict(config)), metrics.Identity(dict(config))]


def combine_trackeval_results(method_name, results):
    return [
        getattr(metric, method_name)({key: result[index] for key, result in enumerate(results)})
        for index, metric in enumerate(create_trackeval_metrics())
    ]


def assert_equal_to_trackeval(metrics, result):
    hota, clear, identity = result
    assert metrics.hota == pytest.approx(hota["HOTA"].mean(), abs=1e-12)
    assert metrics.detection_accuracy == pytest.approx(hota["DetA"].mean(), abs=1e-12)
    assert metrics.association_accuracy == pytest.approx(hota["AssA"].mean(), abs=1e-12)
    assert metrics.idf1 == pytest.approx(identity["IDF1"], abs=1e-12)
    assert metrics.mota == pytest.approx(clear["MOTA"], abs=1e-12)
    assert metrics.id_switch_count == clear["IDSW"]


def count_occlusions_by_loop(ground_truth, predictions):
    reference_ids, hidden_lengths, recalled, retained = {}, {}, [], []
    for frame in range(FRAME_COUNT):
        truth = ground_truth.select_rows(ground_truth.frames == frame)
        output = predictions.select_rows(predictions.frames == frame)
        ious = compute_iou(truth.boxes, output.boxes)
        ious[ious < 0.5] = 0
        pairs = zip(*linear_sum_assignment(-ious), strict=True)
        matched_ids = {row: output.track_ids[column] for row, column in pairs if ious[row, column]}
        for row, track_id in enumerate(truth.track_ids):
            if truth.visibility[row] <= 0.1 and track_id in reference_ids:
                hidden_lengths[track_id] += 1
                recalled.append(ious[row, output.track_ids == reference_ids[track_id]].any())
            elif truth.visibility[row] >= 0.5 and row in matched_ids:
                if hidden_lengths.get(track_id, 0) >= 5:
                    retained.append(matched_ids[row] == reference_ids[track_id])
                reference_ids[track_id], hidden_lengths[track_id] = matched_ids[row], 0
    return len(recalled), sum(recalled), len(retained), sum(retained)


@pytest.mark.parametrize("seed", range(30))
def test_sequence_metrics_equal_trackeval(seed, tmp_path):
    sequence = generate_sequence(seed)
    metrics = evaluate_sequence(*sequence).compute_metrics()
    assert_equal_to_trackeval(metrics, run_trackeval(tmp_path, *sequence))


def test_combined_sequences_equal_trackeval(tmp_path):
    sequences = [generate_sequence(seed) for seed in range(4)]
    no_rows = np.zeros(0, np.int64)
    sequences[0] = (sequences[0][0].select_rows(no_rows), sequences[0][1])
    sequences[1] = (sequences[1][0], sequences[1][1].select_rows(no_rows))
    results = [run_trackeval(tmp_path, *sequence) for sequence in sequences]
    counts = [evaluate_sequence(*sequence) for sequence in sequences]
    for each, result in zip(counts, results, strict=True):
        assert_equal_to_trackeval(each.compute_metrics(), result)
    expected = combine_trackeval_results("combine_sequences", results)
    assert_equal_to_trackeval(sum_counts(counts).compute_metrics(), expected)


def test_combined_classes_equal_trackeval(tmp_path):
    sequence = generate_sequence(0)
    results = [
        run_trackeval(tmp_path, *(table.select_rows(table.labels == label) for table in sequence))
        for label in (0, 1)
    ]
    counts = evaluate_classes(*sequence).values()
    expected = combine_trackeval_results("combine_classes_det_averaged", results)
    assert_equal_to_trackeval(sum_counts(counts).compute_metrics(), expected)
    expected = combine_trackeval_results("combine_classes_class_averaged", results)
    metrics = average_metrics([each.compute_metrics() for each in counts])
    assert_equal_to_trackeval(metrics, expected)


@pytest.mark.parametrize("seed", range(20))
def test_occlusion_counts_equal_reference_loop(seed):
    ground_truth, predictions = generate_sequence(seed)
    ground_truth = replace(ground_truth, ignored=None, excluded=None)
    counts = evaluate_sequence(ground_truth, predictions)
    assert counts.hidden_count > 0
    assert (
        counts.hidden_count,
        counts.hidden_match_count,
        counts.occlusion_count,
        counts.retained_count,
    ) == count_occlusions_by_loop(ground_truth, predictions)


def test_occluder_box_does_not_earn_hidden_recall():
    frames, boxes = np.arange(7), BOX.repeat(7, 0)
    visibility = np.array([1.0, 0, 0, 0, 0, 0, 1])
    ground_truth = GroundTruthTracks(frames, np.zeros(7, int), boxes, visibility)
    predictions = PredictedTracks(frames, np.array([1, 2, 2, 2, 2, 1, 1]), boxes)
    metrics = evaluate_sequence(ground_truth, predictions).compute_metrics()
    assert (metrics.hidden_recall, metrics.id_retention) == (0.2, 1)


def test_occlusion_metrics_are_none_without_visibility():
    ground_truth, predictions = generate_sequence(0)
    counts = evaluate_sequence(replace(ground_truth, visibility=None), predictions)
    metrics = average_metrics([counts.compute_metrics()])
    assert (metrics.hidden_recall, metrics.id_retention) == (None, None)


def test_rows_without_track_id_are_not_scored():
    frames, boxes = np.arange(3), BOX.repeat(3, 0)
    ground_truth = GroundTruthTracks(frames, np.array([0, UNKNOWN, 0]), boxes)
    predictions = PredictedTracks(frames, np.array([4, 4, UNKNOWN]), boxes)
    counts = evaluate_sequence(ground_truth, predictions)
    assert (counts.truth_count, counts.prediction_count, counts.clear_match_count) == (2, 1, 1)


def test_distractor_with_unknown_label_applies_to_every_class():
    zero = np.zeros(1, int)
    ground_truth = GroundTruthTracks(zero, zero, BOX, ignored=zero == 0, labels=zero + UNKNOWN)
    counts = evaluate_classes(ground_truth, PredictedTracks(zero, zero, BOX, zero + 3))
    assert {label: each.prediction_count for label, each in counts.items()} == {3: 0}


def test_invalid_tables_raise_input_error():
    frames, boxes = np.full(2, 5), BOX.repeat(2, 0)
    ground_truth = GroundTruthTracks(frames, np.arange(2), boxes)
    with pytest.raises(InputError, match="track id 7 occurs more than once in frame 5"):
        evaluate_sequence(ground_truth, PredictedTracks(frames, np.full(2, 7), boxes))
    with pytest.raises(InputError, match=r"boxes has shape \(1, 4\); expected \(2, 4\)"):
        PredictedTracks(frames, frames, BOX)
    with pytest.raises(InputError, match="NaN"):
        PredictedTracks(frames, frames, boxes * np.nan)
    with pytest.raises(InputError, match="labels"):
        evaluate_classes(ground_truth, PredictedTracks(frames, np.arange(2), boxes))


def test_memory_is_independent_of_track_count_squared_and_of_frame_numbers():
    track_ids, boxes = np.arange(3000), BOX.repeat(3000, 0)
    frames = track_ids * 1_000_000
    tables = GroundTruthTracks(frames, track_ids, boxes), PredictedTracks(frames, track_ids, boxes)
    evaluate_sequence(*generate_sequence(0))  # Imports SciPy outside the measurement.
    tracemalloc.start()
    metrics = evaluate_sequence(*tables).compute_metrics()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (metrics.hota, metrics.idf1, metrics.mota) == (1, 1, 1)
    assert peak_bytes < 3000 * 3000
