"""Distributed runs equal a single-process run. As a script, this file starts the ranks."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest
from mmengine import dist
from torch.distributed.launcher import LaunchConfig, elastic_launch
from torch.testing import assert_close

import mmocc
from mmocc.checkpoints.checkpoint_format import read_checkpoint
from mmocc.datasets import ClipDataset, VIDSequenceSampler
from mmocc.io.annotations.formats import read_labels
from mmocc.structures import Objects

TOTAL_BATCH_SIZE, WORLD_SIZES = 6, (2, 3)


def run_rank(root, config, world_size):
    output_directory = root / str(world_size)
    launcher = "pytorch" if world_size > 1 else "none"
    # FCOS draws no random samples, and normalizes its loss by the object count of all ranks.
    neck_options = {"model.temporal": {"type": "STMMNeck", "channels": 8}}
    options = {
        **neck_options,
        "train_dataloader.batch_size": TOTAL_BATCH_SIZE // world_size,
        "randomness.seed": 0,
    }
    shared_arguments = {"launcher": launcher, "cfg_options": options}
    mmocc.train(
        config, root / "dense", work_dir=output_directory / "dense", steps=2, **shared_arguments
    )
    checkpoint_path = root / "1/dense/model.pth"
    metrics = mmocc.test(
        config,
        checkpoint_path,
        root / "dense",
        out=output_directory / "detections.jsonl",
        **shared_arguments,
    )
    # Here one rank's window may have no label, or no object, while another's has.
    options |= {"train_dataloader.batch_size": 1, "stages.video.window": 1}
    mmocc.train(
        config, root / "sparse", work_dir=output_directory / "sparse", steps=4, **shared_arguments
    )
    clips = ClipDataset(labels=read_labels(root / "dense/train.json"), size=(32, 48))
    sampled_clips = list(islice(VIDSequenceSampler(clips, clip_length=3), 30 // world_size))
    (output_directory / f"{dist.get_rank()}.json").write_text(
        json.dumps({"clips": sampled_clips, "metrics": metrics})
    )


@pytest.fixture(scope="module")
def root(toy, tmp_path_factory):
    """Two data directories, and an output directory for each world size."""
    root = tmp_path_factory.mktemp("ranks")
    dense, sparse = root / "dense", root / "sparse"
    toy.write_data(
        dense, val=[toy.create_video(dense, "c"), toy.create_video(dense, "d", frames=3)]
    )
    empty = replace(toy.create_video(sparse, "empty", frames=2), objects=Objects.from_columns())
    videos = [toy.create_video(sparse, "v", frames=21, label_interval=10), empty]
    toy.write_data(sparse, videos, [toy.create_video(sparse, "only")])
    run_rank(root, toy.mmdet_configs["fcos"], 1)
    subprocess.run(
        [sys.executable, __file__, root, toy.mmdet_configs["fcos"]],
        cwd=root,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        check=True,
        timeout=600,
    )
    return root


@pytest.mark.parametrize("world_size", WORLD_SIZES)
def test_multiple_ranks_equal_single_rank(root, world_size):
    output_directories = root / str(world_size), root / "1"
    single_rank_result = json.loads((output_directories[1] / "0.json").read_text())
    for rank in range(world_size):
        rank_result = json.loads((output_directories[0] / f"{rank}.json").read_text())
        assert rank_result["clips"] == single_rank_result["clips"][rank::world_size]
        assert rank_result["metrics"] == pytest.approx(single_rank_result["metrics"], abs=1e-3)
    lines = [
        (output_directory / "detections.jsonl").read_text().splitlines()
        for output_directory in output_directories
    ]
    assert len(lines[0]) == 9
    for actual, expected in zip(
        *(map(json.loads, file_lines) for file_lines in lines), strict=True
    ):
        assert (actual["video"], actual["frame"]) == (expected["video"], expected["frame"])
        scores = [[box["score"] for box in line["detections"]] for line in (actual, expected)]
        assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    checkpoints = [
        read_checkpoint(output_directory / "dense/model.pth")
        for output_directory in output_directories
    ]
    assert_close(checkpoints[0].state_dict, checkpoints[1].state_dict, atol=1e-5, rtol=1e-4)
    assert (output_directories[0] / "sparse/model.pth").exists() and not (
        root / ".dist_test"
    ).exists()


@pytest.mark.parametrize("usage", ["train CONFIG 2", "test CONFIG CHECKPOINT 2"])
def test_dist_script_forwards_mmdet_arguments_to_torchrun(usage):
    command, *arguments = usage.split()
    script = Path(__file__).parents[2] / f"tools/dist_{command}.sh"
    environment = {"PATH": os.environ["PATH"], "PYTHON": "echo", "NNODES": "3", "PORT": "4"}
    line = subprocess.check_output(
        [script, *arguments, "--data", "DIR"], env=environment, text=True
    )
    assert "--nproc-per-node 2 --nnodes 3 --node-rank 0" in line and "--master-port 4" in line
    assert line.endswith(f"-m mmocc {usage[:-2]} --data DIR --launcher pytorch\n")


def test_torchrun_without_launcher_is_rejected(toy, tmp_path, monkeypatch, run_failing_command):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    monkeypatch.setenv("WORLD_SIZE", "2")
    line = run_failing_command("train", toy.config, "--data", toy.data, "--work-dir", tmp_path)
    assert "--launcher pytorch" in line


if __name__ == "__main__":
    # torchrun's agent, with fork, so that the ranks do not repeat the imports.
    import mmocc.apis.train

    for world_size in WORLD_SIZES:
        settings = LaunchConfig(
            min_nodes=1,
            max_nodes=1,
            nproc_per_node=world_size,
            run_id=str(world_size),
            rdzv_backend="c10d",
            rdzv_endpoint="127.0.0.1:0",
            local_addr="127.0.0.1",
            max_restarts=0,
            start_method="fork",
        )
        elastic_launch(settings, run_rank)(*map(Path, sys.argv[1:]), world_size)
