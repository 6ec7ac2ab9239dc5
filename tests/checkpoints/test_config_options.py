from functools import reduce
from operator import getitem

import pytest

from mmocc import InputError
from mmocc.checkpoints.config_loading import read_config
from mmocc.checkpoints.config_options import check_options
from mmocc.cli import main


@pytest.fixture(scope="module")
def config():
    return read_config("stmm_tiny")


@pytest.mark.parametrize(
    "options",
    [
        {"model.size": (64, 64), "load_from": "model.pth", "auto_scale_lr.enable": True},
        {"optim_wrapper.optimizer.lr": 1, "param_scheduler.0.end": 5},  # only the stages have these
        {"stages.video.window": 2, "stages.frame.train_dataloader.sampler.stride": 2},
        {"train_dataloader.pin_memory": True, "optim_wrapper.optimizer.betas": (0.8, 0.9)},
        {"model.temporal.type": "MatchTransNeck", "model.temporal.radius": 1},
        {"model.tracker.coast": True, "model.detector.backbone.with_cp": True},
        {"model.detector.train_cfg.rcnn.sampler.neg_pos_ub": 3},
    ],
)
def test_valid_keys_absent_from_the_config_are_accepted(options):
    config = read_config("stmm_tiny", options)
    for key, value in options.items():
        assert reduce(getitem, key.split("."), config) == value


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("modle.size", "Did you mean model?"),
        ("model.sise", "Did you mean size?"),
        ("model.temporal.radius", "no setting radius"),
        ("model.detector.test_cfg.rcnn.score_thresh", "Did you mean score_thr?"),
        ("model.detector.train_cfg.rcnn.sampler.numm", "Did you mean num?"),  # takes any keyword
        ("optim_wrapper.optimizer.lrr", "Did you mean lr?"),
        ("train_dataloader.batchsize", "Did you mean batch_size?"),
        ("stages.vidoe.steps", "Did you mean video?"),
        ("stages.video.step", "Did you mean steps?"),
        ("stages.video.param_scheduler.7.end", "no setting 7"),
        ("stages.video.model.size", "all stages share model"),
        ("train_cfg.max_epochs", "no setting train_cfg"),
        ("save_every.steps", "no setting steps"),
    ],
)
def test_unknown_key_is_rejected_with_a_hint(config, key, hint):
    with pytest.raises(InputError) as error_info:
        check_options(config, {key: 1})
    assert key in str(error_info.value) and hint in str(error_info.value)


@pytest.mark.parametrize("option", ["steps", "model.size=[(1,2]"])
def test_malformed_option_is_a_usage_error(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "stmm_tiny", "--cfg-options", option])
    assert "error: --cfg-options" in capsys.readouterr().err
