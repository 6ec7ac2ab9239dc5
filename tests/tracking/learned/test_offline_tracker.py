import numpy as np
import pytest

from mmocc.structures import Detections
from mmocc.structures.boxes import compute_iou
from mmocc.tracking.learned import OfflineTracker

OCCLUDER = np.array([300, 170, 420, 330])


def create_occlusion_video():
    """Return a walker's true boxes and the detections, as it passes behind a wide box."""
    rng = np.random.default_rng(0)
    boxes = np.array([140, 200, 180, 300]) + np.arange(75)[:, None] * [5, 0, 5, 0]
    video = []
    for box in boxes:
        is_hidden = box[2] > OCCLUDER[0] + 20 and box[0] < OCCLUDER[2] - 20
        visible = np.array([OCCLUDER] if is_hidden else [OCCLUDER, box])
        scores = rng.uniform(0.85, 0.95, len(visible))
        noise = rng.normal(0, 0.7, visible.shape)
        video.append(Detections(visible + noise, scores, np.arange(len(visible)) * 3))
    return boxes, video


def track_offline(video):
    tracker = OfflineTracker(15, (540, 960))
    for detections in video:
        tracker.update(detections)
    return tracker.finish()


def test_finish_fills_gap_behind_occluder():
    boxes, video = create_occlusion_video()
    outputs = track_offline(video)
    for box, detections, tracks in zip(boxes, video, outputs, strict=True):
        assert sorted(tracks.track_ids) == [0, 1]
        walker = tracks[tracks.labels == 3]
        assert compute_iou(walker.boxes, box[None]).item() > 0.6
        assert walker.is_detected.item() == (len(detections) == 2)
        assert walker.detection_indices.item() == (1 if len(detections) == 2 else -1)
    assert outputs[40].visibility[outputs[40].labels == 3].item() < 0.1


def test_finish_ignores_order_of_detections():
    _, video = create_occlusion_video()
    reordered = track_offline([detections[::-1] for detections in video])
    for actual, expected in zip(reordered, track_offline(video), strict=True):
        np.testing.assert_array_equal(actual.boxes, expected.boxes)
        np.testing.assert_array_equal(actual.track_ids, expected.track_ids)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pattern", ["", "-", "d", "dd", "-d-", "d--d"])
def test_finish_returns_one_table_for_each_update_of_short_video(pattern):
    detections = create_occlusion_video()[1][0]
    outputs = track_offline([detections if kind == "d" else None for kind in pattern])
    expected = [2 * (kind == "d") for kind in pattern]
    assert [tracks.is_detected.sum() for tracks in outputs] == expected


@pytest.mark.filterwarnings("error")
def test_finish_returns_unique_ids_and_finite_boxes_on_random_input():
    rng, video = np.random.default_rng(0), []
    for _ in range(40):
        corners = rng.uniform(0, 300, (rng.integers(8), 2))
        boxes = np.hstack([corners, corners + rng.lognormal(4, 0.5, corners.shape)])
        video.append(Detections(boxes, rng.random(len(boxes)), rng.integers(3, size=len(boxes))))
    for tracks in track_offline(video):
        assert len(set(tracks.track_ids)) == len(tracks) and np.isfinite(tracks.boxes).all()
