from itertools import product

import numpy as np
import pytest

from mmocc.partial.cell_features import FeatureExtractor
from mmocc.partial.dpm import (
    DPM_CHANNELS,
    MAX_DISPLACEMENT,
    DeformablePartModel,
    LevelResponse,
    PyramidResponse,
    compute_root_size,
    extract_pyramid_level,
)


@pytest.fixture
def model(window):
    rng = np.random.default_rng(0)
    return DeformablePartModel(
        rng.normal(size=(*compute_root_size(window)[::-1], DPM_CHANNELS)).astype(np.float32),
        rng.normal(size=(3, 3, 3, DPM_CHANNELS)).astype(np.float32),
        np.array([[0, 0], [3, 1], [2, 5]]),
        rng.uniform((0.2, -1), (3, 1), (3, 2, 2)).astype(np.float32),
        -0.5,
    )


def test_scores_match_exhaustive_search_over_part_displacements(window, image, model):
    level = extract_pyramid_level(window, FeatureExtractor(image), 12)
    scores = LevelResponse(model, level).scores
    assert scores.shape == level.boxes.shape[:2]
    height, width = model.root_filter.shape[:2]
    for row, column in np.ndindex(scores.shape):
        expected = (
            level.root_features[row : row + height, column : column + width] * model.root_filter
        ).sum()
        for part, anchor, coefficients in zip(
            model.part_filters, model.anchors, model.deformation_costs, strict=True
        ):
            part_scores = []
            for displacement in product(range(-MAX_DISPLACEMENT, MAX_DISPLACEMENT + 1), repeat=2):
                top, left = anchor + (2 * row, 2 * column) + displacement
                cells = level.part_features[top : top + 3, left : left + 3]
                if min(top, left) >= 0 and cells.shape == part.shape:
                    cost = (
                        coefficients[:, 0] @ np.square(displacement)
                        + coefficients[:, 1] @ displacement
                    ) / 10
                    part_scores.append((cells * part).sum() - cost)
            expected += max(part_scores)
        assert scores[row, column] == pytest.approx(expected + model.bias, abs=1e-3)


def test_score_is_dot_product_of_weights_and_latent_features(window, image, model):
    extractor = FeatureExtractor(image)
    response = PyramidResponse(
        [
            LevelResponse(model, extract_pyramid_level(window, extractor, cell_size))
            for cell_size in (7, 11)
        ]
    )
    features = np.array(
        [response.compute_joint_features(index) for index in range(len(response.scores))]
    )
    np.testing.assert_allclose(features @ model.flatten_weights(), response.scores, atol=1e-3)
    assert (
        model.replace_weights(model.flatten_weights()).flatten_weights() == model.flatten_weights()
    ).all()


def test_middle_position_of_local_level_is_at_requested_center(window, image):
    level = extract_pyramid_level(window, FeatureExtractor(image), 8, np.array([60.0, 45]))
    assert level.boxes[1, 1].tolist() == [34, 25, 86, 65]
    assert level.boxes[1, 2].tolist() == [50, 25, 102, 65]
