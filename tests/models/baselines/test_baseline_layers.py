"""The baselines' optimized layers, against naive reference implementations."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mmocc.models.baselines import temporal_roi_align
from mmocc.models.baselines.flow import FlowNetSimple, warp_features
from mmocc.models.baselines.selsa import RegionAttention
from mmocc.models.baselines.temporal_roi_align import TemporalRoIAlign


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_warp_samples_at_flow_offset():
    features = torch.randn(1, 3, 4, 6)
    flow = torch.tensor([2.0, -1.0]).view(1, 2, 1, 1).expand(1, 2, 4, 6)
    rows, columns = [0, 0, 1, 2], [2, 3, 4, 5, 5, 5]
    assert_close(warp_features(features, flow), features[:, :, rows][..., columns])


def test_mmtrack_grid_scales_coordinates_down_by_one_cell():
    ramp = torch.arange(5.0).view(1, 1, 1, 5)
    assert_close(warp_features(ramp, torch.zeros(1, 2, 1, 5), mmtrack_grid=True), ramp * 4 / 5)


def test_flow_is_rescaled_per_level_at_odd_sizes():
    network = FlowNetSimple(width=2)
    thumbnails = torch.zeros(1, 3, 20, 36)  # of a 40x72 frame
    assert network(thumbnails, thumbnails).shape == (1, 2, 5, 9)
    network.forward = lambda *_: torch.tensor([2.0, 0]).view(1, 2, 1, 1).expand(1, 2, 5, 9)
    ramps = tuple(torch.arange(float(width)).expand(1, 1, 5, width) for width in (18, 9))
    fine, coarse = network.propagate_features(ramps, source=thumbnails, target=thumbnails)
    assert (fine[0, 0, 0, 0], coarse[0, 0, 0, 0]) == pytest.approx((4, 2))


def test_region_attention_equals_per_head_reference():
    attention = RegionAttention(6, heads=2)
    torch.nn.init.normal_(attention.out.weight)
    regions, references = torch.randn(4, 6), torch.randn(5, 6)
    query, key, value = (
        attention.query(regions),
        attention.key(references),
        attention.value(references),
    )
    heads = [
        (query[:, head_slice] @ key[:, head_slice].T / 3**0.5).softmax(1) @ value[:, head_slice]
        for head_slice in (slice(0, 3), slice(3, 6))
    ]
    assert_close(
        attention(regions, attention.compute_key_values(references)),
        attention.out(torch.cat(heads, 1)),
    )


def compute_reference_output(layer, region, maps):
    values = [region]
    for cells in maps.flatten(2):
        cosines = F.normalize(region.flatten(1), dim=0).T @ F.normalize(cells, dim=0)
        top_cosines, indices = cosines.topk(min(layer.points, cells.shape[1]))
        values.append((cells[:, indices] * top_cosines.softmax(1)).sum(2).view_as(region))
    embeddings = layer.embed(torch.stack(values)).unflatten(1, (layer.heads, -1))
    weights = ((embeddings * embeddings[0]).sum(2) / embeddings.shape[2] ** 0.5).softmax(0)
    per_head = torch.stack(values).unflatten(1, (layer.heads, -1))
    return (per_head * weights[:, :, None]).sum(0).flatten(0, 1)


@pytest.mark.parametrize("map_size", [(4, 5), (3, 1), (1, 1)])
def test_temporal_roi_align_output_and_gradients_equal_reference(map_size, monkeypatch):
    monkeypatch.setattr(
        temporal_roi_align, "_MAX_SIMILARITY_COUNT", 800
    )  # Several chunks of regions.
    layer = TemporalRoIAlign(channels=6, heads=2).double()
    pooled = torch.randn(3, 6, 3, 3, dtype=torch.double, requires_grad=True)
    maps = torch.randn(2, 6, *map_size, dtype=torch.double, requires_grad=True)
    actual = layer(pooled, maps)
    expected = torch.stack([compute_reference_output(layer, region, maps) for region in pooled])
    assert_close(actual, expected)
    inputs = pooled, maps, layer.embed.weight
    assert_close(
        *(torch.autograd.grad(output.square().sum(), inputs) for output in (actual, expected))
    )
