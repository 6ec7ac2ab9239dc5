_base_ = ["../_base_/faster_rcnn_vgg16.py", "../_base_/staged.py"]
