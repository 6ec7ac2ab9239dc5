_base_ = ["../_base_/faster_rcnn.py", "../_base_/permanence_real.py"]
model = dict(
    type="PermanenceDetector",
    visibility=None,
    memory=dict(
        type="ObjectMemory", hold_score=0.6, occluded_logit_offset=0.0, downsample_factor=2
    ),
    jitter=(0.02, 0.07),
)
