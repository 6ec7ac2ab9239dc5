import pickle

import numpy as np
import pytest
from mmdet.registry import METRICS
from mmengine.evaluator import Evaluator

from mmocc.engine.occlusion_metric import OccludedInstanceMetric
from mmocc.evaluation import score
from mmocc.structures import DetectedVideo, Detections, Labels, Objects, Results, Video


def create_random_scene(video_count):
    """Return labels with one object per video, and noisy detections of it."""
    rng, frames = np.random.default_rng(0), np.arange(12)
    boxes = np.tile([10.0, 10, 30, 30], (len(frames), 1))
    videos, detected_videos = [], []
    for name in map(str, range(video_count)):
        visibility = rng.choice([0, 0.5, 1], len(frames))
        objects = Objects.from_columns(boxes, frames=frames, visibility=visibility, track_ids=0)
        videos.append(Video(name, 64, 64, frames, objects))
        detections = Detections(
            boxes + rng.uniform(-5, 5, boxes.shape),
            rng.random(len(frames)),
            np.zeros(len(frames), int),
            track_ids=rng.integers(0, 2, len(frames)),
        )
        detected_videos.append(DetectedVideo(name, frames, frames, detections))
    return Labels(("nut",), tuple(videos)), Results(("nut",), tuple(detected_videos))


@pytest.mark.parametrize("protocol", ["coco", "vid"])
def test_metric_equals_score_and_excludes_sampler_padding(protocol):
    labels, results = create_random_scene(video_count=3)
    metric = METRICS.build({"type": "OccludedInstanceMetric", "protocol": protocol})
    assert isinstance(metric, OccludedInstanceMetric)
    evaluator = Evaluator(metric)
    evaluator.dataset_meta = {"classes": labels.classes}
    for index in 0, 1, 2, 0:  # A sampler pads so that the videos divide among the ranks.
        evaluator.process([{"video": labels.videos[index], "detected": results.videos[index]}])
    metric.results = pickle.loads(pickle.dumps(metric.results))  # as between ranks
    flat_metrics, expected = evaluator.evaluate(3), score(labels, results, protocol=protocol)
    assert flat_metrics["AP50/hidden"] == expected["AP50"]["hidden"]
    assert flat_metrics["AP/all"] == expected["AP"]["all"]
    for key in "HOTA", "DetA", "AssA", "MOTA", "IDF1", "ID_switches", "hidden_recall":
        assert flat_metrics[key] == expected["identity"][key]
    assert ("COCO_AP50/all" in flat_metrics) == (protocol == "vid")
    assert all(isinstance(value, float) for value in flat_metrics.values())
