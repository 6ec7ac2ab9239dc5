"""Select calibration frames, and sample a float model's activations on them.

Shapes: C channels; a cell is the C values of a tensor at one position.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from mmocc.inference.exported_detector import create_initial_state, get_next_state
from mmocc.io.video.resizing import resize_keep_ratio
from mmocc.runtime.export_format import FRAME_INPUT
from mmocc.runtime.sessions import NamedArrays, create_onnxruntime_session
from mmocc.structures import FloatArray, Image
from mmocc.utils.progress import show_progress

# Smaller frames need a higher count to cover each channel's range.
_PIXEL_BUDGET, _MIN_FRAME_COUNT, _MAX_FRAME_COUNT = 7_400_000, 32, 256
_CELL_COUNT, _PATCH_COUNT = 2**11, 2**12  # samples per tensor, and per layer input

KernelSize = tuple[int, ...]  # (height, width), or () for a linear layer


@dataclass(frozen=True)
class ActivationSamples:
    """Samples of a model's tensors, by tensor name."""

    cells: dict[str, FloatArray]  # (N, C), including each frame's per-channel minimum and maximum
    patches: dict[tuple[str, KernelSize], FloatArray]  # (P, C * kernel area)
    ranks: dict[str, int]  # the number of axes


def sample_calibration_frames(frames: Iterable[Image], size: Sequence[int]) -> list[Image]:
    """Select evenly spaced frames from a stream of unknown length.

    Args:
        frames: RGB uint8 images.
        size: The two side lengths that the frames are resized to fit.

    Returns:
        Up to 32 resized frames, or up to 256 if `size` is small.
    """
    count = min(max(_PIXEL_BUDGET // (size[0] * size[1]), _MIN_FRAME_COUNT), _MAX_FRAME_COUNT)
    candidates: list[Image] = []
    stride = 1
    for frame_index, frame in enumerate(frames):
        if frame_index % stride == 0:
            candidates.append(resize_keep_ratio(frame, size)[0])
        if len(candidates) == 2 * count:
            candidates, stride = candidates[::2], 2 * stride
    indices = np.linspace(0, len(candidates) - 1, min(len(candidates), count))
    return [candidates[index] for index in indices.round().astype(int)]


def collect_activations(
    onnx_model: ModelProto,
    frames: Sequence[Image],
    kernel_sizes: Mapping[str, set[KernelSize]],
    initial_state: NamedArrays | None,
) -> ActivationSamples:
    """Run a float model over `frames` as one video, which restarts where their shape changes.

    Args:
        onnx_model: A traced frame step.
        frames: RGB uint8 images at the network's input size.
        kernel_sizes: The tensors to sample, each with the kernel sizes of its consumers.
        initial_state: The state inputs for the first frame, or None for zeros.

    Returns:
        The samples, which are deterministic.
    """
    instrumented = copy.deepcopy(onnx_model)
    for name in sorted(set(kernel_sizes) - {value.name for value in onnx_model.graph.output}):
        instrumented.graph.output.add(name=name)
    session, rng = create_onnxruntime_session(instrumented), np.random.default_rng(0)
    cells: dict[str, list[FloatArray]] = defaultdict(list)
    patches = defaultdict(list)
    zero_state = create_initial_state(onnx_model)
    state, shape = initial_state or zero_state, frames[0].shape
    for frame in show_progress(frames, "calibrating", unit="frame"):
        outputs = session({FRAME_INPUT: frame, **(state if frame.shape == shape else zero_state)})
        # DFF's key frame step outputs a state, but has no state inputs.
        state, shape = get_next_state(outputs) if zero_state else {}, frame.shape
        for name, sizes in kernel_sizes.items():
            tensor = outputs[name]
            axes = (0, *range(2, tensor.ndim))
            cells[name] += [
                _sample_patches(tensor, (1,) * (tensor.ndim - 2), _CELL_COUNT // len(frames), rng),
                tensor.min(axes),
                tensor.max(axes),
            ]
            for size in sorted(sizes):
                patches[name, size].append(
                    _sample_patches(tensor, size, _PATCH_COUNT // len(frames), rng)
                )
    return ActivationSamples(
        {name: np.vstack(parts) for name, parts in cells.items()},
        {key: np.vstack(parts) for key, parts in patches.items()},
        {name: outputs[name].ndim for name in kernel_sizes},
    )


def _sample_patches(
    tensor: FloatArray, kernel_size: KernelSize, count: int, rng: np.random.Generator
) -> FloatArray:
    """Return a layer's (count, C * kernel area) inputs at random positions, as im2col would."""
    batch_indices = rng.integers(len(tensor), size=count)
    if not kernel_size:
        return tensor[batch_indices]
    rows, columns = (
        (rng.integers(side, size=(count, 1)) + np.arange(kernel_side)) % side
        for side, kernel_side in zip(tensor.shape[2:], kernel_size, strict=True)
    )
    patches = tensor[batch_indices[:, None, None], :, rows[:, :, None], columns[:, None]]
    return patches.transpose(0, 3, 1, 2).reshape(count, -1)
