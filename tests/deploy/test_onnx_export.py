"""An export reproduces its torch model, on both runtimes, with or without mmocc."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import mmocc
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.cli import main
from mmocc.deploy.onnx_export import export_onnx_model
from mmocc.models import create_pipeline
from mmocc.models.necks import RecurrentNeck


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("convgru_tiny", {}),
        ("matchtrans_tiny", {}),
        ("learned_align_tiny", {}),
        ("permanence_tiny", {}),
        ("dff_tiny", {"key_interval": 3}),
        ("faster_rcnn", {"temporal": {"type": "STMMNeck", "channels": 8}}),
    ],
)
def test_export_equals_torch_at_other_frame_sizes(config, overrides, toy, tmp_path, helpers):
    model = helpers.build_random_model(toy.mmdet_configs.get(config, config), **overrides)
    path = helpers.save_export(export_onnx_model(model, "test"), tmp_path / "m.onnx")
    reference = create_pipeline(model)
    for runtime, size in [("onnxruntime", (37, 61)), ("openvino", (90, 70))]:
        pipeline, frames = mmocc.load(path, runtime=runtime), helpers.generate_frames(size=size)
        helpers.assert_detections_close(pipeline.stream(frames), reference.stream(frames))
        short_clip, narrow_frames = frames[5:7], [frame[:7] for frame in frames[:2]]
        helpers.assert_detections_close(
            pipeline.stream(narrow_frames), reference.stream(narrow_frames)
        )
        helpers.assert_detections_close(
            pipeline.stream(short_clip, memory=False), reference.stream(short_clip, memory=False)
        )


@pytest.fixture(scope="module")
def export_path(toy_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "model.onnx"
    assert main(["export", str(toy_model), "--out", str(out)]) == 0
    return out


def test_state_does_not_drift_over_600_frames(export_path, toy_model, helpers):
    frames = helpers.generate_frames(size=(32, 48), frame_count=20) * 30
    actual = helpers.compute_memory_maps(mmocc.load(export_path), frames)[-1]
    model = mmocc.load(toy_model).detector.model
    with torch.no_grad():
        features = model.detector.extract_feat(model.preprocess(torch.tensor(np.stack(frames))))
        expected = model.apply_temporal_neck(features, 1, {})[1]["0.memory"][0].norm(dim=0)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_concurrent_streams_have_independent_state(export_path, helpers):
    for runtime in ("onnxruntime", "openvino"):
        pipeline, first, second = (
            mmocc.load(export_path, runtime=runtime),
            helpers.generate_frames(0),
            helpers.generate_frames(1),
        )
        interleaved = [
            detections
            for detections, _ in zip(pipeline.stream(first), pipeline.stream(second), strict=True)
        ]
        helpers.assert_detections_close(interleaved, pipeline.stream(first))


def run_python(script, *arguments):
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_documented_script_runs_export_without_mmocc(export_path, toy, request):
    page = (request.config.rootpath / "docs/deployment.md").read_text(encoding="utf-8")
    script = page.split("## Without mmocc")[1].split("```python")[1].split("```")[0]
    script = script.replace("model.onnx", str(export_path)).replace(
        "bench.mp4", f"{toy.data}/c.mp4"
    )
    stdout = run_python("import sys; sys.modules['mmocc'] = sys.modules['torch'] = None" + script)
    expected = mmocc.load(export_path).stream(mmocc.read_video(toy.data / "c.mp4"))
    top_scores = [float(line.split()[1]) for line in stdout.splitlines()]
    np.testing.assert_allclose(
        top_scores, [detections.scores[0] for detections in expected], atol=0.02
    )


def test_detect_imports_neither_torch_nor_telemetry(export_path, toy, tmp_path):
    script = """
import os, sys
from mmocc.cli import main
for runtime in "onnxruntime", "openvino":
    assert main(["detect", *sys.argv[1:], "--runtime", runtime]) == 0
assert "torch" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert sys.modules["openvino_telemetry"] is None
"""
    out = tmp_path / "d.jsonl"
    render_arguments = ["--render", tmp_path / "v.mp4", "--show-memory"]
    run_python(script, export_path, toy.data / "val.json", "--out", out, *render_arguments)
    assert len(out.read_text().splitlines()) == 12


def test_importing_mmocc_disables_onnxruntime_telemetry(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    assert run_python("import mmocc, os; print(os.environ['ORT_DISABLE_TELEMETRY'])") == "1\n"


def test_tracing_error_in_custom_module_is_input_error(helpers):
    class UnsupportedNeck(RecurrentNeck):
        def update(self, frame, past):
            return {"memory": torch.fft.fft2(frame).abs()}

    model = helpers.build_random_model("frame_tiny")
    model.temporal = UnsupportedNeck()
    with pytest.raises(mmocc.InputError, match="^test: cannot be exported: .*fft"):
        export_onnx_model(model, "test")


def test_module_with_size_dependent_branch_is_rejected(helpers):
    class SizeDependentNeck(RecurrentNeck):
        def update(self, frame, past):
            return {"memory": frame * (5.0 if int(frame.shape[3]) == 8 else 0.0)}

    model = helpers.build_random_model("frame_tiny")
    model.temporal = SizeDependentNeck()
    with pytest.raises(mmocc.InputError, match="scores differ from the model's"):
        export_onnx_model(model, "test")


@pytest.mark.parametrize(
    ("config", "message"),
    [("selsa_tiny", "not causal"), ("retinanet", "because it uses RetinaNet")],
)
def test_unsupported_model_is_rejected(config, message, toy):
    model = build_model(read_config(toy.mmdet_configs.get(config, config)).model, ("a",), "test")
    with pytest.raises(mmocc.InputError, match=message):
        export_onnx_model(model.eval(), "test")


def test_invalid_arguments_are_rejected(export_path, toy_model, toy, tmp_path, run_failing_command):
    out, video_path = tmp_path / "m.onnx", toy.data / "a.mp4"
    assert "must be used together" in run_failing_command(
        "export", toy_model, "--out", out, "--int8"
    )
    assert "must be used together" in run_failing_command(
        "export", toy_model, "--out", out, "--calibrate", video_path
    )
    assert "already an export" in run_failing_command("export", export_path, "--out", out)
    assert "is an input" in run_failing_command("export", toy_model, "--out", toy_model)
    assert "no.mp4" in run_failing_command(
        "export", toy_model, "--out", out, "--int8", "--calibrate", "no.mp4"
    )
    results_path = tmp_path / "d.jsonl"
    assert "runs on the CPU" in run_failing_command(
        "detect", export_path, video_path, "--out", results_path, "--device", "cuda"
    )
    arguments = ["detect", toy_model, video_path, "--out", results_path, "--runtime", "openvino"]
    assert "is torch or compiled" in run_failing_command(*arguments)
    assert not out.exists() and not results_path.exists()


def test_missing_runtime_error_names_package(export_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert mmocc.load(export_path).detector.runtime == "openvino"
    with pytest.raises(mmocc.InputError, match=r"onnxruntime.*pip install '\.\[export\]'"):
        mmocc.load(export_path, runtime="onnxruntime")
