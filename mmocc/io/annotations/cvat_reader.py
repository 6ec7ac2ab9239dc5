"""Read CVAT XML, for video or for images, exported from a task, a job or a project."""

import math
import os
import re
from array import array
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from lxml import etree

from mmocc.io.annotations import cvat_tracks as columns
from mmocc.io.annotations.cvat_meta import Task, read_classes, read_tasks
from mmocc.io.annotations.label_transforms import create_stills
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.record_validation import build_objects
from mmocc.io.annotations.unique_names import make_video_names_unique
from mmocc.io.text_parsers import MAX_FRAMES, NameIndex, iterate_xml_elements
from mmocc.io.video.images import list_frames
from mmocc.io.video.media import find_sequence_media
from mmocc.structures import UNKNOWN, FloatArray, IntArray, Labels, Objects, Video
from mmocc.utils.errors import InputError

TRUE_VALUES = ("1", "true", "True")
IGNORE_ATTRIBUTES = ("ignored", "ignore", "iscrowd", "is_crowd")
# The file name that CVAT gives to a decoded video frame.
FRAME_NAME_PATTERN = re.compile(r"frame_(\d{6,7})(\.png)?", re.IGNORECASE)


class _ImageInfo(NamedTuple):
    name: str
    width: int | None
    height: int | None


@dataclass
class _TaskData:
    """The parsed boxes and images of one task."""

    task: Task
    rows: array[float] = field(default_factory=lambda: array("d"))  # Flat; see cvat_tracks.COLUMNS.
    images: dict[int, _ImageInfo] = field(default_factory=dict)  # By frame index
    supports_deletion: bool = False  # Whether the exporting CVAT version can delete frames


def read_cvat(path: Path, context: ReadContext) -> Labels:
    """Read the boxes of a CVAT export.

    Args:
        path: The XML file.
        context: Collects the problems and warnings, and sets `fill_gaps`.

    Returns:
        A video for each task, or a still for each image of a task that is not a sequence.
    """
    classes, skipped_counts = NameIndex(), Counter[str]()
    tasks: dict[str | None, _TaskData] = {None: _TaskData(Task())}
    element_index = -1
    for element_index, element in enumerate(iterate_xml_elements(path, ("meta", "track", "image"))):
        if element.tag == "meta":
            if any(data.rows or data.images for data in tasks.values()):
                raise InputError(f"{path}: line {element.sourceline}: <meta> must come first.")
            class_names = dict.fromkeys(read_classes(element))
            classes = NameIndex((name, index) for index, name in enumerate(class_names))
            tasks = {task.id: _TaskData(task) for task in read_tasks(element, path)}
        elif data := tasks.get(element.get("task_id") if len(tasks) > 1 else next(iter(tasks))):
            _read_element(element, element_index, data, classes, skipped_counts, context)
        else:
            context.add_problem(f"line {element.sourceline}: its task_id is not in the project.")
    if element_index < 0:
        raise InputError(f"{path}: is XML, but neither CVAT's nor ImageNet VID's.")
    if summary := ", ".join(f"{kind} ({count:,})" for kind, count in (+skipped_counts).items()):
        context.add_warning(f"only boxes are read. Skipped: {summary}.")

    videos, fallback_names = [], []
    for task_data in tasks.values():
        for video in _build_videos(task_data, path, context):
            videos.append(video)
            fallback_names.append(task_data.task.name or video.name)
    return Labels(tuple(classes), make_video_names_unique(videos, fallback_names))


def _read_element(
    element: etree._Element,
    element_index: int,
    data: _TaskData,
    classes: NameIndex,
    skipped_counts: Counter[str],
    context: ReadContext,
) -> None:
    """Append the boxes of a <track> or an <image> to `data`."""
    is_track, task = element.tag == "track", data.task
    try:
        id = int(element.get("id", element_index if is_track else ""))
        if is_track:
            # The source attribute predates frame deletion in CVAT.
            data.supports_deletion |= "source" in element.attrib
        elif not 0 <= id - task.frame_offset < MAX_FRAMES:
            raise ValueError
        else:
            width, height = (int(element.get(key) or 0) or None for key in ("width", "height"))
            name = element.get("name", "").replace("\\", "/")
            data.images[id - task.frame_offset] = _ImageInfo(name, width, height)
    except ValueError:
        context.add_problem(
            f"line {element.sourceline}: <{element.tag}> has an invalid id or size."
        )
        return
    track_label = element.get("label")
    for shape in element.iterchildren(etree.Element):
        is_outside = shape.get("outside") in TRUE_VALUES
        if shape.tag != "box":
            skipped_counts[f"<{shape.tag}> shapes"] += not is_outside
            continue
        try:
            attributes = _read_attributes(shape) if len(shape) else {}
            label = (track_label or shape.get("label")).strip()
            visibility = (
                _parse_visibility(attributes["visibility"], skipped_counts)
                if "visibility" in attributes
                else math.nan
            )
            # Unlike extend, fromlist leaves the array unchanged if a value overflows.
            data.rows.fromlist(
                [
                    (int(shape.get("frame")) if is_track else id) - task.frame_offset,
                    *_read_corners(shape),
                    is_outside,
                    UNKNOWN if (flag := shape.get("occluded")) is None else flag in TRUE_VALUES,
                    visibility / 100 if label in task.percentage_classes else visibility,
                    bool(attributes)
                    and any(attributes.get(key) in TRUE_VALUES for key in IGNORE_ATTRIBUTES),
                    classes[label],
                    id
                    if is_track
                    else float(attributes.get("track_id") or shape.get("track_id", UNKNOWN)),
                    element_index if is_track else UNKNOWN,
                    shape.sourceline,
                ]
            )
        except (TypeError, ValueError, AttributeError, OverflowError):
            location = f"track {id}, frame {shape.get('frame')}" if is_track else f"frame {id}"
            context.add_problem(
                f"{location} (line {shape.sourceline}): "
                "the box needs a label, and numbers for its frame and corners."
            )


def _read_attributes(shape: etree._Element) -> dict[str, str]:
    return {(child.get("name") or "").lower(): (child.text or "").strip() for child in shape}


def _parse_visibility(text: str, skipped_counts: Counter[str]) -> float:
    try:
        return float(text.replace(",", ".") or math.nan)
    except ValueError:
        skipped_counts["visibility values that are not numbers"] += 1
        return math.nan


def _read_corners(shape: etree._Element) -> tuple[float, float, float, float]:
    x1, y1, x2, y2 = map(float, map(shape.get, ("xtl", "ytl", "xbr", "ybr")))
    if (degrees := shape.get("rotation")) and x1 <= x2 and y1 <= y2:
        # The axis-aligned bounds of a box that is rotated about its center.
        angle, width, height = math.radians(float(degrees)), x2 - x1, y2 - y1
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        dx, dy = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
        return x1 - dx, y1 - dy, x2 + dx, y2 + dy
    return x1, y1, x2, y2


def _build_videos(data: _TaskData, path: Path, context: ReadContext) -> list[Video]:
    task, directory = data.task, path.absolute().parent
    default_name = path.resolve().parent.name if path.stem == "annotations" else path.stem
    name = PurePosixPath(task.source).stem or task.name or default_name
    frames, objects = _build_task_objects(data, name, context)
    if not len(frames):
        return []
    image_root = _find_image_root(directory, data)
    if task.is_video or all(
        FRAME_NAME_PATTERN.fullmatch(info.name) for info in data.images.values()
    ):
        size_source = next(iter(data.images.values()), task)
        width, height = task.width or size_source.width, task.height or size_source.height
        video = Video(name, width, height, frames, objects)
        return [_attach_task_media(video, task, directory, image_root)]
    images = [data.images[frame] for frame in frames.tolist()]
    files = [os.path.join(image_root, image.name) for image in images]
    # Images of one size whose names differ only in digits are the frames of a video.
    patterns = {(re.sub(r"\d+", "0", image.name), image.width, image.height) for image in images}
    is_tracked = (objects.track_ids != UNKNOWN).any() and len({key[1:] for key in patterns}) == 1
    if is_tracked or (len(patterns) == 1 and len(images) > 1 and not task.is_stills):
        return [Video(name, images[0].width, images[0].height, frames, objects, files=files)]
    return create_stills(
        objects,
        frames,
        (
            (Path(file).stem, file, image.width, image.height)
            for image, file in zip(images, files, strict=True)
        ),
    )


def _build_task_objects(
    data: _TaskData, name: str, context: ReadContext
) -> tuple[IntArray, Objects]:
    """Return a task's labeled frames and its boxes."""
    task = data.task
    rows: FloatArray = np.frombuffer(data.rows).reshape(-1, len(columns.COLUMNS))

    def locate_row(row: int) -> str:
        frame, track_id, line = rows[row, [columns.FRAME, columns.TRACK, columns.LINE]]
        location = f"frame {frame:.0f} (line {line:.0f})"
        return location if track_id == UNKNOWN else f"track {track_id:.0f}, {location}"

    is_inside = rows[:, columns.OUTSIDE] == 0
    if data.images:
        frames = np.array(sorted(data.images))
    elif task.frames is not None:
        frames = task.frames
    else:
        last_frame = min(rows[is_inside, columns.FRAME].max(initial=-1), MAX_FRAMES - 1)
        frames = np.arange(task.start_frame, int(last_frame) + 1, task.frame_step)
    span = f", which has {len(frames):,} from {frames[0]} to {frames[-1]}" if len(frames) else ""
    is_out_of_range = is_inside & ~np.isin(rows[:, columns.FRAME], frames)
    reason = f"this frame is not in the task {name}{span}."
    rows = rows[context.reject_rows(is_out_of_range, locate_row, reason)]
    rows, frames = columns.resolve_gaps(
        rows,
        frames,
        context,
        name=name,
        supports_deletion=data.supports_deletion and not data.images,
    )
    return frames, build_objects(
        context,
        rows[:, columns.BOX],
        locate_row,
        frames=rows[:, columns.FRAME],
        labels=rows[:, columns.LABEL],
        track_ids=rows[:, columns.TRACK],
        visibility=rows[:, columns.VISIBILITY],
        occluded=rows[:, columns.OCCLUDED],
        ignored=rows[:, columns.IGNORED] > 0,
        allow_duplicates=True,
    )


def _find_image_root(directory: Path, data: _TaskData) -> Path:
    """Return the directory of a task's images in an export that includes them."""
    if data.images and (directory / next(iter(data.images.values())).name).is_file():
        return directory
    candidates = [directory / "images" / (data.task.subset or "default"), directory / "images"]
    return next(filter(Path.is_dir, candidates), directory)


def _attach_task_media(video: Video, task: Task, directory: Path, image_root: Path) -> Video:
    source = directory / PurePosixPath(task.source).name if task.source else None
    if source and source.is_file():
        return replace(video, path=source)
    names = list_frames(image_root)
    exported_names = {
        int(match[1]): name for name in names if (match := FRAME_NAME_PATTERN.fullmatch(name))
    }
    frames = (video.frame_ids + task.frame_offset).tolist()
    if not exported_names.keys().isdisjoint(frames):
        names = tuple(exported_names.get(frame, f"frame_{frame:06d}.png") for frame in frames)
        return replace(video, files=[os.path.join(image_root, name) for name in names])
    has_all_frames = image_root != directory and len(names) == frames[-1] + 1
    if has_all_frames and not task.is_video and not task.frame_offset:
        return replace(video, path=image_root)  # Tracks on uploaded images
    return replace(
        video,
        path=find_sequence_media(directory, video.name, (), is_sequence_directory=False) or source,
    )
