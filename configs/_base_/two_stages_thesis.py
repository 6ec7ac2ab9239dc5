# The thesis's schedule: SGD at 1e-3, and at 1e-4 once the loss plateaus, with horizontal flips.
# Stage 1 trains the frame detector on stills. Stage 2 trains the whole model on five-frame clips.
_base_ = "./runtime.py"
_flip = dict(type="ClipFlip")
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=1e-3, momentum=0.9, weight_decay=5e-4),
    clip_grad=dict(max_norm=1.25),
)
param_scheduler = [dict(type="PlateauLR", period=4000, patience=2, factor=0.1)]
train_dataloader = dict(batch_size=2)
auto_scale_lr = dict(base_batch_size=2)
default_hooks = dict(logger=dict(interval=10))
stages = dict(
    frame=dict(
        steps=60000,
        memory=False,
        stills=True,
        train_dataloader=dict(dataset=dict(pipeline=[_flip, dict(type="DropHidden")])),
    ),
    video=dict(
        steps=60000,
        train_dataloader=dict(
            sampler=dict(clip_length=5, stride=6), dataset=dict(pipeline=[_flip])
        ),
    ),
)
