"""The mock clock counts the frames that the backbone has processed."""

import numpy as np
import pytest

from mmocc.benchmarking import latency_timer, random_models
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.models import create_pipeline

FRAMES = list(np.random.default_rng(0).integers(0, 256, (3, 32, 48, 3), np.uint8))
BIDIRECTIONAL_NECK = {
    "type": "BidirectionalNeck",
    "direction": {"type": "STMMNeck", "channels": 32},
}


def build_dummy_model(config, **overrides):
    settings = {**read_config(config).model, "size": (32, 48), **overrides}
    model = build_model(settings, random_models.DUMMY_CLASSES, config).eval()
    random_models.inject_dummy_detections(model)
    return model


@pytest.mark.parametrize(
    ("config", "overrides", "frame_time", "latency"),
    [
        ("stmm_tiny", {}, 1, 1),
        ("dff_tiny", {"key_interval": 8}, 1 / 8, 1),
        ("fgfa_tiny", {"radius": 2}, 1, 3),
        ("selsa_tiny", {"references": 3}, 1, 4),
        ("stmm_tiny", {"temporal": BIDIRECTIONAL_NECK}, 1, 8),
        ("frame_tiny", {"seq_nms": {"candidates": 12}}, 1, 8),
    ],
)
def test_every_round_has_equal_workload(config, overrides, frame_time, latency, monkeypatch):
    model, batch_sizes = build_dummy_model(config, **overrides), []
    model.detector.backbone.register_forward_pre_hook(lambda _, x: batch_sizes.append(len(x[0])))
    monkeypatch.setattr(latency_timer, "perf_counter", lambda: sum(batch_sizes))
    monkeypatch.setattr(latency_timer, "_ROUND_PIXEL_COUNT", 1)
    timer = latency_timer.LatencyTimer(create_pipeline(model), FRAMES, rounds=2)
    timer.run_round()
    timer.run_round()
    statistics = timer.compute_statistics()
    assert statistics["seconds_per_frame_min"] == statistics["seconds_per_frame_max"] == frame_time
    assert (statistics["seconds_per_frame"], statistics["latency_seconds"]) == (frame_time, latency)


@pytest.mark.parametrize("config", ["permanence_tiny", "selsa_tiny", "retinanet"])
def test_dummy_detections_become_tracks(config, toy):
    *_, detections = create_pipeline(
        build_dummy_model(toy.mmdet_configs.get(config, config))
    ).stream(FRAMES)
    assert np.isin(np.arange(random_models.DUMMY_OBJECT_COUNT), detections.track_ids).all()
