"""Stream a model as one compiled step. On a GPU that step is a CUDA graph."""

import torch
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox

from mmocc.deploy.frame_step import FrameStep, check_frame_step_support
from mmocc.inference.exported_detector import SteppedDetector
from mmocc.inference.pipeline import VideoPipeline
from mmocc.models import VideoDetector
from mmocc.models.necks import State
from mmocc.models.trackers import ObjectMemory
from mmocc.runtime.export_format import NEXT_STATE_PREFIX
from mmocc.runtime.sessions import NamedArrays
from mmocc.structures import Image
from mmocc.utils.errors import InputError


class CompiledDetector(SteppedDetector):
    """A FrameStep under torch.compile.

    Args:
        model: A model in eval mode, on the device that it will run on.
        source: The file or config that error messages name.
    """

    def __init__(self, model: VideoDetector, source: object) -> None:
        check_frame_step_support(model, source)
        if model.key_interval > 1:
            raise InputError(
                f"{source}: DFF cannot be compiled. Export it, or use `runtime='torch'`."
            )
        self.model, self.source = model, source
        self.classes, self.size = model.classes, model.size
        self.has_memory_map = model.temporal is not None
        self.pad_to = model.detector.data_preprocessor.pad_size_divisor
        self._eager_step = FrameStep(model)
        self._initial_states: dict[torch.Size, State] = {}
        # A CUDA graph cannot contain CPU tensors. The anchors are not buffers, so they stay on the
        # CPU, as would the box coder's NumPy constants if Dynamo traced into it.
        anchors = model.detector.rpn_head.prior_generator
        anchors.base_anchors = [level.to(model.device) for level in anchors.base_anchors]
        torch.compiler.allow_in_graph(delta2bbox)
        mode = "reduce-overhead" if model.device.type == "cuda" else None
        # `fullgraph` would raise at the ninth frame size. Without it, that size runs eagerly.
        self._compiled_step = torch.compile(self._eager_step, dynamic=False, mode=mode)

    @torch.no_grad()
    def step(
        self, image: Image, state: State | None, *, memory_maps: bool
    ) -> tuple[NamedArrays, State]:
        """See SteppedDetector. The state stays on the model's device."""
        frame = torch.tensor(image, device=self.model.device)
        outputs, state = self._compiled_step(
            frame, self._get_initial_state(frame) if state is None else state
        )
        # A CUDA graph overwrites its outputs on the next replay.
        state = {name: value.clone() for name, value in state.items()}
        outputs |= {NEXT_STATE_PREFIX + name: value for name, value in state.items() if memory_maps}
        return {name: value.cpu().numpy() for name, value in outputs.items()}, state

    def _get_initial_state(self, frame: torch.Tensor) -> State:
        """Return zeros of the state's full shape. An empty state would trigger a recompilation."""
        if frame.shape not in self._initial_states:
            state = self._eager_step(frame, {})[1]
            self._initial_states[frame.shape] = {k: torch.zeros_like(v) for k, v in state.items()}
        return self._initial_states[frame.shape]


def compile_pipeline(model: VideoDetector, source: object) -> VideoPipeline:
    """Create a pipeline that runs under torch.compile.

    Args:
        model: As in CompiledDetector.
        source: As in CompiledDetector.

    Returns:
        The pipeline. An ObjectMemory is part of its compiled step, and not a separate tracker.
    """
    tracker = None if isinstance(model.tracker, ObjectMemory) else model.tracker
    return VideoPipeline(CompiledDetector(model, source), tracker)
