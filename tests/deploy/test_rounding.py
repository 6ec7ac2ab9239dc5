import numpy as np
import pytest

from mmocc.deploy.rounding import compute_activation_encoding, quantize_layer, quantize_weights


@pytest.mark.parametrize("seed", range(5))
def test_error_feedback_has_lower_error_than_nearest_rounding(seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(20, 700))
    patches = (rng.normal(size=(3000, 20)) @ mixing + rng.normal(2, size=(3000, 700))).clip(0)
    weights, (calibration_patches, test_patches) = (
        rng.normal(size=(8, 700)),
        np.split(patches, [2500]),
    )
    int_weights, scale, bias_correction = quantize_weights(weights, calibration_patches)
    nearest_weights = np.rint(weights / scale[:, None])
    errors = [
        test_patches @ (weights - rounded * scale[:, None]).T
        for rounded in (int_weights, nearest_weights)
    ]
    assert np.square(errors[0] - bias_correction).mean() < 0.5 * errors[1].var(axis=0).mean()


@pytest.mark.parametrize("seed", range(10))
def test_activation_encoding_represents_zero_and_every_sample(seed):
    rng = np.random.default_rng(seed)
    cells = rng.normal(rng.normal(0, 3), rng.uniform(0.01, 3), (50, 4))
    encoding = compute_activation_encoding(cells, np.ones(4))
    levels = (np.arange(256) - float(encoding.zero_point)) * encoding.scale
    assert 0 in levels and np.abs(cells[..., None] - levels).min(2).max() <= 0.501 * encoding.scale


@pytest.mark.parametrize(("input_scale", "weight_scale"), [(0, 1), (1, 0), (1e-5, 1e-3)])
def test_large_bias_does_not_overflow(input_scale, weight_scale):
    rng, bias, gains = np.random.default_rng(0), np.float32([50, -3]), np.ones(8, np.float32)
    patches = input_scale * rng.random((99, 8), np.float32)
    weights = weight_scale * rng.random((2, 8), np.float32)
    _, (int_bias, bias_scales) = quantize_layer(
        weights, bias, patches, compute_activation_encoding(patches, gains), gains[:2]
    )
    np.testing.assert_allclose(int_bias * bias_scales, bias, rtol=1e-4)
