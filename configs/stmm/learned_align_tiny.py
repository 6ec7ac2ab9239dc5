_base_ = "./frame_tiny.py"
model = dict(temporal=dict(type="PyramidAlignNeck", channels=32))
stages = dict(video=dict(optim_wrapper=dict(optimizer=dict(lr=1e-3))))
