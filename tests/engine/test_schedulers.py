import re

import pytest
import torch

import mmocc
from mmocc.checkpoints.config_loading import read_config
from mmocc.engine.schedulers import PlateauLR, rescale_schedulers
from mmocc.engine.stages import build_stage_configs

SCHEDULE = [{"type": "LinearLR", "end": 50}, {"type": "MultiStepLR", "milestones": [700]}]


def test_rescaled_schedule_keeps_its_proportions():
    warm_up, decay = rescale_schedulers(SCHEDULE, 1000, 100)
    assert warm_up["end"] == 5 and decay["milestones"] == [70] and not decay["by_epoch"]
    assert [scheduler["type"] for scheduler in rescale_schedulers(SCHEDULE, 1000, 10)] == [
        "MultiStepLR"
    ]


@pytest.mark.parametrize("steps", [30, 3000])
def test_overriding_steps_sets_the_schedule_length(tmp_path, steps):
    (path := tmp_path / "config.py").write_text(
        f"_base_ = 'mmocc::stmm/stmm_tiny.py'\nstages = dict(video=dict(steps={steps}))"
    )
    stage = build_stage_configs(read_config(path), {}, steps=None, amp=False)["video"]
    assert [scheduler["end"] for scheduler in stage.param_scheduler] == [50, 3000][
        : 1 + (steps > 50)
    ]


def test_plateau_reduces_learning_rate_once():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler, learning_rates = PlateauLR(optimizer, period=2, patience=2), []
    for loss in [4, 4, 2, 2] + [2] * 12:
        optimizer.step()
        scheduler.record_loss(loss)
        scheduler.step()
        learning_rates.append(optimizer.param_groups[0]["lr"])
    assert learning_rates == pytest.approx([1] * 7 + [0.1] * 9)


def test_plateau_keeps_learning_rate_while_loss_decreases():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler = PlateauLR(optimizer, period=1, patience=2)
    for loss in [9, 8, 8, 7, 7.5, 6, 5]:  # Never two steps without improvement.
        optimizer.step()
        scheduler.record_loss(loss)
        scheduler.step()
    assert optimizer.param_groups[0]["lr"] == 1


def test_training_loop_passes_its_loss_to_plateau_scheduler(toy, tmp_path, capsys):
    options = {
        "stages.frame.steps": 0,
        "stages.video.param_scheduler": [
            {"type": "PlateauLR", "period": 1, "patience": 1, "threshold": 0.99}
        ],
        "optim_wrapper.optimizer.lr": 1e-3,
        "default_hooks.logger.interval": 1,
    }
    mmocc.train(toy.config, toy.data, work_dir=tmp_path, steps=4, cfg_options=options)
    learning_rates = re.findall(r" lr: (\S+)", capsys.readouterr().out)
    assert list(map(float, learning_rates)) == [1e-3, 1e-3, 1e-4, 1e-4]
