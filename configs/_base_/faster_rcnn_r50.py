# The thesis's Faster R-CNN: ResNet-50 through conv4, mapped to a memory of 256 channels, with a
# two-layer box head, random RoI sampling, and NMS at 0.3.
_base_ = "./faster_rcnn.py"
model = dict(
    size=(600, 1000),
    backbone_weights="timm/resnet50.tv_in1k",
    visibility=dict(channels=256),
    detector=dict(
        backbone=dict(depth=50),
        neck=dict(in_channels=[1024], out_channels=256),
        rpn_head=dict(
            in_channels=256,
            feat_channels=256,
            anchor_generator=dict(scales=[2, 4, 8, 16, 32], ratios=[0.5, 1.0, 2.0]),
        ),
        roi_head=dict(
            bbox_roi_extractor=dict(roi_layer=dict(output_size=7), out_channels=256),
            bbox_head=dict(
                in_channels=256, fc_out_channels=1024, roi_feat_size=7, reg_class_agnostic=False
            ),
        ),
        train_cfg=dict(
            rpn=dict(assigner=dict(pos_iou_thr=0.7, min_pos_iou=0.3)),
            rpn_proposal=dict(nms_pre=6000, max_per_img=600),
            rcnn=dict(sampler=dict(num=128, pos_fraction=0.25)),
        ),
        test_cfg=dict(
            rpn=dict(nms_pre=6000, max_per_img=300), rcnn=dict(nms=dict(iou_threshold=0.3))
        ),
    ),
)
