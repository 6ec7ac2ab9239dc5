"""Adapt a VideoDetector to the pipeline's Detector protocol."""

from collections.abc import Iterator
from itertools import chain, tee

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor

from mmocc.inference.detector_protocol import Detector, DetectorOutput, compute_memory_map
from mmocc.inference.pipeline import VideoPipeline
from mmocc.models.detectors.data_samples import convert_to_detections
from mmocc.models.detectors.video_detector import VideoDetector
from mmocc.models.necks import State
from mmocc.structures import Image


class TorchDetector(Detector):
    """Runs `model`, which is in eval mode, eagerly on its device."""

    def __init__(self, model: VideoDetector) -> None:
        self.model, self.classes, self.size = model, model.classes, model.size
        self.resizes_frames, self.causal = model.resizes_frames, model.causal
        self.has_memory_map, self.key_interval = model.temporal is not None, model.key_interval
        self.batch_pixel_count = 2**18 if model.device.type == "cpu" else 2**22  # The CPU's cache.

    def detect_batches(
        self, batches: Iterator[list[Image]], *, memory: bool, memory_maps: bool
    ) -> Iterator[DetectorOutput]:
        outputs = self._run_model(batches, memory, memory_maps)
        if self.model.seq_nms is None:
            return outputs
        with_detections, with_maps = tee(outputs)
        detections = self.model.seq_nms((output[0] for output in with_detections), memory=memory)
        return zip(detections, (output[1] for output in with_maps), strict=True)

    @torch.inference_mode()
    def _run_model(
        self, batches: Iterator[list[Image]], memory: bool, memory_maps: bool
    ) -> Iterator[DetectorOutput]:
        tensors = (torch.from_numpy(np.stack(batch)) for batch in batches)
        first = next(tensors)
        pad_to = self.model.detector.data_preprocessor.pad_size_divisor if memory_maps else 0
        memory_map = None
        for result in self._predict_batches(chain([first], tensors), memory):
            if memory_maps:
                features = result.memory[0].float().cpu().numpy()
                memory_map = compute_memory_map(features, first.shape[1:3], pad_to)
            yield convert_to_detections(result), memory_map

    def _predict_batches(self, batches: Iterator[Tensor], memory: bool) -> Iterator[InstanceData]:
        if memory and self.model.needs_future_frames:
            yield from self.model.predict_video(chain.from_iterable(x.split(1) for x in batches))
            return
        state: State = {}
        for images in batches:
            # Without memory, every frame is a video of its own.
            results, state = self.model.predict(
                images[None] if memory else images[:, None], state if memory else {}
            )
            results[0].set_metainfo({"memory": state.get("0.memory")})
            yield from results


def create_pipeline(model: VideoDetector) -> VideoPipeline:
    """Compose a model's detector with its tracker.

    Args:
        model: A model in eval mode, on the device that it will run on.

    Returns:
        A pipeline that shares the model's weights.
    """
    return VideoPipeline(TorchDetector(model), model.tracker)
