from itertools import product

import cv2
import numpy as np

from mmocc.partial.fhog import NOISE_FLOOR, compute_histograms, normalize_histograms


def compute_reference_fhog(image):
    rows, columns = image.shape[0] // 8, image.shape[1] // 8
    padded = np.pad(image.astype(float), ((1, 1), (1, 1), (0, 0)), mode="reflect")
    cells = np.zeros((rows, columns, 18))
    for y, x in np.ndindex(image.shape[:2]):
        gradients = (
            padded[y + 1, x + 2] - padded[y + 1, x] + 1j * (padded[y + 2, x + 1] - padded[y, x + 1])
        )
        gradient = gradients[np.abs(gradients).round(6).argmax()]
        bin_index = round(np.angle(gradient) * 9 / np.pi + 0.01) % 18
        row_weights = np.maximum(1 - abs((y // 4 + 0.5) / 2 - np.arange(rows) - 0.5), 0)
        column_weights = np.maximum(1 - abs((x // 4 + 0.5) / 2 - np.arange(columns) - 0.5), 0)
        cells[..., bin_index] += np.outer(row_weights, column_weights) * abs(gradient) / 64

    unsigned = cells[..., :9] + cells[..., 9:]
    energy = np.pad((unsigned**2).sum(axis=2) + NOISE_FLOOR**2, 1, mode="edge")
    features = np.zeros((31, rows, columns))
    for row, column in np.ndindex(rows, columns):
        for block_index, (dx, dy) in enumerate(product((0, 1), repeat=2)):
            norm = energy[row + dy : row + dy + 2, column + dx : column + dx + 2].sum() ** 0.5
            signed = np.minimum(cells[row, column] / norm, 0.2)
            features[:18, row, column] += signed / 2
            features[18:27, row, column] += np.minimum(unsigned[row, column] / norm, 0.2) / 2
            features[27 + block_index, row, column] = signed.sum() / 18**0.5
    return features


def test_features_match_per_pixel_loop():
    random_pixels = np.random.default_rng(0).integers(256, size=(6, 7, 3), dtype=np.uint8)
    image = cv2.resize(random_pixels, (40, 24), interpolation=cv2.INTER_CUBIC)
    np.testing.assert_allclose(
        normalize_histograms(compute_histograms(image)), compute_reference_fhog(image), atol=5e-3
    )


def test_edge_has_one_orientation_at_any_contrast_and_flat_image_has_none():
    def compute_edge_features(left_value, right_value):
        image = np.full((32, 32, 3), left_value, np.uint8)
        image[:, 12:] = right_value
        return normalize_histograms(compute_histograms(image))[:27, 1, 1]

    assert np.flatnonzero(compute_edge_features(20, 200)).tolist() == [0, 18]
    assert np.flatnonzero(compute_edge_features(200, 20)).tolist() == [9, 18]
    np.testing.assert_allclose(compute_edge_features(100, 120), compute_edge_features(20, 200))
    assert not compute_edge_features(90, 90).any()
