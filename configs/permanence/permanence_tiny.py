_base_ = ["../_base_/faster_rcnn_tiny.py", "../_base_/permanence.py"]
model = dict(type="PermanenceDetector", visibility=None, memory=dict(type="ObjectMemory"))
