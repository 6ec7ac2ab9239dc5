"""The temporal dependencies of each baseline. benchmarks/mmtrack_parity.py checks outputs."""

from functools import cache

import numpy as np
import pytest
import torch

from mmocc import InputError
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.models import create_pipeline
from mmocc.models.detectors.data_samples import predict_instances
from mmocc.structures import Objects
from mmocc.structures.clips import ClipBatch

METHODS = ["dff", "fgfa", "selsa", "troialign"]
SHORT_RANGE_SETTINGS = {"dff": {"key_interval": 3}, "fgfa": {"radius": 2}}
VIDEO_A, VIDEO_B = np.random.default_rng(0).integers(0, 256, (2, 7, 32, 48, 3), np.uint8)
read_settings = cache(lambda method: read_config(f"{method}_tiny").model)


def build_baseline(method, **overrides):
    torch.manual_seed(0)
    settings = {
        **read_settings(method),
        "size": (32, 48),
        **SHORT_RANGE_SETTINGS.get(method, {"references": 3}),
    }
    model = build_model(settings | overrides, ("nut", "bolt"), method).eval()
    for name, weights in model.named_parameters():
        if name.endswith(("flow.predict.weight", "out.weight")):  # These start near zero.
            torch.nn.init.normal_(weights, std=0.05)
    return model


def compare_scores(first, second):
    """Return, for each frame, whether two runs have the same scores."""
    assert all(len(detections) for detections in first)
    return [
        len(a) == len(b) and np.allclose(a.scores, b.scores, rtol=0, atol=1e-6)
        for a, b in zip(first, second, strict=True)
    ]


def run_model(model, frames, **options):
    return list(create_pipeline(model).stream(frames, **options))


@pytest.mark.parametrize("method", METHODS)
def test_results_are_independent_of_earlier_videos_and_batching(method):
    model = build_baseline(method)
    expected = run_model(model, VIDEO_A)
    run_model(model, VIDEO_B[:2])
    assert all(compare_scores(expected, run_model(model, VIDEO_A, batch=2)))
    with torch.no_grad():
        batch_results, _ = model.predict(torch.from_numpy(np.stack([VIDEO_B, VIDEO_A])), {})
    np.testing.assert_allclose(batch_results[-1].scores, expected[-1].scores, atol=1e-6)
    assert model.causal == (method == "dff")


@pytest.mark.parametrize("method", METHODS)
def test_memory_false_equals_single_frame_videos(method):
    model = build_baseline(method)
    single_frame_results = [run_model(model, [frame])[0] for frame in VIDEO_A[:2]]
    assert all(compare_scores(single_frame_results, run_model(model, VIDEO_A[:2], memory=False)))
    assert not compare_scores(single_frame_results, run_model(model, VIDEO_A[:2]))[1]


@pytest.mark.parametrize(
    ("method", "overrides", "modified_index", "affected_indices"),
    [
        ("dff", {}, 3, [3, 4, 5]),
        ("dff", {}, 4, [4]),
        ("fgfa", {}, 3, [1, 2, 3, 4, 5]),
        ("selsa", {}, 3, [0, 1, 2, 3, 4, 5, 6]),
        ("selsa", {}, 4, [4]),
        ("selsa", {"span": 4}, 3, [0, 1, 2, 3]),
        ("troialign", {}, 6, [0, 1, 2, 3, 4, 5, 6]),
    ],
)
def test_modified_frame_affects_only_frames_that_reference_it(
    method, overrides, modified_index, affected_indices
):
    model, modified = build_baseline(method, **overrides), VIDEO_A.copy()
    modified[modified_index] = 255 - VIDEO_B[modified_index] // 4
    assert (
        np.flatnonzero(
            ~np.array(compare_scores(run_model(model, VIDEO_A), run_model(model, modified)))
        ).tolist()
        == affected_indices
    )


@pytest.mark.parametrize(("method", "expected_count"), [("dff", 3), ("fgfa", 7), ("selsa", 7 + 3)])
def test_reference_features_are_computed_once(method, expected_count):
    model, batch_sizes = build_baseline(method), []
    model.detector.backbone.register_forward_pre_hook(lambda _, x: batch_sizes.append(len(x[0])))
    run_model(model, VIDEO_A)
    assert sum(batch_sizes) == expected_count


def test_fgfa_inference_equals_training_aggregation():
    """The middle of three frames has the same two references in a clip and in a video."""
    model, frames = build_baseline("fgfa", radius=1), torch.from_numpy(VIDEO_A[:3])
    with torch.no_grad():
        inputs = model.preprocess(frames)
        features = tuple(model.detector.extract_feat(inputs))
        detector = model.bind_clip_features(features, [1], create_clips(VIDEO_A[None, :3]), inputs)
        (training_result,) = predict_instances(detector, inputs[1:2], frames.shape[1:3])
    np.testing.assert_allclose(
        run_model(model, VIDEO_A[:3])[1].scores, training_result.scores, atol=1e-6
    )


def create_clips(images, labeled=True):
    clip_count, length = images.shape[:2]
    objects = Objects.from_columns([[6.0, 4.0, 30.0, 28.0]] * length, frames=range(length))
    is_labeled = np.broadcast_to(labeled, (clip_count, length)).copy()
    return ClipBatch(images, ((32, 48),) * clip_count, (objects,) * clip_count, is_labeled)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("labeled", [[[True]] * 2, [[False, True, False], [False] * 3]])
def test_loss_supports_still_images_and_sparse_labels(method, labeled):
    model = build_baseline(method).train()
    batch = create_clips(np.stack([VIDEO_A, VIDEO_B])[:, : len(labeled[0])], labeled)
    loss = model.parse_losses(model.loss(batch, {})[0])[0]
    loss.backward()
    assert loss.isfinite() and model.detector.backbone.conv1.weight.grad.any()


@pytest.mark.parametrize(
    ("method", "overrides", "message"),
    [
        ("dff", {"key_interval": 0}, "key_interval must be 1 or more"),
        ("dff", {"temporal": {"type": "STMMNeck", "channels": 32}}, "takes no temporal neck"),
        ("dff", {"tracker": {"type": "ObjectMemory"}}, "or ObjectMemory"),
        ("fgfa", {"radius": -1}, "radius must be 0 or more"),
        ("selsa", {"attention_heads": 5}, "attention_heads=5 does not divide"),
    ],
)
def test_invalid_setting_is_rejected(method, overrides, message):
    with pytest.raises(InputError, match=message):
        build_baseline(method, **overrides)


def test_selsa_rejects_one_stage_detector(toy):
    with pytest.raises(InputError, match="SELSA needs a Faster R-CNN"):
        build_baseline("selsa", detector=read_config(toy.mmdet_configs["retinanet"]).model.detector)
