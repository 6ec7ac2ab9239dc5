# The two-stage schedule for real video on a CPU.
# Stage 1 trains the frame detector on visible objects. Stage 2 trains the whole model on clips of
# five frames, from a zero memory state, with the hidden objects' labels.
_base_ = "./runtime.py"
_augmentations = [
    dict(type="ClipZoomCrop", zoom=(0.65, 1.3), crop=(320, 384)),
    dict(type="ClipFlip", backwards=0.5),
    dict(type="ClipColour"),
]
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", weight_decay=0.01),
    clip_grad=dict(max_norm=1.25),
)
stages = dict(
    frame=dict(
        steps=900,
        memory=False,
        stills=True,  # From the data's stills/ directory, if it exists.
        train_dataloader=dict(
            batch_size=4, dataset=dict(pipeline=[*_augmentations, dict(type="DropHidden")])
        ),
        auto_scale_lr=dict(base_batch_size=4),
        optim_wrapper=dict(optimizer=dict(lr=3e-4)),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.05, end=50, by_epoch=False),
            dict(type="CosineAnnealingLR", begin=50, eta_min_ratio=0.05, by_epoch=False),
        ],
    ),
    video=dict(
        steps=400,
        train_dataloader=dict(
            batch_size=2,
            sampler=dict(clip_length=5, stride=(1, 2, 4, 6)),
            dataset=dict(pipeline=_augmentations),
        ),
        auto_scale_lr=dict(base_batch_size=2),
        optim_wrapper=dict(optimizer=dict(lr=1.5e-4)),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.05, end=50, by_epoch=False),
            dict(type="CosineAnnealingLR", begin=50, eta_min_ratio=0.02, by_epoch=False),
        ],
    ),
)
