"""The occlusion evaluator as an MMEngine metric."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmocc.evaluation.identity import TRACKING_METRIC_FIELDS
from mmocc.evaluation.metric_tables import format_table
from mmocc.evaluation.scoring import check_protocol, score
from mmocc.structures import DetectedVideo, Labels, Results, Video


@METRICS.register_module()
class OccludedInstanceMetric(BaseMetric):
    """AP by occlusion level, as in `mmocc.evaluate`, under flat names such as "AP50/hidden".

    A data sample is one video: `{"video": Video, "detected": DetectedVideo}`. The labels of
    both index `dataset_meta["classes"]`. Tracking metrics have the names of `identity`, such as
    "HOTA". An undefined metric has no entry.

    Args:
        protocol: "coco" or "vid".
        kwargs: Passed to BaseMetric.
    """

    default_prefix = ""

    def __init__(self, *, protocol: str = "coco", **kwargs: Any) -> None:
        check_protocol(protocol)
        # "gpu" gathers over the process group; "cpu" would write to the working directory.
        super().__init__(**{"collect_device": "gpu", **kwargs})
        self.protocol = protocol

    def process(self, data_batch: object, data_samples: Sequence[dict[str, Any]]) -> None:
        # One result per video, since MMEngine truncates the results to the data set's length.
        self.results.extend((sample["video"], sample["detected"]) for sample in data_samples)

    def compute_metrics(self, results: list[tuple[Video, DetectedVideo]]) -> dict[str, float]:
        """Score (ground truth, detections) pairs, log the table, and return the flat metrics."""
        assert self.dataset_meta is not None
        classes = tuple(self.dataset_meta["classes"])
        metrics = score(
            Labels(classes, tuple(video for video, _ in results)),
            Results(classes, tuple(detected for _, detected in results)),
            protocol=self.protocol,
        )
        print_log("\n" + format_table(metrics), logger="current")
        flat_metrics = {
            **{
                f"{key}/{name}": value
                for key in ("AP50", "COCO_AP50", "AP")
                for name, value in metrics.get(key, {}).items()
            },
            "detection_rate": metrics["detection_rate"]["all"],
            "false_boxes_per_frame": metrics["false_boxes_per_frame"],
            **{key: metrics["identity"][key] for key in (*TRACKING_METRIC_FIELDS, "same_id")},
        }
        return {name: float(value) for name, value in flat_metrics.items() if value is not None}
