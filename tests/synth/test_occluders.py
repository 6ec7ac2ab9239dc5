import numpy as np

from mmocc.synth.occluders import generate_occluder


def test_occluder_center_is_opaque_over_target_extent():
    rng = np.random.default_rng(0)
    for _ in range(100):
        mask = generate_occluder(rng, 16 + 24j).mask
        y, x = np.array(mask.shape) // 2
        assert (mask[y - 12 : y + 12, x - 8 : x + 8] > 0).mean() > 0.95
