import numpy as np
import pytest

from mmocc.synth.blending import BLEND_MODES
from mmocc.synth.sprites import Cutouts, Sprite
from mmocc.synth.stills import MIN_VISIBILITY, Still


def create_rectangle_sprite(height, width):
    return Sprite(
        np.full((height, width, 3), 30, np.uint8), np.full((height, width), 255, np.uint8)
    )


def test_blend_modes_differ_only_at_sprite_boundaries():
    still = Still(np.random.default_rng(0), size=(128, 128))
    unblended, feathered = still.render_image("none"), still.render_image("gaussian")
    assert 0 < (unblended != feathered).mean() < 0.4
    np.testing.assert_array_equal(unblended, still.render_image("none"))


def test_objects_are_scaled_truncated_and_occluded_down_to_min_visibility():
    options = dict(
        cutouts=Cutouts(("a",), [[create_rectangle_sprite(30, 40)]]), scale=(0.2, 0.4), rotation=0
    )
    stills = [Still(np.random.default_rng(seed), size=(100, 120), **options) for seed in range(30)]
    boxes = np.concatenate([still.get_objects().boxes for still in stills])
    visibility = np.concatenate([still.get_objects().visibility for still in stills])
    widths = boxes[:, 2] - boxes[:, 0]
    assert 18 <= widths.min() < 24 and 36 < widths.max() <= 43
    assert boxes.min() < 0
    assert MIN_VISIBILITY <= visibility.min() < 0.5 and visibility.max() == 1


@pytest.mark.parametrize("seed", range(15))
def test_cutouts_of_extreme_size_and_aspect_ratio_are_pasted(seed):
    rng = np.random.default_rng(seed)
    cutouts = Cutouts(
        ("a",),
        [[create_rectangle_sprite(1, 90), create_rectangle_sprite(2, 2)]],
        [create_rectangle_sprite(70, 1)],
    )
    still = Still(rng, size=(32, 45), cutouts=cutouts, scale=[(0.01, 0.1), (0.5, 1)][seed % 2])
    assert all(still.render_image(mode).shape == (32, 45, 3) for mode in BLEND_MODES)
    assert (still.get_objects().visibility >= MIN_VISIBILITY).all()
