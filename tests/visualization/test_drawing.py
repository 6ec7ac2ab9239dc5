import numpy as np

from mmocc.structures import Detections
from mmocc.visualization.drawing import draw_detections, draw_memory_map

GRAY_IMAGE = np.full((128, 128, 3), 100, np.uint8)


def draw_box(box=(40, 40, 80, 80), score=0.9, visibility=1.0, track_id=0, name="cup"):
    columns = ([box], [score], [0], [visibility], [track_id])
    return draw_detections(GRAY_IMAGE, Detections(*map(np.array, columns)), [name])


def test_hidden_boxes_are_dashed_and_tinted():
    for visibility, is_hidden in ((1.0, False), (np.nan, False), (0.5, False), (0.1, True)):
        canvas = draw_box(visibility=visibility)
        assert canvas.shape == (512, 512, 3)
        assert len(np.unique(canvas[170:310, 160], axis=0)) == (2 if is_hidden else 1)
        assert (canvas[240, 240] != 100).any() == is_hidden
    assert (GRAY_IMAGE == 100).all()


def test_tracks_differ_in_color_and_accents_are_drawn():
    assert (draw_box(track_id=0)[240, 160] != draw_box(track_id=1)[240, 160]).any()
    assert (draw_box(name="é") != draw_box(name="è")).any()


def test_low_score_and_out_of_image_boxes_are_not_drawn():
    assert (draw_box(score=0.29) == 100).all()
    assert (draw_box(box=(-50, 10, -20, 40), visibility=0.0) == 100).all()


def test_box_that_intersects_image_is_drawn():
    for corner in np.random.default_rng(0).uniform(-30, 127, (20, 2)):
        for size in (31, 1e9):
            assert (
                draw_box((*corner, *corner + size), visibility=0.0, name="long " * 40) != 100
            ).any()


def test_memory_map_is_scaled_to_panel_size_and_color_range():
    panel = draw_memory_map(np.array([[0.0, 2.0]]), 2.0, width=40, height=30)
    assert panel.shape == (30, 40, 3) and panel[:, 0].max() < 10 and panel[:, -1, 0].min() > 240
    assert draw_memory_map(np.zeros((2, 2)), 0.0, width=4, height=4).max() < 10
