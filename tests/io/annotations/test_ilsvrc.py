import PIL.Image
import pytest

import mmocc
from mmocc.io.annotations import ilsvrc
from mmocc.io.annotations.formats import read_labels
from mmocc.io.annotations.ilsvrc import read_ilsvrc
from mmocc.io.annotations.imagenet_reader import VID_CLASSES
from mmocc.io.video.labeled_frames import read_frames
from mmocc.utils.errors import InputError

DOG, ZEBRA, NON_VID_CLASS = "n02084071", "n02391049", "n00007846"


def format_object(name, extra_xml=""):
    box = "<bndbox><xmax>7</xmax><xmin>1</xmin><ymax>5</ymax><ymin>2</ymin></bndbox>"
    return f"<object><name>{name}</name>{box}{extra_xml}</object>"


@pytest.fixture
def ilsvrc_root(tmp_path):
    tracked_object = format_object(
        ZEBRA, "<trackid>0</trackid><occluded>1</occluded><generated>0</generated>"
    )
    files = {
        "VID/train/part0/clip/000000": "",
        "VID/train/part0/clip/000001": tracked_object,
        "DET/train/2013/n1/n1_1": format_object(DOG) + format_object(NON_VID_CLASS),
        "DET/train/2013/n1/n1_2": format_object(DOG),
        "DET/train/2014/still_3": format_object(NON_VID_CLASS),
    }
    for name, objects in files.items():
        xml, jpeg = tmp_path / f"Annotations/{name}.xml", tmp_path / f"Data/{name}.JPEG"
        for path in (xml, jpeg):
            path.parent.mkdir(parents=True, exist_ok=True)
        size = "<size><width>8</width><height>6</height></size>"
        xml.write_text(f"<annotation><filename>{xml.stem}</filename>{size}{objects}</annotation>")
        PIL.Image.new("RGB", (8, 6)).save(jpeg)
    return tmp_path


def test_vid_subset_is_read_with_tracks_and_images(ilsvrc_root):
    labels = read_ilsvrc(ilsvrc_root, "vid-train")
    (video,) = labels.videos
    assert labels.classes == VID_CLASSES and (video.name, video.width) == ("clip", 8)
    assert video.frame_ids.tolist() == [0, 1] and len(list(read_frames(video, [0, 1]))) == 2
    boxes = video.get_objects(1)
    assert boxes.boxes.tolist() == [[1, 2, 7, 5]]
    assert (boxes.labels, boxes.track_ids, boxes.occluded) == (29, 0, 1)


def test_uppercase_xml_suffix_is_read(ilsvrc_root):
    file = ilsvrc_root / "Annotations/VID/train/part0/clip/000001.xml"
    file = file.rename(file.with_suffix(".XML"))
    assert read_labels(file.parent).videos[0].frame_ids.tolist() == [0, 1]
    assert read_labels(file).videos[0].objects.frames.tolist() == [1]


def test_det_subset_is_restricted_to_vid_classes(ilsvrc_root, monkeypatch):
    stills = read_ilsvrc(ilsvrc_root, "det-train").videos
    assert [(still.name, still.objects.labels.tolist()) for still in stills] == [
        ("n1_1", [8]),
        ("n1_2", [8]),
    ]
    assert next(read_frames(stills[1], [0])).shape == (6, 8, 3)
    monkeypatch.setattr(ilsvrc, "MAX_DET_IMAGES_PER_CLASS", 1)
    assert [still.name for still in read_ilsvrc(ilsvrc_root, "det-train").videos] == ["n1_1"]
    (ilsvrc_root / "ImageSets").mkdir()
    (ilsvrc_root / "ImageSets/DET_train_30classes.txt").write_text("train/2013/n1/n1_2 1\n")
    assert [still.name for still in read_ilsvrc(ilsvrc_root, "det-train").videos] == ["n1_2"]


def test_read_labels_keeps_all_det_classes(ilsvrc_root):
    labels = read_labels(ilsvrc_root / "Annotations/DET")
    assert labels.classes == ("dog", NON_VID_CLASS) and len(labels.videos) == 3


def test_error_names_missing_directory_or_invalid_file(ilsvrc_root):
    with pytest.raises(InputError, match="VID/val: no such directory"):
        read_ilsvrc(ilsvrc_root, "vid-val")
    invalid_file = ilsvrc_root / "Annotations/VID/train/part0/clip/000001.xml"
    invalid_file.write_text(invalid_file.read_text().replace(">7<", ">0<"))
    with pytest.raises(InputError, match="clip: 000001.xml: .*negative"):
        read_ilsvrc(ilsvrc_root, "vid-train")


def test_training_on_ilsvrc_adds_det_stills_to_first_stage(ilsvrc_root, toy, tmp_path):
    from mmengine import Config

    from mmocc.apis.training_data import load_training_data

    stills = load_training_data(Config(), ilsvrc_root).load_stills().videos
    assert [video.name for video in stills] == ["n1_1", "n1_2", "clip"]
    model = mmocc.train(toy.config, ilsvrc_root, work_dir=tmp_path / "run", steps=1)
    assert mmocc.load(model).classes == VID_CLASSES
