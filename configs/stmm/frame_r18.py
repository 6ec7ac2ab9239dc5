_base_ = ["../_base_/faster_rcnn.py", "../_base_/two_stages_r18.py"]
