_base_ = ["../_base_/faster_rcnn_tiny.py", "../_base_/two_stages_tiny.py"]
stages = dict(video=dict(optim_wrapper=dict(optimizer=dict(lr=8e-3))))
