# No training: MMDetection's DETR with COCO weights from the hub, and Kalman coasting.
_base_ = "mmdet::detr/detr_r50_8xb2-150e_coco.py"
load_from = "hf://facebook/detr-resnet-50"
# Small enough for a CPU. DETR's default scale is (1333, 800).
test_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="Resize", scale=(640, 360), keep_ratio=True),
            dict(type="PackDetInputs"),
        ]
    )
)
# DETR gives false positives high scores too, so start_score is above the default.
tracker = dict(coast=True, start_score=0.9)
