_base_ = ["../_base_/faster_rcnn_tiny.py", "../_base_/two_stages_tiny.py"]
model = dict(type="SELSA", attention_heads=4, visibility=None)
