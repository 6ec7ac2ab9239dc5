import numpy as np
import torch

import mmocc
from mmocc.checkpoints.config_loading import read_config
from mmocc.cli import main
from mmocc.deploy.onnx_export import export_onnx_model
from mmocc.inference.exported_detector import load_exported_pipeline
from mmocc.models import create_pipeline
from mmocc.runtime.export_format import read_export


def get_top_scores(pipeline, frames):
    return [detections.scores[0] for detections in pipeline.stream(frames)]


def read_int8_weights(onnx_model):
    return [
        np.frombuffer(tensor.raw_data, np.int8)
        for tensor in onnx_model.graph.initializer
        if tensor.data_type == tensor.INT8 and len(tensor.dims) > 1
    ]


def test_wide_model_is_quantized_and_memory_error_stays_bounded(helpers, tmp_path):
    settings = read_config("learned_align_tiny").model
    detector = settings.detector
    detector.backbone.update(stem_channels=64, base_channels=64, num_stages=2)
    detector.neck.update(in_channels=[128], out_channels=64)
    detector.rpn_head.update(in_channels=64, feat_channels=64)
    detector.roi_head.bbox_head.in_channels = detector.roi_head.bbox_roi_extractor.out_channels = 64
    temporal = {**settings.temporal, "channels": 64}
    model = helpers.build_random_model(
        "learned_align_tiny", detector=detector, temporal=temporal, visibility=None
    )
    with torch.no_grad():  # Channels of very different ranges.
        model.detector.backbone.layer1[0].conv1.weight *= torch.logspace(-1, 1, 64).view(
            -1, 1, 1, 1
        )
    calibration = [
        frame for seed in range(4) for frame in helpers.generate_frames(seed, (48, 64), 4)
    ]
    onnx_model = export_onnx_model(model, "test", calibration=calibration)

    weights = read_int8_weights(onnx_model)
    assert sum(map(len, weights)) > 0.98 * sum(
        parameter.numel() for parameter in model.parameters()
    )
    assert max(np.abs(array).max() for array in weights) == 63  # More would overflow on AVX2.
    frames = helpers.generate_frames(9, (48, 64), 20) * 5
    expected = helpers.compute_memory_maps(create_pipeline(model), frames)
    for runtime in ("onnxruntime", "openvino"):
        exported = mmocc.load(helpers.save_export(onnx_model, tmp_path / "m.onnx"), runtime=runtime)
        actual = helpers.compute_memory_maps(exported, frames)
        errors = np.linalg.norm(actual - expected, axis=(1, 2)) / np.linalg.norm(
            expected, axis=(1, 2)
        )
        assert 0 < errors.max() < 0.02 and errors[-20:].mean() < 1.5 * errors[20:40].mean()


def test_export_command_calibrates_on_labels_deterministically(toy_model, toy, tmp_path):
    output_paths = tmp_path / "a.onnx", tmp_path / "b.onnx"
    for output_path in output_paths:
        arguments = [
            toy_model,
            "--out",
            output_path,
            "--int8",
            "--calibrate",
            toy.data / "train.json",
        ]
        assert main(["export", *map(str, arguments)]) == 0
    onnx_model, header = read_export(output_paths[0])
    assert (
        header.int8
        and read_int8_weights(onnx_model)
        and output_paths[0].read_bytes() == output_paths[1].read_bytes()
    )
    frames = list(mmocc.read_video(toy.data / "c.mp4"))
    top_scores = [get_top_scores(mmocc.load(path), frames) for path in (output_paths[0], toy_model)]
    np.testing.assert_allclose(*top_scores, atol=0.02)


def test_calibration_without_detections_logs_warning(helpers, toy, tmp_path, monkeypatch, caplog):
    model = helpers.build_random_model("frame_tiny")
    monkeypatch.setattr(
        "mmocc.checkpoints.model_loading.load_model", lambda *args, **options: model
    )
    for background_logit, expects_warning in (-9, False), (9, True):
        model.detector.roi_head.bbox_head.fc_cls.bias.data[-1] = background_logit
        mmocc.export("m.pth", out=tmp_path / "m.onnx", int8=True, calibrate=toy.data / "a.mp4")
        assert ("detects no object" in caplog.text) == expects_warning


def test_both_dff_branches_are_quantized_and_key_features_keep_scale(helpers, tmp_path):
    detector = read_config("dff_tiny").model.detector
    detector.backbone.update(stem_channels=32, base_channels=32)
    detector.neck.update(in_channels=[64], out_channels=64, norm_cfg={"type": "BN"})
    detector.rpn_head.in_channels = detector.roi_head.bbox_head.in_channels = 64
    detector.roi_head.bbox_roi_extractor.out_channels = 64
    model = helpers.build_random_model("dff_tiny", detector=detector, key_interval=3)
    frames = helpers.generate_frames(size=(48, 64))
    onnx_model = export_onnx_model(model, "test", calibration=frames)
    for branch in onnx_model.graph.node[-1].attribute:
        assert any(node.op_type == "QuantizeLinear" for node in branch.g.node)
    exported = load_exported_pipeline(
        helpers.save_export(onnx_model, tmp_path / "m.onnx"), "openvino"
    )
    key_features = exported.detector.step(frames[0], None, memory_maps=False)[1]["state.0.key"]
    with torch.no_grad():
        expected = model.predict(torch.tensor(frames[0])[None, None], {})[1]["0.key"].numpy()
    assert 1e-4 < np.linalg.norm(key_features - expected) / np.linalg.norm(expected) < 0.03
    top_scores = [
        get_top_scores(pipeline, frames) for pipeline in (exported, create_pipeline(model))
    ]
    np.testing.assert_allclose(*top_scores, atol=0.03)
