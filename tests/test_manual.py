"""The manual's links resolve, and its custom neck example runs as written."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import mmocc
from mmocc.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("configs/*/*.md")]


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in get_anchors(target), f"{file}#{anchor}"


def test_custom_neck_example_trains_streams_and_exports(toy, tmp_path, monkeypatch):
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## Adding")[1]
    neck, config, commands = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    Path("fading.py").write_text(neck)
    Path("fading_tiny.py").write_text(config)
    short_run_options = "--steps 1 --cfg-options model.size=32,48 train_dataloader.num_workers=0"
    for line in commands.replace("DIR", str(toy.data)).splitlines()[1:]:
        arguments = shlex.split(line)[1:]
        assert main(arguments + short_run_options.split() * (arguments[0] == "train")) == 0
    assert mmocc.load("fading.onnx").detector.has_memory_map
