import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import mmocc
from mmocc.checkpoints.checkpoint_format import read_checkpoint, restore_model
from mmocc.cli import main
from mmocc.engine import logger_hook
from mmocc.engine.train_loop import StageLoop
from mmocc.structures import Objects

AMP_DTYPE = torch.float16 if torch.cuda.is_available() else torch.bfloat16


@pytest.fixture
def run_training(toy, tmp_path):
    """A function that runs `mmocc train` and returns the finished checkpoint."""

    def run_train_command(*flags, config=toy.config, data=toy.data, run_name="run"):
        arguments = ["train", config, "--data", data, "--work-dir", tmp_path / run_name, *flags]
        assert main([str(argument) for argument in arguments]) == 0
        return read_checkpoint(tmp_path / run_name / "model.pth")

    return run_train_command


@pytest.fixture
def step_records(monkeypatch):
    """Each step's learning rate and clips. Set `interrupt_step` to interrupt at that index."""

    class StepRecords(list):
        interrupt_step = None

    records, run_iter = StepRecords(), StageLoop.run_iter

    def record_step(loop, clips):
        if len(records) == records.interrupt_step:
            records.interrupt_step = None
            raise KeyboardInterrupt
        records.append((loop.runner.optim_wrapper.optimizer.param_groups[0]["lr"], clips))
        run_iter(loop, clips)

    monkeypatch.setattr(StageLoop, "run_iter", record_step)
    return records


def test_both_stages_run_and_validation_is_scored(run_training, step_records, tmp_path, capsys):
    checkpoint = run_training(
        "--steps", 3, "--cfg-options", "validate=True", "train_dataloader.num_workers=1"
    )
    assert [clips.length for _, clips in step_records] == [1, 1, 1, 3, 3, 3]
    assert step_records[5][0] < step_records[3][0]  # The schedule is rescaled to three steps.
    assert checkpoint.classes == ("nut", "bolt") and checkpoint.training is None
    assert [file.name for file in (tmp_path / "run").glob("*.pth")] == ["model.pth"]
    stdout = capsys.readouterr().out
    assert re.search(
        r"objects +boxes +AP50.*\nall +12 .*\nvisible +12 .*\npartial.*\nhidden", stdout
    )


@pytest.mark.parametrize(("max_interval", "expected_line_count"), [(0, 4), (1e9, 2)])
def test_slow_steps_log_the_remaining_time(
    run_training, monkeypatch, capsys, max_interval, expected_line_count
):
    monkeypatch.setattr(logger_hook, "MAX_LOG_INTERVAL_SECONDS", max_interval)
    run_training("--steps", 2)
    assert (
        len(re.findall(r"Iter\(train\) \[\d/2\].* eta: ", capsys.readouterr().out))
        == expected_line_count
    )


def test_mmdet_hooks_and_visualizer_run_in_each_stage(run_training, toy, tmp_path):
    (config := tmp_path / "config.py").write_text(
        f"_base_ = {str(toy.config)!r}\n"
        "visualizer = dict(type='DetLocalVisualizer', name='v', vis_backends=[dict(\n"
        "    type='LocalVisBackend')])\n"
        "default_hooks = dict(logger=dict(interval=1), show=dict(type='DetVisualizationHook'))\n"
        "randomness = dict(diff_rank_seed=True)\n"
        "custom_hooks = [dict(type='EmptyCacheHook', priority='LOW')]"
    )
    run_training("--steps", 1, config=config)
    scalars = (tmp_path / "run").glob("*/*/vis_data/scalars.json")
    assert sorted(file.parts[-4] for file in scalars) == ["frame", "video"]


def test_training_fits_the_training_videos(run_training, toy, tmp_path):
    run_training("--steps", 60, "--cfg-options", "stages.frame.steps=0", "model.temporal=None")
    shutil.copytree(toy.data, data := tmp_path / "data")
    shutil.copy(data / "train.json", data / "val.json")
    options = {"model.temporal": None}
    metrics = mmocc.test(toy.config, tmp_path / "run/model.pth", data, cfg_options=options)
    assert metrics["AP50/all"] > 0.5


@pytest.mark.parametrize("neck", ["ConvGRUNeck", "STMMNeck", "MatchTransNeck", "PyramidAlignNeck"])
@pytest.mark.parametrize("detector", ["faster_rcnn", "retinanet", "fcos"])
def test_wrapped_mmdet_detector_trains_with_each_neck(run_training, toy, tmp_path, detector, neck):
    options = f"model.temporal.type={neck}", "model.temporal.channels=8"
    run_training("--cfg-options", *options, config=toy.mmdet_configs[detector])
    model_path = tmp_path / "run/model.pth"
    assert type(restore_model(read_checkpoint(model_path), model_path).temporal).__name__ == neck
    results = list(mmocc.load(model_path).stream(mmocc.read_video(toy.data / "c.mp4")))
    assert len(results) == 6 and all(map(len, results))


def test_example_config_in_the_manual_trains(run_training, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text()
    (config := tmp_path / "config.py").write_text(
        re.findall(r"```python\n(.*?)```", manual, re.S)[0]
    )
    options = "model.size=32,48 model.backbone_weights=None model.detector.backbone.init_cfg=None"
    options += " model.detector.backbone.depth=18 model.detector.neck.in_channels=64,128,256,512"
    options += " train_dataloader.batch_size=1 train_dataloader.num_workers=0 validate=False"
    checkpoint = run_training("--steps", 1, "--cfg-options", *options.split(), config=config)
    assert len(checkpoint.state_dict["detector.bbox_head.retina_cls.bias"]) == 9 * len(
        checkpoint.classes
    )


EDGE_CASE_VIDEOS = {
    "short videos": [{"frames": 1}, {"frames": 2}, {"frames": 4}],
    "every tenth frame": [{"frames": 21, "label_interval": 10}],
    "directories of frames": [
        {"kind": "directory", "frames": 11, "label_interval": 5},
        {"kind": "files"},
    ],
    "stills of mixed sizes": [
        {"kind": "files", "frames": 1, "shape": shape} for shape in [(32, 48), (61, 33), (90, 90)]
    ],
}


@pytest.mark.parametrize("case", EDGE_CASE_VIDEOS)
def test_edge_case_data_trains_from_a_read_only_directory(run_training, toy, tmp_path, case):
    data = tmp_path / "data"
    videos = [
        toy.create_video(data, f"v{index}", **settings)
        for index, settings in enumerate(EDGE_CASE_VIDEOS[case])
    ]
    empty = replace(
        toy.create_video(data, "empty", **EDGE_CASE_VIDEOS[case][0]), objects=Objects.from_columns()
    )
    toy.write_data(
        data, [*videos, empty], [toy.create_video(data, "val", **EDGE_CASE_VIDEOS[case][0])]
    )
    data.chmod(0o555)
    before = {file: file.stat().st_mtime_ns for file in [data, *data.rglob("*")]}
    options = "stages.video.window=1", "validate=True"
    checkpoint = run_training("--steps", 3, "--cfg-options", *options, data=data)
    assert all(tensor.isfinite().all() for tensor in checkpoint.state_dict.values())
    assert {file: file.stat().st_mtime_ns for file in [data, *data.rglob("*")]} == before


SCHEDULE_CONFIG = """
_base_ = {base!r}
stages = dict(video=dict(steps=4, window=2, param_scheduler={scheduler}))
"""


@pytest.mark.parametrize(
    ("interrupt_step", "scheduler"),
    [
        (3, "dict(_delete_=True, type='MultiStepLR', milestones=[3])"),  # within stage 1
        (4, "[dict(type='LinearLR', end=4)]"),  # between the stages
        (6, "[dict(type='MultiStepLR', milestones=[3])]"),
        (6, "[dict(type='OneCycleLR', eta_max=0.01, total_steps=4)]"),
        (7, "[dict(type='PlateauLR', period=1, patience=1, threshold=0.9)]"),
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(
    run_training, toy, tmp_path, step_records, interrupt_step, scheduler
):
    config = tmp_path / "config.py"
    config.write_text(SCHEDULE_CONFIG.format(base=str(toy.config), scheduler=scheduler))
    flags = "--steps", "4", "--cfg-options", "save_every=2"
    work_dir = tmp_path / "interrupted"
    step_records.interrupt_step = interrupt_step
    assert (
        main(["train", str(config), "--data", str(toy.data), "--work-dir", str(work_dir), *flags])
        == 130
    )
    assert not (work_dir / "model.pth").exists()
    (temporary_path := work_dir / ".last.1.draft.pth").write_bytes(b"killed while saving")
    resumed = run_training("--resume", *flags, config=config, run_name="interrupted")
    assert len(step_records) == 8 + interrupt_step % 2 and not temporary_path.exists()
    assert_close(resumed.state_dict, run_training(*flags, config=config).state_dict, atol=0, rtol=0)


def test_resume_preserves_gradients_accumulated_over_windows(
    run_training, toy, step_records, tmp_path
):
    options = "save_every=1", "stages.frame.steps=0", "stages.video.window=1"
    flags = "--steps", "4", "--cfg-options", *options, "optim_wrapper.accumulative_counts=2"
    step_records.interrupt_step = 3  # Nine windows; the last one's gradient is not yet applied.
    arguments = [
        "train",
        toy.config,
        "--data",
        toy.data,
        "--work-dir",
        tmp_path / "interrupted",
        *flags,
    ]
    assert main([str(argument) for argument in arguments]) == 130
    assert read_checkpoint(tmp_path / "interrupted/last.pth").training["step"] == 2
    resumed = run_training("--resume", *flags, run_name="interrupted")
    assert_close(resumed.state_dict, run_training(*flags).state_dict, atol=0, rtol=0)


def test_hook_can_set_eval_mode_and_stop_a_stage(toy, tmp_path, monkeypatch, caplog):
    training_modes = []

    def after_train_iter(hook, runner, batch_idx, **_):
        training_modes.append(runner.model.training)
        runner.model.eval()
        runner.train_loop.stop_training = batch_idx == 1

    monkeypatch.setattr("mmengine.hooks.EmptyCacheHook.after_train_iter", after_train_iter)
    hooks = {"custom_hooks": [{"type": "EmptyCacheHook"}, {"type": "EMAHook"}]}
    mmocc.train(toy.config, toy.data, work_dir=tmp_path, steps=3, cfg_options=hooks)
    assert training_modes == [True] * 4 and "the state of EMAHook is not saved" in caplog.text


def interrupt_training(toy, work_directory, step_records):
    """Leave an unfinished 2-step run in `work_directory`, and return its base arguments."""
    arguments = ["train", str(toy.config), "--data", str(toy.data), f"--work-dir={work_directory}"]
    step_records.interrupt_step = 1
    assert main([*arguments, "--steps", "2", "--cfg-options", "save_every=1"]) == 130
    return arguments


def test_unfinished_run_rejects_changed_settings_and_is_backed_up(
    run_training, toy, tmp_path, step_records, run_failing_command
):
    arguments = interrupt_training(toy, tmp_path / "run", step_records)
    assert "same --steps" in run_failing_command(*arguments, "--resume", "--steps", 3)
    changed_options = "--cfg-options", "optim_wrapper.optimizer.lr=1"
    assert "optim_wrapper.optimizer" in run_failing_command(
        *arguments, "--resume", "--steps", 2, *changed_options
    )
    run_training("--steps", 1)
    (backup_path,) = (tmp_path / "run").glob("last-*.pth")
    assert "a finished model already exists" in run_failing_command(*arguments)
    run_training("--resume", backup_path, "--steps", 2, run_name="other")
    assert len(step_records) == 1 + 2 + 3


def test_resume_from_another_path_backs_up_last_checkpoint(
    run_training, toy, tmp_path, step_records
):
    interrupt_training(toy, tmp_path / "run", step_records)
    (other := tmp_path / "other.pth").write_bytes((tmp_path / "run/last.pth").read_bytes())
    run_training("--resume", other, "--steps", 2)
    (backup_path,) = (tmp_path / "run").glob("last-*.pth")
    assert backup_path.read_bytes() == other.read_bytes()


def test_options_override_stage_keys_and_learning_rate_scales_with_batch_size(
    run_training, step_records
):
    options = "optim_wrapper.optimizer.lr=0.001", "stages.video.train_dataloader.batch_size=6"
    run_training("--steps", 1, "--auto-scale-lr", "--cfg-options", *options)
    assert [(learning_rate, len(clips)) for learning_rate, clips in step_records] == [
        (0.001 * 2 / 8, 2),
        (0.001 * 6 / 4, 6),
    ]


@pytest.fixture
def convolution_dtypes():
    """The output dtypes of all convolutions that run in training mode."""
    dtypes = set()

    def record_dtype(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d) and module.training:
            dtypes.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(record_dtype):
        yield dtypes


@pytest.mark.parametrize("neck", ["ConvGRUNeck", "MatchTransNeck", "PyramidAlignNeck"])
def test_mixed_precision_on_temporal_necks(run_training, convolution_dtypes, neck):
    checkpoint = run_training("--steps", 1, "--amp", "--cfg-options", f"model.temporal.type={neck}")
    assert AMP_DTYPE in convolution_dtypes
    assert checkpoint.state_dict["temporal.cell.from_frame.weight"].dtype == torch.float32


@pytest.mark.parametrize("detector", ["faster_rcnn", "retinanet", "fcos"])
def test_mixed_precision_on_mmdet_detectors(run_training, toy, convolution_dtypes, detector):
    # On a CPU, torch's strided bfloat16 convolution gets wrong gradients on a map one cell wide.
    flags = "--cfg-options", "model.size=(96,144)"
    config = toy.mmdet_configs[detector]
    expected = run_training(*flags, config=config, run_name="float32").state_dict
    assert convolution_dtypes == {torch.float32}
    convolution_dtypes.clear()
    weights = run_training("--amp", *flags, config=config).state_dict
    assert convolution_dtypes == {AMP_DTYPE}
    assert all(weights[name].dtype == tensor.dtype for name, tensor in expected.items())
    assert all(tensor.isfinite().all() for tensor in weights.values())


def test_init_loads_the_checkpoint_and_downloads_no_backbone(
    run_training, toy, toy_model, tmp_path
):
    data = toy.write_data(tmp_path / "data", classes=("washer", "bolt", "nut"))
    options = "optim_wrapper.optimizer.lr=0", "model.backbone_weights=absent.safetensors"
    fine_tuned = run_training(
        "--init", toy_model, "--steps", 1, "--cfg-options", *options, data=data
    )
    before, after = read_checkpoint(toy_model).state_dict, fine_tuned.state_dict
    cell, classifier = (
        "temporal.cell.from_frame.weight",
        "detector.roi_head.bbox_head.fc_cls.weight",
    )
    assert fine_tuned.classes == ("washer", "bolt", "nut")
    assert_close(after[cell], before[cell])
    assert_close(after[classifier][[2, 1, 3]], before[classifier])


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--steps 0", "--steps must be 1 or more"),
        ("--data absent", "absent: is not a"),
        ("--init absent.pth", "absent.pth: No such file"),
        ("--resume absent.pth", "absent.pth: No such file"),
        ("--launcher pytorch", "needs torchrun"),
        ("--launcher slurm", "needs srun"),
        ("--cfg-options save_evry=1", "Did you mean save_every?"),
        ("--cfg-options stages.video.steps=many", "stages.video.steps must be an integer"),
        ("--cfg-options steps=0", "no stage has any steps"),
        ("--cfg-options train_dataloader.batch_size=0", "batch_size must be an integer"),
        ("--cfg-options model.temporal.type=Neck", "Neck is not in"),
        ("--cfg-options model.temporal.channels=7", "its model does not run"),
        ("--cfg-options model.tracker.patiense=3", "patiense"),
        ("--cfg-options model.backbone_weights=absent.safetensors", "cannot load these weights"),
        ("--cfg-options stages.video.optim_wrapper.optimizer.type=Adm", "Adm is not in"),
        ("--cfg-options stages.video.optim_wrapper.optimizer.lr=-1", "learning rate"),
        ("--cfg-options stages.video.param_scheduler.0.by_epoch=True", "counts steps"),
        ("--cfg-options stages.video.train_dataloader.sampler.stride=0", "1 or more"),
        ("--cfg-options train_dataloader.dataset.pipeline.0.horizontal=often", "cannot train"),
        ("--cfg-options model.detector.neck.out_channels=-1", "cannot build its model"),
        ("--cfg-options train_dataloader=None", "cannot train"),
        ("--cfg-options test_evaluator.protocol=voc", "voc"),
    ],
)
def test_invalid_argument_fails_before_writing(
    toy, tmp_path, run_failing_command, flags, expected_message
):
    line = run_failing_command(
        "train", toy.config, "--data", toy.data, "--work-dir", tmp_path / "run", *flags.split()
    )
    assert expected_message in line and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (None, "no such file"),
        ("model = dict(", "not a usable config"),
        ("_base_ = 'mmocc::absent.py'", "not a usable config"),
        ("size = 3", "has no model"),
        ("model = 3", "has no model"),
        ("model = dict()\nstages = dict(video=3)", "cannot train"),
        ("model = dict()\nstages = dict(video=dict(steps=1))", "train_dataloader"),
        ("_base_ = 'mmdet::_base_/models/retinanet_r50_fpn.py'", "no stages"),
        ("_base_ = 'mmocc::stmm/stmm_tiny.py'\nsave_every = range(3)", "not plain data"),
    ],
)
def test_invalid_config_fails_before_writing(
    toy, tmp_path, run_failing_command, text, expected_message
):
    config = tmp_path / "config.py"
    if text is not None:
        config.write_text(text)
    line = run_failing_command("train", config, "--data", toy.data, "--work-dir", tmp_path / "run")
    assert str(config) in line and expected_message in line and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("target", "error_type"),
    [
        ("mmocc.engine.stages.rescale_schedulers", AttributeError),
        ("mmocc.models.VideoDetector.init_weights", AttributeError),
        ("mmocc.models.VideoDetector.predict", IndexError),
        ("mmocc.datasets.transforms.ClipFlip.__call__", NameError),
        ("mmocc.models.VideoDetector.loss", KeyError),
        ("mmocc.models.VideoDetector.loss", RuntimeError),
    ],
)
def test_bug_in_training_keeps_its_traceback(run_training, monkeypatch, target, error_type):
    def raise_error(*args, **kwargs):
        raise error_type("injected bug")

    monkeypatch.setattr(target, raise_error)
    with pytest.raises(error_type, match="injected bug") as error_info:
        run_training("--steps", 1)
    assert error_info.traceback[-1].name == "raise_error"


@pytest.mark.parametrize("file_name", ["train.json", "val.json", "a.mp4", "d.mp4"])
def test_truncated_data_file_fails_before_writing(toy, tmp_path, run_failing_command, file_name):
    data = shutil.copytree(toy.data, tmp_path / "data")
    (data / file_name).write_bytes((data / file_name).read_bytes()[:40])
    line = run_failing_command("train", toy.config, "--data", data, "--work-dir", tmp_path / "run")
    assert file_name in line and not (tmp_path / "run").exists()


def test_unreadable_frame_in_loader_worker_gives_one_line_error(toy, tmp_path):
    toy.write_data(tmp_path, [toy.create_video(tmp_path, "v", kind="files")])
    (tmp_path / "v/3.png").write_bytes(b"not an image")
    with pytest.raises(mmocc.InputError, match=r"^\S+3\.png[^\n]+$"):
        options = {"train_dataloader.num_workers": 1}
        mmocc.train(toy.config, tmp_path, work_dir=tmp_path / "run", steps=3, cfg_options=options)
    assert not (tmp_path / "run/model.pth").exists()


def test_diverging_run_stops_and_writes_no_model(toy, tmp_path):
    with pytest.raises(mmocc.InputError, match="the loss is"):
        options = {"optim_wrapper.optimizer.lr": 1e30}
        mmocc.train(toy.config, toy.data, work_dir=tmp_path, steps=5, cfg_options=options)
    assert not (tmp_path / "model.pth").exists()


def test_non_finite_weights_are_not_saved(toy, tmp_path):
    with pytest.raises(mmocc.InputError, match="weights are not finite after step 1"):
        options = {"optim_wrapper.optimizer.weight_decay": float("inf")}
        mmocc.train(toy.config, toy.data, work_dir=tmp_path, steps=1, cfg_options=options)
    assert not list(tmp_path.glob("*.pth"))
