_base_ = "./frame_r50_assembly.py"
model = dict(temporal=dict(type="ConvGRUNeck", channels=256))
