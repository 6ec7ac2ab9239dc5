import numpy as np
import pytest
import torch

import mmocc
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.datasets import collate_clips
from mmocc.models import create_pipeline
from mmocc.models.tensor_table import BoxPredictions
from mmocc.structures.clips import Clip
from mmocc.synth.videos import make_video

CLASSES = ("nut", "bolt")
# Zero thresholds, so that an untrained detector starts tracks.
MEMORY_CONFIG = {"type": "ObjectMemory", "max_tracks": 6, "start_score": 0.0, "hold_score": 0.0}


@pytest.fixture(scope="module", params=["faster_rcnn", "retinanet"])
def base_settings(request, toy):
    return read_config(toy.mmdet_configs[request.param]).model


def build_seeded_model(settings, **overrides):
    torch.manual_seed(0)
    return build_model({**settings, **overrides}, CLASSES, "test").eval()


@pytest.fixture(scope="module")
def model(base_settings):
    return build_seeded_model(base_settings, type="PermanenceDetector", memory=MEMORY_CONFIG)


@pytest.fixture(scope="module")
def videos():
    rngs = map(np.random.default_rng, range(2))
    return [make_video(rng, size=(32, 48), frames=6)[0] for rng in rngs]


def select_tracks(detections):
    tracks = detections[detections.track_ids >= 0]
    return tracks[np.argsort(tracks.track_ids)]


def assert_tracks_close(actual_frames, expected_frames):
    pairs = zip(map(select_tracks, actual_frames), map(select_tracks, expected_frames), strict=True)
    for actual, expected in pairs:
        assert len(actual) and actual.track_ids.tolist() == expected.track_ids.tolist()
        np.testing.assert_allclose(actual.boxes, expected.boxes, atol=1e-2)
        assert actual.labels.tolist() == expected.labels.tolist()
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-3)
        np.testing.assert_allclose(actual.visibility, expected.visibility, atol=1e-3)


def test_tracks_are_independent_of_batch_size_later_frames_and_earlier_videos(model, videos):
    pipeline = create_pipeline(model)
    expected = list(pipeline.stream(videos[1], batch=1))
    list(pipeline.stream(videos[0]))
    assert_tracks_close(pipeline.stream(videos[1], batch=4), expected)
    assert_tracks_close(pipeline.stream(videos[1][:3]), expected[:3])


@torch.no_grad()
def track_batch(model, images):
    """Return, for each of the (B, T, H, W, 3) videos, each frame's track boxes ordered by id."""
    state, track_boxes = None, [[] for _ in images]
    for frames in images.unbind(1):
        results, _ = model.predict(frames[:, None], {})
        detections = BoxPredictions.concatenate(
            [
                BoxPredictions(x.bboxes, x.scores, x.labels, torch.full_like(x.labels, index))
                for index, x in enumerate(results)
            ]
        )
        rows, state = model.tracker.step(frames, detections, state)
        for index, video_boxes in enumerate(track_boxes):
            is_track = (rows.video_indices == index) & (rows.track_ids >= 0)
            video_boxes.append(rows.boxes[is_track][rows.track_ids[is_track].argsort()])
    return track_boxes


def test_batch_of_videos_equals_separate_videos(model, videos):
    images = torch.from_numpy(np.stack(videos))
    expected = [track_batch(model, video[None])[0] for video in images]
    assert all(len(boxes) for video_boxes in expected for boxes in video_boxes)
    torch.testing.assert_close(track_batch(model, images), expected, atol=1e-2, rtol=0)


def test_untracked_detections_have_visibility(model, videos):
    for detections in create_pipeline(model).stream(videos[0]):
        assert (detections.track_ids < 0).any()
        assert ((detections.visibility >= 0) & (detections.visibility <= 1)).all()


def test_memory_false_equals_bare_detector(model, base_settings, videos):
    bare_model = build_seeded_model(base_settings)
    bare_model.detector.load_state_dict(model.detector.state_dict())
    with torch.no_grad():
        expected_frames, _ = bare_model.predict(torch.from_numpy(np.stack(videos[0]))[:, None], {})
    pipeline = create_pipeline(model)
    actual_frames = list(pipeline.stream(videos[0], memory=False))
    for actual, expected in zip(actual_frames, expected_frames, strict=True):
        assert actual.track_ids is None and len(actual) == len(expected) > 0
        # The memory can reorder the rows, so pair each expected row with the nearest one.
        distances = np.abs(expected.bboxes.numpy()[:, None] - actual.boxes).sum(2)
        distances += expected.labels.numpy()[:, None] != actual.labels
        distances += np.abs(expected.scores.numpy()[:, None] - actual.scores)
        actual = actual[distances.argmin(1)]
        np.testing.assert_allclose(actual.boxes, expected.bboxes, atol=1e-3)
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-5)
        np.testing.assert_array_equal(actual.labels, expected.labels)
    (single,) = pipeline.stream(videos[0][-1:], memory=False)
    np.testing.assert_allclose(np.sort(actual_frames[-1].scores), np.sort(single.scores), atol=1e-4)


def test_video_detector_with_object_memory_equals_permanence_detector(model, base_settings, videos):
    composed = build_seeded_model(base_settings, tracker=MEMORY_CONFIG)
    assert type(composed).__name__ == "VideoDetector"
    torch.testing.assert_close(composed.state_dict(), model.state_dict(), atol=0, rtol=0)
    streams = (create_pipeline(x).stream(videos[0]) for x in (composed, model))
    for actual, expected in zip(*streams, strict=True):
        for column in ("boxes", "scores", "labels", "visibility", "track_ids"):
            np.testing.assert_array_equal(getattr(actual, column), getattr(expected, column))
    clips, losses = create_clips(), []
    for candidate in (composed, model):
        torch.manual_seed(0)
        losses.append(candidate.loss(clips, {})[0])
    torch.testing.assert_close(*losses, atol=0, rtol=0)


def create_clips():
    rngs = map(np.random.default_rng, range(4))
    videos = (make_video(rng, size=(64, 64), frames=8) for rng in rngs)
    return collate_clips([Clip(*video, np.ones(8, bool)) for video in videos])


def test_training_reaches_every_memory_parameter_and_reduces_loss():
    torch.manual_seed(0)
    model = build_model(read_config("permanence_tiny").model, ("a", "b", "c"), "test")
    clips, optimizer, losses = (
        create_clips(),
        torch.optim.Adam(model.tracker.parameters(), 3e-3),
        [],
    )
    for _ in range(12):
        torch.manual_seed(0)
        loss = model.parse_losses(model.loss(clips, {})[0])[0]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert all(parameter.grad.any() for parameter in model.tracker.parameters())
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("video_options", [{"frames": 1}, {"frames": 9, "label_interval": 4}])
def test_memory_trains_on_still_images_and_sparse_labels(toy, tmp_path, video_options):
    data = tmp_path / "data"
    toy.write_data(
        data, [toy.create_video(data, name, kind="directory", **video_options) for name in "ab"]
    )
    options = {
        "optim_wrapper.optimizer.weight_decay": 0,
        "model.size": (32, 48),
        "train_dataloader.num_workers": 0,
        "train_dataloader.batch_size": 2,
        "stages.memory.train_dataloader.sampler.clip_length": 9,
    }
    path = mmocc.train("permanence_tiny", data, work_dir=tmp_path, steps=1, cfg_options=options)
    log_sharpness = mmocc.load(path).tracker.motion_network.log_sharpness
    assert log_sharpness.isfinite().all() and (log_sharpness != 1.2).all()
