_base_ = ["../_base_/faster_rcnn_tiny.py", "../_base_/two_stages_tiny.py"]
model = dict(type="FGFA", channels=32, flow=dict(width=8), visibility=None)
