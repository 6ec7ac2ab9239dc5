_base_ = "./frame_vgg16_staged.py"
model = dict(temporal=dict(type="ConvGRUNeck", channels=256))
