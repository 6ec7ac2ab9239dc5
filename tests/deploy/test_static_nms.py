import pytest
import torch
from torchvision.ops import nms

from mmocc.deploy.static_nms import compute_nms_mask


@pytest.mark.parametrize("seed", range(10))
def test_nms_mask_equals_greedy_nms(seed):
    torch.manual_seed(seed)
    corners = torch.rand(2, 400, 2) * 60
    boxes = torch.cat([corners, corners + 8 + torch.rand(2, 400, 2) * 9], 2)
    scores = torch.rand(2, 400)
    for group_index, keep_mask in enumerate(compute_nms_mask(boxes, scores, 0.3, 400)):
        expected = nms(boxes[group_index], scores[group_index], 0.3)
        assert keep_mask.nonzero()[:, 0].tolist() == sorted(expected.tolist())
