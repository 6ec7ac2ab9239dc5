# Stage 1 trains the frame detector on visible objects. Stage 2 trains only the object memory, on
# long clips with truncated backpropagation. The sizes suit small synthetic video.
_base_ = "./runtime.py"
_flip = dict(type="ClipFlip", vertical=0.5, backwards=0.2)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="MuonAdamW", lr=6e-3, weight_decay=0.01),
    clip_grad=dict(max_norm=1.25),
)
stages = dict(
    frame=dict(
        steps=1200,
        memory=False,
        stills=True,  # From the data's stills/ directory, if it exists.
        train_dataloader=dict(
            batch_size=8,
            dataset=dict(
                pipeline=[
                    dict(type="ClipFlip"),
                    dict(type="IgnoreFlagged"),
                    dict(type="PasteCovers"),
                    dict(type="ClipColour", light=0.15),
                    dict(type="DropHidden", visibility=0.2),
                ]
            ),
        ),
        auto_scale_lr=dict(base_batch_size=8),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.05, end=50, by_epoch=False),
            dict(type="CosineAnnealingLR", begin=50, eta_min_ratio=0.02, by_epoch=False),
        ],
    ),
    memory=dict(
        steps=700,
        window=8,
        save_every=50,
        train_dataloader=dict(
            batch_size=12,
            sampler=dict(clip_length=64),
            dataset=dict(
                pipeline=[
                    dict(type="CompleteTracks"),
                    _flip,
                    dict(
                        type="SyntheticOcclusion",
                        occluder_probability=0.15,
                        replace_probability=0.35,
                    ),
                    dict(type="ClipColour", light=0.3, tint=0.2),
                ]
            ),
        ),
        auto_scale_lr=dict(base_batch_size=12),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.2, end=6, by_epoch=False),
            dict(type="CosineAnnealingLR", begin=6, eta_min_ratio=0.02, by_epoch=False),
        ],
        default_hooks=dict(logger=dict(interval=10)),
        log_processor=dict(window_size=10, mean_pattern=".*(loss|time|recall|grad_norm).*"),
    ),
)
