"""Behavior that holds for any weights. The benchmarks measure accuracy."""

import numpy as np
import pytest
import torch

from mmocc import InputError
from mmocc.inference.detector_protocol import Detector
from mmocc.inference.pipeline import VideoPipeline
from mmocc.models.tensor_table import BoxPredictions
from mmocc.models.trackers.object_memory import ObjectMemory
from mmocc.structures import Detections
from mmocc.tracking.kalman_tracker import KalmanTracker

IMAGE_SIZE = 160
CONFIDENCE_LOGIT, VISIBILITY_LOGIT = 2, 3  # Indices into the update head's output.


@pytest.fixture(autouse=True)
def seed_and_disable_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def create_detections(boxes, scores=0.9, label=0):
    boxes = torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    return BoxPredictions(boxes, zeros + scores, zeros + label, zeros)


def create_box_grid(count):
    corners = torch.cartesian_prod(torch.arange(6.0), torch.arange(6.0))[:count] * 24 + 6
    return torch.cat([corners, corners + 14], 1)


def create_frames():
    return torch.randint(256, (1, IMAGE_SIZE, IMAGE_SIZE, 3), dtype=torch.uint8)


def run_memory(memory, frame_detections):
    """Return the TrackedObjects of each frame of a static video."""
    frames, image_boxes = create_frames(), torch.tensor([[0.0, 0, IMAGE_SIZE, IMAGE_SIZE]])
    state, results = None, []
    for detections in frame_detections:
        objects, state = memory(frames, detections, state, image_boxes)
        results.append(objects)
    return results


def get_track_ids(results):
    return [objects.tracks.track_ids.tolist() for objects in results]


def disable_motion(memory):
    """Zero the motion candidates' weights, since untrained boxes would drift."""
    memory.motion_network.forecast_head[-1].bias[:7] = -10
    return memory


def test_step_state_has_fixed_shapes_for_any_detection_count():
    memory, state, layouts = ObjectMemory(num_classes=1, max_tracks=8), None, []
    for count in (0, 3, 30, 0):
        _, state = memory.step(create_frames(), create_detections(create_box_grid(count)), state)
        layouts.append({name: (x.shape, x.dtype) for name, x in state.flatten().items()})
    assert all(layout == layouts[0] for layout in layouts)


def test_crowd_of_one_class_keeps_ids_through_occlusion():
    boxes, is_visible = create_box_grid(30), torch.arange(30) % 3 > 0
    frame_boxes = [boxes] * 3 + [boxes[is_visible]] * 3 + [boxes.flip(0)]
    memory = disable_motion(ObjectMemory(num_classes=1))
    results = run_memory(memory, map(create_detections, frame_boxes))
    assert [len(track_ids) for track_ids in get_track_ids(results)] == [30] * 7
    assert (results[5].tracks.miss_counts == 3).sum() == 10
    first_ids, last_ids = (
        objects.tracks.track_ids[objects.update.detection_indices.argsort()]
        for objects in (results[0], results[-1])
    )
    assert first_ids.tolist() == last_ids.flip(0).tolist() and len(first_ids.unique()) == 30


def test_lowest_score_tracks_are_dropped_at_capacity():
    detections = create_detections(create_box_grid(10), torch.linspace(0.65, 0.99, 10))
    (objects,) = run_memory(ObjectMemory(num_classes=1, max_tracks=4), [detections])
    assert sorted(objects.update.detection_indices.tolist()) == [6, 7, 8, 9]


def test_track_below_hold_score_is_deleted_at_first_miss():
    detections = create_detections(create_box_grid(2), torch.tensor([0.9, 0.4]))
    results = run_memory(ObjectMemory(num_classes=1), [detections, create_detections([])])
    assert get_track_ids(results) == [[0, 1], [0]]


@pytest.mark.parametrize("gap", [0, 2])
def test_new_object_at_same_position_gets_its_own_class(gap):
    memory, box = ObjectMemory(num_classes=2), create_box_grid(1)
    memory.motion_network.update_head[-1].bias[VISIBILITY_LOGIT] = 5
    frame_detections = [create_detections(box)] * 40 + [create_detections([])] * gap
    frame_detections += [create_detections(box, label=1)] * (1 if gap else 6)
    tracks = run_memory(memory, frame_detections)[-1].tracks
    assert tracks.class_votes.argmax(1)[tracks.miss_counts == 0].tolist() == [1]


def test_track_keeps_id_when_displacement_exceeds_box_size():
    frame_boxes = [create_box_grid(1) + torch.tensor([18.0, 0, 18, 0]) * t for t in range(7)]
    results = run_memory(ObjectMemory(num_classes=1), map(create_detections, frame_boxes))
    assert get_track_ids(results) == [[0]] * 7


def test_track_outside_image_is_deleted_and_its_id_is_not_reused():
    frame_boxes = [[IMAGE_SIZE + 4, 20, IMAGE_SIZE + 18, 34], [], create_box_grid(1)]
    results = run_memory(ObjectMemory(num_classes=1), map(create_detections, frame_boxes))
    assert get_track_ids(results) == [[0], [], [1]]


def test_low_confidence_track_is_deleted_after_timeout():
    memory = ObjectMemory(num_classes=1)
    memory.motion_network.update_head[-1].bias[CONFIDENCE_LOGIT] = -10
    results = run_memory(memory, map(create_detections, [create_box_grid(1)] * 2 + [[]] * 6))
    assert get_track_ids(results) == [[0]] * 6 + [[]] * 2


@pytest.mark.parametrize(("neighbor_count", "keeps_id"), [(0, True), (2, False)])
def test_lost_track_matches_nearby_detection_except_in_crowd(neighbor_count, keeps_id):
    initial_box, reappeared_box = [40.0, 40, 54, 54], [48.0, 40, 62, 54]
    neighbors = [[48.0, 60, 62, 74], [48.0, 20, 62, 34]][:neighbor_count]
    frame_boxes = [[initial_box, *neighbors], neighbors, [reappeared_box, *neighbors]]
    objects = run_memory(ObjectMemory(num_classes=1), map(create_detections, frame_boxes))[-1]
    assert (objects.tracks.track_ids[objects.update.detection_indices == 0].item() == 0) == keeps_id


def test_update_requires_frame():
    with pytest.raises(InputError, match="needs the frame"):
        ObjectMemory(num_classes=1).update(Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0)))


class BrightRegionDetector(Detector):
    """Outputs the bounding box of a frame's bright pixels, if it has any."""

    classes, size = ("square",), (32, 48)

    def detect_batches(self, batches, *, memory, memory_maps):
        for batch in batches:
            for frame in batch:
                rows, columns = np.nonzero(frame[..., 0] > 127)
                boxes = np.zeros((0, 4), np.float32)
                if len(rows):
                    corners = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                    boxes = np.float32([corners])
                scores = np.full(len(boxes), 0.95, np.float32)
                yield Detections(boxes, scores, np.zeros(len(boxes), np.int64)), None


@pytest.mark.parametrize(
    "create_tracker",
    [lambda: KalmanTracker(coast=True), lambda: disable_motion(ObjectMemory(num_classes=1))],
    ids=["KalmanTracker", "ObjectMemory"],
)
def test_tracker_bridges_occlusion_behind_custom_detector(create_tracker):
    frames = np.zeros((9, 64, 96, 3), np.uint8)  # Twice the detector's input size.
    frames[:, 20:44, 30:54] = 255
    frames[5:7] = 0
    pipeline = VideoPipeline(BrightRegionDetector(), create_tracker())
    # Two concurrent streams, which must not share the tracker's state.
    for detections, other in zip(pipeline.stream(frames), pipeline.stream(frames), strict=True):
        tracked = detections[detections.track_ids >= 0]
        assert tracked.track_ids.tolist() == [0]
        np.testing.assert_allclose(tracked.boxes, [[30, 20, 54, 44]], atol=2)
        np.testing.assert_array_equal(detections.boxes, other.boxes)
