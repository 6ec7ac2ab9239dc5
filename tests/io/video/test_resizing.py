import numpy as np
from mmcv import rescale_size

from mmocc.io.video.resizing import compute_resized_shape, resize_keep_ratio


def test_resized_shape_equals_mmcv_rescale_size():
    for height, width in np.random.default_rng(0).integers(20, 3000, (200, 2)).tolist():
        expected = rescale_size((width, height), (1000, 600))[::-1]
        assert compute_resized_shape(height, width, (600, 1000)) == expected


def test_scale_factors_map_source_frame_to_resized_frame():
    image, factors = resize_keep_ratio(np.zeros((101, 333, 3), np.uint8), (32, 48))
    np.testing.assert_allclose(factors * [0, 0, 333, 101], [0, 0, *image.shape[1::-1]])
    assert resize_keep_ratio(np.zeros((1, 999, 3), np.uint8), (32, 48))[0].shape == (1, 48, 3)
