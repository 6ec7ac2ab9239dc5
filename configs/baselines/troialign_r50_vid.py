_base_ = "./selsa_r50_vid.py"
model = dict(
    roi_align=dict(channels=512), detector=dict(roi_head=dict(bbox_head=dict(num_shared_fcs=3)))
)
