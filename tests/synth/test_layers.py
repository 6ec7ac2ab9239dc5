import numpy as np
import pytest

from mmocc.synth.layers import Layer, LayerRenderer
from mmocc.synth.sprites import Sprite


def create_square_sprite(side, value=200):
    return Sprite(np.full((side, side, 3), value, np.uint8), np.full((side, side), 255, np.uint8))


@pytest.mark.parametrize("seed", range(10))
def test_rendering_and_visibility_match_per_pixel_loop(seed):
    rng = np.random.default_rng(seed)
    layers = []
    for label in (0, 1, -1, 2, -1):
        shape = rng.integers(4, 12, 2)
        sprite = Sprite(
            *(rng.integers(256, size=size, dtype=np.uint8) for size in ([*shape, 3], shape))
        )
        layers.append(Layer(sprite, rng.uniform(0, 15, 2).view(complex), label))
    image, expected = np.zeros((2, 16, 20, 3), np.uint8)
    depth_map = np.full((16, 20), -1)
    for depth, layer in enumerate(layers):
        left, top = layer.compute_boxes()[0, :2]
        for y, x in np.argwhere(layer.sprite.alpha >= 128):
            if 0 <= top + y < 16 and 0 <= left + x < 20:
                depth_map[top + y, left + x] = depth
                expected[top + y, left + x] = layer.sprite.pixels[y, x]

    renderer = LayerRenderer(layers)
    background_mask = renderer.render_frame(0, image)

    np.testing.assert_array_equal(image, expected)
    np.testing.assert_array_equal(background_mask > 0, depth_map < 0)
    expected_visibility = [
        (depth_map == depth).sum() / (layers[depth].sprite.alpha >= 128).sum()
        for depth in (0, 1, 3)
    ]
    assert renderer.get_objects().visibility.tolist() == expected_visibility
    assert renderer.get_objects(first_track_id=5).track_ids.tolist() == [5, 6, 7]


def test_box_is_not_clipped_and_object_never_reenters_image():
    renderer = LayerRenderer([Layer(create_square_sprite(4), np.array([2, 0, -2, 2]) + 5j, 0)])
    images = np.zeros((4, 10, 10, 3), np.uint8)
    for frame_index, image in enumerate(images):
        renderer.render_frame(frame_index, image)
    objects = renderer.get_objects()
    assert objects.boxes.tolist() == [[0, 3, 4, 7], [-2, 3, 2, 7]]
    assert objects.visibility.tolist() == [1, 0.5]
    assert not images[2:].any()
