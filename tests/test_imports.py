"""The package structure of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "mmocc"
# A package may import only those that follow it.
LAYERS = [
    *["cli", "apis", "benchmarking", "engine", "deploy", "checkpoints", "models", "datasets"],
    *["partial", "compat"],
    *["inference", "evaluation", "visualization", "synth", "io", "tracking", "runtime"],
    *["structures", "utils"],
]
TORCH_FREE_PACKAGES = LAYERS[LAYERS.index("inference") :]


def list_source_files(package=""):
    return [
        path for path in (PACKAGE_DIRECTORY / package).rglob("*.py") if ".mim" not in path.parts
    ]


def iterate_imports(path):
    """Yield the dotted names that a file imports, also inside functions or for type checking."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import."
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def run_script(script):
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_every_module_belongs_to_a_layer():
    top_level = {path.relative_to(PACKAGE_DIRECTORY).parts[0] for path in list_source_files()}
    assert top_level == {*LAYERS, "__init__.py", "__main__.py"}


@pytest.mark.parametrize("package", LAYERS)
def test_package_imports_only_lower_layers(package):
    forbidden = {f"mmocc.{layer}" for layer in LAYERS[: LAYERS.index(package)]}
    if package in TORCH_FREE_PACKAGES:
        forbidden |= {"torch", "torchvision", "mmdet", "mmengine", "mmcv", "transformers"}
    violations = [
        (path.name, name)
        for path in list_source_files(package)
        for name in iterate_imports(path)
        if {name.split(".")[0], ".".join(name.split(".")[:2])} & forbidden
    ]
    assert not violations


def test_module_names_are_unique():
    counts = Counter(path.name for path in list_source_files() if path.name != "__init__.py")
    assert [name for name, count in counts.items() if count > 1] == []


def test_only_the_cli_names_flags():
    violations = [
        (path.name, node.lineno)
        for package in LAYERS[1:]
        for path in list_source_files(package)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w(-])--[a-z]{2}", str(node.value))
    ]
    assert not violations


def test_tracking_loads_no_heavy_library_and_installs_no_import_hook():
    run_script("""
import sys
import numpy, scipy.optimize
finders = list(sys.meta_path)
from mmocc.tracking import kalman, linking, seq_nms
assert sys.meta_path == finders
assert not {"av", "cv2", "mmdet", "mmengine", "mmocc.compat", "torch"} & set(sys.modules)
""")


def test_help_loads_no_heavy_library():
    output = run_script("""
import contextlib, sys
from mmocc.cli import COMMANDS, main
for arguments in [], *([name] for name in COMMANDS):
    with contextlib.suppress(SystemExit):
        main([*arguments, "--help"])
sys.exit(" ".join({"av", "cv2", "mmengine", "numpy", "torch"} & set(sys.modules)) or None)
""")
    assert "usage: mmocc convert" in output
