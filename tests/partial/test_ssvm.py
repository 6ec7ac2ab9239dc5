import numpy as np
import pytest

from mmocc.partial.cell_features import FEATURE_CHANNELS
from mmocc.partial.ssvm import StructuralSVM, _sum_joint_features, _unpack_templates


def test_score_is_dot_product_of_weights_and_joint_features(positions):
    features, segments = positions.gather_cells(np.arange(0, 1500, 73))
    weights = np.random.default_rng(3).normal(size=features[0].size + 2 * FEATURE_CHANNELS + 2)
    weights[-2] = 5
    cut = _unpack_templates(weights).infer_labels(features, segments)
    joint_features = _sum_joint_features(
        features, cut.is_visible, np.ones(len(features), bool), cut.cut_sizes.sum()
    )
    assert cut.cut_sizes.any() and joint_features @ weights == pytest.approx(
        cut.scores.sum(), rel=1e-4
    )


@pytest.mark.parametrize("segments_match_labels", [True, False])
def test_svm_learns_templates_and_pairwise_cost_only_if_segments_match_labels(
    segments_match_labels,
):
    rng = np.random.default_rng(4)
    object_features = rng.normal(size=(20, FEATURE_CHANNELS)) * 0.3

    def sample_windows(count, visible_probability):
        is_visible = (rng.random((count, 4)) < visible_probability).repeat(5, axis=1)
        features = (
            rng.normal(size=(count, 20, FEATURE_CHANNELS)) * 0.6
            + is_visible[..., None] * object_features
        )
        features[..., 0] = 1
        segments = np.arange(20) // 5 if segments_match_labels else np.arange(20) % 5
        return features.astype(np.float32), np.tile(segments, (count, 1)), is_visible

    svm = StructuralSVM(*sample_windows(300, 0.7))
    svm.add_negatives(*sample_windows(300, 0)[:2], np.zeros(300))
    templates = svm.fit_templates()
    features, segments, is_visible = sample_windows(100, 0.7)
    positive_cut, negative_cut = (
        templates.infer_labels(features, segments),
        templates.infer_labels(*sample_windows(100, 0)[:2]),
    )
    assert (positive_cut.is_visible == is_visible).mean() > (
        0.95 if segments_match_labels else 0.85
    )
    assert (positive_cut.scores > negative_cut.scores.max()).mean() > 0.85
    assert (
        templates.pairwise_cost >= 0 and (templates.pairwise_cost > 0.01) == segments_match_labels
    )
