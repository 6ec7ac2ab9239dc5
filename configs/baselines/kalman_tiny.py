# The frame detector of permanence_tiny, with Kalman coasting instead of its object memory.
_base_ = ["../_base_/faster_rcnn_tiny.py", "../_base_/permanence.py"]
# Tuned by benchmarks/kalman_tuning.py, on the last 40 training videos of the shell game.
_association = dict(
    noise=0.3, start_score=0.5, keep_score=0.5, gating_radius=0.0, min_iou=0.3, min_hits=2
)
_coasting = dict(coast=True, damping=0.0, hold=1.0, decay=0.9, lost_track_timeout=30)
model = dict(visibility=None, tracker=dict(**_association, **_coasting))
stages = dict(memory=dict(steps=0))
