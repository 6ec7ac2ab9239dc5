# Table 5.4. Stage 1 trains on DET's stills and 15 frames of each VID video, stage 2 on VID.
_base_ = "./two_stages_thesis.py"
data_root = "data/ILSVRC"
stages = dict(video=dict(train_dataloader=dict(sampler=dict(clip_length=4, stride=10))))
test_evaluator = dict(protocol="vid")
