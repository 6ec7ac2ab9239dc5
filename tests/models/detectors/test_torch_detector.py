"""Streaming of non-causal models: a bidirectional neck or Seq-NMS."""

from itertools import cycle, islice

import numpy as np
import pytest
import torch

from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.inference.pipeline import VideoPipeline
from mmocc.models.detectors.data_samples import convert_to_detections
from mmocc.models.detectors.torch_detector import TorchDetector
from mmocc.tracking.seq_nms import seq_nms

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 32, 48, 3), np.uint8)
BIDIRECTIONAL_NECK = {
    "type": "BidirectionalNeck",
    "direction": {"type": "STMMNeck", "channels": 32},
}


@pytest.fixture(scope="module")
def build_detector():
    base_settings = read_config("frame_tiny").model

    def build_seeded_model(**settings):
        torch.manual_seed(0)
        return build_model(
            {**base_settings, "size": (32, 48), **settings}, ("nut", "bolt"), "tiny"
        ).eval()

    return build_seeded_model


def stream_untracked(model, frames, **options):
    return VideoPipeline(TorchDetector(model), None).stream(frames, **options)


def assert_scores_close(actual_frames, expected_frames):
    for detections, expected in zip(actual_frames, expected_frames, strict=True):
        assert len(detections)
        np.testing.assert_allclose(detections.scores, expected.scores, atol=1e-5)


@torch.inference_mode()
def test_short_video_stream_equals_training_clip(build_detector):
    model = build_detector(temporal=BIDIRECTIONAL_NECK)
    images = torch.from_numpy(FRAMES)
    assert not model.causal
    assert_scores_close(stream_untracked(model, FRAMES), model.predict(images[None], {})[0])
    assert_scores_close(
        stream_untracked(model, FRAMES, memory=False), model.predict(images[:, None], {})[0]
    )


def test_later_frame_changes_earlier_memory_map(build_detector):
    model = build_detector(temporal=BIDIRECTIONAL_NECK)
    detector = TorchDetector(model)
    first_map, second_map = (
        next(detector.detect_batches(iter([FRAMES[[0, index]]]), memory=True, memory_maps=True))[1]
        for index in (1, 2)
    )
    assert first_map.shape == (4, 6) and not np.allclose(first_map, second_map)


def test_seq_nms_processes_unsuppressed_boxes_in_spans(build_detector):
    model = build_detector(seq_nms={"span": 3, "candidates": 40})
    with torch.no_grad():
        before_nms = list(
            map(convert_to_detections, model.predict(torch.from_numpy(FRAMES)[None], {})[0])
        )
    assert not model.causal and {len(detections) for detections in before_nms} == {40}
    assert_scores_close(
        stream_untracked(model, FRAMES), [*seq_nms(before_nms[:3]), *seq_nms(before_nms[3:])]
    )
    per_frame = [next(seq_nms([detections])) for detections in before_nms]
    assert_scores_close(stream_untracked(model, FRAMES, memory=False), per_frame)
    assert all(len(detections) < 40 for detections in per_frame)


def test_lookahead_is_bounded(build_detector):
    model = build_detector(
        temporal={**BIDIRECTIONAL_NECK, "lookahead": 2}, seq_nms={"span": 4, "candidates": 5}
    )
    consumed_frames = []
    frames = (consumed_frames.append(frame) or frame for frame in cycle(FRAMES))
    results = islice(stream_untracked(model, frames, batch=1), 20)
    assert (
        max(len(consumed_frames) - result_index for result_index, _ in enumerate(results)) == 4 + 2
    )
