import numpy as np
from pycocotools import mask

from mmocc.structures.boxes import compute_iou


def test_iou_equals_pycocotools():
    boxes1, boxes2 = np.random.default_rng(0).uniform(0, 20, (2, 30, 4))
    corners = [
        np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) for boxes in (boxes1, boxes2[:9])
    ]
    np.testing.assert_allclose(
        compute_iou(*corners), mask.iou(boxes1, boxes2[:9], [0] * 9), atol=1e-12
    )


def test_iou_of_empty_boxes_is_zero():
    assert compute_iou(np.zeros((1, 4)), np.zeros((2, 4))).tolist() == [[0, 0]]
    assert compute_iou(np.zeros((0, 4)), np.zeros((2, 4))).shape == (0, 2)
