from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mmocc.partial.cell_features import (
    FEATURE_CHANNELS,
    NO_SEGMENT,
    OUTSIDE_CHANNEL,
)
from mmocc.partial.lazy_nms import OVERLAP_THRESHOLD
from mmocc.partial.templates import Templates
from mmocc.structures.boxes import compute_area, compute_intersection


def gather_all_windows(positions):
    return positions.gather_cells(np.arange(len(positions.boxes)))


@pytest.mark.parametrize("cost", [0, 0.5, 20])
def test_pruned_search_matches_exhaustive_search(positions, cost):
    rng = np.random.default_rng(2)
    weights = rng.normal(size=(len(positions.window.cells[0]) + 1, FEATURE_CHANNELS)).astype(
        np.float32
    )
    templates = Templates(weights[1:], weights[0] / 5, cost, -1)
    scores = templates.infer_labels(*gather_all_windows(positions)).scores
    assert len(scores) > 1500 and (templates.compute_upper_bounds(positions) >= scores - 1e-4).all()

    expected = []
    for index in np.argsort(-scores):
        box, selected_boxes = positions.boxes[index : index + 1], positions.boxes[expected]
        if (
            compute_intersection(box, selected_boxes)
            <= OVERLAP_THRESHOLD * np.minimum(compute_area(box), compute_area(selected_boxes))
        ).all():
            expected.append(index)
    assert templates.find_best_windows(positions, 8).tolist() == expected[:8]
    with ThreadPoolExecutor(2) as executor:
        assert templates.find_best_windows(positions, 8, executor=executor).tolist() == expected[:8]
    score_threshold = scores[expected[3:5]].mean()
    assert (
        templates.find_best_windows(positions, 8, score_threshold=score_threshold).tolist()
        == expected[:4]
    )


def test_cells_outside_image_are_flagged_and_never_visible(positions):
    features, segments = gather_all_windows(positions)
    is_outside = segments == NO_SEGMENT
    assert ((features[..., OUTSIDE_CHANNEL] > 0) == is_outside).all()
    assert not features[is_outside][:, :OUTSIDE_CHANNEL].any()
    is_fully_inside = ((positions.boxes >= 12) & (positions.boxes <= (108, 78, 108, 78))).all(
        axis=1
    )
    assert is_outside[0].any() and is_fully_inside.any() and not is_outside[is_fully_inside].any()
    positive_templates = Templates(
        np.ones(features.shape[1:], np.float32), np.zeros(FEATURE_CHANNELS), 0.1, 0
    )
    assert (positive_templates.infer_labels(features, segments).is_visible == ~is_outside).all()
