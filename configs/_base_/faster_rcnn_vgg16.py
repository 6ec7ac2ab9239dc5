# Faster R-CNN on VGG-16 through conv5_3. The input is smaller: VGG costs 4 times as much per pixel.
_base_ = "./faster_rcnn_r50.py"
model = dict(
    size=(360, 640),
    backbone_weights="timm/vgg16.tv_in1k",
    detector=dict(backbone=dict(_delete_=True, type="VGG16"), neck=dict(in_channels=[512])),
)
