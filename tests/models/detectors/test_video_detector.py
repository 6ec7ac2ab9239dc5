from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.optim import OptimWrapper
from mmengine.structures import InstanceData
from torch.testing import assert_close

from mmocc import InputError
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.engine.train_loop import run_training_step
from mmocc.inference.pipeline import VideoPipeline
from mmocc.models import create_pipeline
from mmocc.models.detectors.torch_detector import TorchDetector
from mmocc.structures import Objects
from mmocc.structures.clips import ClipBatch

DETECTORS = ["faster_rcnn", "retinanet", "fcos"]
NECKS = ["ConvGRUNeck", "STMMNeck", "MatchTransNeck", "PyramidAlignNeck"]
FRAMES = np.random.default_rng(0).integers(0, 256, (2, 4, 32, 48, 3), np.uint8)
BOX = [6.0, 4.0, 30.0, 28.0]
read_settings = cache(lambda path: read_config(path).model)


@pytest.fixture
def build_detector(toy):
    def build_seeded_model(detector, neck=None):
        torch.manual_seed(0)
        temporal = neck and {"type": neck, "channels": 8}
        settings = {**read_settings(toy.mmdet_configs[detector]), "temporal": temporal}
        return build_model(settings, ("nut", "bolt"), detector).eval()

    return build_seeded_model


def create_clips(objects=None, labeled=(True,) * 4):
    objects = Objects.from_columns([BOX] * 4, frames=range(4)) if objects is None else objects
    return ClipBatch(FRAMES, ((32, 48),) * 2, (objects,) * 2, np.array([labeled] * 2))


def compute_total_loss(model, clips):
    torch.manual_seed(0)
    return model.parse_losses(model.loss(clips, {})[0])[0]


def assert_detections_close(actual_frames, expected_frames):
    for actual, expected in zip(actual_frames, expected_frames, strict=True):
        assert len(actual)
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-5)
        np.testing.assert_allclose(actual.boxes, expected.boxes, atol=1e-2)
        np.testing.assert_array_equal(actual.labels, expected.labels)


@pytest.mark.parametrize("detector", DETECTORS)
def test_model_without_neck_equals_mmdet_detector(build_detector, detector):
    model = build_detector(detector)
    mmdet_detector = model.detector

    def create_mmdet_batch(training):
        samples = []
        for _ in FRAMES[0]:
            meta = {"img_shape": (32, 48), "ori_shape": (32, 48), "scale_factor": (1.0, 1.0)}
            ground_truth = InstanceData(bboxes=torch.tensor([BOX]), labels=torch.tensor([0]))
            samples.append(DetDataSample(metainfo=meta, gt_instances=ground_truth))
        bgr = [torch.from_numpy(frame).flip(2).permute(2, 0, 1) for frame in FRAMES[0]]
        return mmdet_detector.data_preprocessor({"inputs": bgr, "data_samples": samples}, training)

    with torch.no_grad():
        expected = [
            sample.pred_instances
            for sample in mmdet_detector(**create_mmdet_batch(False), mode="predict")
        ]
    pipeline = VideoPipeline(TorchDetector(model), None)
    for detections, instances in zip(pipeline.stream(FRAMES[0]), expected, strict=True):
        assert len(detections)
        np.testing.assert_allclose(detections.boxes, instances.bboxes, atol=1e-3)
        np.testing.assert_allclose(detections.scores, instances.scores, atol=1e-5)
        np.testing.assert_array_equal(detections.labels, instances.labels)

    clips = create_clips()
    clip = ClipBatch(clips.images[:1], clips.shapes[:1], clips.objects[:1], clips.labeled[:1])
    actual_loss = compute_total_loss(model.train(), clip)
    torch.manual_seed(0)
    assert_close(
        actual_loss,
        mmdet_detector.parse_losses(mmdet_detector(**create_mmdet_batch(True), mode="loss"))[0],
    )


@pytest.mark.parametrize("neck", NECKS)
@pytest.mark.parametrize("detector", DETECTORS)
def test_stream_is_causal_and_independent_of_batching_and_earlier_videos(
    build_detector, detector, neck
):
    model = build_detector(detector, neck)
    pipeline = VideoPipeline(TorchDetector(model), None)
    other_video, video = FRAMES
    stepwise = list(pipeline.stream(video, batch=1))
    list(pipeline.stream(other_video))
    assert_detections_close(
        pipeline.stream(video, batch=4), stepwise
    )  # one clip, and after another video
    assert_detections_close(pipeline.stream(video, batch=3), stepwise)  # in chunks
    modified_suffix = list(pipeline.stream([*video[:2], *other_video[2:]]))
    assert_detections_close(modified_suffix[:2], stepwise[:2])

    with torch.no_grad():
        batch_results, _ = model.predict(torch.from_numpy(FRAMES), {})
    for detections, expected in zip(batch_results[4:], stepwise, strict=True):
        np.testing.assert_allclose(detections.scores, expected.scores, atol=1e-5)

    stateless = list(pipeline.stream(video, memory=False))
    assert_detections_close(stateless, [next(pipeline.stream([frame])) for frame in video])
    assert not np.array_equal(stateless[-1].scores.round(5), stepwise[-1].scores.round(5))


@pytest.mark.parametrize("neck", NECKS)
@pytest.mark.parametrize("detector", DETECTORS)
def test_last_frame_loss_reaches_neck_and_first_frame(build_detector, detector, neck):
    model, levels = build_detector(detector, neck).train(), []
    model.detector.neck.register_forward_hook(lambda _, __, output: levels.extend(output))
    loss = compute_total_loss(model, create_clips(labeled=(False, False, False, True)))
    levels[0].retain_grad()
    loss.backward()
    assert levels[0].grad[0].any()
    assert all(parameter.grad.any() for parameter in model.temporal.parameters())


@pytest.mark.parametrize("detector", DETECTORS)
def test_loss_covers_only_labeled_frames_and_boxes_inside_image(build_detector, detector):
    model = build_detector(detector, "STMMNeck").train()
    sparse = create_clips(labeled=(True, False, False, True))
    first_and_last = Objects.from_columns([BOX, BOX], frames=[0, 3])
    assert compute_total_loss(model, sparse) == compute_total_loss(
        model, replace(sparse, objects=(first_and_last,) * 2)
    )
    empty_loss = compute_total_loss(model, create_clips(Objects.from_columns()))
    assert empty_loss.isfinite() and empty_loss > 0
    assert (
        compute_total_loss(
            model, create_clips(Objects.from_columns([[60, 0, 80, 20], [5, 5, 5, 20]]))
        )
        == empty_loss
    )
    assert compute_total_loss(model, create_clips(labeled=(False,) * 4)) == 0


def test_training_windows_carry_detached_state(build_detector):
    model, states = build_detector("fcos", "STMMNeck").train(), []
    model.temporal.register_forward_pre_hook(lambda _, args: states.append(args[1]))
    optim_wrapper = OptimWrapper(torch.optim.SGD(model.parameters(), lr=0))
    run_training_step(model, create_clips(), optim_wrapper, window=3)
    _, expected = model.loss(create_clips().slice_window(0, 3), {})
    assert states[0] == {} and not states[1]["0.memory"].requires_grad
    assert_close(states[1], expected)


def test_frame_stage_gives_neck_no_gradient(build_detector):
    model = build_detector("retinanet", "STMMNeck").train()
    model.train_memory = False
    compute_total_loss(model, create_clips()).backward()
    assert all(parameter.grad is None for parameter in model.temporal.parameters())


def test_boxes_are_in_source_pixels(build_detector):
    pipeline = create_pipeline(build_detector("retinanet", "STMMNeck"))
    upscaled_frames = FRAMES[0].repeat(4, axis=1).repeat(4, axis=2)
    rescaled = [
        replace(detections, boxes=detections.boxes / 4)
        for detections in pipeline.stream(upscaled_frames)
    ]
    assert_detections_close(rescaled, pipeline.stream(FRAMES[0]))


def test_stream_is_lazy_and_accepts_reused_buffer(build_detector):
    pipeline = create_pipeline(build_detector("fcos", "STMMNeck"))
    buffer, consumed_frames = np.empty_like(FRAMES[0, 0]), []

    def simulate_camera():
        for frame in FRAMES[0]:
            buffer[:] = frame
            consumed_frames.append(frame)
            yield buffer

    next(pipeline.stream(simulate_camera(), batch=1))
    assert len(consumed_frames) == 1
    assert_detections_close(pipeline.stream(simulate_camera()), pipeline.stream(FRAMES[0]))
    assert list(pipeline.stream([])) == []


@pytest.mark.parametrize(
    "invalid_frame", [FRAMES[0, 0] / 255, FRAMES[0, 0, :, :, 0], FRAMES[0, 0, :16]]
)
def test_invalid_frame_raises_after_valid_frames_are_yielded(build_detector, invalid_frame):
    stream = create_pipeline(build_detector("fcos")).stream([FRAMES[0, 0], invalid_frame])
    assert len(next(stream))
    with pytest.raises(InputError, match="Frame 1 "):
        next(stream)
