from multiprocessing.pool import ThreadPool

import numpy as np
import pytest

from mmocc.evaluation import score
from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.vid_protocol import compute_motion_bins
from mmocc.structures import DetectedVideo, Detections, Labels, Objects, Results, Video
from mmocc.structures.boxes import compute_iou

PIXEL_OFFSET = np.array([0, 0, 1, 1])


def iterate_frame_pairs(labels, results):
    for video, detected_video in zip(labels.videos, results.videos, strict=True):
        for frame in video.iterate_frames():
            yield frame.objects, detected_video.detections[detected_video.frames == frame.index]


@pytest.mark.parametrize("seed", range(5))
def test_vid_ap_equals_mmdet_eval_map(random_scene, monkeypatch, seed):
    from mmdet.evaluation import eval_map

    # A forkserver worker lacks mmocc's import hook, so it cannot import mmdet and the pool hangs.
    monkeypatch.setattr("mmdet.evaluation.functional.mean_ap.Pool", ThreadPool)
    labels, results = random_scene(seed, crowds=False, ties=False, videos=4)
    annotations, predictions = [], []
    for objects, detections in iterate_frame_pairs(labels, results):
        annotations.append({"bboxes": objects.boxes + 1, "labels": objects.labels})
        rows = np.column_stack([detections.boxes, detections.scores])
        predictions.append([rows[detections.labels == label] for label in range(3)])
    expected, _ = eval_map(
        predictions,
        annotations,
        dataset="vid",
        use_legacy_coordinate=True,
        logger="silent",
        nproc=1,
    )
    metrics, coco_metrics = score(labels, results, protocol="vid"), score(labels, results)
    assert metrics["AP50"]["all"] == pytest.approx(expected, abs=1e-6)
    assert metrics["COCO_AP50"]["all"] == coco_metrics["AP50"]["all"] != metrics["AP50"]["all"]
    assert metrics["AP"]["hidden"] == coco_metrics["AP"]["hidden"]


def create_moving_scene(seed):
    """Objects at three speeds with gaps in their tracks, and noisy detections."""
    rng = np.random.default_rng(seed)
    frames, tracks = np.nonzero(rng.random((30, 4)) < 0.55)
    left = tracks * 25 + frames * np.array([0, 0.1, 0.9, 4])[tracks]
    boxes = left[:, None] * [1, 0, 1, 0] + [0, 0, 40, 40]
    objects = Objects.from_columns(boxes, frames=frames, labels=tracks % 2, track_ids=tracks)
    source_rows = rng.integers(len(boxes), size=300)
    shift = np.tile(rng.normal(0, 1, (300, 2)) * rng.choice([3, 60], (300, 1)), 2)
    detections = Detections(boxes[source_rows] + shift, rng.random(300), rng.integers(2, size=300))
    frame_ids = np.arange(32)
    detected_video = DetectedVideo("v", frame_ids, np.sort(rng.integers(32, size=300)), detections)
    return Labels(("a", "b"), (Video("v", 99, 99, frame_ids, objects),)), Results(
        ("a", "b"), (detected_video,)
    )


def compute_reference_motion_ap(labels, results, bin_predicate):
    all_objects = labels.videos[0].objects

    def compute_motion_iou(objects, index):
        frame_gaps = abs(all_objects.frames - objects.frames[index])
        neighbors = all_objects[
            (all_objects.track_ids == objects.track_ids[index])
            & (frame_gaps > 0)
            & (frame_gaps <= 10)
        ]
        return compute_iou(
            objects.boxes[index : index + 1] + PIXEL_OFFSET, neighbors.boxes + PIXEL_OFFSET
        ).mean()

    bin_mask = np.array(
        [bin_predicate(compute_motion_iou(all_objects, index)) for index in range(len(all_objects))]
    )
    outcomes = []
    for objects, detections in iterate_frame_pairs(labels, results):
        is_in_bin = np.array(
            [bin_predicate(compute_motion_iou(objects, index)) for index in range(len(objects))],
            bool,
        )
        is_unmatched = np.ones(len(objects), bool)
        for detection_index in np.argsort(-detections.scores):
            ious = compute_iou(
                detections.boxes[detection_index : detection_index + 1] + PIXEL_OFFSET,
                objects.boxes + PIXEL_OFFSET,
            )[0]
            candidate_ious = ious * (
                is_unmatched & (objects.labels == detections.labels[detection_index])
            )
            max_iou_inside, max_iou_outside = (
                ious[is_in_bin].max(initial=-1),
                ious[~is_in_bin].max(initial=-1),
            )
            true_positives = false_positives = 0
            if candidate_ious.max(initial=0) >= 0.5:
                is_unmatched[candidate_ious.argmax()], true_positives = (
                    False,
                    is_in_bin[candidate_ious.argmax()],
                )
            elif max_iou_inside != max_iou_outside:
                false_positives = max_iou_inside > max_iou_outside
            else:
                false_positives = (~is_in_bin).mean() if len(objects) else bin_mask.mean()
            outcomes.append(
                (
                    -detections.scores[detection_index],
                    detections.labels[detection_index],
                    true_positives,
                    false_positives,
                )
            )
    outcomes, class_aps = np.array(sorted(outcomes)), []
    for label in np.unique(all_objects.labels[bin_mask]):
        true_positives, false_positives = outcomes[outcomes[:, 1] == label, 2:].T
        precision = true_positives.cumsum() / np.maximum(
            (true_positives + false_positives).cumsum(), 1e-9
        )
        area = sum(precision[index:].max() for index in np.flatnonzero(true_positives))
        class_aps.append(area / (bin_mask & (all_objects.labels == label)).sum())
    return np.mean(class_aps)


@pytest.mark.parametrize("seed", range(4))
def test_motion_bins_equal_reference_loop(seed):
    labels, results = create_moving_scene(seed)
    metrics = score(labels, results, protocol="vid")
    for name, bin_predicate in {
        "slow": lambda value: value >= 0.9,
        "medium": lambda value: 0.7 < value < 0.9,
        "fast": lambda value: value <= 0.7,
    }.items():
        assert metrics["AP50"][name] == pytest.approx(
            compute_reference_motion_ap(labels, results, bin_predicate)
        )


def test_box_without_temporal_neighbor_is_in_no_motion_bin(create_single_track):
    labels, _ = create_single_track([1, 1, 1], frames=[0, 10, 21])
    bins = compute_motion_bins(GroundTruth(labels))
    assert bins["slow"].tolist() == [True, True, False]
    assert not (bins["fast"] | bins["medium"]).any()
