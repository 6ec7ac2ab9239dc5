"""Give a model with random weights approximately the workload of a trained one.

Otherwise it would detect nothing, and the cost of its NMS and its tracker would not be measured.
"""

from dataclasses import replace
from itertools import product

import torch
from mmdet.models import BaseDetector
from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData

from mmocc.deploy import static_heads
from mmocc.models import VideoDetector
from mmocc.models.necks import Features
from mmocc.models.tensor_table import BoxPredictions

# Random scores are nearly equal, so every class of every region goes to NMS. Three classes give it
# about as many boxes as the likely classes of a trained head do.
DUMMY_CLASSES = ("a", "b", "c")
_ROW_COUNT, _COLUMN_COUNT = 2, 5
DUMMY_OBJECT_COUNT = _ROW_COUNT * _COLUMN_COUNT
_DUMMY_SCORE, _LOW_SCORE_FACTOR = 0.9, 0.05


def inject_dummy_detections(model: VideoDetector) -> None:
    """Patch `model` to replace its top detections with static, confident ones after its heads."""
    detector = model.detector
    for component in detector.children():
        test_config = getattr(component, "test_cfg", None) or {}
        # An untrained dense head scores every box below its threshold.
        if "nms_pre" in test_config and "score_thr" in test_config:
            test_config["score_thr"] = 0.0
    add_predictions = detector.add_pred_to_datasample

    def add_dummy_predictions(samples: SampleList, results: list[InstanceData]) -> SampleList:
        pairs = zip(results, samples, strict=True)
        return add_predictions(
            samples, [_insert_dummy_instances(result, sample.ori_shape) for result, sample in pairs]
        )

    detector.add_pred_to_datasample = add_dummy_predictions


def predict_with_dummy_detections(
    detector: BaseDetector, features: Features, shape: static_heads.Shape
) -> BoxPredictions:
    """As `predict_static`, with the dummy detections of `inject_dummy_detections`."""
    return _insert_dummy_rows(static_heads.predict_static(detector, features, shape), shape)


def _insert_dummy_instances(instances: InstanceData, shape: static_heads.Shape) -> InstanceData:
    rows = BoxPredictions(
        get_box_tensor(instances.bboxes), instances.scores, instances.labels, instances.labels
    )
    rows = _insert_dummy_rows(rows, shape)
    return InstanceData(bboxes=rows.boxes, scores=rows.scores, labels=rows.labels)


def _insert_dummy_rows(predictions: BoxPredictions, shape: static_heads.Shape) -> BoxPredictions:
    remaining = predictions.map_columns(lambda column: column[DUMMY_OBJECT_COUNT:])
    corners = remaining.boxes.new_tensor(list(product(range(_COLUMN_COUNT), range(_ROW_COUNT))))
    cell_size = remaining.boxes.new_tensor([shape[1] / _COLUMN_COUNT, shape[0] / _ROW_COUNT] * 2)
    zeros = remaining.labels.new_zeros(DUMMY_OBJECT_COUNT)
    boxes = torch.cat([corners + 0.2, corners + 0.8], 1) * cell_size
    dummies = BoxPredictions(
        boxes, remaining.scores.new_full([DUMMY_OBJECT_COUNT], _DUMMY_SCORE), zeros, zeros
    )
    return BoxPredictions.concatenate(
        [dummies, replace(remaining, scores=remaining.scores * _LOW_SCORE_FACTOR)]
    )
