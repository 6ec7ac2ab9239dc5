_base_ = "./frame_r18.py"
model = dict(temporal=dict(type="STMMNeck", channels=128))
