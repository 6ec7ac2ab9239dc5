_base_ = "./frame_tiny.py"
model = dict(temporal=dict(type="ConvGRUNeck", channels=32))
