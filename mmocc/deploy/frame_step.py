"""A causal model's computation for one frame, from tensors to tensors, without host syncs."""

from collections.abc import Callable

from torch import Tensor, nn

from mmocc.deploy.static_heads import find_unsupported_component, predict_static
from mmocc.models import PermanenceDetector, VideoDetector
from mmocc.models.baselines import DFF
from mmocc.models.necks import Features, State
from mmocc.models.tensor_table import BoxPredictions, RowSelector, select_padded_rows
from mmocc.models.trackers import ObjectMemory
from mmocc.models.trackers.memory_state import MemoryState
from mmocc.utils.errors import InputError


class FrameStep(nn.Module):
    """The detector and, if it is an ObjectMemory, the tracker, as one traceable function.

    Args:
        model: A model that `check_frame_step_support` accepts.
        select_rows: Decides how the object memory's tables are padded.
        predict_boxes: Runs the detector's heads.
    """

    def __init__(
        self,
        model: VideoDetector,
        *,
        select_rows: RowSelector = select_padded_rows,
        predict_boxes: Callable[..., BoxPredictions] = predict_static,
    ) -> None:
        super().__init__()
        self.model, self.select_rows, self.predict_boxes = model, select_rows, predict_boxes
        self.has_visibility = model.visibility is not None and bool(model.visibility.is_trained)
        self.eval()

    def forward(self, frame: Tensor, state: State) -> tuple[dict[str, Tensor], State]:
        """Process one frame.

        Args:
            frame: RGB uint8 tensor of shape (H, W, 3) at the network's input size.
            state: The previous call's state. A video starts from an empty state or from zeros,
                whose maps may have a single cell.

        Returns:
            The columns of Detections in descending order of score, and the next state. A row
            with score 0 is padding.
        """
        model, frames = self.model, frame[None]
        frame_features, features, next_state = self.extract_features(frames, state)
        rows = self.predict_boxes(model.detector, features, frame.shape[:2])
        outputs = rows.get_columns()
        if isinstance(model.tracker, ObjectMemory):
            memory_state = MemoryState.unflatten(state) if state else None
            rows, memory_state = model.tracker.step(frames, rows, memory_state, self.select_rows)
            outputs = rows.take_rows(rows.scores.topk(rows.scores.shape[0]).indices).get_columns()
            next_state = memory_state.flatten()
        elif self.has_visibility and model.visibility is not None:
            outputs["visibility"] = model.visibility(frame_features[0], [rows.boxes]).sigmoid()
        del outputs["video_indices"]
        return outputs, next_state

    def extract_features(self, frames: Tensor, state: State) -> tuple[Features, Features, State]:
        """Run the backbone and the necks on one frame.

        Args:
            frames: RGB uint8 tensor of shape (1, H, W, 3).
            state: The temporal neck's previous state.

        Returns:
            The single-frame features, the heads' input, and the temporal neck's next state.
        """
        features = self.model.extract_features(frames)[1]
        if self.model.temporal is None:
            return features, features, {}
        # A state name starts with its level's index.
        shapes = {name: features[int(name.partition(".")[0])].shape[2:] for name in state}
        state = {name: tensor.expand(-1, -1, *shapes[name]) for name, tensor in state.items()}
        return features, *self.model.temporal.step(features, state)


def check_frame_step_support(model: VideoDetector, source: object) -> None:
    """Raise InputError unless FrameStep reproduces `model`.

    Args:
        model: The model to export or compile.
        source: The file or config that the message names.
    """
    if not model.causal:
        raise InputError(f"{source}: this model is not causal, so it has no per-frame step.")
    component = find_unsupported_component(model.detector)
    if component or type(model) not in (VideoDetector, PermanenceDetector, DFF):
        raise InputError(
            f"{source}: cannot be converted to one graph, because it uses "
            f"{component or type(model).__name__}. Only the thesis's models, the permanence models "
            "and DFF, on Faster R-CNN, are supported."
        )
