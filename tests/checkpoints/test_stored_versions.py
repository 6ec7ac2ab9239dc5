"""Checkpoints of every released format version still load.

Each checkpoints_vN.yaml contains real checkpoints of that version, with each tensor replaced by
its dtype and shape. Never edit one. Version 2 has only models whose names differ from version 1.
To write one for the importable mmocc, with a data directory of the classes nut and bolt:

    python test_stored_versions.py DATA OUT.yaml [CONFIG...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
import yaml
from mmengine import Config

import mmocc
from mmocc.checkpoints.checkpoint_format import CHECKPOINT_FORMAT_VERSION, read_checkpoint
from mmocc.engine import work_directory
from mmocc.utils.migrations import migrate_settings, migrate_weight_name

PINNED_CHECKPOINTS = {
    version: yaml.full_load(Path(__file__).with_name(f"checkpoints_v{version}.yaml").read_text())
    for version in range(1, CHECKPOINT_FORMAT_VERSION + (__name__ != "__main__"))
}


def fill_tensors(node):
    if isinstance(node, dict):
        return {key: fill_tensors(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return type(node)(map(fill_tensors, node))
    if isinstance(node, str) and node.startswith("torch."):
        dtype_name, *shape = node.split()
        return torch.full([*map(int, shape)], 0.01).to(
            getattr(torch, dtype_name.removeprefix("torch."))
        )
    return node


def flatten_tree(tree, prefix=""):
    for key, node in tree.items():
        is_subtree = isinstance(node, dict)
        yield from flatten_tree(node, f"{prefix}{key}.") if is_subtree else [(prefix + key, node)]


def write_pinned_checkpoint(version, name, path):
    content = fill_tensors(PINNED_CHECKPOINTS[version][name])
    torch.save({**content, "state_dict": dict(flatten_tree(content["state_dict"]))}, path)
    return content


@pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in PINNED_CHECKPOINTS for name in PINNED_CHECKPOINTS[version]],
)
def test_checkpoint_loads_and_runs(version, name, tmp_path):
    assert write_pinned_checkpoint(version, name, tmp_path / "model.pth")["mmocc"] == version
    model = mmocc.load(tmp_path / "model.pth", "cpu")
    assert model.classes == ("nut", "bolt")
    assert len(list(model.stream(np.zeros((2, 32, 48, 3), np.uint8)))) == 2


@pytest.mark.parametrize("name", PINNED_CHECKPOINTS.get(2, ()))
def test_migrated_version_1_equals_version_2(name, tmp_path):
    write_pinned_checkpoint(1, name, tmp_path / "v1.pth")
    write_pinned_checkpoint(2, name, tmp_path / "v2.pth")
    migrated, expected = (read_checkpoint(tmp_path / file) for file in ("v1.pth", "v2.pth"))
    assert migrated.config["model"] == expected.config["model"]
    for stage_name, stage in expected.config["stages"].items():  # The transforms' settings.
        assert (
            migrated.config["stages"][stage_name]["train_dataloader"] == stage["train_dataloader"]
        )
    # In order, since the optimizer state refers to parameters by index.
    assert [(key, tensor.shape) for key, tensor in migrated.state_dict.items()] == [
        (key, tensor.shape) for key, tensor in expected.state_dict.items()
    ]


@pytest.mark.parametrize("version", PINNED_CHECKPOINTS)
def test_unfinished_run_resumes_and_writes_the_current_format(version, toy, tmp_path, monkeypatch):
    write_pinned_checkpoint(version, "unfinished", last_path := tmp_path / "last.pth")
    config = read_checkpoint(last_path).config
    Config(config, format_python_code=False).dump(tmp_path / "config.py")
    monkeypatch.setattr(work_directory.WorkDirectory, "remove_last_checkpoint", lambda self: None)
    path = mmocc.train(tmp_path / "config.py", toy.data, work_dir=tmp_path, steps=4, resume=True)
    finished, last = (torch.load(file, weights_only=True) for file in (path, last_path))
    frozen = finished["state_dict"]["detector.backbone.conv1.weight"]
    assert (frozen == 0.01).all()  # The first stage did not run again.
    assert last["training"]["step"] == 4
    for content in finished, last:
        assert content["mmocc"] == CHECKPOINT_FORMAT_VERSION
        assert migrate_settings(content["config"]) == content["config"]
        assert all(migrate_weight_name(name) == name for name in content["state_dict"])


def replace_tensors_with_shapes(node, interned):
    """Equal subtrees also become one object, which YAML writes once."""
    if isinstance(node, torch.Tensor):
        return " ".join(map(str, [node.dtype, *node.shape]))
    if isinstance(node, dict):
        node = {key: replace_tensors_with_shapes(value, interned) for key, value in node.items()}
    elif isinstance(node, list | tuple):
        node = type(node)(replace_tensors_with_shapes(value, interned) for value in node)
    return interned.setdefault(repr(node), node)


def nest_weights(weights):
    tree = {}
    for name, tensor in weights.items():
        *module_names, leaf = name.split(".")
        node = tree
        for module_name in module_names:
            node = node.setdefault(module_name, {})
        node[leaf] = tensor
    return tree


def train_checkpoints(data, directory, config_names):
    small_options = {"model.size": (32, 48), "model.backbone_weights": None, "validate": False}
    small_options |= {"train_dataloader.batch_size": 1, "train_dataloader.num_workers": 0}
    families = (
        "frame convgru stmm matchtrans learned_align permanence kalman dff fgfa selsa troialign"
    )
    runs = {f"{family}_tiny": {} for family in families.split()} | {"stmm_vgg16_staged": {}}
    runs["stmm_rfcn_r101_vid"] = {
        "model.detector.backbone.depth": 50,
        "model.detector.backbone.stem_channels": 16,
        "model.detector.backbone.base_channels": 16,
        "model.detector.neck.in_channels": [512],
    }
    for name in config_names or runs:
        options = small_options | runs[name]
        path = mmocc.train(name, data, work_dir=directory / name, steps=1, cfg_options=options)
        yield name, torch.load(path, weights_only=True)

    def record_checkpoint(event, arguments):
        if event == "os.rename" and Path(arguments[1]).name == "last.pth":
            saved_checkpoints.append(torch.load(arguments[0], weights_only=True))

    saved_checkpoints, options = [], small_options | {"save_every": 2}
    sys.addaudithook(record_checkpoint)
    mmocc.train("permanence_tiny", data, work_dir=directory / "last", steps=4, cfg_options=options)
    yield "unfinished", saved_checkpoints[2]


if __name__ == "__main__":
    data, out, *config_names = sys.argv[1:]
    with TemporaryDirectory() as directory:
        checkpoints = dict(train_checkpoints(data, Path(directory), config_names))
    checkpoints = {
        name: {**checkpoint, "state_dict": nest_weights(checkpoint["state_dict"])}
        for name, checkpoint in checkpoints.items()
    }
    Path(out).write_text(
        yaml.dump(
            replace_tensors_with_shapes(checkpoints, {}),
            default_flow_style=True,
            width=96,
            sort_keys=False,
        )
    )
