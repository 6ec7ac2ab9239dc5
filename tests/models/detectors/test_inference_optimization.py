import mmcv
import numpy as np
import pytest
import torch

import mmocc
from mmocc.checkpoints.checkpoint_format import read_checkpoint, restore_model
from mmocc.models import create_pipeline
from mmocc.models.detectors.inference_optimization import EarlyStoppingNMS, nms


def test_optimization_preserves_top_scores(toy_model, toy):
    frames = list(mmocc.read_video(toy.data / "c.mp4"))
    unoptimized = create_pipeline(restore_model(read_checkpoint(toy_model), "test").eval())
    optimized = mmocc.load(toy_model)
    detector = optimized.detector.model.detector
    assert not any(isinstance(x, torch.nn.BatchNorm2d) for x in detector.backbone.modules())
    assert isinstance(detector.rpn_head.test_cfg.nms.type, EarlyStoppingNMS)
    top_scores = [
        [detections.scores[0] for detections in pipeline.stream(frames)]
        for pipeline in (unoptimized, optimized, mmocc.load(toy_model, amp=True))
    ]
    np.testing.assert_allclose(top_scores[0], top_scores[1], atol=1e-5)
    np.testing.assert_allclose(top_scores[0], top_scores[2], atol=0.03)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("max_count", [1, 200, 5000])
def test_early_stopping_nms_equals_prefix_of_full_nms(max_count, seed):
    torch.manual_seed(seed)
    corners = torch.rand(2000, 2) * 100
    boxes = torch.cat([corners, corners + 10 + torch.rand(2000, 2) * 9], 1)
    # Compiled mmcv orders ties arbitrarily.
    scores = torch.randperm(2000) // (1 if hasattr(mmcv._ext, "__file__") else 20) / 2000
    actual, expected = EarlyStoppingNMS(max_count)(boxes, scores, 0.4), nms(boxes, scores, 0.4)
    assert all(
        torch.equal(a[:max_count], b[:max_count]) for a, b in zip(actual, expected, strict=True)
    )
    assert (len(actual[1]) < len(expected[1])) == (max_count < 5000)
