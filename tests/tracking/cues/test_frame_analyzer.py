"""The pixel cues on generated frames."""

import cv2
import numpy as np
import pytest

from mmocc.tracking.cues import DESCRIPTOR_SIZE, FrameAnalyzer
from mmocc.utils.errors import InputError

IDENTITY = np.eye(2, 3)


def generate_scene(seed, height=240, width=320, contrast=18):
    """Return an RGB image with detail at several scales."""
    rng = np.random.default_rng(seed)
    image = np.full((height, width, 3), 120, np.float32)
    for cell_count in (6, 20, 70):
        noise = rng.normal(0, contrast, (cell_count, cell_count * width // height, 3))
        image += cv2.resize(noise.astype(np.float32), (width, height))
    return image.clip(0, 255).astype(np.uint8)


def warp_image(image, transform):
    """Apply a transform given in box coordinates, where a pixel's center is at 0.5."""
    matrix = np.array(transform, float)
    matrix[:, 2] += matrix[:, :2] @ (0.5, 0.5) - 0.5
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def create_translation(x, y):
    return np.array([[1.0, 0, x], [0, 1, y]])


def paste_sprite(image, sprite, x, y):
    result = image.copy()
    result[y : y + sprite.shape[0], x : x + sprite.shape[1]] = sprite
    return result


def analyze_pair(first, second, boxes=None):
    analyzer = FrameAnalyzer()
    analyzer.advance(first)
    return analyzer, analyzer.advance(second, boxes)


def compute_max_error(motion, expected, image):
    """Return the transform's largest error, in pixels, at the image's corners."""
    height, width = image.shape[:2]
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    return np.abs((motion.camera_transform - expected) @ corners).max()


@pytest.mark.parametrize("size", [(128, 128), (241, 321), (720, 1280), (2160, 3840)])
def test_camera_transform_is_in_source_pixels(size):
    scene = cv2.resize(generate_scene(0), size[::-1])
    expected = cv2.getRotationMatrix2D((size[1] / 3, size[0] / 2), 1.5, 1.02)
    expected[:, 2] += 0.02 * size[1], -0.01 * size[0]
    _, motion = analyze_pair(scene, warp_image(scene, expected))
    assert not motion.is_scene_cut
    assert compute_max_error(motion, expected, scene) < 0.003 * size[1]


def test_fast_pan_is_measured():
    scene = generate_scene(0, width=480)
    _, motion = analyze_pair(scene[:, :320], scene[:, 100:420])
    assert compute_max_error(motion, create_translation(-100, 0), scene[:, :320]) < 1


def test_faint_background_outweighs_high_contrast_object():
    scene, sprite = generate_scene(0, contrast=3), generate_scene(1, 120, 120, contrast=60)
    expected = create_translation(3, 0)
    first = paste_sprite(scene, sprite, 100, 60)
    _, motion = analyze_pair(first, paste_sprite(warp_image(scene, expected), sprite, 96, 65))
    assert compute_max_error(motion, expected, scene) < 0.5


def test_foreground_boxes_exclude_crowd_that_fills_frame():
    scene, crowd = generate_scene(0), generate_scene(1, 200, 300)
    frames = paste_sprite(scene, crowd, 8, 40), paste_sprite(scene, crowd, 12, 40)
    _, motion = analyze_pair(*frames, np.array([[12.0, 40, 312, 240]]))
    assert compute_max_error(motion, IDENTITY, scene) < 0.5


def test_textureless_scene_has_no_camera_motion_and_no_cut():
    rng, analyzer = np.random.default_rng(0), FrameAnalyzer()
    for index, level in enumerate((100, 100, 100, 40, 200)):
        wall = rng.normal(level, 2, (240, 320, 3)).astype(np.uint8)
        motion = analyzer.advance(wall)
        assert not motion.is_scene_cut, index
        assert compute_max_error(motion, IDENTITY, wall) < 1


@pytest.mark.parametrize("border_size", [0, 50])
def test_cuts_are_found_between_scenes_of_same_colors(border_size):
    analyzer, cut_indices = FrameAnalyzer(), []
    for index in range(12):
        frame = warp_image(generate_scene(index // 3), create_translation(index, 0))
        motion = analyzer.advance(np.pad(frame, ((border_size, border_size), (0, 0), (0, 0))))
        if motion.is_scene_cut:
            cut_indices.append(index)
            np.testing.assert_array_equal(motion.camera_transform, IDENTITY)
            assert analyzer.measure_motion(np.array([[50.0, 60, 90, 100]]))[1] == 0
    assert cut_indices == [3, 6, 9]


DISTURBANCES = {
    "dimming": lambda image: image // 5,
    "flash": lambda image: cv2.convertScaleAbs(image, alpha=3),
    "blackout": np.zeros_like,
    "blurred pan": lambda image: cv2.blur(warp_image(image, create_translation(40, 0)), (25, 1)),
    "hand": lambda image: cv2.circle(image.copy(), (160, 120), 165, (200, 140, 120), -1),
}


@pytest.mark.parametrize("name", DISTURBANCES)
def test_disturbance_is_not_a_cut(name):
    scene = generate_scene(0)
    analyzer, motion = analyze_pair(scene, DISTURBANCES[name](scene))
    assert not motion.is_scene_cut
    assert not analyzer.advance(scene).is_scene_cut


def test_run_of_unrelated_frames_is_one_cut():
    analyzer = FrameAnalyzer()
    assert sum(analyzer.advance(generate_scene(seed)).is_scene_cut for seed in range(5)) == 1


def test_size_change_is_a_cut_and_reset_is_not():
    analyzer, motion = analyze_pair(generate_scene(0), generate_scene(0, 120, 160))
    assert motion.is_scene_cut
    analyzer.reset()
    assert not analyzer.advance(generate_scene(1)).is_scene_cut


def test_descriptors_identify_objects_after_change_of_background_scale_and_lighting():
    colors = np.array([(200, 40, 40), (40, 60, 190), (30, 30, 30), (220, 220, 220)], np.uint8)
    # The first two objects differ only in the vertical order of their colors.
    sprites = [colors[list(pair), None] for pair in ((0, 1), (1, 0), (2, 3), (2, 1))]
    descriptors = []
    for seed, width, gain in ((0, 30, 1), (1, 50, 0.8)):
        frame, boxes = generate_scene(seed), []
        for index, sprite in enumerate(sprites):
            pixels = cv2.resize(sprite, (width, 2 * width), interpolation=cv2.INTER_NEAREST)
            x = 10 + 75 * index
            frame = paste_sprite(frame, pixels, x, 50)
            boxes.append((x - 5, 45, x + width + 5, 55 + 2 * width))
        analyzer = FrameAnalyzer()
        analyzer.advance(cv2.convertScaleAbs(frame, alpha=gain))
        descriptors.append(analyzer.describe_boxes(np.array(boxes)))
    similarities = descriptors[0] @ descriptors[1].T
    assert similarities.diagonal().min() > similarities[~np.eye(4, dtype=bool)].max()


def test_descriptor_is_independent_of_other_boxes():
    analyzer, _ = analyze_pair(generate_scene(0), generate_scene(0))
    origins = np.random.default_rng(0).uniform(0, 200, (600, 2))
    boxes = np.hstack([origins, origins + 30])
    expected = analyzer.describe_boxes(boxes[-1:])
    np.testing.assert_allclose(analyzer.describe_boxes(boxes)[-1:], expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 4])
def test_measure_motion_follows_occluder_during_pan(scale):
    scene, occluder = generate_scene(0), generate_scene(1, 44, 44, contrast=30)
    first = paste_sprite(scene, occluder, 100, 80)
    second = paste_sprite(warp_image(scene, create_translation(12, 0)), occluder, 117, 74)
    frames = [cv2.resize(frame, None, fx=scale, fy=scale) for frame in (first, second)]
    analyzer, _ = analyze_pair(*frames)
    boxes = scale * np.array([[112.0, 92, 132, 112], [220, 150, 260, 200]])
    displacements, confidences = analyzer.measure_motion(boxes)
    np.testing.assert_allclose(displacements / scale, [[17, -6], [12, 0]], atol=0.5)
    assert confidences.min() > 0.6


def test_measure_motion_returns_camera_motion_without_texture_or_outside_image():
    scene = paste_sprite(generate_scene(0), np.full((90, 90, 3), 99, np.uint8), 100, 80)
    analyzer, _ = analyze_pair(scene, warp_image(scene, create_translation(4, 0)))
    boxes = np.array([[135.0, 115, 155, 135], [-50, 10, -10, 40]])
    displacements, confidences = analyzer.measure_motion(boxes)
    np.testing.assert_allclose(displacements, [[4, 0], [4, 0]], atol=0.2)
    np.testing.assert_array_equal(confidences, 0)


def test_caller_may_reuse_frame_buffer():
    buffer, boxes = generate_scene(0), np.array([[100.0, 80, 140, 120]])
    analyzer = FrameAnalyzer()
    analyzer.advance(buffer)
    buffer[:] = warp_image(buffer, create_translation(5, 2))
    analyzer.advance(buffer)
    expected = analyzer.describe_boxes(boxes)
    buffer[:] = 0
    np.testing.assert_array_equal(analyzer.describe_boxes(boxes), expected)
    np.testing.assert_allclose(analyzer.measure_motion(boxes)[0], [[5, 2]], atol=0.3)


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (16, 16), (17, 33), (3, 40_000), (900, 17)])
def test_any_frame_size_and_box_give_valid_results(size):
    rng, analyzer = np.random.default_rng(0), FrameAnalyzer()
    boxes = np.array([[0.0, 0, 9, 9], [5, 5, 5, 5], [9, 9, 2, 2], [-1e9, -1e9, 1e9, 1e9]])
    for _ in range(3):
        frame = rng.integers(0, 256, (*size, 3), np.uint8)[:, ::-1, ::-1]
        assert np.isfinite(analyzer.advance(frame, boxes).camera_transform).all()
        np.testing.assert_allclose(np.linalg.norm(analyzer.describe_boxes(boxes), axis=1), 1, 1e-5)
        displacements, confidences = analyzer.measure_motion(boxes)
        assert np.isfinite(displacements).all()
        assert ((confidences >= 0) & (confidences <= 1)).all()
        assert analyzer.describe_boxes(boxes[:0]).shape == (0, DESCRIPTOR_SIZE)
        assert analyzer.measure_motion(boxes[:0])[0].shape == (0, 2)


def test_invalid_input_raises_input_error():
    analyzer, frame = FrameAnalyzer(), generate_scene(0)
    with pytest.raises(InputError, match="advance"):
        analyzer.describe_boxes(np.zeros((0, 4)))
    for invalid_frame in (frame[..., 0], frame / 255, frame[:0], "frame.png"):
        with pytest.raises(InputError, match="frame must be"):
            analyzer.advance(invalid_frame)
    analyzer.advance(frame)
    for invalid_boxes in (np.zeros(4), np.full((1, 4), np.nan)):
        with pytest.raises(InputError, match="boxes must"):
            analyzer.describe_boxes(invalid_boxes)
