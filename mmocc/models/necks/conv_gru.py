"""ConvGRU (eq. 4.1 to 4.4)."""

import torch
from mmdet.registry import MODELS

from mmocc.models.necks.gated_cell import GatedNeck


@MODELS.register_module()
class ConvGRUNeck(GatedNeck):
    """Sigmoid gates and a tanh candidate, over features with `channels` channels."""

    def __init__(self, *, channels: int) -> None:
        super().__init__(channels, gate=torch.sigmoid, activation=torch.tanh)
