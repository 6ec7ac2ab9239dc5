import numpy as np
import pytest

from mmocc.structures import Detections
from mmocc.structures.boxes import compute_iou
from mmocc.synth.tracks.box_visibility import compute_occlusion
from mmocc.synth.tracks.ground_scenes import SceneGeometry
from mmocc.synth.tracks.training_clips import (
    LabeledSequence,
    sample_labeled_clip,
    sample_simulated_clip,
)
from mmocc.utils.errors import InputError


@pytest.mark.parametrize("seed", range(20))
def test_simulated_clip_has_one_overlapping_detection_for_each_identity(seed):
    clip = sample_simulated_clip(np.random.default_rng(seed), 30)
    detections = clip.detections
    assert np.isfinite(detections.boxes).all() and np.isfinite(detections.scores).all()
    assert (detections.boxes[:, 2:] > detections.boxes[:, :2]).all()
    is_true = detections.identities >= 0
    frames, identities = detections.frames[is_true], detections.identities[is_true]
    assert len(set(zip(frames, identities, strict=True))) == len(frames)
    assert clip.is_present[frames, identities].all()
    assert (
        compute_iou(detections.boxes[is_true, None], clip.boxes[frames, identities, None]) > 0.29
    ).all()


def test_simulated_clip_depends_only_on_seed():
    first, second = (sample_simulated_clip(np.random.default_rng(3), 30) for _ in range(2))
    np.testing.assert_array_equal(first.detections.boxes, second.detections.boxes)


def test_compute_occlusion_measures_union_of_nearer_boxes():
    boxes = np.array([[[0, 0, 80, 80], [40, -10, 200, 90], [-10, 60, 90, 200]]], float)
    geometry = SceneGeometry(
        np.zeros(1),
        (200, 200),
        boxes,
        np.array([[3.0, 2, 1]]),
        np.ones((1, 3), bool),
        np.array([True, True, False]),
        np.eye(3)[None],
    )
    occlusion = compute_occlusion(geometry)
    assert occlusion.visibility[0, [0, 2]].tolist() == [0.375, 1]
    assert occlusion.scenery_visibility[0, 0] == 0.75
    assert occlusion.visible_boxes[0, 0].tolist() == [0, 0, 40, 60]
    assert occlusion.occluders[0, 0] == 1


@pytest.mark.parametrize("seed", range(4))
def test_labeled_clip_identifies_real_detections(seed):
    boxes = np.array([10.0, 10, 30, 60]) + np.arange(12)[:, None] * [2, 0, 2, 0]
    detections = [
        Detections(np.array([[150, 10, 170, 60], box + 1]), np.array([0.3, 0.9]), np.zeros(2, int))
        for box in boxes
    ]
    sequence = LabeledSequence(
        10, (100, 200), np.arange(12), np.full(12, 7), boxes, None, detections
    )
    clip = sample_labeled_clip(np.random.default_rng(seed), sequence)
    assert clip.detections.identities.tolist() == [0, -1] * len(clip.timestamps)


def test_labeled_sequence_rejects_missing_detection_frames():
    with pytest.raises(InputError, match="detections has 0 frames"):
        LabeledSequence(10, (100, 200), np.arange(5), np.zeros(5, int), np.ones((5, 4)), None, [])
