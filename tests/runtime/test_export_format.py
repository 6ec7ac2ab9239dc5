"""The files here are built from docs/deployment.md, independently of the exporter."""

import json

import numpy as np
import onnx.parser
import pytest

import mmocc

HEADER = {
    "format": 1,
    "classes": ["a", "b"],
    "size": [10, 10],
    "pad_to": 1,
    "tracker": {},
    "parameters": 0,
    "int8": False,
    "key_interval": 1,
}
FRAMES = np.zeros((2, 20, 20, 3), np.uint8)


def create_export(labels="int64[2]", values="1, 0", **overrides):
    onnx_model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        step (uint8[height, width, 3] frame, float[2] "state.x")
          => (float[2, 4] boxes, float[2] scores, {labels} labels, float[2] "next.x")
          <float[2] increment = {{0.25, 0}}, float[2, 4] fixed_boxes = {{1, 2, 3, 4, 0, 0, 0, 0}}>
        {{
            "next.x" = Add("state.x", increment)
            scores = Identity("next.x")
            boxes = Identity(fixed_boxes)
            labels = Constant<value = {labels} {{{values}}}>()
        }}""")
    onnx_model.metadata_props.add(key="mmocc", value=json.dumps(HEADER | overrides))
    return onnx_model


@pytest.fixture
def get_error_message(tmp_path):
    def load_and_stream(content):
        path = tmp_path / "m.onnx"
        path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        with pytest.raises(mmocc.InputError, match="m.onnx") as error_info:
            list(mmocc.load(path).stream(FRAMES))
        return str(error_info.value)

    return load_and_stream


@pytest.mark.parametrize(
    ("version", "tracker"),
    [(1, {"patience": 7}), (2, {"type": "KalmanTracker", "lost_track_timeout": 7})],
)
def test_supported_format_version_loads_and_streams(tmp_path, version, tracker):
    onnx.save(create_export(format=version, tracker=tracker), path := tmp_path / "no-suffix")
    pipeline = mmocc.load(path)
    assert pipeline.tracker.lost_track_timeout == 7
    first, second = pipeline.stream(FRAMES)
    assert pipeline.classes == ("a", "b")
    assert (first.scores.tolist(), second.scores.tolist()) == ([0.25], [0.5])
    assert (second.boxes.tolist(), second.labels.tolist()) == ([[2, 4, 6, 8]], [1])
    with pytest.raises(mmocc.InputError, match="batch must be 1 or more"):
        pipeline.stream(FRAMES, batch=0)


def test_corrupt_or_third_party_file_is_rejected(get_error_message):
    assert "corrupt" in get_error_message(create_export().SerializeToString()[:100])
    assert "not an mmocc export" in get_error_message(b"")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 3, "classes": 3}, "export format 3 needs a newer mmocc"),
        ({"classes": 3}, "header is invalid"),
        ({"key_interval": 0}, "header is invalid"),
        ({"tracker": {"patiense": 3}}, "patiense"),
        ({"tracker": {"coast": True, "noise": 1e300}}, "header's tracker"),
        ({"values": "2, 0"}, "outside its 2 classes"),
        ({"values": "-1, 0"}, "outside its 2 classes"),
        ({"labels": "float[2]"}, "its labels are float32"),
        ({"labels": "int64[2, 1]"}, "of shape (2, 1)"),
    ],
)
def test_invalid_header_or_output_is_rejected(overrides, message, get_error_message):
    assert message in get_error_message(create_export(**overrides))


def test_external_data_and_custom_operators_are_rejected(get_error_message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A runtime resolves external data relative to it.
    (tmp_path / "other").write_bytes(bytes(64))
    external_weight, external_constant, custom_operator = (
        create_export(),
        create_export(),
        create_export(),
    )
    for tensor in (
        external_weight.graph.initializer[1],
        external_constant.graph.node[-1].attribute[0].t,
    ):
        del tensor.float_data[:], tensor.int64_data[:]
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value="other")
    custom_operator.graph.node[0].domain = "com.microsoft"
    assert "another file for the tensor 'fixed_boxes'" in get_error_message(external_weight)
    assert "another file" in get_error_message(external_constant)
    assert "operators of 'com.microsoft'" in get_error_message(custom_operator)
