"""Convert between mmocc's structures and MMDetection's data samples."""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from mmocc.structures import Detections, Objects


def create_data_sample(shape: tuple[int, int], inputs: Tensor) -> DetDataSample:
    """Create the metainfo of one frame.

    Args:
        shape: The frame's (height, width) before padding.
        inputs: The padded batch of shape (N, 3, H, W).

    Returns:
        A sample without ground truth.
    """
    padded_shape = tuple(inputs.shape[-2:])
    return DetDataSample(
        metainfo={
            "img_shape": shape,
            "ori_shape": shape,
            "pad_shape": padded_shape,
            "batch_input_shape": padded_shape,
            "scale_factor": (1.0, 1.0),
            "border": (0.0, shape[0], 0.0, shape[1]),
        }
    )


def create_labeled_sample(
    shape: tuple[int, int], inputs: Tensor, objects: Objects
) -> DetDataSample:
    """Create the training sample of one frame.

    Args:
        shape: As in `create_data_sample`.
        inputs: As in `create_data_sample`.
        objects: The frame's ground truth, in input pixels.

    Returns:
        A sample with `gt_instances` and `ignored_instances` on the device of `inputs`.
    """

    def create_instances(subset: Objects) -> InstanceData:
        return InstanceData(
            bboxes=torch.tensor(subset.boxes, dtype=torch.float32, device=inputs.device),
            labels=torch.tensor(subset.labels, device=inputs.device),
            visibility=torch.tensor(subset.visibility, dtype=torch.float32, device=inputs.device),
        )

    # A box outside the image overlaps no anchor, and MMDetection then assigns every anchor to it.
    clipped = np.clip(objects.boxes, 0, shape[::-1] * 2)
    objects = objects[(clipped[:, 2] > clipped[:, 0]) & (clipped[:, 3] > clipped[:, 1])]
    sample = create_data_sample(shape, inputs)
    sample.gt_instances = create_instances(objects[~objects.ignored])
    sample.ignored_instances = create_instances(objects[objects.ignored])
    return sample


def predict_instances(
    detector: BaseDetector, inputs: Tensor, shape: Sequence[int]
) -> list[InstanceData]:
    """Run an MMDetection detector on a preprocessed batch.

    Args:
        detector: The detector, in eval mode.
        inputs: Normalized, padded frames of shape (N, 3, H, W).
        shape: The frames' (height, width) before padding.

    Returns:
        N predictions in input pixels.
    """
    samples = [create_data_sample((shape[0], shape[1]), inputs) for _ in inputs]
    return [sample.pred_instances for sample in detector.predict(inputs, samples, rescale=False)]


def convert_to_detections(instances: InstanceData) -> Detections:
    """Copy one frame's predictions to NumPy arrays."""
    visibility = instances.get("visibility")
    return Detections(
        instances.bboxes.float().numpy(force=True),
        instances.scores.float().numpy(force=True),
        instances.labels.long().numpy(force=True),
        None if visibility is None else visibility.float().numpy(force=True),
    )
