from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.io.video.decoding import TimedFrame
from mmocc.synth.videos import make_video

# Zero thresholds, so that an untrained detector starts tracks.
MEMORY_CONFIG = {"type": "ObjectMemory", "max_tracks": 6, "start_score": 0.0, "hold_score": 0.0}


def generate_frames(seed=0, size=(40, 56), frame_count=12):
    return list(make_video(np.random.default_rng(seed), size=size, frames=frame_count)[0])


def build_random_model(config, **overrides):
    """Build a model with widely spaced scores, so that rounding rarely changes their order."""
    torch.manual_seed(0)
    settings = {**read_config(config).model, "size": (48, 64), **overrides}
    if "memory" in settings:
        settings["memory"] = MEMORY_CONFIG
    model = build_model(settings, ("nut", "bolt"), "test").eval()
    with torch.no_grad():
        model.detector.rpn_head.rpn_cls.weight *= 10
        model.detector.roi_head.bbox_head.fc_cls.weight *= 30
    if model.visibility is not None:
        model.visibility.is_trained.fill_(True)
    model.optimize_for_inference()
    return model


def save_export(onnx_model, path):
    path.write_bytes(onnx_model.SerializeToString())
    return path


def compute_memory_maps(pipeline, frames):
    timed_frames = (TimedFrame(index, None, frame) for index, frame in enumerate(frames))
    return np.stack([x.memory_map for x in pipeline.process_frames(timed_frames, memory_maps=True)])


def assert_detections_close(actual_frames, expected_frames, row_count=8):
    for actual, expected in zip(actual_frames, expected_frames, strict=True):
        assert len(actual) == len(expected) > 0
        actual = actual[:row_count]
        # Rows with nearly equal scores can swap, so pair each row with the nearest expected one.
        distances = np.abs(actual.boxes[:, None] - expected.boxes).sum(2)
        distances += actual.labels[:, None] != expected.labels
        distances += np.abs(actual.scores[:, None] - expected.scores)
        expected = expected[distances.argmin(1)]
        np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.02)
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-3)
        assert (actual.visibility is None) == (expected.visibility is None)
        assert (actual.track_ids is None) == (expected.track_ids is None)
        if actual.visibility is not None:
            np.testing.assert_allclose(actual.visibility, expected.visibility, atol=1e-3)
        if actual.track_ids is not None:
            assert actual.track_ids.tolist() == expected.track_ids.tolist()


@pytest.fixture(scope="session")
def helpers():
    """The functions above, since test modules cannot import a conftest."""
    return SimpleNamespace(
        generate_frames=generate_frames,
        build_random_model=build_random_model,
        save_export=save_export,
        compute_memory_maps=compute_memory_maps,
        assert_detections_close=assert_detections_close,
    )
