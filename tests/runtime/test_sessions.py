import sys

import pytest

from mmocc.runtime.sessions import select_installed_runtime


@pytest.mark.parametrize(
    ("preferred", "missing", "expected"),
    [
        ("onnxruntime", [], "onnxruntime"),
        ("openvino", [], "openvino"),
        ("onnxruntime", ["onnxruntime"], "openvino"),
        ("openvino", ["openvino"], "onnxruntime"),
        ("openvino", ["onnxruntime", "openvino"], "openvino"),
    ],
)
def test_default_runtime_falls_back_to_the_installed_one(monkeypatch, preferred, missing, expected):
    for name in missing:
        monkeypatch.setitem(sys.modules, name, None)
    assert select_installed_runtime(preferred) == expected
