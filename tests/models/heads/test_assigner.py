import pytest
import torch
from mmengine.structures import InstanceData

from mmocc.models import IgnoringIoUAssigner


@pytest.mark.parametrize(("object_count", "expected"), [(0, [-1, -1, 0]), (1, [1, -1, 0])])
def test_ignored_region_excludes_negatives_and_keeps_positives(object_count, expected):
    priors = torch.tensor([[0.0, 0, 10, 10], [20, 0, 30, 10], [50, 0, 60, 10]])
    result = IgnoringIoUAssigner(pos_iou_thr=0.5, neg_iou_thr=0.5).assign(
        InstanceData(priors=priors),
        InstanceData(
            bboxes=priors[:object_count], labels=torch.zeros(object_count, dtype=torch.long)
        ),
        InstanceData(bboxes=torch.tensor([[0.0, 0, 40, 40]])),
    )
    assert result.gt_inds.tolist() == expected
