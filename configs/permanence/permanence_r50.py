# For a GPU: ResNet-50 at 600x1000, with larger crops and a longer schedule than permanence_r18.
_base_ = ["../_base_/faster_rcnn_r50.py", "../_base_/permanence_real.py"]
model = dict(
    type="PermanenceDetector",
    visibility=None,
    memory=dict(
        type="ObjectMemory", hold_score=0.6, occluded_logit_offset=0.0, downsample_factor=3
    ),
    jitter=(0.02, 0.07),
    detector=dict(test_cfg=dict(rcnn=dict(nms=dict(iou_threshold=0.5)))),
)
train_dataloader = dict(num_workers=4)
_frame, _memory = _base_.stages.frame, _base_.stages.memory
_frame.train_dataloader.dataset.pipeline[0].crop = (544, 640)
_memory.train_dataloader.dataset.pipeline[1].crop = (544, 736)
_frame.optim_wrapper.optimizer.lr = 1e-4
_frame.steps, _memory.steps = 10000, 600
