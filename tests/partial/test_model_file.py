import numpy as np
import pytest

from mmocc.partial.model_file import load_detector, save_detector
from mmocc.utils.errors import InputError


def create_version_1_arrays():
    """Return the arrays that docs/partial.md specifies. Never change them: such files exist."""

    def create_weights(*shape):
        return np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape).astype(np.float32) / 20

    return {
        "format": "mmocc-partial",
        "version": 1,
        "name": "mug",
        "silhouette": np.full((112, 160), 255, np.uint8),  # a window of 15 x 21 cells
        "palette": create_weights(32, 32, 32, 3) * 10 + 0.5,
        "object": create_weights(315, 38) / 5,
        "occluder": create_weights(38) / 50,
        "cost": 0.01,
        "bias": -1.0,
        "relabel_hidden": create_weights(29, 24),
        "relabel_output": create_weights(24),
        "dpm_root": create_weights(8, 11, 32),
        "dpm_parts": create_weights(2, 6, 6, 32),
        "dpm_anchors": np.array([[0, 1], [10, 16]]),
        "dpm_springs": np.full((2, 2, 2), 0.1, np.float32),
        "dpm_bias": -1.0,
    }


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "m.npz"


@pytest.mark.parametrize(
    ("mode", "box", "score", "visibility"),
    [
        ("full", [-3.03, 0, 118.23, 84.88], 0.279, 0.82),
        ("dpm", [18.19, -6.06, 139.45, 78.82], 0.152, 0.66),
    ],
)
def test_version_1_file_reproduces_detections(model_path, image, mode, box, score, visibility):
    np.savez(model_path, **create_version_1_arrays())
    detections = load_detector(model_path).detect(image, mode=mode, top=2, smallest=80).detections
    assert [*detections.boxes[0], detections.scores[0], detections.visibility[0]] == pytest.approx(
        [*box, score, visibility], abs=0.03
    )


def test_save_preserves_every_array(model_path, tmp_path):
    np.savez(model_path, **create_version_1_arrays())
    save_detector(load_detector(model_path), tmp_path / "saved.model")
    with np.load(tmp_path / "saved.model", allow_pickle=False) as saved:
        assert set(saved) == set(create_version_1_arrays())
        for key, array in create_version_1_arrays().items():
            assert saved[key] == (array if isinstance(array, str) else pytest.approx(array))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"version": 2, "object": 0}, "format version 2, and this mmocc reads up to 1"),
        ({"format": "other"}, "is not a model"),
        ({"name": np.array([{}], object)}, "Object arrays cannot be loaded"),
        ({"object": np.zeros((3, 38))}, "'object' is missing or invalid"),
        ({"bias": np.nan}, "'bias' is"),
        ({"cost": -1.0}, "'cost' is"),
        ({"silhouette": np.zeros((112, 160))}, "'silhouette' is"),
        ({"dpm_anchors": np.array([[0, 1], [11, 16]])}, "'dpm_anchors' is"),
        ({"palette": np.zeros(17 << 20, np.uint8)}, "limit of 16 MiB"),
    ],
)
def test_invalid_file_raises_error_that_names_cause(model_path, overrides, message):
    np.savez(model_path, **create_version_1_arrays() | overrides)
    with pytest.raises(InputError, match=message):
        load_detector(model_path)


def test_corruption_at_any_offset_raises_input_error(model_path):
    np.savez_compressed(model_path, **create_version_1_arrays())
    content = model_path.read_bytes()
    for offset in np.linspace(0, len(content) - 1000, 12).astype(int):
        for corrupt_content in (
            content[:offset],
            content[:offset] + bytes(200) + content[offset + 200 :],
        ):
            model_path.write_bytes(corrupt_content)
            with pytest.raises(InputError, match="m.npz"):
                load_detector(model_path)
