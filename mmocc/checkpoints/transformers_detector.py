"""Any Hugging Face object detector, run through `transformers`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from mmocc.checkpoints.devices import resolve_device
from mmocc.inference.detector_protocol import Detector, DetectorOutput
from mmocc.structures import Detections, Image
from mmocc.utils.errors import InputError, wrap_errors
from mmocc.utils.hub import parse_hub_name, silence_hub_retries
from mmocc.utils.optional_imports import import_optional

_MIN_SCORE = 0.001
# A softmax over the classes and "no object", as in DETR, scores false positives highly.
_MIN_TRACKING_SCORE, _MIN_SOFTMAX_TRACKING_SCORE = 0.1, 0.9
_MIN_SHORT_SIDE = 480  # The smallest training scale of the DETR family, in pixels.
_UNUSED_CLASS_NAME = "N/A"  # COCO's raw category ids have gaps.


class TransformersDetector(Detector):
    """A model that `AutoModelForObjectDetection` loads. It runs no code from the repository.

    Args:
        name: `[hf://]ORG/NAME[@REVISION]` on the hub, or a directory that holds such a model.
        device: The default is a GPU if there is one.
        size: For a model with a variable input size, frames are resized to fit these two side
            lengths. By default they keep their size, within the model's training scales.
        amp: Run in bfloat16 on a GPU.
        for_tracking: Drop the low-score rows, which only AP needs.
    """

    resizes_frames = True

    def __init__(
        self,
        name: str,
        device: str | None,
        size: Sequence[int] | None = None,
        *,
        amp: bool = False,
        for_tracking: bool = False,
    ) -> None:
        transformers = import_optional("transformers", "transformers")
        transformers.logging.disable_progress_bar()
        if "TRANSFORMERS_VERBOSITY" not in os.environ:
            # Its load report warns about unused tensors. Missing ones are an error below.
            transformers.logging.set_verbosity_error()
        action = "cannot be loaded as a Hugging Face object detector"
        with wrap_errors(name, action, (Exception,)), silence_hub_retries():
            repository, revision = parse_hub_name(name)
            options = {"revision": revision, "trust_remote_code": False}
            self.processor = transformers.AutoImageProcessor.from_pretrained(repository, **options)
            self.model, loading_info = transformers.AutoModelForObjectDetection.from_pretrained(
                repository, output_loading_info=True, dtype=torch.float32, **options
            )
        if missing := loading_info["missing_keys"]:
            raise InputError(f"{name}: is not a trained detector: it lacks {min(missing)}.")
        self.for_tracking = for_tracking
        self.model.to(resolve_device(device)).eval()
        self.amp, self._requested_size = amp and self.model.device.type == "cuda", size
        self.size = sorted(size) if size else (_MIN_SHORT_SIDE, 1333)
        names = [self.model.config.id2label.get(i) for i in range(self.model.config.num_labels)]
        self.classes = tuple(dict.fromkeys(n for n in names if n and n != _UNUSED_CLASS_NAME))
        self._labels = np.array([self.classes.index(n) if n in self.classes else -1 for n in names])

    def detect_batches(
        self, batches: Iterator[list[Image]], *, memory: bool, memory_maps: bool
    ) -> Iterator[DetectorOutput]:
        return ((self._detect_frame(frame), None) for frame in chain.from_iterable(batches))

    @torch.inference_mode()
    def _detect_frame(self, frame: Image) -> Detections:
        image = torch.tensor(frame, device=self.model.device).permute(2, 0, 1)
        inputs = self.processor(
            images=image,
            input_data_format="channels_first",
            return_tensors="pt",
            **self._get_resize_options(frame),
        )
        with torch.autocast("cuda", torch.bfloat16, enabled=self.amp):
            outputs = self.model(**inputs.to(self.model.device))
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        is_softmax = outputs.logits.shape[-1] > len(self._labels)
        min_score = _MIN_SOFTMAX_TRACKING_SCORE if is_softmax else _MIN_TRACKING_SCORE
        (result,) = self.processor.post_process_object_detection(
            outputs,
            threshold=min_score if self.for_tracking else _MIN_SCORE,
            target_sizes=[frame.shape[:2]],
        )
        boxes, scores, labels = (result[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        detections = Detections(boxes, scores, self._labels[labels])[np.argsort(-scores)]
        return detections[detections.labels >= 0]

    def _get_resize_options(self, frame: Image) -> dict[str, Any]:
        limits = dict(self.processor.size)
        if not (limits.get("shortest_edge") and limits.get("longest_edge")):
            return {}  # The model has a fixed input size.
        short_side = min(max(min(frame.shape[:2]), _MIN_SHORT_SIDE), limits["shortest_edge"])
        short_side, long_side = sorted(self._requested_size or (short_side, limits["longest_edge"]))
        return {"size": {"shortest_edge": short_side, "longest_edge": long_side}}
