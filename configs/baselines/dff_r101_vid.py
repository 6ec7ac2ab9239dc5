_base_ = "./dff_r50_vid.py"
model = dict(backbone_weights="timm/resnet101.tv_in1k", detector=dict(backbone=dict(depth=101)))
