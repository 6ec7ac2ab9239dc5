from itertools import permutations

import numpy as np
import pytest

from mmocc.structures.boxes import compute_intersection
from mmocc.tracking.learned.association import assign_pairs
from mmocc.tracking.learned.box_encoding import find_intersecting_pairs
from mmocc.tracking.learned.scene_statistics import count_relevant_detections
from mmocc.tracking.learned.tracklet_linking import CandidateLinks, select_links


@pytest.mark.parametrize("count", [10, 300])
def test_find_intersecting_pairs_equals_dense_comparison(count):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 200, (2, count, 2))
    first, second = np.concatenate([corners, corners + rng.lognormal(3, 1, corners.shape)], -1)
    rows, columns = find_intersecting_pairs(first.T, second.T)
    expected = zip(*compute_intersection(first, second).nonzero(), strict=True)
    assert sorted(zip(rows, columns, strict=True)) == sorted(expected)
    assert (np.diff(rows) >= 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_assignments_equal_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.uniform(-0.3, 1, (5, 5)) * (rng.random((5, 5)) < 0.6)
    rows, columns = matrix.nonzero()
    gains = matrix[rows, columns]
    expected = max(matrix.clip(0)[range(5), order].sum() for order in permutations(range(5)))
    assert gains[assign_pairs(rows, columns, gains, (5, 5))].sum() == pytest.approx(expected)
    links = CandidateLinks(rows, columns, np.zeros((0, len(rows))))
    assert gains[select_links(links, gains, 5)].sum() == pytest.approx(expected)


def test_count_relevant_detections_limits_only_negligible_scores():
    assert count_relevant_detections(np.r_[0.9, 0.5, np.linspace(0.08, 0.01, 298)]) == 12
    assert count_relevant_detections(np.linspace(0.09, 0.01, 300)) == 300
