"""Build a tracker that needs no torch from its config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmocc.tracking.interface import FrameTracker
from mmocc.tracking.kalman_tracker import KalmanTracker
from mmocc.tracking.learned import OfflineTracker, Tracker
from mmocc.utils.errors import InputError
from mmocc.utils.migrations import migrate_settings

DEFAULT_TRACKER_TYPE = "KalmanTracker"
TRACKER_TYPES: dict[str, Any] = {"KalmanTracker": KalmanTracker, "Tracker": Tracker}


def build_tracker(config: Mapping[str, Any]) -> FrameTracker:
    """Build a tracker.

    Args:
        config: An optional `type` from TRACKER_TYPES, and that class's settings.

    Returns:
        A tracker at the start of a video.
    """
    settings = migrate_settings(config, DEFAULT_TRACKER_TYPE, reject=True)
    return TRACKER_TYPES[settings.pop("type", DEFAULT_TRACKER_TYPE)](**settings)


def select_tracker(
    tracker: str | Path | FrameTracker, *, offline: bool, image_size: tuple[int, int] | None
) -> FrameTracker:
    """Create the tracker of `mmocc.track`.

    Args:
        tracker: "pretrained", "kalman", a file of fine-tuned weights, or a tracker to return as is.
        offline: Whether to create an OfflineTracker.
        image_size: The (height, width) in pixels, if it is known.

    Returns:
        The tracker.
    """
    is_name = isinstance(tracker, str | Path)
    if offline and (tracker == "kalman" or not (is_name or isinstance(tracker, OfflineTracker))):
        raise InputError("`offline` needs the pretrained tracker or its fine-tuned weights.")
    if not isinstance(tracker, str | Path):
        return tracker
    if tracker == "kalman":
        return KalmanTracker(coast=True, image_size=image_size)
    if tracker != "pretrained" and not Path(tracker).is_file():
        raise InputError(
            f"{tracker}: `tracker` is pretrained, kalman or a file of tracker weights."
        )
    weights = None if tracker == "pretrained" else tracker
    return (OfflineTracker if offline else Tracker)(image_size=image_size, weights=weights)
