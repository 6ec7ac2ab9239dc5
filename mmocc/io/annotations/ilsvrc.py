"""Read the ILSVRC subsets that video detectors use for training and validation."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np

from mmocc.io.annotations.imagenet_reader import (
    VID_CLASSES,
    XmlDirectory,
    find_xml_directories,
    read_xml_directories,
)
from mmocc.io.annotations.label_transforms import map_objects, remap_classes
from mmocc.io.annotations.read_context import ReadContext, raise_first_problem
from mmocc.io.text_parsers import read_text
from mmocc.structures import Labels, Video
from mmocc.utils.errors import InputError

SUBSET_DIRECTORIES = {"vid-train": "VID/train", "vid-val": "VID/val", "det-train": "DET/train"}
MAX_DET_IMAGES_PER_CLASS = 2000  # The standard cap; otherwise dogs and birds dominate.


def read_ilsvrc(root: str | Path, subset: Literal["vid-train", "vid-val", "det-train"]) -> Labels:
    """Read a subset of ILSVRC2015.

    Args:
        root: The directory that contains Annotations, Data and ImageSets.
        subset: "det-train" selects the images in ImageSets/DET_train_30classes.txt or, without
            that file, the first MAX_DET_IMAGES_PER_CLASS images of each class.

    Returns:
        The boxes of VID_CLASSES, with those classes.
    """
    root = Path(root)
    label_directory = root / "Annotations" / SUBSET_DIRECTORIES[subset]
    for directory in (label_directory, root / "Data" / SUBSET_DIRECTORIES[subset]):
        if not directory.is_dir():
            raise InputError(f"{directory}: no such directory. Extract ILSVRC2015 at {root}.")
    list_paths = [
        root / directory / "DET_train_30classes.txt" for directory in ("ImageSets", "Lists")
    ]
    list_path = next(filter(Path.is_file, list_paths), None) if subset == "det-train" else None
    context = ReadContext(label_directory)
    labels = read_xml_directories(
        _read_image_list(list_path, label_directory.parent)
        if list_path
        else find_xml_directories(label_directory),
        context,
    )
    raise_first_problem(context.problems)
    is_vid_class = np.isin(labels.classes, VID_CLASSES)
    videos = map_objects(labels, lambda objects: objects[is_vid_class[objects.labels]]).videos
    if subset == "det-train" and not list_path:
        videos = tuple(_limit_images_per_class(videos))
    if not videos:
        raise InputError(f"{label_directory}: contains no labels of ImageNet VID's classes.")
    return remap_classes(Labels(labels.classes, videos), VID_CLASSES)


def _read_image_list(path: Path, label_directory: Path) -> list[XmlDirectory]:
    names = sorted({line.split()[0] for line in read_text(path).splitlines() if line.strip()})
    groups = groupby(map(os.path.split, names), key=lambda pair: pair[0])
    return [
        (label_directory / directory, [f"{stem}.xml" for _, stem in pairs])
        for directory, pairs in groups
    ]


def _limit_images_per_class(stills: Sequence[Video]) -> Iterator[Video]:
    image_counts = Counter[int]()
    for still in stills:
        labels = set(still.objects.labels.tolist())
        if any(image_counts[label] < MAX_DET_IMAGES_PER_CLASS for label in labels):
            image_counts.update(labels)
            yield still
