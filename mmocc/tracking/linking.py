"""Track ids for any detector's boxes."""

from collections.abc import Iterable, Iterator

from mmocc.structures import Detections
from mmocc.tracking.tracker_factory import build_tracker


def link(stream: Iterable[Detections], **settings: float) -> Iterator[Detections]:
    """Add `track_ids` to one video's detections, causally, and change nothing else.

    Args:
        stream: The detections of each frame.
        settings: Fields of KalmanTracker.

    Returns:
        The same detections. One that neither starts nor continues a track has the id UNKNOWN.
    """
    return map(build_tracker(settings).update, stream)
