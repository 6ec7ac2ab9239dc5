"""R-FCN's second stage (Dai et al., 2016): fully convolutional, with no per-RoI layers.

Shapes: N frames; R RoIs, each (frame index, x1, y1, x2, y2); a grid of K by K bins; C outputs.
"""

from typing import Any

from mmdet.models import BBoxHead, StandardRoIHead
from mmdet.registry import MODELS
from torch import Tensor, nn
from torchvision.ops import ps_roi_align


def pool_position_sensitive(maps: Tensor, rois: Tensor, *, grid: int, stride: int) -> Tensor:
    """Pool each bin of each RoI from the C score maps of that bin.

    A bin is the mean of 2 by 2 bilinear samples, as in RoIAlign, so boxes are not quantized.

    Args:
        maps: Score maps of shape (N, K * K * C, H, W).
        rois: Tensor of shape (R, 5), in input pixels.
        grid: K.
        stride: The stride of `maps` in input pixels.

    Returns:
        Tensor of shape (R, C, K, K).
    """
    output_major_maps = maps.unflatten(1, (grid * grid, -1)).transpose(1, 2).flatten(1, 2)
    return ps_roi_align(output_major_maps, rois, grid, 1 / stride, sampling_ratio=2)


@MODELS.register_module()
class RFCNHead(BBoxHead):
    """Position-sensitive class scores and class-agnostic box deltas, averaged over the bins.

    Args:
        in_channels: The channel count of the features.
        stride: The stride of the features in input pixels.
        grid: K.
        kwargs: Passed to BBoxHead.
    """

    def __init__(self, *, in_channels: int, stride: int, grid: int = 7, **kwargs: Any) -> None:
        super().__init__(in_channels=1, roi_feat_size=1, reg_class_agnostic=True, **kwargs)
        self.stride, self.grid = stride, grid
        self.cls_out_channels = self.fc_cls.out_features  # type: ignore[has-type]
        # BBoxHead's `init_cfg` refers to these attribute names.
        self.fc_cls = nn.Conv2d(in_channels, grid * grid * self.cls_out_channels, 1)
        self.fc_reg = nn.Conv2d(in_channels, grid * grid * 4, 1)

    def forward(self, features: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Classify and regress each RoI.

        Args:
            features: Shape (N, C, H, W).
            rois: (R, 5) image index and box, in pixels.

        Returns:
            Logits of shape (R, classes + 1) and box deltas of shape (R, 4).
        """
        class_bins, delta_bins = (
            pool_position_sensitive(
                conv(features).float(), rois, grid=self.grid, stride=self.stride
            )
            for conv in (self.fc_cls, self.fc_reg)
        )
        return class_bins.mean((2, 3)), delta_bins.mean((2, 3))


@MODELS.register_module()
class RFCNRoIHead(StandardRoIHead):
    """StandardRoIHead's sampling, losses and decoding, with the pooling left to RFCNHead."""

    def init_bbox_head(self, bbox_roi_extractor: None, bbox_head: dict[str, Any]) -> None:
        """Build the box head from its config, without a RoI extractor."""
        self.bbox_head = MODELS.build(bbox_head)

    def _bbox_forward(self, x: tuple[Tensor, ...], rois: Tensor) -> dict[str, Tensor]:
        cls_score, bbox_pred = self.bbox_head(x[0], rois)
        return {"cls_score": cls_score, "bbox_pred": bbox_pred}
