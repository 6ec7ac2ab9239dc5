"""Write CVAT XML 1.1: a task for one video, a project for several, and images for stills."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmocc.io.annotations.frame_ranges import format_ranges
from mmocc.io.annotations.serialization import (
    escape_xml,
    fill_missing_track_ids,
    format_rows,
    get_occluded_flags,
    is_still,
)
from mmocc.structures import Labels, Objects, Video
from mmocc.utils.atomic import write_atomically

_ATTRIBUTE_DEFINITIONS = {
    "visibility": "<input_type>number</input_type><default_value>1</default_value>"
    "<values>0\n1\n0.01</values>",
    "ignored": "<input_type>checkbox</input_type><default_value>false</default_value>"
    "<values>false</values>",
}


def write_cvat(labels: Labels, path: Path) -> None:
    """Write CVAT XML, with every box as a key frame.

    Args:
        labels: The data set. Each untracked box of a video becomes a separate track.
        path: The output file.
    """
    classes = [escape_xml(name) for name in labels.classes]
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.write(
            '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
        )
        file.writelines(
            _format_stills(labels, classes)
            if all(map(is_still, labels.videos))
            else _format_videos(labels, classes)
        )
        file.write("</annotations>\n")


def _format_stills(labels: Labels, classes: list[str]) -> Iterator[str]:
    yield (
        f"<meta><task><id>1</id><name>stills</name><size>{len(labels.videos)}</size>"
        f"<mode>annotation</mode><stills>true</stills>\n{_format_classes(labels)}</task></meta>\n"
    )
    files = [os.path.abspath((video.files or "")[0]) for video in labels.videos]
    root = os.path.commonpath([os.path.dirname(file) for file in files] or [""])
    for id, (video, file) in enumerate(zip(labels.videos, files, strict=True)):
        name = escape_xml(os.path.relpath(file, root).replace(os.sep, "/"))
        size = f' width="{video.width}" height="{video.height}"' if video.width else ""
        yield f'<image id="{id}" name="{name}"{size}>\n'
        for label, box in zip(video.objects.labels, _format_boxes(video.objects), strict=True):
            yield f'  <box label="{classes[label]}" {box}\n'
        yield "</image>\n"


def _format_videos(labels: Labels, classes: list[str]) -> Iterator[str]:
    videos = [video for video in labels.videos if len(video.frame_ids)]
    tasks = [_format_task(video, id) for id, video in enumerate(videos, 1)]
    if len(tasks) == 1:
        yield f"<meta><task>{tasks[0]}\n{_format_classes(labels)}</task></meta>\n"
    else:
        children_xml = "".join(f"<task>{task}</task>\n" for task in tasks)
        yield (
            f"<meta><project><id>1</id><name>mmocc</name>\n<tasks>\n{children_xml}</tasks>\n"
            f"{_format_classes(labels)}<subsets>default</subsets></project></meta>\n"
        )
    frame_offset = 0
    for id, video in enumerate(videos, 1):
        task_attributes = f' task_id="{id}" subset="default"' if len(videos) > 1 else ""
        yield from _format_tracks(video, classes, task_attributes, frame_offset)
        frame_offset += _get_frame_range(video).stop


def _get_frame_range(video: Video) -> range:
    """Return the smallest evenly spaced range that contains all labeled frames."""
    step = int(np.gcd.reduce(np.diff(video.frame_ids))) or 1
    return range(video.frame_ids[0], video.frame_ids[-1] + step, step)


def _format_task(video: Video, id: int) -> str:
    frame_range = _get_frame_range(video)
    fields = {
        "id": id,
        "name": escape_xml(video.name),
        "size": len(frame_range),
        "mode": "interpolation",
        "subset": "default",
        "start_frame": frame_range[0],
        "stop_frame": frame_range[-1],
        "frame_filter": f"step={frame_range.step}" if frame_range.step > 1 else "",
        # Datumaro needs this element, and reads 0 as unknown.
        "original_size": f"<width>{video.width or 0}</width><height>{video.height or 0}</height>",
    }
    if video.path and video.path.suffix and video.path.stem == video.name:
        fields["source"] = escape_xml(video.path.name)
    if len(frame_range) > len(video.frame_ids):  # An mmocc extension, which CVAT ignores
        fields["labelled_frames"] = format_ranges(video.frame_ids)
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in fields.items())


def _format_classes(labels: Labels) -> str:
    is_used = {
        "visibility": any((video.objects.visibility >= 0).any() for video in labels.videos),
        "ignored": any(video.objects.ignored.any() for video in labels.videos),
    }
    attributes = "".join(
        f"<attribute><name>{name}</name><mutable>True</mutable>{definition}</attribute>"
        for name, definition in _ATTRIBUTE_DEFINITIONS.items()
        if is_used[name]
    )
    children_xml = "".join(
        f"<label><name>{escape_xml(name)}</name><type>rectangle</type>"
        f"<attributes>{attributes}</attributes></label>\n"
        for name in labels.classes
    )
    return f"<labels>\n{children_xml}</labels>"


def _format_tracks(
    video: Video, classes: list[str], task_attributes: str, frame_offset: int
) -> Iterator[str]:
    objects = replace(video.objects, track_ids=fill_missing_track_ids(video.objects))
    objects = objects[np.lexsort((objects.frames, objects.labels, objects.track_ids))]
    # A track has one label, so one whose class changes is written once for each class.
    keys = list(zip(objects.track_ids.tolist(), objects.labels.tolist(), strict=True))
    frames = objects.frames.tolist()
    next_frames = np.append(video.frame_ids, -1)[np.searchsorted(video.frame_ids, frames, "right")]
    source = "manual" if objects.scores is None else "auto"
    for row, (box, next_frame) in enumerate(
        zip(_format_boxes(objects), next_frames.tolist(), strict=True)
    ):
        track_id, label = keys[row]
        if row == 0 or keys[row - 1] != keys[row]:
            yield (
                f'<track id="{track_id}" label="{classes[label]}" '
                f'source="{source}"{task_attributes}>\n'
            )
        yield f'  <box frame="{frames[row] + frame_offset}" keyframe="1" outside="0" {box}\n'
        is_last_row = row + 1 == len(keys) or keys[row + 1] != keys[row]
        # Without this row CVAT would propagate the box to the following frames.
        if next_frame >= 0 and (is_last_row or frames[row + 1] > next_frame):
            yield f'  <box frame="{next_frame + frame_offset}" keyframe="1" outside="1" {box}\n'
        if is_last_row:
            yield "</track>\n"


def _format_boxes(objects: Objects) -> Iterator[str]:
    """Yield the text of each <box> element from its occluded attribute onward."""
    ignored_xml = {
        False: '<attribute name="ignored">false</attribute>' if objects.ignored.any() else "",
        True: '<attribute name="ignored">true</attribute>',
    }
    rows = format_rows(
        np.column_stack([objects.boxes, get_occluded_flags(objects), objects.visibility])
    )
    for row, is_ignored in zip(rows, objects.ignored.tolist(), strict=True):
        x1, y1, x2, y2, flag, fraction = row.split(",")
        visibility_xml = (
            "" if fraction == "nan" else f'<attribute name="visibility">{fraction}</attribute>'
        )
        yield (
            f'occluded="{flag}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}" z_order="0">'
            f"{visibility_xml}{ignored_xml[is_ignored]}</box>"
        )
