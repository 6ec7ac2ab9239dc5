# R-FCN on ResNet-101 with a dilated conv5, mapped to a memory of 512 channels, with OHEM and
# Seq-NMS (Table 5.4).
_base_ = "./faster_rcnn_r50.py"
model = dict(
    backbone_weights="timm/resnet101.tv_in1k",
    visibility=None,
    seq_nms=dict(link_iou=0.5, nms_iou=0.3),
    detector=dict(
        backbone=dict(
            depth=101, num_stages=4, strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2), out_indices=(3,)
        ),
        neck=dict(in_channels=[2048], out_channels=512, kernel_size=1),
        rpn_head=dict(
            in_channels=512, feat_channels=512, anchor_generator=dict(scales=[4, 8, 16, 32])
        ),
        roi_head=dict(
            _delete_=True,
            type="RFCNRoIHead",
            bbox_head=dict(
                type="RFCNHead",
                in_channels=512,
                stride=16,
                grid=7,
                num_classes=30,  # Replaced by the class count of the labels.
                bbox_coder={{_base_.model.detector.roi_head.bbox_head.bbox_coder}},
                loss_bbox=dict(type="L1Loss"),
            ),
        ),
        train_cfg=dict(
            rpn_proposal=dict(max_per_img=300), rcnn=dict(sampler=dict(type="OHEMSampler"))
        ),
    ),
)
