from itertools import product

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.models.heads.rfcn import RFCNHead, pool_position_sensitive
from mmocc.structures import Objects
from mmocc.structures.clips import ClipBatch

GRID, STRIDE = 3, 4
ROIS = torch.tensor(
    [
        [0, 2.5, 3.0, 21.0, 17.5],
        [1, 0.0, 0.0, 28.0, 20.0],  # the whole frame
        [1, 9.0, 9.0, 10.0, 10.5],  # within one cell
        [0, -13.0, 6.0, 41.0, 33.0],  # amodal
    ],
    dtype=torch.float64,
)


def sample_bilinear(plane, y, x):
    """Interpolate between cell centers. As in RoIAlign, it is 0 over one cell outside the map."""
    height, width = plane.shape
    if not (-1 <= y <= height and -1 <= x <= width):
        return 0.0
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    return sum(
        max(1 - abs(y - row), 0) * max(1 - abs(x - column), 0) * plane[row, column].item()
        for row, column in product(range(height), range(width))
    )


def pool_with_loops(maps, rois):
    outputs = maps.shape[1] // GRID**2
    pooled = torch.zeros(len(rois), outputs, GRID, GRID, dtype=maps.dtype)
    for r, c, i, j in product(*map(range, pooled.shape)):
        x1, y1, x2, y2 = (rois[r, 1:] / STRIDE - 0.5).tolist()
        plane = maps[int(rois[r, 0]), (i * GRID + j) * outputs + c]
        for y_offset, x_offset in product((0.25, 0.75), repeat=2):
            y, x = y1 + (i + y_offset) * (y2 - y1) / GRID, x1 + (j + x_offset) * (x2 - x1) / GRID
            pooled[r, c, i, j] += sample_bilinear(plane, y, x) / 4
    return pooled


@pytest.fixture
def maps():
    torch.manual_seed(0)
    return torch.randn(2, GRID**2 * 2, 5, 7, dtype=torch.float64)


def pool_rois(maps):
    return pool_position_sensitive(maps, ROIS, grid=GRID, stride=STRIDE)


def test_pooling_equals_reference_loops(maps):
    assert_close(pool_rois(maps), pool_with_loops(maps, ROIS))


def test_pooling_passes_gradcheck(maps):
    assert torch.autograd.gradcheck(pool_rois, maps.requires_grad_(), fast_mode=True)


def test_head_averages_bins(maps):
    head = RFCNHead(in_channels=maps.shape[1], stride=STRIDE, grid=GRID, num_classes=2)
    features, rois = maps.float(), ROIS.float()
    for output, conv in zip(head(features, rois), (head.fc_cls, head.fc_reg), strict=True):
        assert_close(output, pool_with_loops(conv(features), rois).mean((2, 3)))
    assert [output.shape for output in head(features, rois[:0])] == [(0, 3), (0, 4)]


def test_ohem_selects_rois_with_highest_loss(monkeypatch):
    torch.manual_seed(0)
    options = {
        "model.detector.backbone.depth": 18,
        "model.detector.backbone.base_channels": 8,
        "model.detector.neck.in_channels": [64],
        "model.detector.train_cfg.rcnn.sampler.num": 4,
    }
    model = build_model(read_config("frame_rfcn_r101_vid", options).model, ["nut"], "R-FCN")
    head, calls = model.detector.roi_head.bbox_head, []
    head.register_forward_hook(lambda module, inputs, outputs: calls.append(outputs[0].detach()))
    images = np.random.default_rng(0).integers(0, 256, (1, 1, 96, 128, 3), np.uint8)
    empty = Objects.from_columns(np.zeros((0, 4)))
    model.loss(ClipBatch(images, ((96, 128),), (empty,), np.ones((1, 1), bool)), {})
    candidate_losses, selected_losses = (
        -logits.log_softmax(1)[:, -1] for logits in calls
    )  # All are background.
    assert len(candidate_losses) > 20
    assert_close(selected_losses.sort(descending=True).values, candidate_losses.topk(4).values)
