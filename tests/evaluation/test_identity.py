from dataclasses import replace

import numpy as np
import pytest

from mmocc.evaluation import score
from mmocc.evaluation.identity import TRACKING_METRIC_FIELDS
from mmocc.evaluation.tracking import (
    GroundTruthTracks,
    PredictedTracks,
    evaluate_classes,
    sum_counts,
)


@pytest.mark.parametrize("batch_row_count", [1, 7, 10_000])
@pytest.mark.parametrize("seed", range(10))
def test_metrics_pool_each_class_of_each_video(random_scene, monkeypatch, seed, batch_row_count):
    monkeypatch.setattr("mmocc.evaluation.tracking_metrics._BATCH_ROW_COUNT", batch_row_count)
    labels, results = random_scene(seed, crowds=False, videos=3)
    counts = []
    for video, detected_video in zip(labels.videos, results.videos, strict=True):
        objects, detections = video.objects, detected_video.detections
        ground_truth = GroundTruthTracks(
            objects.frames,
            objects.track_ids,
            objects.boxes,
            objects.visibility,
            labels=objects.labels,
        )
        predictions = PredictedTracks(
            detected_video.frames, detections.track_ids, detections.boxes, detections.labels
        ).select_rows(np.isin(detected_video.frames, video.frame_ids))
        counts += evaluate_classes(ground_truth, predictions).values()
    expected, identity = sum_counts(counts).compute_metrics(), score(labels, results)["identity"]
    for key, field_name in TRACKING_METRIC_FIELDS.items():
        assert identity[key] == pytest.approx(getattr(expected, field_name), abs=1e-12), key


@pytest.mark.parametrize(
    "visibility, ids, occlusions, same_id",
    [
        ([1, 0, 1], [4, None, 4], 1, 1),
        ([1, 0, 1], [4, 4, 5], 1, 0),
        ([1, 0, 1], [4, 4, None], 1, 0),  # never detected again
        ([1, 1, 0, 1, 1], [4, None, None, None, 4], 1, 1),  # missed before and after the occlusion
        ([1, 1, 0, 1, 1], [3, 4, None, 4, 5], 1, 1),  # Switches while visible are ignored.
        ([1, 0, 0.5, 0, 1], [4, 5, 6, 7, 4], 1, 1),  # A partial frame does not end an occlusion.
        ([1, None, 1, 0, 1], [4, None, 4, None, 5], 2, 0.5),  # a gap in the track
        ([1, 0, 1, 0, 1], [4, None, None, None, 4], 2, 0),
        ([0, 1, 0.5, 1, 0], [4, 4, 4, 5, 5], 0, None),
        ([1, 0, 1], [-1, -1, -1], 1, None),  # a detector with no ids
    ],
)
def test_same_id_compares_ids_across_occlusions(
    create_single_track, visibility, ids, occlusions, same_id
):
    labels, results = (
        replace(data, videos=(*data.videos, replace(data.videos[0], name="other")))
        for data in create_single_track(visibility, ids)
    )
    identity = score(labels, results)["identity"]
    assert (identity["occlusions"], identity["same_id"]) == (2 * occlusions, same_id)


def replace_columns(labels, **columns):
    video = labels.videos[0]
    objects = replace(video.objects, **{name: np.array(values) for name, values in columns.items()})
    return replace(labels, videos=(replace(video, objects=objects),))


def test_occluded_flag_counts_as_occlusion(create_single_track):
    labels, results = create_single_track([np.nan] * 3)
    identity = score(replace_columns(labels, occluded=[0, 1, 0]), results)["identity"]
    assert (identity["IDF1"], identity["same_id"], identity["occlusions"]) == (1, 1, 1)
    assert identity["hidden_recall"] is identity["id_retention"] is None


def test_idf1_excludes_matches_to_ignored_regions_and_untracked_boxes(create_single_track):
    labels, results = create_single_track([1] * 4, [0, 0, 1, 2])
    labels = replace_columns(labels, ignored=[False, False, True, False], track_ids=[0, 0, 0, -1])
    assert score(labels, results)["identity"]["IDF1"] == 1


def test_duplicate_id_in_one_frame_is_one_true_positive(create_single_track):
    labels, results = create_single_track([1])
    video, duplicate_rows = results.videos[0], np.array([0, 0])
    video = replace(
        video, frames=video.frames[duplicate_rows], detections=video.detections[duplicate_rows]
    )
    assert score(labels, replace(results, videos=(video,)))["identity"]["IDF1"] == 2 / 3


def replace_detections(results, **columns):
    video = results.videos[0]
    arrays = {name: np.array(values) for name, values in columns.items()}
    return replace(
        results, videos=(replace(video, detections=replace(video.detections, **arrays)),)
    )


@pytest.mark.parametrize(
    "track_ids, min_score, mota", [([0, 0, 0, 0], None, 1), ([0, 0, 0, -1], 0.3, 0.5)]
)
def test_low_scores_are_excluded_only_if_a_detection_has_no_id(
    create_single_track, track_ids, min_score, mota
):
    labels, results = create_single_track([1] * 4, track_ids)
    identity = score(labels, replace_detections(results, scores=[0.9, 0.9, 0.1, 0.1]))["identity"]
    assert (identity["min_score"], identity["MOTA"]) == (min_score, mota)


@pytest.mark.parametrize("retained_id, retention", [(4, 1), (5, 0)])
def test_occlusion_metrics_use_the_reference_id(create_single_track, retained_id, retention):
    scene = create_single_track([1, 0, 0, 0, 0, 0, 1], [4, 4, 4, 5, None, None, retained_id])
    identity = score(*scene)["identity"]
    assert (identity["hidden_recall"], identity["id_retention"]) == (0.4, retention)


def test_ignored_region_removes_only_unmatched_detections_inside_it(create_single_track):
    labels, results = create_single_track([1] * 3)
    video = labels.videos[0]
    objects = replace(video.objects[np.array([0, 0, 1, 2])], ignored=np.array([0, 1, 1, 1], bool))
    objects.boxes[1:] = [[0, 0, 64, 64], [0, 0, 64, 64], [20, 0, 64, 64]]
    identity = score(replace(labels, videos=(replace(video, objects=objects),)), results)[
        "identity"
    ]
    assert identity["IDF1"] == 2 / 3  # Frame 0 matches, 1 is removed, and 2 is a false positive.


def test_input_without_ids_skips_the_tracking_metrics(create_single_track, monkeypatch):
    monkeypatch.delattr("mmocc.evaluation.identity.compute_tracking_metrics")
    labels, results = create_single_track([1, 1])
    for identity in (
        score(replace_columns(labels, track_ids=[-1, -1]), results)["identity"],
        score(labels, replace_detections(results, track_ids=[-1, -1]))["identity"],
    ):
        assert {identity[key] for key in TRACKING_METRIC_FIELDS} == {None}
