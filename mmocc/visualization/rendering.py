"""Render detections to a video."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import DISPLAY_THRESHOLD, Detections, FloatArray, Image
from mmocc.visualization.drawing import draw_detections, draw_memory_map


class Renderer:
    """Draws one video's frames at a constant, even size, which browsers require.

    Args:
        writer: The output video.
        classes: The class names that the labels index.
        threshold: The minimum score of a drawn box.
    """

    def __init__(
        self, writer: VideoWriter, classes: Sequence[str], *, threshold: float = DISPLAY_THRESHOLD
    ) -> None:
        self._writer, self._classes, self._threshold = writer, classes, threshold
        self._shape: tuple[int, int] | None = None
        self._max_memory_norm = 0.0

    def write(
        self,
        image: Image,
        detections: Detections,
        *,
        timestamp: float | None = None,
        memory_map: FloatArray | None = None,
    ) -> None:
        """Draw and encode one frame.

        Args:
            image: RGB uint8 array of shape (H, W, 3).
            detections: Boxes in the pixels of `image`.
            timestamp: The frame's source time in seconds.
            memory_map: Array of shape (h, w) over the frame, drawn to its right.
        """
        canvas = draw_detections(image, detections, self._classes, threshold=self._threshold)
        height, width = canvas.shape[:2]
        if memory_map is not None:
            # Normalize by the running maximum: a per-frame maximum would hide the memory's decay.
            self._max_memory_norm = max(self._max_memory_norm, float(memory_map.max()))
            panel = draw_memory_map(memory_map, self._max_memory_norm, width=width, height=height)
            canvas, width = np.hstack([canvas, panel]), 2 * width
        self._shape = self._shape or (height + height % 2, width + width % 2)
        self._writer.write(_resize_and_pad(canvas, *self._shape), timestamp)


def _resize_and_pad(canvas: Image, height: int, width: int) -> Image:
    """Downscale if necessary, and pad at the right and bottom. Input images may differ in size."""
    if canvas.shape[:2] == (height, width):
        return canvas
    padded = np.zeros((height, width, 3), np.uint8)
    scale = min(height / canvas.shape[0], width / canvas.shape[1], 1)
    rows, columns = (max(1, int(side * scale)) for side in canvas.shape[:2])
    padded[:rows, :columns] = cv2.resize(canvas, (columns, rows), interpolation=cv2.INTER_AREA)
    return padded
