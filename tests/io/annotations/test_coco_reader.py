import json

import numpy as np
import PIL.Image
import pytest

from mmocc.io.annotations.formats import read_labels
from mmocc.utils.errors import InputError

CATEGORIES = [{"id": 90, "name": "écrou"}, {"id": 0, "name": "vis"}]


def create_annotation(image_id, /, **fields):
    return {"id": 77, "image_id": image_id, "category_id": 90, "bbox": [-2, 1, 5, 5], **fields}


@pytest.fixture
def read_coco_records(tmp_path):
    def write_and_read(images, annotations, file_name="labels.json", **fields):
        content = {"categories": CATEGORIES, "images": images, "annotations": annotations, **fields}
        (tmp_path / file_name).parent.mkdir(exist_ok=True)
        (tmp_path / file_name).write_text(json.dumps(content, ensure_ascii=False), "utf-8-sig")
        return read_labels(tmp_path / file_name)

    return write_and_read


def create_frame_records(*frame_ids):
    return [{"id": index, "video_id": 0, "frame_id": index} for index in frame_ids]


def test_unordered_sparse_frames_are_sorted_and_preserved(read_coco_records):
    boxes = [
        create_annotation(9, instance_id=0),
        create_annotation(1, category_id=0),
        create_annotation(1, ignore=True),
    ]
    labels = read_coco_records(
        create_frame_records(9, 1, 4),
        boxes,
        videos=[{"id": 0, "name": "v", "file_name": "a\\v.mp4"}],
    )
    (video,) = labels.videos
    assert labels.classes == ("vis", "écrou") and video.path.parts[-2:] == ("a", "v.mp4")
    assert video.frame_ids.tolist() == [1, 4, 9] and video.objects.frames.tolist() == [1, 1, 9]
    assert video.objects.labels.tolist() == [0, 1, 1]
    assert video.objects.track_ids.tolist() == [-1, -1, 0]
    assert video.objects.ignored.tolist() == [False, True, False]
    assert video.objects.boxes[0].tolist() == [-2, 1, 3, 6]
    assert np.isnan(video.objects.visibility).all() and (video.objects.occluded == -1).all()


def test_unnumbered_frames_are_sorted_by_file_name(read_coco_records):
    images = [{"id": index, "video_id": "v", "file_name": f"{index}.jpg"} for index in (10, 2)]
    (video,) = read_coco_records(images, [create_annotation(10, instance_id="left")]).videos
    assert video.objects.frames.tolist() == [1] and video.objects.track_ids.tolist() == [1]


def test_tao_amodal_uses_amodal_boxes_and_frame_index(read_coco_records, tmp_path):
    (tmp_path / "frames/v").mkdir(parents=True)
    for index in range(1, 5):
        PIL.Image.new("L", (8, 8)).save(tmp_path / f"frames/v/{index}.png")
    images = [
        {
            "id": index,
            "video_id": 0,
            "frame_index": index,
            "frame_id": 0,
            "file_name": f"v/{index + 1}.png",
        }
        for index in (0, 3)
    ]
    boxes = [create_annotation(3, track_id=5, amodal_bbox=[0, 0, 9, 9], visibility=0.3)]
    video_records = [
        {"id": 0, "name": "v", "neg_category_ids": [0], "not_exhaustive_category_ids": [90]}
    ]
    (video,) = read_coco_records(
        images, boxes, "amodal_annotations/val.json", videos=video_records, tracks=[]
    ).videos
    assert video.frame_ids.tolist() == [0, 3] and video.path == tmp_path / "frames/v"
    assert video.objects.boxes.tolist() == [[0, 0, 9, 9]] and video.objects.visibility == 0.3
    assert video.complete_classes == {"vis"}


def test_stills_with_same_stem_get_unique_names(read_coco_records):
    images = [
        {"id": index, "file_name": name}
        for index, name in enumerate(["a/1.jpg", "b/1.jpg", "2.jpg"])
    ]
    videos = read_coco_records(images, [create_annotation(1, attributes={"occluded": True})]).videos
    assert [video.name for video in videos] == ["a/1", "b/1", "2"]
    assert [video.objects.occluded.tolist() for video in videos] == [[], [1], []]


def test_per_class_track_ids_are_renumbered(read_coco_records):
    boxes = [
        create_annotation(0, instance_id=1),
        create_annotation(0, instance_id=1, category_id=0),
    ]
    assert (
        len(set(read_coco_records(create_frame_records(0), boxes).videos[0].objects.track_ids)) == 2
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"bbox": [0, 0, float("nan"), 1]}, r"annotation 77 \(video 0, frame 3\): .*NaN"),
        ({"bbox": [0, 0, None, 1]}, "annotation 77 .*NaN"),
        ({"bbox": [0, 0, -1, 1]}, "annotation 77 .*negative"),
        ({"bbox": [0, 0, 1]}, r"annotations\[0\].bbox"),
        ({"image_id": 4}, "annotation 77 .*image_id"),
        ({"category_id": 4}, "annotation 77 .*category_id"),
    ],
)
def test_invalid_annotation_error_names_the_record(read_coco_records, overrides, message):
    with pytest.raises(InputError, match=message):
        read_coco_records(create_frame_records(3), [create_annotation(3, **overrides)])


def test_duplicate_frame_is_rejected(read_coco_records):
    with pytest.raises(InputError, match="image 8: another image is the same frame"):
        read_coco_records([*create_frame_records(3), {"id": 8, "video_id": 0, "frame_id": 3}], [])
