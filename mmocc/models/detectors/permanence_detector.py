"""The config type of the `permanence` models."""

from typing import Any

from mmdet.registry import MODELS

from mmocc.models.detectors.video_detector import Settings, VideoDetector


@MODELS.register_module()
class PermanenceDetector(VideoDetector):
    """`VideoDetector(tracker=memory)`.

    Args:
        memory: The tracker's config, of type ObjectMemory.
        jitter: Passed to the tracker.
        settings: Those of VideoDetector, except `tracker`.
    """

    def __init__(
        self, *, memory: Settings, jitter: tuple[float, float] = (0.01, 0.04), **settings: Any
    ) -> None:
        if tracker := settings.pop("tracker", None):
            raise ValueError(
                f"PermanenceDetector does not support tracker={tracker!r}; set model.tracker=None."
            )
        super().__init__(tracker={"jitter": jitter, **memory}, **settings)
