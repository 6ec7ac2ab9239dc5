from dataclasses import replace

import numpy as np
import pytest

from mmocc.evaluation import format_table, score
from mmocc.structures import DetectedVideo, Detections, Labels, Objects, Results, Video
from mmocc.structures.boxes import compute_area, compute_intersection, compute_iou


def compute_reference_curve(labels, results, label):
    """Match one class's detections in a loop, on the videos where the class is complete."""
    images, ranked_detections = {}, []
    for video, detected_video in zip(labels.videos, results.videos, strict=True):
        if video.complete_classes is None or labels.classes[label] in video.complete_classes:
            for frame in video.iterate_frames():
                images[video.name, frame.index] = frame.objects[frame.objects.labels == label]
                detections = detected_video.detections
                detections = detections[
                    (detected_video.frames == frame.index) & (detections.labels == label)
                ]
                ranked_detections += [
                    (confidence, box, video.name, frame.index)
                    for confidence, box in zip(detections.scores, detections.boxes, strict=True)
                ]
    gt_count = sum((~objects.ignored).sum() for objects in images.values())
    matched_boxes, false_positive_count, points = set(), 0, [(0, 0)]
    for _, box, *image in sorted(ranked_detections, key=lambda row: -row[0]):
        objects = images[tuple(image)]
        candidates = [
            (overlap, index)
            for index, overlap in enumerate(compute_iou(box[None], objects.boxes)[0])
            if overlap >= 0.5
            and not objects.ignored[index]
            and (*image, index) not in matched_boxes
        ]
        if candidates:
            matched_boxes.add((*image, max(candidates)[1]))
        elif not (
            compute_intersection(box[None], objects.boxes[objects.ignored]) >= compute_area(box) / 2
        ).any():
            false_positive_count += 1
        points.append((false_positive_count, len(matched_boxes) / gt_count))
    return [
        max(rate for count, rate in points if 100 * count <= index * len(images))
        for index in range(101)
    ]


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 6, 7])
def test_curves_equal_reference_loop(random_scene, seed):
    labels, results = random_scene(seed, videos=4)
    complete_classes = None, frozenset(["nut"]), frozenset(["bolt", "washer"]), frozenset()
    videos = (
        replace(video, complete_classes=classes)
        for video, classes in zip(labels.videos, complete_classes, strict=True)
    )
    labels = replace(labels, videos=tuple(videos))
    rate = score(labels, results)["detection_rate"]
    nut, bolt = (
        compute_reference_curve(labels, results, 0),
        compute_reference_curve(labels, results, 1),
    )
    assert rate["curve_by_class"] == {"nut": nut, "bolt": bolt}
    assert rate["by_class"] == {"nut": nut[-1], "bolt": bolt[-1]}
    assert rate["curve"] == pytest.approx(np.add(nut, bolt) / 2)
    assert 0 < rate["all"] == rate["curve"][-1] < 1
    assert score(labels, results, protocol="vid")["detection_rate"] == rate


def test_image_counts_only_for_its_complete_classes():
    """Each image has one labeled object, and a detection of the other, unlabeled class."""
    box, background_box, frame_ids = [0, 0, 10, 10], [50, 50, 60, 60], np.zeros(1, int)
    stills, detected_videos = [], []
    for index, (label, confidence) in enumerate([(0, 0.9), (0, 0.2), (1, 0.6), (1, 0.1)]):
        complete_classes = frozenset([("cup", "pan")[label]])
        objects = Objects.from_columns([box], labels=label)
        stills.append(
            Video(f"{index}", 64, 64, frame_ids, objects, complete_classes=complete_classes)
        )
        false_positive_count = 1 + label  # scored between the class's two true positives
        detections = Detections(
            np.array([box, *[background_box] * (1 + false_positive_count)], float),
            np.array([confidence, 1, *[0.5] * false_positive_count]),
            np.array([label, 1 - label, *[label] * false_positive_count]),
        )
        detected_videos.append(
            DetectedVideo(f"{index}", frame_ids, np.zeros(len(detections), int), detections)
        )
    metrics = score(
        Labels(("cup", "pan"), tuple(stills)), Results(("cup", "pan"), tuple(detected_videos))
    )
    assert metrics["detection_rate"]["by_class"] == {"cup": 1, "pan": 0.5}
    assert metrics["detection_rate"]["curve_by_class"]["cup"] == [0.5] * 100 + [1]
    assert metrics["precision_by_class"]["cup"] == [1] * 51 + [0.5] * 50
    assert metrics["false_boxes_per_frame"] == 6 / 4
    assert ["pan", "2", "0.500"] in [line.split() for line in format_table(metrics).splitlines()]


def test_occlusion_levels_include_lower_bound(create_single_track):
    visibility = [1, 0.81, 0.8, 1 - 0.6, 0.21, 0, np.nan]
    metrics = score(*create_single_track(visibility, [0, None, 0, 0, None, None, 0]))
    rate = metrics["detection_rate"]
    assert rate["boxes"] == {"0-20%": 2, "20-40%": 1, "40-60%": 0, "60-80%": 2, "80-100%": 1}
    assert list(rate["by_occlusion"].values()) == [0.5, 1, None, 0.5, 0]
    assert rate["all"] == 4 / 7
