import cv2
import numpy as np
import pytest

from mmocc.partial.cell_features import FeatureExtractor
from mmocc.partial.palette import COLOR_BIN_COUNT, DOMINANT_COLOR_COUNT
from mmocc.partial.window import Window, WindowPositions


@pytest.fixture
def window():
    """An elliptical window with far fewer cells than a trained model's."""
    return Window(cv2.ellipse(np.zeros((40, 52), np.uint8), (26, 20), (26, 20), 0, 0, 360, 255, -1))


@pytest.fixture
def image():
    block_colors = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    return cv2.resize(block_colors, (120, 90), interpolation=cv2.INTER_NEAREST)


@pytest.fixture
def positions(window, image):
    palette = np.random.default_rng(1).random(
        (COLOR_BIN_COUNT, COLOR_BIN_COUNT, COLOR_BIN_COUNT, DOMINANT_COLOR_COUNT), np.float32
    )
    extractor = FeatureExtractor(image, palette, 1)
    return WindowPositions(
        window,
        [
            window.extract_image_grid(extractor, cell_size)
            for cell_size in window.compute_pyramid_cell_sizes(extractor.image_size, 5)
        ],
    )
