"""The records of COCO, COCO-VID and TAO files. Unknown keys are skipped."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, json

from mmocc.io.text_parsers import decode_json, read_bytes

Id = int | str
OptionalFloat = float | None
Box = tuple[OptionalFloat, OptionalFloat, OptionalFloat, OptionalFloat]  # x, y, width, height
OptionalSize = Annotated[int, Meta(ge=0, le=1_000_000)] | None
OptionalLevel = bool | Annotated[int, Meta(ge=-1, le=100)] | None  # A flag or a KITTI level


class Record(Struct, gc=False, omit_defaults=True):
    """A JSON object. The garbage collector skips it, since a file can have millions."""


class Category(Record):
    """An entry of `categories`."""

    id: Id
    name: Id


class VideoRecord(Record):
    """An entry of `videos`. Sizes are in pixels."""

    id: Id
    name: Id | None = None
    file_name: str | None = None
    width: OptionalSize = None
    height: OptionalSize = None
    fps: OptionalFloat = None
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None


class UnscoredBoxRecord(Record, array_like=True):
    """A row of `UnscoredBoxes`, as a JSON array."""

    bbox: tuple[float, float, float, float]  # x, y, width, height
    category_id: Id
    is_distractor: bool
    insertion_index: Annotated[int, Meta(ge=0, lt=2**31)]


class ImageRecord(Record):
    """An entry of `images`: a video frame, or a still image if `video_id` is None."""

    id: Id
    video_id: Id | None = None
    frame_id: int | float | None = None
    frame_index: int | float | None = None  # TAO's key for the frame index
    file_name: str | None = None
    name: Id | None = None  # The name of a still image, if it differs from the file stem
    width: OptionalSize = None
    height: OptionalSize = None
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None
    unscored_boxes: list[UnscoredBoxRecord] | None = None


class Attributes(Record):
    """Annotation fields that CVAT's COCO export nests under `attributes`."""

    track_id: Id | None = None
    occluded: OptionalLevel = None
    visibility: OptionalFloat = None


class Annotation(Record, kw_only=True):
    """An entry of `annotations`: one box, in pixels."""

    id: Id | None = None
    image_id: Id
    video_id: Id | None = None
    category_id: Id
    instance_id: Id | None = None
    track_id: Id | None = None
    bbox: Box
    amodal_bbox: Box | None = None
    area: OptionalFloat = None
    iscrowd: OptionalLevel = None
    ignore: OptionalLevel = None
    all_classes: bool = False
    visibility: OptionalFloat = None
    occluded: OptionalLevel = None
    score: OptionalFloat = None
    attributes: Attributes | list | None = None


class Track(Record):
    """An entry of TAO's `tracks`."""

    id: Id
    category_id: Id | None = None
    video_id: Id | None = None


class CocoFile(Record, kw_only=True):
    """The top-level object."""

    info: dict | list | str | None = None
    categories: list[Category]
    videos: list[VideoRecord] | None = None
    tracks: list[Track] | None = None
    images: list[ImageRecord]
    annotations: list[Annotation] | None = None


def read_coco_file(path: Path) -> CocoFile:
    """Parse the JSON file `path`, or raise InputError if it does not match the schema."""
    return decode_json(read_bytes(path), json.Decoder(CocoFile, strict=False), path)
