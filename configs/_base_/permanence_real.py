# The permanence schedule for real video, on crops small enough for a CPU.
_base_ = "./permanence.py"
stages = dict(
    frame=dict(
        train_dataloader=dict(
            batch_size=4,
            dataset=dict(
                pipeline=[
                    dict(type="ClipZoomCrop", zoom=(0.65, 1.3), crop=(320, 384)),
                    dict(type="ClipFlip"),
                    dict(type="IgnoreFlagged"),
                    dict(type="PasteCovers", probability=0.3, max_count=2),
                    dict(type="ClipColour"),
                    dict(type="DropHidden", keep_crowds=True),
                ]
            ),
        ),
        auto_scale_lr=dict(base_batch_size=4),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=3e-4)),
    ),
    memory=dict(
        steps=200,
        train_dataloader=dict(
            batch_size=3,
            sampler=dict(clip_length=64, stride=(1, 1, 2)),
            dataset=dict(
                pipeline=[
                    dict(type="CompleteTracks"),
                    dict(type="ClipZoomCrop", zoom=(0.65, 1.1), crop=(320, 448)),
                    dict(type="ClipFlip", backwards=0.5),
                    dict(
                        type="SyntheticOcclusion",
                        occluder_probability=0.2,
                        replace_probability=0.15,
                    ),
                    dict(type="ClipColour", light=0.3, tint=0.2),
                ]
            ),
        ),
        auto_scale_lr=dict(base_batch_size=3),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.2, end=6, by_epoch=False),
            dict(type="CosineAnnealingLR", begin=6, eta_min_ratio=0.02, by_epoch=False),
        ],
    ),
)
