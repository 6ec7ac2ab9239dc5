import copy

import pytest
import torch

from mmocc.engine.muon import MuonAdamW, orthogonalize_matrix


@pytest.mark.parametrize("shape", [(4, 20), (20, 4), (16, 48)])
def test_orthogonalization_preserves_singular_vectors_and_equalizes_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    singular_value_matrix = u.T @ orthogonalize_matrix(matrix) @ v.T
    torch.testing.assert_close(
        singular_value_matrix, singular_value_matrix.diag().diag(), atol=1e-4, rtol=0
    )
    assert singular_value_matrix.diag().min() > 0.6 and singular_value_matrix.diag().max() < 1.25


def test_restored_optimizer_takes_the_same_step():
    def run_step(layer, optimizer):
        optimizer.zero_grad()
        layer(images).square().mean().backward()
        optimizer.step()

    torch.manual_seed(0)
    layer, images = torch.nn.Conv2d(2, 3, 3), torch.randn(4, 2, 5, 5)
    optimizer = MuonAdamW(layer.parameters(), lr=0.1)
    run_step(layer, optimizer)
    restored_layer = copy.deepcopy(layer)
    restored_optimizer = MuonAdamW(restored_layer.parameters(), lr=0.1)
    restored_optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    previous_weight = layer.weight.clone()
    run_step(layer, optimizer)
    run_step(restored_layer, restored_optimizer)
    assert torch.equal(layer.weight, restored_layer.weight) and torch.equal(
        layer.bias, restored_layer.bias
    )
    assert not torch.equal(layer.weight, previous_weight)
