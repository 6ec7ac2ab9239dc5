import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

import mmocc
from mmocc.structures.adapters import convert_to_detections

BOXES, SCORES, LABELS = [[10, 20, 50, 90], [60, 20, 90, 80]], [0.875, 0.75], [3, 1]
ROWS = np.column_stack([BOXES, SCORES, LABELS])


def create_ultralytics_result():
    rows = torch.tensor(ROWS, dtype=torch.bfloat16)
    return SimpleNamespace(boxes=SimpleNamespace(xyxy=rows[:, :4], conf=rows[:, 4], cls=rows[:, 5]))


def create_data_sample():
    rows = torch.tensor(ROWS)
    instances = InstanceData(bboxes=rows[:, :4], scores=rows[:, 4], labels=rows[:, 5].long())
    return DetDataSample(pred_instances=instances)


INPUTS = {
    "array": ROWS,
    "list": ROWS.tolist(),
    "tensor": torch.tensor(ROWS, requires_grad=True),
    "supervision": SimpleNamespace(xyxy=ROWS[:, :4], confidence=ROWS[:, 4], class_id=LABELS),
    "ultralytics": create_ultralytics_result(),
    "ultralytics list": [create_ultralytics_result()],
    "mmdet": create_data_sample(),
}


@pytest.mark.parametrize("name", INPUTS)
def test_every_input_type_gives_the_same_tracks(name):
    detections = convert_to_detections(INPUTS[name])
    assert (detections.boxes.tolist(), detections.scores.tolist()) == (BOXES, SCORES)
    assert detections.labels.tolist() == LABELS
    tracks = mmocc.Tracker(score_threshold=0).update(INPUTS[name])
    assert tracks.labels.tolist() == [LABELS[index] for index in tracks.detection_indices]
    assert len(tracks) == 2


@pytest.mark.parametrize("value", [[], np.zeros((0, 5)), torch.zeros(0, 6)])
def test_empty_input_has_no_rows(value):
    assert convert_to_detections(value).boxes.shape == (0, 4)


def test_missing_scores_and_labels_have_defaults():
    detections = convert_to_detections(SimpleNamespace(xyxy=BOXES, confidence=None, class_id=None))
    assert (detections.scores.tolist(), detections.labels.tolist()) == ([1, 1], [0, 0])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((2, 4)), r"shape \(2, 4\)"),
        (ROWS[:, [0, 1, 2, 3, 5, 4]], "labels must be integers"),
        ([create_data_sample()] * 2, "one frame, got 2"),
        ("boxes", "from a str"),
    ],
)
def test_invalid_input_is_rejected(value, message):
    with pytest.raises(mmocc.InputError, match=message):
        convert_to_detections(value)


def test_to_supervision_maps_every_column(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", SimpleNamespace(Detections=SimpleNamespace))
    tracks = mmocc.Tracker(score_threshold=0).update(ROWS)
    converted = tracks.to_supervision()
    assert converted.xyxy is tracks.boxes and converted.tracker_id is tracks.track_ids
    assert converted.confidence is tracks.scores and converted.class_id is tracks.labels
    assert converted.data["visibility"] is tracks.visibility
