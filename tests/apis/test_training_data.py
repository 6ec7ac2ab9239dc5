"""The labels of each stage, from a user's directory, a synthetic data set or ImageNet."""

import logging

import numpy as np
import PIL.Image
import pytest

import mmocc
from mmocc import InputError
from mmocc.apis import synthetic_dataset
from mmocc.apis.training_data import load_test_labels, load_training_data
from mmocc.checkpoints.config_loading import read_config
from mmocc.io.annotations.imagenet_reader import VID_CLASSES
from mmocc.io.video.labeled_frames import read_frames

DOG, ZEBRA, OTHER = "n02084071", "n02391049", "n00007846"
SMALL_DATASET_OPTIONS = {
    "synthetic_dataset.videos.count": 2,
    "synthetic_dataset.videos.frames": 8,
    "synthetic_dataset.videos.size": (48, 64),
    "synthetic_dataset.stills.count": 3,
    "synthetic_dataset.stills.size": (48, 64),
}


@pytest.fixture(autouse=True)
def change_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_stage_labels(config, data=None):
    training_data = load_training_data(config, data)
    return [training_data.get_stage_labels(stage) for stage in config.stages.values()]


@pytest.mark.parametrize("name", ["stmm_vgg16_staged", "stmm_r50_assembly"])
def test_synthetic_dataset_is_built_once_and_warns_on_every_use(name, monkeypatch):
    warnings = []
    monkeypatch.setattr(logging.getLogger("mmocc"), "warning", warnings.append)
    config = read_config(name, SMALL_DATASET_OPTIONS)
    stills, videos = load_stage_labels(config)
    assert [len(still.frame_ids) for still in stills.videos] == [1] * 3
    assert [len(video.frame_ids) for video in videos.videos] == [8]
    monkeypatch.setattr(synthetic_dataset, "synth_videos", None)
    monkeypatch.setattr(synthetic_dataset, "synth_stills", None)
    assert len(load_test_labels(config, None, videos.classes).videos) == 1
    assert sum("a synthetic data set" in line for line in warnings) == 2


def test_synthetic_dataset_resumes_after_interrupt_and_is_keyed_by_options(monkeypatch, tmp_path):
    def raise_interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    config = read_config("stmm_r50_assembly", SMALL_DATASET_OPTIONS)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(synthetic_dataset, "synth_stills", raise_interrupt)
        load_training_data(config, None)
    assert len(load_stage_labels(config)[0].videos) == 3
    config.synthetic_dataset.stills.count = 2
    assert len(load_stage_labels(config)[0].videos) == 2 == len([*(tmp_path / "data").iterdir()])


def test_user_data_never_falls_back_to_synthetic_dataset(toy, tmp_path):
    config = read_config("stmm_r50_assembly")
    stills, videos = load_stage_labels(config, toy.data)
    assert stills is videos and videos.classes == ("nut", "bolt")
    with pytest.raises(InputError, match="absent"):
        load_training_data(config, "absent")
    config.data_root = "absent"
    with pytest.raises(InputError, match="absent: the config's data_root"):
        load_training_data(config, None)
    assert not (tmp_path / "data").exists()


def test_stills_use_the_video_classes_and_reject_validation_videos(toy, tmp_path):
    config, data = read_config("stmm_r50_assembly"), toy.write_data(tmp_path / "user_data")
    video = toy.create_video(data / "stills", "s", classes=1)
    toy.write_data(data / "stills", [video], classes=("bolt",))
    assert set(load_stage_labels(config, data)[0].videos[0].objects.labels) == {1}
    toy.write_data(data, [], val=[video])
    with pytest.raises(InputError, match="stills: "):
        load_stage_labels(config, data)


@pytest.fixture
def ilsvrc_root(tmp_path):
    """A small ImageNet tree. Each frame's gray level is six times its index."""
    root = tmp_path / "data" / "ILSVRC"
    files = {
        f"VID/train/part0/long/{index:06}": (ZEBRA, (48, 32), 6 * index) for index in range(40)
    }
    files |= {f"VID/val/short/{index:06}": (DOG, (48, 32), 6 * index) for index in range(3)}
    files |= {"DET/train/2013/dog": (DOG, (32, 40), 0), "DET/train/2014/man": (OTHER, (32, 40), 0)}
    for name, (synset, (width, height), gray_level) in files.items():
        xml, jpeg = root / f"Annotations/{name}.xml", root / f"Data/{name}.JPEG"
        for path in (xml, jpeg):
            path.parent.mkdir(parents=True, exist_ok=True)
        track = "<trackid>0</trackid><occluded>1</occluded>" if name.startswith("VID") else ""
        xml.write_text(
            f"<annotation><size><width>{width}</width><height>{height}</height></size>"
            f"<object>{track}<name>{synset}</name><bndbox><xmax>28</xmax><xmin>4</xmin>"
            "<ymax>26</ymax><ymin>2</ymin></bndbox></object></annotation>"
        )
        PIL.Image.new("L", (width, height), gray_level).save(jpeg)
    return root


def test_stage_1_mixes_det_with_15_frames_of_each_vid_video(ilsvrc_root):
    stills, videos = load_stage_labels(read_config("stmm_rfcn_r101_vid"))
    assert stills.classes == videos.classes == VID_CLASSES
    assert [len(video.frame_ids) for video in videos.videos] == [40]
    dog, subsampled = stills.videos
    assert [VID_CLASSES[video.objects.labels[0]] for video in stills.videos] == ["dog", "zebra"]
    assert len(dog.frame_ids) == 1 and len(subsampled.frame_ids) == len(subsampled.objects) == 15
    assert set(np.diff(subsampled.frame_ids)) == {2, 3}
    red_values = [image[0, 0, 0] for image in read_frames(subsampled, subsampled.frame_ids)]
    np.testing.assert_allclose(red_values, 6 * subsampled.frame_ids, atol=2)


def test_imagenet_trains_and_is_scored_by_its_protocol(ilsvrc_root, tmp_path, capsys):
    options = {
        "model.size": (32, 48),
        "model.backbone_weights": None,
        "model.detector.backbone.depth": 18,
        "model.detector.backbone.base_channels": 8,
        "model.detector.neck.in_channels": [64],
        "train_dataloader.num_workers": 0,
        "stages.frame.train_dataloader.batch_size": 16,  # all of the mix
    }
    model = mmocc.train("frame_rfcn_r101_vid", steps=1, cfg_options=options)
    assert mmocc.load(model).classes == VID_CLASSES
    assert "slow" in capsys.readouterr().out


def test_missing_imagenet_image_or_root_is_rejected(ilsvrc_root):
    config = read_config("stmm_rfcn_r101_vid")
    (ilsvrc_root / "Data/DET/train/2013/dog.JPEG").unlink()
    with pytest.raises(InputError, match="dog"):
        load_stage_labels(config)
    ilsvrc_root.rename(ilsvrc_root.with_name("moved"))
    with pytest.raises(InputError, match="data/ILSVRC: .* `data`"):
        load_stage_labels(config)
