_base_ = ["../_base_/faster_rcnn_dc5.py", "../_base_/baselines_vid.py"]
model = dict(
    type="DFF",
    flow=dict(mmtrack_grid=True),
    detector=dict(
        train_cfg=dict(rpn_proposal=dict(max_per_img=1000), rcnn=dict(sampler=dict(num=512)))
    ),
)
