import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import mmocc

ROOT = Path(__file__).parents[1]


def build_distribution(kind, directory):
    code = f"from setuptools.build_meta import build_{kind} as build; build('dist')"
    subprocess.run([sys.executable, "-c", code], cwd=directory, check=True, capture_output=True)
    (distribution_path,) = (directory / "dist").iterdir()
    return distribution_path


def test_wheel_built_from_sdist_contains_every_module_config_and_template(tmp_path):
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, tmp_path)
    ignore = shutil.ignore_patterns("__pycache__")
    for name in "mmocc", "configs":
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=ignore)

    def list_files(directory):
        paths = filter(Path.is_file, (tmp_path / directory).rglob("*"))
        return {path.relative_to(tmp_path).as_posix() for path in paths}

    configs = {f"mmocc/.mim/{name}" for name in list_files("configs") if not name.endswith(".md")}
    source = build_distribution("sdist", tmp_path)
    subprocess.run(["tar", "-xf", source], cwd=source.parent, check=True)
    with ZipFile(build_distribution("wheel", source.with_suffix("").with_suffix(""))) as wheel:
        assert list_files("mmocc") | configs <= set(wheel.namelist())
        assert f"mmocc-{mmocc.__version__}.dist-info/METADATA" in wheel.namelist()
        assert any(name.endswith("/LICENSE") for name in wheel.namelist())
