"""Kalman coasting: extrapolate a lost track's box at its last velocity."""

from collections.abc import Iterable, Iterator

from mmocc.structures import Detections
from mmocc.tracking.tracker_factory import build_tracker


def coast(
    stream: Iterable[Detections], *, width: int, height: int, **settings: float
) -> Iterator[Detections]:
    """Link one video's detections as `link` does, and append a box for each lost track.

    Args:
        stream: The detections of each frame.
        width: The image width in pixels.
        height: The image height in pixels.
        settings: Fields of KalmanTracker.

    Returns:
        Each frame's detections in their order, followed by the extrapolated boxes.
    """
    tracker = build_tracker({**settings, "coast": True, "image_size": (height, width)})
    return map(tracker.update, stream)
