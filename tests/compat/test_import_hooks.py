import subprocess
import sys

import pytest

import mmocc  # noqa: F401

BUILD = """
from mmengine import Config
from mmdet.registry import MODELS
import sys
model = MODELS.build(Config.fromfile(sys.argv[1]).model)
assert type(model.temporal).__name__ == "STMMNeck"
"""
ORDERS = {
    "mmocc first": "import mmocc, sys\nassert 'torch' not in sys.modules",
    "tracking first": "import mmocc.tracking.kalman, mmocc.compat",
    "mmdet first": "import mmdet.registry, mmengine.runner",  # mmocc comes by custom_imports
}


@pytest.mark.parametrize("order", ORDERS)
def test_custom_imports_works_in_either_order(toy, tmp_path, order):
    from mmocc.checkpoints.config_loading import read_config

    config = read_config(toy.config)
    text = f"custom_imports = dict(imports=['mmocc'])\nmodel = {config.model.to_dict()!r}"
    (tmp_path / "user_config.py").write_text(text)
    subprocess.run(
        [sys.executable, "-c", ORDERS[order] + BUILD, tmp_path / "user_config.py"], check=True
    )


def test_compiled_ops_query_does_not_need_pkgutil_find_loader(monkeypatch):
    from mmcv.utils.ext_loader import check_ops_exist
    from mmengine.utils.dl_utils import mmcv_full_available

    monkeypatch.delattr("pkgutil.find_loader", raising=False)
    assert mmcv_full_available() and check_ops_exist()


def test_read_base_locates_a_package_without_pkg_resources(tmp_path, monkeypatch):
    from mmengine import Config

    (package_directory := tmp_path / "base_package").mkdir()
    (package_directory / "__init__.py").touch()
    (package_directory / "schedule.py").write_text("max_epochs = 12")
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "lazy.py").write_text(
        "from mmengine.config import read_base\n"
        "with read_base():\n"
        "    from base_package.schedule import *\n"
    )
    assert Config.fromfile(path).max_epochs == 12


def test_compiling_mmdet_without_cached_bytecode_prints_no_warning():
    script = """
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
import mmocc
root = Path(find_spec("mmdet").origin).parents[1]
for name in "backbones.trident_resnet", "dense_heads.free_anchor_retina_head":
    name = f"mmdet.models.{name}"
    path = root.joinpath(*name.split(".")).with_suffix(".py")
    SourceFileLoader(name, str(path)).source_to_code(path.read_bytes(), str(path))
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
