"""Seq-NMS as a detector's last stage, in bounded memory."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from mmocc.structures import Detections
from mmocc.tracking.seq_nms import seq_nms


@dataclass(frozen=True, kw_only=True)
class ChunkedSeqNMS:
    """Replaces a detector's own NMS.

    It takes the `candidates` highest-scoring boxes of each frame, in chunks of `span` frames; no
    path crosses a chunk boundary. The other settings are those of `seq_nms`.
    """

    link_iou: float = 0.5
    nms_iou: float = 0.3
    min_path_score: float = 0.01
    candidates: int = 300
    span: int = 1000

    def __post_init__(self) -> None:
        if min(self.candidates, self.span) < 1:
            raise ValueError("seq_nms needs candidates and span of 1 or more.")

    def disable_detector_nms(self, detector: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of an MMDetection detector config that outputs its boxes before NMS."""
        detector = copy.deepcopy(detector)
        last_stage = detector["test_cfg"].get("rcnn", detector["test_cfg"])
        last_stage.update(nms=None, max_per_img=self.candidates)
        return detector

    def __call__(self, stream: Iterable[Detections], *, memory: bool) -> Iterator[Detections]:
        """With `memory=False` each chunk is one frame, which equals plain NMS."""
        stream = iter(stream)
        for first in stream:
            yield from seq_nms(
                chain([first], islice(stream, self.span - 1 if memory else 0)),
                link_iou=self.link_iou,
                nms_iou=self.nms_iou,
                min_path_score=self.min_path_score,
            )
