_base_ = "./frame_r50_assembly.py"
model = dict(temporal=dict(type="MatchTransNeck", channels=256))
