"""Small data directories and configs to train on. Nothing here imports torch until it is used."""

import os
import signal
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import mmocc
from mmocc.cli import main
from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Labels, Objects, Video

# The tests' backbones are 8 channels wide, and on several threads torch 2.14 can crash on those.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
# A shell starts a background job with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)

SMALL_CONFIG = """
_base_ = "mmocc::stmm/stmm_tiny.py"
model = dict(size=(32, 48))
validate = False
train_dataloader = dict(num_workers=0)
_loader = dict(batch_size=2, sampler=dict(clip_length=3))
_video = dict(train_dataloader=_loader, optim_wrapper=dict(optimizer=dict(lr=2e-3)))
stages = dict(frame=dict(train_dataloader=dict(batch_size=2)), video=_video)
"""

# MMDetection detectors with few channels, as a user's own config would wrap them.
_NARROW_DETECTOR_CONFIG = """
_detector = _base_.model
_detector.backbone.update(depth=18, stem_channels=8, base_channels=8, frozen_stages=-1)
_detector.backbone.init_cfg = None
_detector.neck.update(in_channels=[8, 16, 32, 64], out_channels=8)
{heads}
model = dict(_delete_=True, type="VideoDetector", size=(32, 48), detector=_detector)
custom_imports = dict(imports=["mmocc"])
train_dataloader = dict(
    {delete_key}
    batch_size=2,
    sampler=dict(type="VIDSequenceSampler", clip_length=3),
    dataset=dict(type="ClipDataset"),
)
optim_wrapper = dict({delete_key}optimizer=dict(type="SGD", lr=0.01))
param_scheduler = []
stages = dict(video=dict(steps=1))
test_evaluator = dict({delete_key}type="OccludedInstanceMetric")
"""
_ONE_STAGE_HEADS = """
_detector.bbox_head.update(in_channels=8, feat_channels=8, stacked_convs=1)
_detector.test_cfg.update(score_thr=0.0, nms_pre=20, max_per_img=10)
"""
_MMDET_DETECTORS = {
    "faster_rcnn": (
        "_base_/models/faster-rcnn_r50_fpn.py",
        """
_detector.rpn_head.update(in_channels=8, feat_channels=8)
_detector.rpn_head.anchor_generator.scales = [3]
_detector.roi_head.bbox_roi_extractor.out_channels = 8
_detector.roi_head.bbox_head.update(in_channels=8, fc_out_channels=16)
_detector.train_cfg.rpn_proposal.max_per_img = _detector.test_cfg.rpn.max_per_img = 10
""",
    ),
    "retinanet": ("_base_/models/retinanet_r50_fpn.py", _ONE_STAGE_HEADS),
    "fcos": (
        "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py",
        _ONE_STAGE_HEADS + "_detector.bbox_head.norm_cfg = None\n"
        "_detector.data_preprocessor.std = [50.0, 60.0, 70.0]",
    ),
}


def create_square_video(
    directory, name, *, frames=6, label_interval=1, kind="video", shape=(32, 48), classes=2
):
    """A bright square on noise, as a video file, a directory of frames or a list of images."""
    rng = np.random.default_rng(list(name.encode()))
    images = rng.integers(0, 60, (frames, *shape, 3), np.uint8)
    corners = rng.integers(0, 8, 2) + np.arange(frames)[:, None] % 12 * [1, 0]
    for image, (x, y) in zip(images, corners, strict=True):
        image[y : y + 16, x : x + 16] = 255
    frame_ids = np.arange(0, frames, label_interval)
    objects = Objects.from_columns(
        np.hstack([corners, corners + 16])[frame_ids],
        frames=frame_ids,
        labels=rng.integers(classes),
        visibility=1.0,
        track_ids=0,
    )
    frame_directory = directory / name
    if kind == "video":
        with VideoWriter(path := frame_directory.with_suffix(".mp4")) as writer:
            for image in images:
                writer.write(image)
        return Video(name, shape[1], shape[0], frame_ids, objects, path)
    frame_directory.mkdir(parents=True)
    files = [str(frame_directory / f"{index}.png") for index in range(frames)]
    for file, image in zip(files, images, strict=True):
        cv2.imwrite(file, image[..., ::-1])
    if kind == "directory":
        return Video(name, shape[1], shape[0], frame_ids, objects, frame_directory)
    return Video(name, shape[1], shape[0], frame_ids, objects, files=files[::label_interval])


def write_data(directory, train=None, val=(), classes=("nut", "bolt")):
    """A directory for --data. Without `train` it holds two videos to train on."""
    if train is None:
        train = [create_square_video(directory, name, classes=len(classes)) for name in ("a", "b")]
    for name, videos in [("train", train), ("val", val)]:
        if videos:
            write_coco_vid(Labels(tuple(classes), tuple(videos)), directory / f"{name}.json")
    return directory


@pytest.fixture(scope="session", autouse=True)
def _isolate_state_directory(tmp_path_factory):
    """Keep the output records of tests and their subprocesses out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A toy data set and config, MMDetection configs, and functions that create more data."""
    root = tmp_path_factory.mktemp("toy")
    (config := root / "small.py").write_text(SMALL_CONFIG)
    mmdet_configs = {name: root / f"{name}.py" for name in _MMDET_DETECTORS}
    for name, (base, heads) in _MMDET_DETECTORS.items():
        delete_key = (
            "" if base.startswith("_base_") else "_delete_=True, "
        )  # It has COCO's training settings too.
        mmdet_configs[name].write_text(
            f"_base_ = 'mmdet::{base}'"
            + _NARROW_DETECTOR_CONFIG.format(heads=heads, delete_key=delete_key)
        )
    val = [create_square_video(root / "data", name) for name in ("c", "d")]
    data = write_data(root / "data", val=val)
    return SimpleNamespace(
        config=config,
        mmdet_configs=mmdet_configs,
        data=data,
        create_video=create_square_video,
        write_data=write_data,
    )


@pytest.fixture(scope="session")
def toy_model(toy, tmp_path_factory):
    """The model.pth of a few steps of `toy.config`."""
    return mmocc.train(toy.config, toy.data, work_dir=tmp_path_factory.mktemp("run"), steps=4)


@pytest.fixture
def run_failing_command(capsys):
    """Run a command that must fail, and return its one-line error. One log line may precede it."""

    def run_command(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 1
        *log_lines, line = capsys.readouterr().err.splitlines()
        assert line.startswith("mmocc: ") and len(log_lines) <= 1
        return line

    return run_command
