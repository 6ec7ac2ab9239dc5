_base_ = "./selsa_tiny.py"
model = dict(
    roi_align=dict(channels=32),
    detector=dict(roi_head=dict(bbox_head=dict(type="ConvFCBBoxHead", num_shared_fcs=3))),
)
