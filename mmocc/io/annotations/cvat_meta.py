"""Parse the <meta> element of CVAT XML: the classes, and the frame range of each task."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lxml import etree

from mmocc.io.annotations.frame_ranges import parse_ranges
from mmocc.io.text_parsers import MAX_FRAMES
from mmocc.structures import IntArray
from mmocc.utils.errors import InputError


@dataclass(frozen=True)
class Task:
    """A CVAT task or job. The defaults apply to a file without <meta>."""

    id: str | None = None
    name: str = ""
    source: str = ""  # The video's file name
    subset: str = ""
    is_video: bool = False
    start_frame: int = 0
    frame_step: int = 1
    frames: IntArray | None = None  # Source frame indices, if the task declares its size
    frame_offset: int = 0  # Added to this task's frame numbers in a project export
    width: int | None = None
    height: int | None = None
    percentage_classes: frozenset[str] = frozenset()  # Their visibility ranges from 0 to 100.
    is_stills: bool = False  # An mmocc extension: the images are not a sequence.


def read_classes(meta: etree._Element) -> list[str]:
    """Return the names of the labels in `meta` that allow boxes."""
    return [
        name
        for label in meta.iterfind("*/labels/label")
        if (name := _get_text(label, "name"))
        and _get_text(label, "type") in ("", "any", "rectangle", "bbox")
        and not _get_text(label, "parent")
    ]


def read_tasks(meta: etree._Element, path: Path) -> list[Task]:
    """Parse the tasks of an export.

    Args:
        meta: The <meta> element of a task, a job or a project.
        path: The file that error messages name.

    Returns:
        At least one task, sorted by id.
    """
    if meta.find("project") is None:
        elements = meta.xpath("task | job")
        return [_parse_task(elements[0], meta, 0, path)] if elements else [Task()]
    subset_offsets = Counter[str]()
    tasks = []
    for element in sorted(
        meta.iterfind("project/tasks/task"), key=lambda task: _parse_integer(task, "id", path)
    ):
        task = _parse_task(element, element, subset_offsets[_get_text(element, "subset")], path)
        size = _parse_integer(element, "size", path)
        subset_offsets[task.subset] += task.start_frame + task.frame_step * size
        if subset_offsets.total() > 10 * MAX_FRAMES:
            raise InputError(f"{path}: its tasks span more than {10 * MAX_FRAMES:,} frames.")
        tasks.append(task)
    return tasks or [Task()]


def _parse_task(
    element: etree._Element, parent: etree._Element, frame_offset: int, path: Path
) -> Task:
    start, size = (_parse_integer(element, tag, path) for tag in ("start_frame", "size"))
    step_match = re.search(r"step\s*=\s*(\d{1,9})", _get_text(element, "frame_filter"))
    step = max(int(step_match[1]), 1) if step_match else 1
    if not size and (stop := _parse_integer(element, "stop_frame", path)):
        size = max(stop - start, 0) // step + 1
    if start + step * (size - 1) >= MAX_FRAMES:
        raise InputError(f"{path}: a task exceeds the limit of {MAX_FRAMES:,} frames.")
    frames: IntArray | None = start + step * np.arange(size) if size else None
    if (frame_ranges := element.findtext("labelled_frames")) is not None:
        frames = parse_ranges(frame_ranges, path)
    # Depending on the CVAT version, <original_size> and <source> are children or siblings.
    width, height = (
        _parse_integer(element, tag, path) or _parse_integer(parent, tag, path) or None
        for tag in ("original_size/width", "original_size/height")
    )
    return Task(
        id=_get_text(element, "id"),
        name=_get_text(element, "name"),
        source=(_get_text(element, "source") or _get_text(parent, "source")).replace("\\", "/"),
        subset=_get_text(element, "subset"),
        is_video=_get_text(element, "mode") == "interpolation",
        start_frame=start,
        frame_step=step,
        frames=frames,
        frame_offset=frame_offset,
        width=width,
        height=height,
        percentage_classes=_find_percentage_classes(element.getroottree().find("meta")),
        is_stills=_get_text(element, "stills") == "true",
    )


def _find_percentage_classes(meta: etree._Element) -> frozenset[str]:
    return frozenset(
        _get_text(label, "name")
        for label in meta.iterfind("*/labels/label")
        for attribute in label.iterfind("attributes/attribute")
        if _get_text(attribute, "name").lower() == "visibility"
        and "100" in _get_text(attribute, "values").split()
    )


def _get_text(element: etree._Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _parse_integer(element: etree._Element, tag: str, path: Path) -> int:
    text = _get_text(element, tag) or "0"
    if not (text.isdecimal() and len(text) < 10):
        raise InputError(
            f"{path}: line {element.find(tag).sourceline}: "
            f"<{tag}> must be a non-negative integer, not {text[:20]!r}."
        )
    return int(text)
