_base_ = "./frame_rfcn_r101_vid.py"
model = dict(
    temporal=dict(type="BidirectionalNeck", direction=dict(type="MatchTransNeck", channels=512))
)
