import zipfile

import pytest

from mmocc.io.annotations.formats import read_labels
from mmocc.utils.errors import InputError


@pytest.mark.parametrize("name", ["../out.xml", "a/../../out.png", "..\\out.xml", "C:/out.xml"])
def test_path_traversal_is_rejected(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "<annotations/>")
    with pytest.raises(InputError, match="points outside the archive"):
        read_labels(tmp_path / "a.zip")


def test_zip_bomb_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", bytes(40 << 20))
    with pytest.raises(InputError, match="exceeds the limit"):
        read_labels(tmp_path / "a.zip")
