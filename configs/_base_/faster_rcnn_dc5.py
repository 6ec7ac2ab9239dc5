# The frame detector of MMTracking's video models: ResNet-50 with a dilated conv5, at stride 16.
# As there, and unlike our other detectors, it clips its boxes to the image.
_base_ = "./faster_rcnn.py"
model = dict(
    size=(600, 1000),
    backbone_weights="timm/resnet50.tv_in1k",
    visibility=None,
    detector=dict(
        backbone=dict(
            depth=50, num_stages=4, strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2), out_indices=(3,)
        ),
        neck=dict(in_channels=[2048], out_channels=512),
        rpn_head=dict(
            in_channels=512,
            feat_channels=512,
            anchor_generator=dict(scales=[4, 8, 16, 32], ratios=[0.5, 1.0, 2.0]),
            bbox_coder=dict(clip_border=True),
            loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
        ),
        roi_head=dict(
            bbox_roi_extractor=dict(roi_layer=dict(output_size=7), out_channels=512),
            bbox_head=dict(
                type="ConvFCBBoxHead",
                num_shared_fcs=2,
                in_channels=512,
                fc_out_channels=1024,
                roi_feat_size=7,
                reg_class_agnostic=False,
                bbox_coder=dict(target_stds=[0.2, 0.2, 0.2, 0.2], clip_border=True),
                loss_bbox=dict(type="SmoothL1Loss", beta=1.0),
            ),
        ),
        train_cfg=dict(
            rpn=dict(assigner=dict(pos_iou_thr=0.7, min_pos_iou=0.3)),
            rpn_proposal=dict(nms_pre=6000, max_per_img=600),
            rcnn=dict(sampler=dict(num=256, pos_fraction=0.25)),
        ),
        test_cfg=dict(rpn=dict(nms_pre=6000, max_per_img=300), rcnn=dict(score_thr=1e-4)),
    ),
)
