_base_ = ["../_base_/faster_rcnn_dc5.py", "../_base_/imagenet_vid.py"]
model = dict(type="SELSA")
