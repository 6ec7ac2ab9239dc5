"""VGG-16 as Faster R-CNN uses it."""

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torchvision.models.vgg import cfgs, make_layers


@MODELS.register_module()
class VGG16(BaseModule):
    """The layers up to conv5_3, with the state dict keys of timm's weights.

    Args:
        frozen_stages: The number of leading stages, out of five, that are not trained.
    """

    def __init__(self, *, frozen_stages: int = 2) -> None:
        super().__init__()
        self.features = make_layers(cfgs["D"][:-1])
        stage_index = 0
        for layer in self.features:
            stage_index += isinstance(layer, nn.MaxPool2d)
            layer.requires_grad_(stage_index >= frozen_stages)
            if isinstance(layer, nn.Conv2d):
                # Without normalization layers, activations vanish under torch's default init.
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        """Extract the features.

        Args:
            inputs: Normalized images of shape (N, 3, H, W).

        Returns:
            One feature level of shape (N, 512, H / 16, W / 16).
        """
        return (self.features(inputs),)
