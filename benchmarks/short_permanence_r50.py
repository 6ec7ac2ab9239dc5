# permanence_r50 on permanence_r18's crops and a short schedule, for training on a CPU.
_base_ = "mmocc::permanence/permanence_r50.py"
train_dataloader = dict(num_workers=1)
_frame, _memory = _base_.stages.frame, _base_.stages.memory
_frame.train_dataloader.dataset.pipeline[0].crop = (384, 384)
_frame.train_dataloader.batch_size = 2
_frame.steps, _memory.steps = 700, 30
