import pytest
import torch
from torch.testing import assert_close

import mmocc

# isort: split
import mmcv.ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

lite_only = pytest.mark.skipif(hasattr(mmcv._ext, "__file__"), reason="mmcv has its own ops")


@pytest.mark.parametrize(("offset", "expected_indices"), [(0, [1, 0, 2]), (1, [1, 2])])
def test_nms_applies_the_pixel_offset(offset, expected_indices):
    boxes = torch.tensor([[0.0, 0, 3, 3], [1, 0, 4, 3], [9, 9, 12, 12]])  # IoU 0.5, or 0.6 with +1
    _, indices = mmcv.ops.nms(boxes, torch.tensor([0.8, 0.9, 0.1]), 0.55, offset=offset)
    assert indices.tolist() == expected_indices


def test_roi_align_samples_at_the_centers_of_its_bins():
    ramp = (torch.arange(8.0) + 0.5).expand(1, 1, 8, 8).contiguous()
    pooled = mmcv.ops.RoIAlign(2, spatial_scale=0.5)(ramp, torch.tensor([[0.0, 4, 4, 12, 12]]))
    assert_close(pooled[0, 0], torch.tensor([[3.0, 5], [3, 5]]))


def test_roi_align_takes_channels_last():
    features, rois = torch.arange(192.0).view(1, 3, 8, 8), torch.tensor([[0.0, 1, 2, 6, 7]])
    pool, channels_last = (
        mmcv.ops.RoIAlign(2),
        features.contiguous(memory_format=torch.channels_last),
    )
    assert_close(pool(channels_last, rois), pool(features, rois))


@lite_only
def test_focal_loss_equals_the_python_implementation():
    logits, labels = torch.linspace(-3, 3, 12).view(4, 3), torch.tensor([0, 2, 3, 1])
    expected = py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3])
    assert_close(sigmoid_focal_loss(logits, labels), expected)


@lite_only
def test_missing_op_raises_an_error_with_its_name():
    with pytest.raises(mmocc.InputError, match="softnms"):
        mmcv.ops.soft_nms(torch.tensor([[0.0, 0, 3, 3]]), torch.ones(1))
