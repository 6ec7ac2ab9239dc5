"""Convert frames to a detector's input tensor."""

import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from torch import Tensor


def normalize_images(images: Tensor, preprocessor: DetDataPreprocessor) -> Tensor:
    """Normalize and pad a batch of frames with an MMDetection preprocessor's settings.

    Args:
        images: RGB uint8 tensor of shape (N, H, W, 3), on the model's device.
        preprocessor: Gives the channel order, mean, standard deviation and padding.

    Returns:
        Float tensor of shape (N, 3, H', W'), padded at the bottom and right.
    """
    inputs = images.permute(0, 3, 1, 2)
    # MMDetection reads BGR, so a detector without channel conversion expects BGR.
    inputs = (inputs if preprocessor._channel_conversion else inputs.flip(1)).float()
    if preprocessor._enable_normalize:
        inputs = inputs.sub_(preprocessor.mean).div_(preprocessor.std)
    bottom, right = (-side % preprocessor.pad_size_divisor for side in inputs.shape[2:])
    return F.pad(inputs, [0, right, 0, bottom], value=preprocessor.pad_value)
