"""SIGKILL, a full disk and a concurrent run. As a script, this file starts and kills the runs."""

import os
import resource
import signal
import subprocess
import sys
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import pytest
from torch.testing import assert_close

import mmocc
from mmocc.checkpoints.checkpoint_format import read_checkpoint
from mmocc.engine.train_loop import StageLoop

SMALL_OPTIONS = {"model.size": (32, 48), "save_every": 1, "stages.memory.window": 3}
SMALL_OPTIONS |= {"train_dataloader.batch_size": 3}  # A batch exceeds a pipe's buffer.


def train_until_killed(data, work_dir, kill_at=-1):
    """Resume, and get SIGKILL before the `kill_at`th rename or removal of a .pth file."""
    operation_counter = count(1)

    def kill_on_checkpoint_operation(event, arguments):
        is_checkpoint_operation = event in ("os.rename", "os.remove") and str(
            arguments[0]
        ).endswith(".pth")
        if (
            is_checkpoint_operation
            and os.path.exists(arguments[0])
            and next(operation_counter) == kill_at
        ):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill_on_checkpoint_operation)
    mmocc.train(
        "permanence_tiny", data, work_dir=work_dir, steps=2, resume=True, cfg_options=SMALL_OPTIONS
    )


def test_run_killed_at_every_save_equals_uninterrupted_run(toy, tmp_path):
    # The pipe closes only when every loader process of the killed runs has ended too.
    command = [sys.executable, __file__, toy.data, tmp_path]
    subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600)
    killed, uninterrupted = (
        read_checkpoint(tmp_path / run / "model.pth") for run in ("killed", "uninterrupted")
    )
    assert_close(killed.state_dict, uninterrupted.state_dict, atol=0, rtol=0)
    assert [file.name for file in (tmp_path / "killed").glob("*.pth")] == ["model.pth"]


@pytest.fixture
def call_before_second_step(monkeypatch):
    """A function that registers a callback for the second step of the first stage."""
    run_iter, step_counter = StageLoop.run_iter, count(1)

    def register_callback(callback):
        def run_step(loop, clips):
            if next(step_counter) == 2:
                callback()
            run_iter(loop, clips)

        monkeypatch.setattr(StageLoop, "run_iter", run_step)

    return register_callback


def test_full_disk_error_names_the_file_and_preserves_last_checkpoint(
    toy, tmp_path, call_before_second_step, run_failing_command
):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    call_before_second_step(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1])))
    arguments = "train", toy.config, "--data", toy.data, "--work-dir", tmp_path, "--steps", 2
    try:
        line = run_failing_command(
            *arguments, "--cfg-options", "save_every=1", "stages.frame.stills=False"
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert line.endswith("last.pth: File too large")
    (last_path,) = tmp_path.glob("*.pth")
    assert read_checkpoint(last_path).training["step"] == 1


def test_model_written_by_a_concurrent_run_is_preserved(toy, tmp_path, call_before_second_step):
    call_before_second_step(lambda: (tmp_path / "model.pth").write_text("concurrent model"))
    with pytest.raises(mmocc.InputError, match="already exists.*is in .*model.new.pth"):
        mmocc.train(toy.config, toy.data, work_dir=tmp_path, steps=2)
    assert (tmp_path / "model.pth").read_text() == "concurrent model"
    assert mmocc.load(tmp_path / "model.new.pth").classes == ("nut", "bolt")


if __name__ == "__main__":
    import mmocc.apis.train

    data, root = map(Path, sys.argv[1:])
    train_until_killed(data, root / "uninterrupted")
    # Each process removes the previous temporary file, completes one operation, and is killed
    # before the next. The operations are four saves, model.pth, and the removal of last.pth.
    for kill_at in 1, 3, 3, 3, 3, 3, -1:
        process = get_context("fork").Process(
            target=train_until_killed, args=(data, root / "killed", kill_at)
        )
        process.start()
        process.join()
        assert process.exitcode == (0 if kill_at < 0 else -signal.SIGKILL)
