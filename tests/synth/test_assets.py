import numpy as np
import PIL.Image
import pytest

from mmocc.synth.assets import Backgrounds, read_cutouts
from mmocc.utils.errors import InputError

MASK = np.zeros((60, 80), np.uint8)
MASK[10:50, 20:50] = 255
IMAGE = np.where(MASK[..., None], (200, 30, 30), (90, 90, 90)).astype(np.uint8)
RGBA = np.dstack([IMAGE, MASK])


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            (root / name).write_bytes(content)
        else:
            PIL.Image.fromarray(content).save(root / name)
    return root


@pytest.mark.parametrize(
    "files",
    [
        {"cup/a.png": RGBA, "cup/.DS_Store": b"", "readme.txt": b"", ".cache/a.png": IMAGE},
        {"objects/cup/a.png": RGBA},
        {"cup/a.png": IMAGE, "cup/a_mask.png": MASK},
        {"cup/é.JPG": IMAGE, "cup/é_Mask.PNG": MASK // 255},
        {"cup/a.png": IMAGE, "cup/a_mask.png": MASK > 0},
        {"cup/a.png": IMAGE, "cup/a_mask.png": np.dstack([MASK // 2, 0 * MASK, 0 * MASK])},
        {"cup/a.png": IMAGE, "cup/a_mask.png": (MASK > 0).astype(np.uint16)},
        {"cup/a.png": IMAGE, "cup/a_mask.png": np.dstack([MASK * 0 + 255] * 3 + [MASK])},
    ],
)
def test_read_cutouts_accepts_every_layout_and_mask_format(tmp_path, files):
    cutouts = read_cutouts(write_files(tmp_path, {**files, "distractors/x.png": RGBA}))
    assert cutouts.classes == ("cup",)
    ((sprite,),) = cutouts.objects
    assert sprite.extent == 30 + 40j and sprite.area == 1200
    np.testing.assert_allclose(sprite.pixels[20, 15], (200, 30, 30), atol=4)
    assert len(cutouts.distractors) == 1


def test_oversized_mask_keeps_its_box_and_gets_refined_alpha(tmp_path):
    oversized_mask = np.zeros_like(MASK)
    oversized_mask[7:53, 17:53] = 255
    sprite = read_cutouts(
        write_files(tmp_path, {"a/a.png": IMAGE, "a/a_mask.png": oversized_mask})
    ).objects[0][0]
    assert sprite.extent == 36 + 46j
    np.testing.assert_array_equal(sprite.refined_alpha, MASK[7:53, 17:53])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": RGBA}, "no subdirectory of cut-outs"),
        ({"cup/readme.txt": b""}, "cup: has no cut-outs"),
        ({"cup/a.jpg": IMAGE}, "a.jpg: has no transparency"),
        ({"cup/a.png": np.dstack([IMAGE, MASK * 0 + 255])}, "a.png: has no transparency"),
        ({"cup/a_mask.png": MASK}, "no image is named a"),
        ({"cup/a.png": b"junk"}, "a.png: is not an image"),
        ({"cup/a.png": RGBA * 0}, "contains no object"),
        ({"cup/a.jpg": IMAGE, "cup/a_mask.png": ~MASK}, "a_mask.png: .* Invert it"),
        ({"cup/a.jpg": IMAGE, "cup/a_mask.png": MASK[:30]}, "is 80x30, but its image is 80x60"),
    ],
)
def test_read_cutouts_error_names_invalid_file(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_cutouts(write_files(tmp_path, files))


def test_backgrounds_are_downscaled_and_must_exist(tmp_path):
    with pytest.raises(InputError, match="has no images"):
        Backgrounds(tmp_path)
    with pytest.raises(InputError, match="no such directory"):
        Backgrounds(tmp_path / "missing")
    backgrounds = Backgrounds(
        write_files(tmp_path / "b", {"a.jpg": IMAGE, "b.png": MASK}), max_side=40
    )
    assert [image.shape for image in backgrounds] == [(30, 40, 3)] * 2
