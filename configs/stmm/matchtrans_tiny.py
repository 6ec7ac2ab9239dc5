_base_ = "./frame_tiny.py"
model = dict(temporal=dict(type="MatchTransNeck", channels=32))
stages = dict(video=dict(optim_wrapper=dict(optimizer=dict(lr=8e-3))))
