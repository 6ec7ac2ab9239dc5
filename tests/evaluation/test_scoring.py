import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmocc.evaluation import format_table, grouping, score
from mmocc.evaluation.ground_truth import GroundTruth, bin_durations
from mmocc.structures import DetectedVideo, Detections, Labels, Objects, Results, Video
from mmocc.utils.errors import InputError


def compute_pycocotools_precision(labels, results, in_bin):
    """Return (thresholds, recalls, classes). Boxes outside the bin get an out-of-range area."""
    frames = [(video.name, frame) for video in labels.videos for frame in video.frame_ids]
    image_ids = {key: image_id for image_id, key in enumerate(frames)}

    def create_record(name, frame, box, label, **fields):
        bbox = [*box[:2], *(box[2:] - box[:2])]
        return dict(image_id=image_ids[name, frame], bbox=bbox, category_id=label, area=1, **fields)

    def create_coco(records):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image_id} for image_id in image_ids.values()],
            "categories": [{"id": class_index} for class_index in range(len(labels.classes))],
            "annotations": [record | {"id": index} for index, record in enumerate(records, 1)],
        }
        coco.createIndex()
        return coco

    annotations = [
        create_record(
            video.name,
            objects.frames[index],
            objects.boxes[index],
            objects.labels[index],
            iscrowd=objects.ignored[index],
        )
        for video in labels.videos
        for objects in [video.objects]
        for index in range(len(objects))
    ]
    annotations = [
        record | {"area": 1 if is_in_bin else -1}
        for record, is_in_bin in zip(annotations, in_bin, strict=True)
    ]
    predictions = [
        create_record(
            video.name,
            frame,
            detections.boxes[index],
            detections.labels[index],
            score=detections.scores[index],
        )
        for video in results.videos
        for detections in [video.detections]
        for index, frame in enumerate(video.frames)
        if (video.name, frame) in image_ids
    ]
    evaluator = COCOeval(create_coco(annotations), create_coco(predictions), "bbox")
    evaluator.params.areaRng, evaluator.params.maxDets = [[0, 2]], [100]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][..., 0, 0]


def approximate_mean(precision):
    return pytest.approx(precision[precision >= 0].mean()) if precision.max() >= 0 else None


@pytest.mark.parametrize("seed", range(25))
def test_every_bin_and_class_equals_pycocotools(random_scene, monkeypatch, seed):
    monkeypatch.setattr(grouping, "JOIN_CHUNK_SIZE", 37)
    labels, results = random_scene(seed)
    metrics = score(labels, results)
    ground_truth = GroundTruth(labels)
    for name, in_bin in ground_truth.get_occlusion_bins().items():
        precision = compute_pycocotools_precision(labels, results, in_bin)
        assert metrics["AP50"][name] == approximate_mean(precision[0])
        assert metrics["AP"][name] == approximate_mean(precision)
        for class_index, class_name in enumerate(labels.classes):
            assert metrics["by_class"][class_name]["AP50"][name] == approximate_mean(
                precision[0, :, class_index]
            )
            assert metrics["by_class"][class_name]["AP"][name] == approximate_mean(
                precision[:, :, class_index]
            )
    precision = compute_pycocotools_precision(
        labels, results, bin_durations(ground_truth.hidden_durations)["6-20"]
    )
    assert metrics["by_time_hidden"]["AP"]["6-20"] == approximate_mean(precision)


def test_bins_split_at_their_thresholds(create_single_track):
    metrics = score(*create_single_track([0, 0.1, 0.11, 0.8, 0.81, np.nan]))
    assert metrics["boxes"] == {"all": 6, "visible": 1, "partial": 2, "hidden": 2, "hidden>20": 0}
    assert metrics["AP50"] == {"all": 1, "visible": 1, "partial": 1, "hidden": 1, "hidden>20": None}


def test_occluded_flag_counts_only_where_visibility_is_unknown():
    objects = Objects.from_columns(
        [[0, 0, 9, 9]] * 5, visibility=[0.5, *[np.nan] * 4], occluded=[1, 0, 1, 2, -1]
    )
    bins = GroundTruth(
        Labels(("nut",), (Video("v", 9, 9, np.array([0]), objects),))
    ).get_occlusion_bins()
    assert bins["occluded"].tolist() == [False, False, True, True, False]
    assert bins["unoccluded"].tolist() == [False, True, False, False, False]
    assert not bins["hidden"].any()


@pytest.mark.parametrize(
    "visibility, frames, expected",
    [
        ([1, 0, 0, 0.5, 0, None, 0, 0, np.nan, 0], None, [0, 1, 2, 0, 1, 1, 2, 0, 1]),
        ([1, 0, 0, 0, 0], [0, 10, 20, 30, 40], [0, 1, 11, 21, 31]),
        ([0, 0, 0], [0, 30, 60], [1, 31, 61]),
        ([0] * 6, [0, 1, 5, 6, 500, 501], [1, 2, 6, 7, 1, 2]),
    ],
)
def test_hidden_duration_counts_video_frames(create_single_track, visibility, frames, expected):
    labels, _ = create_single_track(visibility, frames=frames)
    duplicated_labels = replace(
        labels, videos=(labels.videos[0], replace(labels.videos[0], name="other"))
    )
    assert GroundTruth(duplicated_labels).hidden_durations.tolist() == expected * 2


def test_hidden_over_20_bin_starts_at_21st_frame(create_single_track):
    assert score(*create_single_track([1] + [0] * 23))["boxes"]["hidden>20"] == 3


def test_detections_on_unlabeled_frames_are_ignored(create_single_track):
    labels, _ = create_single_track([1, 0, 0], frames=[0, 10, 20])
    _, results = create_single_track([1] * 25)
    metrics = score(labels, results)
    assert (metrics["AP"]["all"], metrics["false_boxes_per_frame"]) == (1, 0)


def test_missing_frames_and_videos_count_as_false_negatives(create_single_track):
    labels, _ = create_single_track([1] * 4)
    labels = replace(labels, videos=(*labels.videos, replace(labels.videos[0], name="other")))
    metrics = score(labels, create_single_track([1] * 2)[1])
    assert metrics["AP50"]["all"] == pytest.approx(26 / 101)
    assert "lack 6 of the 8 labeled frames" in format_table(metrics)


def test_classes_match_by_name_and_unknown_classes_are_counted(random_scene):
    labels, results = random_scene(1)
    videos = [
        replace(video, detections=replace(video.detections, labels=2 - video.detections.labels))
        for video in results.videos
    ]
    metrics = score(labels, Results(("cat", "bolt", "nut"), tuple(videos)))
    assert metrics["AP"] == score(labels, results)["AP"]
    assert list(metrics["left_out"]) == ["cat"]
    assert "'cat'" in format_table(metrics)


def test_metrics_are_invariant_to_video_order(random_scene):
    labels, results = random_scene(4, videos=3)
    assert score(labels, replace(results, videos=results.videos[::-1])) == score(labels, results)


def test_incomplete_class_is_excluded_with_warning(create_single_track):
    labels, results = create_single_track([1, 1])
    incomplete_video = replace(labels.videos[0], name="other", complete_classes=frozenset())
    metrics = score(replace(labels, videos=(*labels.videos, incomplete_video)), results)
    assert (metrics["AP"]["all"], metrics["boxes"]["all"]) == (1, 2)
    assert "Excluded 2 labeled boxes" in format_table(metrics)


def test_mismatched_inputs_raise_input_error(create_single_track):
    labels, results = create_single_track([1, 1])
    with pytest.raises(InputError, match="no class in common.*`rename`"):
        score(labels, replace(results, classes=("cat",)))
    with pytest.raises(InputError, match="`rename` 'take2=clip'"):
        score(labels, replace(results, videos=(replace(results.videos[0], name="take2"),)))
    with pytest.raises(InputError, match="none of the labeled frames"):
        score(labels, create_single_track([1], frames=[7])[1])
    with pytest.raises(InputError, match="unknown protocol"):
        score(labels, results, protocol="voc")


@pytest.mark.parametrize("protocol", ["coco", "vid"])
def test_empty_detections_or_labels_give_valid_metrics(create_single_track, protocol):
    labels, results = create_single_track([1, 0], [None, None])
    metrics = score(labels, replace(results, classes=()), protocol=protocol)
    assert (metrics["AP50"]["hidden"], metrics["identity"]["IDF1"]) == (0, 0)
    metrics = score(*create_single_track([None, None]), protocol=protocol)
    assert (metrics["AP50"]["all"], metrics["false_boxes_per_frame"]) == (None, 1)
    json.dumps(metrics, allow_nan=False)


def test_false_boxes_per_frame_counts_displayed_background_detections():
    objects = Objects.from_columns([[0, 0, 10, 10], [100, 0, 200, 100]], ignored=[False, True])
    rows = [
        ([0, 0, 10, 10], 0.9, 1),  # wrong class
        ([5, 0, 15, 10], 0.9, 0),  # localization error
        ([150, 50, 155, 55], 0.9, 1),  # in an ignored region
        ([50, 50, 60, 60], 0.29, 0),  # below the display threshold
        ([50, 50, 60, 60], 0.3, 0),  # background
        ([9, 9, 19, 19], 0.9, 0),  # background: IoU below 0.1
    ]
    frame_ids = np.arange(4)
    detections = Detections(*map(np.array, zip(*rows, strict=True)))
    metrics = score(
        Labels(("a", "b"), (Video("v", 200, 100, frame_ids, objects),)),
        Results(("a", "b"), (DetectedVideo("v", frame_ids, np.zeros(6, int), detections),)),
    )
    assert metrics["false_boxes_per_frame"] == 2 / 4


def test_table_escapes_control_characters(random_scene):
    labels, results = random_scene(1)
    classes = ("écrou\n\x1b[2J", "bolt", "washer")
    table = format_table(score(replace(labels, classes=classes), replace(results, classes=classes)))
    assert "écrou\\n\\x1b[2J" in table
