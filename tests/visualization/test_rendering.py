import numpy as np

from mmocc.io.video.video_reader import probe_video
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Detections
from mmocc.visualization.rendering import Renderer


def test_images_of_different_sizes_are_rendered_at_first_size(tmp_path):
    detections = Detections(np.array([[1.0, 1, 9, 9]]), np.ones(1), np.zeros(1, int))
    with VideoWriter(tmp_path / "v.mp4") as writer:
        renderer = Renderer(writer, ["cup"])
        for size in (48, 64), (900, 700), (20, 31):
            renderer.write(np.zeros((*size, 3), np.uint8), detections)
    info = probe_video(tmp_path / "v.mp4")
    assert (info.height, info.width, info.frame_count) == (384, 512, 3)
