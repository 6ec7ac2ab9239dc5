_base_ = "./frame_r50_assembly.py"
model = dict(temporal=dict(type="PyramidAlignNeck", channels=256))
