# The frame detector of permanence_r18, with Kalman coasting instead of its object memory.
_base_ = ["../_base_/faster_rcnn.py", "../_base_/permanence_real.py"]
# Tuned by benchmarks/kalman_tuning.py, on frames 280 to 349 of MOT17-09.
_association = dict(
    noise=0.03, start_score=0.3, keep_score=0.3, gating_radius=3.0, min_iou=0.3, min_hits=4
)
_coasting = dict(coast=True, damping=1.0, hold=1.0, decay=0.995, lost_track_timeout=10)
model = dict(visibility=None, tracker=dict(**_association, **_coasting))
stages = dict(memory=dict(steps=0))
