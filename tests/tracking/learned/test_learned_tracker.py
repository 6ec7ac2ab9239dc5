import copy
import subprocess
import sys
from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest

from mmocc.structures import Detections
from mmocc.structures.boxes import compute_iou
from mmocc.tracking.learned import Tracker, load_weights, save_weights
from mmocc.utils.errors import InputError

IMAGE_SIZE = (540, 960)
FRAME = np.zeros((*IMAGE_SIZE, 3), np.uint8)


def create_detections(boxes, scores=0.9, labels=0):
    boxes = np.array(boxes, float).reshape(-1, 4)
    return Detections(boxes, np.full(len(boxes), scores), np.full(len(boxes), labels))


def create_walker_box(time, x=100.0, speed=80.0):
    return np.array([0, 0, 40, 100]) + [x + speed * time, 200, x + speed * time, 200]


def create_crowd(frame_count=40, seed=0):
    """Return noisy detections of 12 walkers that cross, with misses."""
    rng = np.random.default_rng(seed)
    starts, velocities = (
        rng.uniform([50, 150], [850, 250], (12, 2)),
        rng.normal(0, [2, 0.3], (12, 2)),
    )
    video = []
    for index in range(frame_count):
        boxes = (
            np.tile(starts + velocities * index, 2) + [0, 0, 40, 100] + rng.normal(0, 1, (12, 4))
        )
        table = Detections(boxes, rng.uniform(0.6, 1, 12).round(1), np.zeros(12, int))
        video.append(table[rng.random(12) > 0.1])
    return video


def iterate_occlusion(frame_rate):
    """Yield the time, a walker's true box and the detections, as it passes behind a wide box."""
    rng = np.random.default_rng(0)
    occluder = np.array([300, 170, 420, 330])
    for index in range(6 * frame_rate):
        box = create_walker_box(index / frame_rate)
        is_hidden = box[2] > occluder[0] + 20 and box[0] < occluder[2] - 20
        boxes = np.array([occluder] if is_hidden else [occluder, box])
        scores = rng.uniform(0.85, 0.95, len(boxes))
        yield (
            index / frame_rate,
            box,
            create_detections(boxes + rng.normal(0, 0.7, boxes.shape), scores),
        )


def track_video(video, **settings):
    tracker = Tracker(**{"image_size": IMAGE_SIZE, **settings})
    return [tracker.update(detections) for detections in video]


def assert_outputs_equal(actual, expected, ignored=()):
    for first, second in zip(actual, expected, strict=True):
        for field in fields(first):
            if field.name not in ignored:
                np.testing.assert_array_equal(
                    getattr(first, field.name), getattr(second, field.name)
                )


class StubAnalyzer:
    """Reports a given camera shift and cut, and no other cue."""

    shift, is_scene_cut = 0.0, False

    def advance(self, frame, foreground_boxes):
        transform = np.array([[1, 0, self.shift], [0, 1, 0]])
        return SimpleNamespace(camera_transform=transform, is_scene_cut=self.is_scene_cut)

    def describe_boxes(self, boxes):
        return None

    def measure_motion(self, boxes):
        return np.tile([self.shift, 0], (len(boxes), 1)), np.zeros(len(boxes))


@pytest.mark.parametrize("frame_rate", [5, 30, 60])
def test_update_keeps_id_and_forecasts_box_through_occlusion(frame_rate):
    tracker, walker_ids = Tracker(frame_rate, IMAGE_SIZE), set()
    for time, box, detections in iterate_occlusion(frame_rate):
        tracks = tracker.update(detections)
        walker_ids.update(tracks.track_ids[tracks.detection_indices == 1])
        if time == 2.6:
            hidden = tracks[~tracks.is_detected]
            assert compute_iou(hidden.boxes, box[None]).item() > 0.5
            assert hidden.visibility.item() < 0.1
            assert hidden.undetected_durations.item() == pytest.approx(0.35, abs=0.21)
            assert hidden.position_errors[0, 0] > tracks.position_errors[0, 0] / 3
    assert len(walker_ids) == 1


@pytest.mark.parametrize("score", [0.9, 1.0, 90.0])
def test_update_returns_visible_object_on_first_frame(score):
    detections = create_detections([create_walker_box(0), create_walker_box(3)], score, 7)
    tracks = Tracker(image_size=IMAGE_SIZE).update(detections)
    assert sorted(tracks.track_ids) == [0, 1]
    assert tracks.labels.tolist() == [7, 7] and tracks.is_detected.all()
    assert tracks.visibility.min() > 0.9
    assert (
        compute_iou(tracks.boxes, detections.boxes[tracks.detection_indices]).diagonal().min() > 0.9
    )


def test_update_ignores_order_of_detections():
    video, rng = create_crowd(), np.random.default_rng(1)
    shuffled = [detections[rng.permutation(len(detections))] for detections in video]
    expected, actual = track_video(video), track_video(shuffled)
    assert_outputs_equal(actual, expected, ignored=["detection_indices"])
    first, second = (tracks[-1][tracks[-1].is_detected] for tracks in (expected, actual))
    np.testing.assert_array_equal(
        video[-1].boxes[first.detection_indices], shuffled[-1].boxes[second.detection_indices]
    )


@pytest.mark.parametrize("scale", [1 / 960, 7.3])
@pytest.mark.parametrize("has_size", [True, False])
def test_update_ignores_image_scale(scale, has_size):
    video = create_crowd()
    expected = track_video(video, image_size=IMAGE_SIZE if has_size else None)
    actual = track_video(
        [replace(detections, boxes=detections.boxes * scale) for detections in video],
        image_size=(540 * scale, 960 * scale) if has_size else None,
    )
    for first, second in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(first.track_ids, second.track_ids)
        np.testing.assert_allclose(first.boxes / scale, second.boxes, atol=0.05)


@pytest.mark.parametrize("scale, offset", [(100, 0), (0.3, 0), (10, -7)])
def test_update_tracks_with_any_score_scale(scale, offset):
    video = [replace(each, scores=each.scores * scale + offset) for each in create_crowd()]
    outputs = track_video(video)
    assert len(outputs[-1]) == 12
    assert max(tracks.track_ids.max(initial=0) for tracks in outputs) <= 13


def test_update_does_not_modify_earlier_outputs_or_its_input():
    video = create_crowd()
    original = copy.deepcopy(video)
    assert_outputs_equal(track_video(video)[:20], track_video(video[:20]))
    assert_outputs_equal(video, original)


def test_reset_makes_shallow_copy_independent():
    video, tracker = create_crowd(), Tracker(image_size=IMAGE_SIZE)
    outputs = [tracker.update(detections) for detections in video[:20]]
    other = copy.copy(tracker)
    other.reset()
    assert_outputs_equal([other.update(each) for each in video], track_video(video))
    outputs += [tracker.update(detections) for detections in video[20:]]
    assert_outputs_equal(outputs, track_video(video))


def test_update_keeps_state_bounded_as_objects_come_and_go():
    tracker = Tracker(5, IMAGE_SIZE)
    for index in range(400):
        boxes = [create_walker_box((index + offset) % 40 / 5) for offset in (0, 13, 27)]
        tracker.update(create_detections(boxes))
        assert len(tracker.state) <= 12


def test_update_returns_all_columns_for_empty_frames():
    tracker = Tracker()
    for detections in (create_detections([]), None):
        tracks = tracker.update(detections)
        assert tracks.boxes.shape == (0, 4)
        assert all(len(getattr(tracks, field.name)) == 0 for field in fields(tracks))


@pytest.mark.filterwarnings("error")
def test_update_ignores_degenerate_detections():
    boxes = [
        [5, 5, 5, 9],
        [9, 9, 3, 3],
        [0, 0, np.nan, 4],
        [np.inf] * 4,
        [1, 1, 9, 9],
        [50, 50, 90, 150],
    ]
    detections = create_detections(boxes, [0.9, 0.9, 0.9, 0.9, np.nan, 0.9])
    for tracks in track_video([detections] * 3):
        assert tracks.detection_indices.tolist() == [5]


@pytest.mark.filterwarnings("error")
def test_update_stays_finite_on_random_boxes_and_timestamps():
    rng, tracker, time = np.random.default_rng(0), Tracker(score_threshold=0), 0.0
    for _ in range(80):
        corners = rng.normal(0, 100, (rng.integers(12), 2))
        boxes = np.hstack([corners, corners + rng.lognormal(4, 2, corners.shape)])
        time += rng.choice([0, 0.001, 0.03, 1, 7])
        tracks = tracker.update(create_detections(boxes, rng.normal(size=len(boxes))), None, time)
        assert np.isfinite(tracks.boxes).all() and np.isfinite(tracks.scores).all()
        assert len(set(tracks.track_ids)) == len(tracks)


def test_update_keeps_id_across_dropped_frames():
    tracker = Tracker(30, IMAGE_SIZE)
    for index in [*range(30), 55, 56, 56]:
        detections = create_detections(create_walker_box(index / 30))
        assert tracker.update(detections, timestamp=index / 30).track_ids.tolist() == [0]


def test_update_forecasts_visible_object_when_detector_did_not_run():
    tracker = Tracker(30, IMAGE_SIZE)
    for index in range(44):
        box = create_walker_box(index / 30)
        tracks = tracker.update(None if index % 4 else create_detections(box))
    assert tracks.track_ids.tolist() == [0] and not tracks.is_detected.any()
    assert compute_iou(tracks.boxes, box[None]).item() > 0.8 and tracks.visibility.item() > 0.5


def test_update_keeps_id_and_majority_label_when_class_flickers():
    labels = [1] * 5 + [2, 1, 1, 2, 2, 1] * 4
    video = [
        create_detections(create_walker_box(i / 30), 0.9, label) for i, label in enumerate(labels)
    ]
    for tracks in track_video(video):
        assert (tracks.track_ids.tolist(), tracks.labels.tolist()) == ([0], [1])


def test_update_returns_no_row_after_object_leaves_image():
    boxes = [create_walker_box(index / 30, x=820) for index in range(90)]
    video = [create_detections(box if box[0] < 940 else []) for box in boxes]
    assert not any(len(tracks) for tracks in track_video(video)[50:])


def test_update_removes_track_after_timeout():
    tracker = Tracker(30, IMAGE_SIZE, lost_track_timeout=0.5)
    walker_ids = set()
    for _, _, detections in iterate_occlusion(30):
        tracks = tracker.update(detections)
        walker_ids.update(tracks.track_ids[tracks.detection_indices == 1])
        assert tracks.undetected_durations.max(initial=0) <= 0.501
    assert len(walker_ids) == 2


def test_update_tracks_500_objects():
    corners = np.stack(np.meshgrid(np.arange(50) * 70, np.arange(10) * 150), -1).reshape(-1, 2)
    boxes = np.tile(corners, 2) + [20, 20, 60, 120]
    outputs = track_video([create_detections(boxes + index) for index in range(4)], image_size=None)
    np.testing.assert_array_equal(outputs[-1].detection_indices, outputs[0].detection_indices)
    assert outputs[-1].track_ids.tolist() == list(range(500))


def test_update_compensates_camera_motion_and_restarts_at_scene_cut():
    analyzer = StubAnalyzer()
    tracker, x = Tracker(analyzer=analyzer), 100
    for index in range(20):
        analyzer.shift = 300 * (index == 10)
        x += analyzer.shift
        detections = create_detections(create_walker_box(index / 30, x))
        assert tracker.update(detections, FRAME).track_ids.tolist() == [0]
    analyzer.is_scene_cut = True
    assert tracker.update(detections, FRAME).track_ids.tolist() == [1]


def test_update_uses_default_analyzer_for_frames():
    tracker = Tracker()
    for detections in create_crowd(4) + [None, create_detections([])]:
        tracks = tracker.update(detections, FRAME)
    assert np.isfinite(tracks.boxes).all()


def test_tracker_loads_weights_from_file(tmp_path):
    save_weights(load_weights(), tmp_path / "weights.npz")
    video = create_crowd(5)
    assert_outputs_equal(track_video(video, weights=tmp_path / "weights.npz"), track_video(video))
    (tmp_path / "weights.npz").write_text("text")
    with pytest.raises(InputError, match="not an .npz archive"):
        Tracker(weights=tmp_path / "weights.npz")


@pytest.mark.parametrize(
    "name, value",
    [
        ("frame_rate", 0),
        ("frame_rate", float("nan")),
        ("image_size", (540, 960, 3)),
        ("image_size", (0, 960)),
        ("score_threshold", 40),
        ("match_threshold", "high"),
        ("lost_track_timeout", -1),
        ("max_tracks", 0.5),
        ("weights", {}),
        ("weights", "missing.npz"),
    ],
)
def test_tracker_names_invalid_setting(name, value):
    with pytest.raises(InputError, match=f"^{name}"):
        Tracker(**{name: value})


def test_update_rejects_decreasing_timestamp_and_wrong_shapes():
    tracker = Tracker()
    tracker.update(None, timestamp=2)
    with pytest.raises(InputError, match="timestamp=1 precedes"):
        tracker.update(None, timestamp=1)
    with pytest.raises(InputError, match=r"boxes \(N, 4\)"):
        tracker.update(Detections(np.ones((2, 5)), np.ones(2), np.zeros(2, int)))


def test_tracker_imports_no_heavy_library():
    code = (
        "import sys; from mmocc.tracking.learned import Tracker; Tracker().update(None); "
        "assert not {'torch', 'mmdet', 'av', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
