# Settings shared by all configs. A stage in `stages` may override any of these keys.
custom_imports = dict(imports=["mmocc"])
default_scope = "mmdet"

data_root = None  # The directory of train.json and val.json; --data overrides it.
validate = True  # Score val.json after the last stage.
save_every = 500  # Steps between the checkpoints that --resume uses.

train_dataloader = dict(
    num_workers=1,
    sampler=dict(type="VIDSequenceSampler"),
    dataset=dict(type="ClipDataset"),
)
test_evaluator = dict(type="OccludedInstanceMetric")

randomness = dict(seed=0)
env_cfg = dict(mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
default_hooks = dict(logger=dict(type="LoggerHook", interval=50, interval_exp_name=10**9))
log_processor = dict(window_size=50, by_epoch=False)
