import numpy as np
import pytest

from mmocc.synth.blending import BLEND_MODES, paste_sprite
from mmocc.synth.sprites import Sprite


def create_rectangle_sprite(height, width):
    return Sprite(
        np.full((height, width, 3), 30, np.uint8), np.full((height, width), 255, np.uint8)
    )


@pytest.mark.parametrize("mode", BLEND_MODES)
@pytest.mark.parametrize("box", [(20, 30, 51, 54), (-9, -5, 22, 19), (40, 50, 190, 171)])
def test_every_blend_mode_pastes_sprite_in_its_box(mode, box):
    x1, y1, x2, y2 = box
    image, expected = np.full((160, 200, 3), 200, np.uint8), np.zeros((160, 200), bool)
    paste_sprite(image, create_rectangle_sprite(y2 - y1, x2 - x1), box, mode)
    expected[max(y1, 0) : y2, max(x1, 0) : x2] = True
    assert ((image[..., 0] < 115) != expected).sum() <= 4  # Blurring rounds the corners.
    assert abs(np.median(image[expected]) - 30) <= 3


def test_poisson_blending_matches_background_illumination():
    image = np.full((60, 100, 3), np.linspace(60, 240, 100)[:, None], np.uint8)
    paste_sprite(
        image,
        Sprite(create_rectangle_sprite(20, 40).pixels + 70, create_rectangle_sprite(20, 40).alpha),
        (30, 20, 70, 40),
        "poisson",
    )
    assert int(image[30, 66, 0]) - int(image[30, 33, 0]) > 30
