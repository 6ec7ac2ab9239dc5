# The second stage of learned_align_r50_assembly on crops, to follow short_permanence_r50.py.
_base_ = "mmocc::stmm/learned_align_r50_assembly.py"
_pipeline = [dict(type="ClipZoomCrop", zoom=(0.65, 1.3), crop=(384, 384)), dict(type="ClipFlip")]
_clips = dict(batch_size=1, sampler=dict(clip_length=3), dataset=dict(pipeline=_pipeline))
stages = dict(frame=dict(steps=0), video=dict(steps=150, train_dataloader=_clips))
