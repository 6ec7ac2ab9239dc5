"""ImageNet VID and DET: an XML file for each frame or still, in Pascal VOC format."""

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from mmocc.io.annotations.label_transforms import create_stills, remap_classes
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.record_validation import build_objects
from mmocc.io.annotations.unique_names import make_video_names_unique
from mmocc.io.text_parsers import MAX_FRAMES, NameIndex, parse_xml_files
from mmocc.io.video.images import get_natural_sort_key, is_image
from mmocc.io.video.media import has_frames, list_videos
from mmocc.structures import UNKNOWN, Labels, Objects, Video
from mmocc.utils.progress import show_progress

VID_CLASS_BY_WORDNET_ID = {
    "n02691156": "airplane",
    "n02419796": "antelope",
    "n02131653": "bear",
    "n02834778": "bicycle",
    "n01503061": "bird",
    "n02924116": "bus",
    "n02958343": "car",
    "n02402425": "cattle",
    "n02084071": "dog",
    "n02121808": "domestic_cat",
    "n02503517": "elephant",
    "n02118333": "fox",
    "n02510455": "giant_panda",
    "n02342885": "hamster",
    "n02374451": "horse",
    "n02129165": "lion",
    "n01674464": "lizard",
    "n02484322": "monkey",
    "n03790512": "motorcycle",
    "n02324045": "rabbit",
    "n02509815": "red_panda",
    "n02411705": "sheep",
    "n01726692": "snake",
    "n02355227": "squirrel",
    "n02129604": "tiger",
    "n04468005": "train",
    "n01662784": "turtle",
    "n04530566": "watercraft",
    "n02062744": "whale",
    "n02391049": "zebra",
}
VID_CLASSES = tuple(VID_CLASS_BY_WORDNET_ID.values())

XmlDirectory = tuple[Path, list[str]]  # A directory and the names of its XML files


def read_vid(source: Path, context: ReadContext) -> Labels:
    """Read ImageNet VID, ImageNet DET or Pascal VOC labels.

    Args:
        source: An XML file, or a directory tree of them.
        context: Collects the problems and warnings.

    Returns:
        The result of `read_xml_directories`.
    """
    directories = (
        find_xml_directories(source) if source.is_dir() else [(source.parent, [source.name])]
    )
    return read_xml_directories(directories, context)


def find_xml_directories(root_directory: Path) -> list[XmlDirectory]:
    """Find the XML files of a tree, following symbolic links.

    Args:
        root_directory: The tree. If it contains Annotations, only that is searched.

    Returns:
        Each directory that has XML files, and their names, both in natural order.
    """
    root_directory = (
        root_directory / "Annotations"
        if (root_directory / "Annotations").is_dir()
        else root_directory
    )
    directories, visited_paths = [], set()
    for directory, subdirectories, files in os.walk(root_directory, followlinks=True):
        if (real_path := os.path.realpath(directory)) in visited_paths:
            subdirectories.clear()
            continue
        visited_paths.add(real_path)
        subdirectories.sort(key=get_natural_sort_key)
        if xml_names := [name for name in files if name[-4:].lower() == ".xml" and name[0] != "."]:
            are_numeric = all(name[:-4].isdecimal() for name in xml_names)
            xml_names.sort(
                key=(lambda name: int(name[:-4])) if are_numeric else get_natural_sort_key
            )
            directories.append((Path(directory), xml_names))
    return directories


def read_xml_directories(directories: list[XmlDirectory], context: ReadContext) -> Labels:
    """Read directories of per-image XML files.

    Args:
        directories: Each directory with the names of the files to read.
        context: Collects the problems and warnings.

    Returns:
        A video for each directory of numbered files with track ids, and a still for each other
        file. The classes are VID_CLASSES if all names are VID's WordNet ids, or else sorted.
    """
    class_indices = NameIndex()
    videos, fallback_names = [], []
    for directory, files in show_progress(directories, "Reading labels", unit="directory"):
        directory_videos = _read_directory(
            directory.absolute(), files, class_indices, context.with_source(directory)
        )
        videos += directory_videos
        parent = (
            directory.parent.name if directory_videos[0].name == directory.name else directory.name
        )
        fallback_names += [f"{parent}/{video.name}" for video in directory_videos]
    parsed_classes = tuple(VID_CLASS_BY_WORDNET_ID.get(name, name) for name in class_indices)
    classes = (
        VID_CLASSES
        if class_indices.keys() <= VID_CLASS_BY_WORDNET_ID.keys()
        else tuple(sorted(set(parsed_classes)))
    )
    return remap_classes(
        Labels(parsed_classes, make_video_names_unique(videos, fallback_names)), classes
    )


def _read_directory(
    directory: Path, files: list[str], class_indices: NameIndex, context: ReadContext
) -> list[Video]:
    stems = [os.path.splitext(file)[0] for file in files]
    rows: list[tuple[float, ...]] = []
    headers, has_track_ids = [], False
    roots = parse_xml_files([f"{directory}/{file}" for file in files])
    for file_index, (file, root) in enumerate(zip(files, roots, strict=True)):
        header: dict[str, Any] = {}
        for element in root:
            if (tag := element.tag) == "filename":
                header[tag] = element.text
            elif tag == "size":
                header |= {child.tag: child.text for child in element}
            elif tag == "object":
                fields = _read_object_fields(element)
                has_track_ids |= "trackid" in fields
                try:
                    rows.append(_parse_object(file_index, fields, class_indices))
                except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
                    context.add_problem(
                        f"{file}: an object has no name, or an invalid box coordinate."
                    )
        headers.append(
            (
                _parse_size(header.get("width")),
                _parse_size(header.get("height")),
                header.get("filename"),
            )
        )

    table = np.array(rows, np.float64).reshape(-1, 9)
    objects = build_objects(
        context,
        table[:, 1:5],
        lambda row: files[int(table[row, 0])],
        frames=table[:, 0],
        labels=table[:, 5],
        track_ids=table[:, 6],
        occluded=table[:, 7],
        ignored=table[:, 8] > 0,
    )
    are_numbered = all(stem.isdecimal() and int(stem) < MAX_FRAMES for stem in stems)
    if are_numbered and (has_track_ids or not rows) and len(set(map(int, stems))) == len(stems):
        if len(sizes := {header[:2] for header in headers}) > 1:
            context.add_problem(f"its frames have {len(sizes)} different sizes.")
        return [_build_video(directory, stems, *headers[0][:2], objects)]
    image_directory = _get_image_directory(directory)
    return create_stills(
        objects,
        np.arange(len(stems)),
        (
            (stem, _find_image_file(image_directory, stem, file), width, height)
            for stem, (width, height, file) in zip(stems, headers, strict=True)
        ),
    )


def _read_object_fields(element: etree._Element) -> dict[str, Any]:
    fields = {child.tag: child.text for child in element.iter()}
    if "part" in fields:  # VOC's heads and hands have separate names and boxes.
        etree.strip_elements(element, "part")
        return _read_object_fields(element)
    return fields


def _parse_object(
    file_index: int, fields: dict[str, Any], class_indices: NameIndex
) -> tuple[float, ...]:
    return (
        file_index,
        float(fields["xmin"]),
        float(fields["ymin"]),
        float(fields["xmax"]),
        float(fields["ymax"]),
        class_indices[fields["name"].strip()],
        float(fields.get("trackid") or UNKNOWN),
        UNKNOWN if (flag := fields.get("occluded")) is None else int(flag) > 0,
        int(fields.get("difficult") or 0) > 0,
    )


@lru_cache
def _parse_size(text: str | None) -> int | None:
    return int(text) or None if text and text.strip().isdecimal() and len(text) < 20 else None


def _build_video(
    directory: Path, stems: list[str], width: int | None, height: int | None, objects: Objects
) -> Video:
    frames = np.array(list(map(int, stems)), np.int64)
    objects = replace(objects, frames=frames[objects.frames])
    video = Video(directory.name, width, height, frames, objects)
    image_directory = _get_image_directory(directory)
    if not has_frames(image_directory):
        candidates = (
            *list_videos(image_directory),
            image_directory.with_name(f"{directory.name}.mp4"),
        )
        if path := next(filter(Path.is_file, candidates), None):
            return replace(video, path=path)
        if image_directory == directory:
            return video
    elif stems[0].strip("0") == "" and (image_directory / f"{stems[0]}.JPEG").exists():
        return replace(video, path=image_directory)  # Avoids storing a path for each frame.
    suffix = os.path.splitext(_find_image_file(image_directory, stems[0], None))[1]
    return replace(video, files=[f"{image_directory}/{stem}{suffix}" for stem in stems])


def _get_image_directory(directory: Path) -> Path:
    """Map Annotations/... to JPEGImages/... or Data/..., and any other directory to itself."""
    for parent in (directory, *directory.parents):
        if parent.name == "Annotations":
            name = "JPEGImages" if parent.with_name("JPEGImages").is_dir() else "Data"
            return parent.with_name(name) / directory.relative_to(parent)
    return directory


def _find_image_file(directory: Path, stem: str, declared_name: str | None) -> str:
    suffix = (
        os.path.splitext(declared_name)[1] if declared_name and is_image(declared_name) else ".JPEG"
    )
    files = [f"{directory}/{stem}{extension}" for extension in (suffix, ".jpg", ".png")]
    return next(filter(os.path.exists, files), files[0])
