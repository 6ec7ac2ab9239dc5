# A detector of 0.2 M parameters for small synthetic video, trained from scratch.
_base_ = "./faster_rcnn.py"
model = dict(
    size=(128, 224),
    backbone_weights=None,
    visibility=dict(channels=32, stride=8),
    detector=dict(
        data_preprocessor=dict(pad_size_divisor=8),
        backbone=dict(
            stem_channels=16,
            base_channels=16,
            num_stages=2,
            strides=(1, 2),
            dilations=(1, 1),
            out_indices=(1,),
            frozen_stages=-1,
            norm_eval=False,
        ),
        neck=dict(in_channels=[32], out_channels=32, kernel_size=1),
        rpn_head=dict(
            in_channels=32,
            feat_channels=32,
            anchor_generator=dict(scales=[2.25, 4], ratios=[1.0], strides=[8]),
        ),
        roi_head=dict(
            bbox_roi_extractor=dict(
                roi_layer=dict(output_size=4, sampling_ratio=1),
                out_channels=32,
                featmap_strides=[8],
            ),
            bbox_head=dict(in_channels=32, fc_out_channels=128, roi_feat_size=4),
        ),
        train_cfg=dict(
            rpn=dict(assigner=dict(pos_iou_thr=0.5), sampler=dict(num=64)),
            rpn_proposal=dict(nms_pre=100, max_per_img=32),
            rcnn=dict(sampler=dict(num=24)),
        ),
        test_cfg=dict(
            rpn=dict(nms_pre=300, max_per_img=100), rcnn=dict(nms=dict(iou_threshold=0.3))
        ),
    ),
)
