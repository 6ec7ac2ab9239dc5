_base_ = ["../_base_/faster_rcnn_dc5.py", "../_base_/baselines_vid.py"]
model = dict(type="FGFA", channels=512, flow=dict(mmtrack_grid=True))
