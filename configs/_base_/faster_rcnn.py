# Faster R-CNN on one feature level, for amodal boxes: nothing is clipped to the image, ignored
# regions get no loss, and low scores are kept. Its sizes are those of ResNet-18 through conv4.
model = dict(
    type="VideoDetector",
    size=(360, 640),
    backbone_weights="timm/resnet18.a1_in1k",
    visibility=dict(type="VisibilityHead", channels=128, stride=16),
    detector=dict(
        type="FasterRCNN",
        data_preprocessor=dict(
            type="DetDataPreprocessor",
            mean=[123.675, 116.28, 103.53],
            std=[58.395, 57.12, 57.375],
            bgr_to_rgb=True,
            pad_size_divisor=16,
        ),
        backbone=dict(
            type="ResNet",
            depth=18,
            num_stages=3,
            strides=(1, 2, 2),
            dilations=(1, 1, 1),
            out_indices=(2,),
            frozen_stages=1,
            norm_eval=True,
        ),
        neck=dict(type="ChannelMapper", in_channels=[256], out_channels=128, kernel_size=3),
        rpn_head=dict(
            type="RPNHead",
            in_channels=128,
            feat_channels=128,
            anchor_generator=dict(
                type="AnchorGenerator",
                scales=[1.75, 3, 5, 8, 13],
                ratios=[0.5, 1.0, 2.5],
                strides=[16],
            ),
            bbox_coder=dict(type="DeltaXYWHBBoxCoder", clip_border=False),
            loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True),
            loss_bbox=dict(type="L1Loss"),
        ),
        roi_head=dict(
            type="StandardRoIHead",
            bbox_roi_extractor=dict(
                type="SingleRoIExtractor",
                roi_layer=dict(type="RoIAlign", output_size=5, sampling_ratio=2),
                out_channels=128,
                featmap_strides=[16],
            ),
            bbox_head=dict(
                type="Shared2FCBBoxHead",
                in_channels=128,
                fc_out_channels=256,
                roi_feat_size=5,
                num_classes=1,  # Replaced by the class count of the labels.
                reg_class_agnostic=True,
                bbox_coder=dict(
                    type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2], clip_border=False
                ),
                loss_bbox=dict(type="L1Loss"),
            ),
        ),
        train_cfg=dict(
            rpn=dict(
                assigner=dict(
                    type="IgnoringIoUAssigner", pos_iou_thr=0.6, neg_iou_thr=0.3, min_pos_iou=0.2
                ),
                sampler=dict(
                    type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
                ),
                allowed_border=-1,
                pos_weight=-1,
            ),
            rpn_proposal=dict(
                nms_pre=600,
                max_per_img=150,
                nms=dict(type="nms", iou_threshold=0.7),
                min_bbox_size=0,
            ),
            rcnn=dict(
                assigner=dict(
                    type="IgnoringIoUAssigner",
                    pos_iou_thr=0.5,
                    neg_iou_thr=0.5,
                    match_low_quality=False,
                ),
                sampler=dict(type="RandomSampler", num=64, pos_fraction=0.35),
                pos_weight=-1,
            ),
        ),
        test_cfg=dict(
            rpn=dict(
                nms_pre=600,
                max_per_img=100,
                nms=dict(type="nms", iou_threshold=0.7),
                min_bbox_size=0,
            ),
            rcnn=dict(score_thr=0.001, nms=dict(type="nms", iou_threshold=0.5), max_per_img=100),
        ),
    ),
)
