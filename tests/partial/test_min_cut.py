from itertools import combinations, product

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_flow

from mmocc.partial.min_cut import compute_cut_sizes, compute_minimum_cut


def iterate_edges(segments, cost):
    for i, j in combinations(range(len(segments)), 2):
        if segments[i] == segments[j]:
            yield i, j, cost / (segments == segments[i]).sum()


def score_labels(labels, gains, segments, cost):
    cut_cost = sum(
        weight for i, j, weight in iterate_edges(segments, cost) if labels[i] != labels[j]
    )
    return gains @ labels - cut_cost


@pytest.mark.parametrize("cost", [0, 0.3, 2, 100])
def test_cut_matches_brute_force_over_all_labelings(cost):
    rng = np.random.default_rng(0)
    gains, segments = rng.normal(size=(8, 7)), rng.integers(-1, 2, (8, 7))
    gains[4:] = gains[4:].round()  # ties and zeros
    cut = compute_minimum_cut(gains, segments, cost)
    for row, window in enumerate(zip(gains, segments, strict=True)):
        expected = max(score_labels(labels, *window, cost) for labels in product((0, 1), repeat=7))
        assert cut.scores[row] == pytest.approx(expected)
        assert score_labels(cut.is_visible[row], *window, cost) == pytest.approx(expected)


@pytest.mark.parametrize("cost", [0.05, 1, 4])
def test_cut_matches_maximum_flow(cost):
    rng = np.random.default_rng(1)
    cell_count, capacity_scale = 120, 1e6  # SciPy's capacities are integers.
    gains = rng.normal(size=(4, cell_count)).astype(np.float32)
    segments = rng.geometric(0.25, (4, cell_count)).astype(np.int32) * 977
    cut = compute_minimum_cut(gains, segments, cost)
    for row in range(4):
        source, sink, capacity = cell_count, cell_count + 1, np.zeros((cell_count + 2,) * 2)
        capacity[source, :cell_count] = gains[row].clip(0)
        capacity[:cell_count, sink] = (-gains[row]).clip(0)
        for i, j, weight in iterate_edges(segments[row], cost):
            capacity[i, j] = capacity[j, i] = weight
        graph = csr_matrix(np.rint(capacity * capacity_scale).astype(np.int32))
        flow = maximum_flow(graph, source, sink).flow_value / capacity_scale
        assert cut.scores[row] == pytest.approx(gains[row].clip(0).sum() - flow, abs=1e-3)
    assert cut.cut_sizes == pytest.approx(compute_cut_sizes(cut.is_visible, segments))
    assert cut.scores == pytest.approx(
        (gains * cut.is_visible).sum(1) - cost * cut.cut_sizes, abs=1e-4
    )


def test_segments_of_different_windows_are_independent():
    cut = compute_minimum_cut(np.array([[1.0, 1], [-3, -3]]), np.zeros((2, 2), int), 100)
    assert cut.is_visible.tolist() == [[True, True], [False, False]]
    assert not len(compute_minimum_cut(np.zeros((0, 2)), np.zeros((0, 2), int), 1).scores)
