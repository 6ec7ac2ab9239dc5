import numpy as np
import pytest

from mmocc.deploy.calibration import sample_calibration_frames


@pytest.mark.parametrize("frame_count", [0, 1, 32, 33, 64, 250])
@pytest.mark.parametrize(("size", "max_count"), [((360, 640), 32), ((200, 400), 92)])
def test_calibration_frames_span_the_input(frame_count, size, max_count):
    frames = (
        np.full((1, 64, 3), 250 * index // frame_count, np.uint8) for index in range(frame_count)
    )
    sampled_values = [int(frame[0, 0, 0]) for frame in sample_calibration_frames(frames, size)]
    assert len(set(sampled_values)) == min(frame_count, max_count) and sampled_values == sorted(
        sampled_values
    )
    assert frame_count < 32 or (sampled_values[0] == 0 and sampled_values[-1] > 240)
