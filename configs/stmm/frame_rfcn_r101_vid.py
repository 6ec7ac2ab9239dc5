_base_ = ["../_base_/rfcn_r101.py", "../_base_/imagenet_vid.py"]
