# For DFF and FGFA: the data and stages of the other VID configs, with a smaller stride for the
# flow network. As in MMTracking, a reference frame is at most nine frames away.
_base_ = "./imagenet_vid.py"
stages = dict(video=dict(train_dataloader=dict(sampler=dict(stride=(1, 2, 3)))))
