"""The interface that every tracker implements."""

from typing import Protocol

from mmocc.structures import Detections, Image


class FrameTracker(Protocol):
    """Assigns track ids to one video's detections, one frame at a time."""

    image_size: tuple[int, int] | None  # (height, width) in pixels, for calls without a frame

    def update(
        self, detections: Detections, frame: Image | None = None, timestamp: float | None = None
    ) -> Detections:
        """Advance by one frame.

        Args:
            detections: The frame's detections, in the frame's pixels.
            frame: RGB uint8 image of shape (H, W, 3).
            timestamp: The frame's time in seconds.

        Returns:
            The frame's boxes with `track_ids`, including those of occluded objects.
        """

    def reset(self) -> None:
        """Start a new video. It replaces the state, so a shallow copy becomes independent."""
