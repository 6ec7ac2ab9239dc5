_base_ = "./frame_tiny.py"
model = dict(temporal=dict(type="STMMNeck", channels=32))
