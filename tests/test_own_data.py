"""Run the commands of docs/own-data.md, with a tiny config for two steps."""

import json
import re
import shlex
from pathlib import Path

import numpy as np

import mmocc
from mmocc.cli import main
from mmocc.io.annotations.formats import read_labels, write_labels
from mmocc.structures import Labels

GUIDE = Path(__file__).parents[1] / "docs/own-data.md"
CONFIG = """
_base_ = "mmocc::permanence/permanence_tiny.py"
model = dict(size=(32, 48))
_loader = dict(batch_size=2, num_workers=0)
stages = dict(
    frame=dict(train_dataloader=_loader),
    memory=dict(train_dataloader=dict(_loader, sampler=dict(clip_length=8))),
)
"""


def read_guide_commands():
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def create_cvat_export(toy, name, classes):
    """Write a video and its CVAT archive, which has occluded flags but no visibility."""
    video = toy.create_video(Path.cwd(), name, frames=15, classes=1)
    video.objects.visibility[:] = np.nan
    video.objects.occluded[:] = video.objects.frames % 5 == 3
    write_labels(Labels(classes, (video,)), f"{name}.zip", "cvat")


def test_guide_commands_run_from_cvat_export_to_fine_tuned_model(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.py").write_text(CONFIG)
    create_cvat_export(toy, "bench", ("nut",))
    create_cvat_export(toy, "shelf", ("bolt", "nut"))
    Path("walk/gt").mkdir(parents=True)
    write_labels(
        Labels(("person",), (toy.create_video(tmp_path, "walk/a"),)), "walk/gt/gt.txt", "mot"
    )

    for program, *arguments in read_guide_commands():
        assert program == "mmocc"
        if arguments[0] == "train":
            assert (GUIDE.parents[1] / f"configs/permanence/{arguments[1]}.py").is_file()
            arguments[1:2] = "small.py", "--steps", "2"
        assert main(arguments) == 0, arguments

    assert mmocc.load("work_dirs/both/model.pth").classes == ("nut", "bolt")
    assert read_labels("shelf-tracks.xml").videos[0].frame_ids.tolist() == list(range(15))
    lines = Path("second.jsonl").read_text().splitlines()
    assert [json.loads(line)["frame"] for line in lines] == [12, 13, 14]
    page = Path("second.html").read_text(encoding="utf-8")
    assert all(word in page for word in ("first", "second", "occluded", "<img"))
