_base_ = ["../_base_/faster_rcnn_r50.py", "../_base_/assembly.py"]
