import itertools

import pytest
import torch

from mmocc.models.trackers.memory_association import match_greedily


@pytest.mark.parametrize("seed", range(20))
def test_match_greedily_equals_sequential_greedy_matching(seed):
    torch.manual_seed(seed)
    shape = track_count, detection_count = torch.randint(0, 7, (2,)).tolist()
    affinities = torch.rand(shape) * (torch.rand(shape) < 0.5)
    expected = [detection_count] * track_count
    pairs = itertools.product(range(track_count), range(detection_count))
    for row, column in sorted(pairs, key=lambda pair: -affinities[pair]):
        is_unmatched = expected[row] == detection_count and column not in expected
        if affinities[row, column] > 0 and is_unmatched:
            expected[row] = column
    assert match_greedily(affinities).tolist() == expected
