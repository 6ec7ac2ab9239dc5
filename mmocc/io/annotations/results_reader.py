"""Read detections of any format for scoring against labels."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmocc.io.annotations.archive import is_zip
from mmocc.io.annotations.coco_results import read_coco_results
from mmocc.io.annotations.format_detection import detect_format
from mmocc.io.annotations.formats import read_labels_in_context
from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.annotations.results_conversion import convert_labels_to_results
from mmocc.io.detections_file import DETECTIONS_SUFFIXES, read_detections
from mmocc.structures import Labels, Objects, Results, Video

# A text file of these formats stores neither its video's name nor its empty frames.
_TABLE_FORMATS = ("mot", "kitti", "otb")


def read_results(
    path: Path, labels: Labels, labels_path: Path, video_names: Mapping[str, str]
) -> Results:
    """Read detections, and take from the labels what their format does not store.

    Args:
        path: A file, a zip archive or a directory, in any format that `read_annotations` reads.
        labels: The ground truth.
        labels_path: The source of `labels`, which defines the ids of COCO results.
        video_names: Maps video names of the detections to their names in `labels`. The caller
            applies it to the result.

    Returns:
        The detections. A missing score is 1.
    """
    format, source = _detect_results_format(path)
    if format == "jsonl":
        return read_detections(source)
    class_name = labels.classes[0] if len(labels.classes) == 1 else None
    if format == "coco-results":
        content = read_coco_results(source, _find_coco_file(labels_path), prefer_names=True)
    elif format == "empty":
        video = Video(path.stem, None, None, np.empty(0, np.int64), Objects.from_columns())
        content, format = Labels((), (video,)), "mot"
    else:
        context = ReadContext(path, is_results=True, default_class_name=class_name)
        content, format = read_labels_in_context(context)
    videos = content.videos
    is_single_video = len(videos) == len(labels.videos) == 1
    if format in _TABLE_FORMATS and is_single_video and videos[0].name not in video_names:
        videos = (replace(videos[0], name=labels.videos[0].name),)
    if format in (*_TABLE_FORMATS, "coco-results"):
        labeled_frames = {video.name: video.frame_ids for video in labels.videos}
        videos = tuple(
            replace(video, frame_ids=np.union1d(video.frame_ids, labeled_frames[name]))
            if (name := video_names.get(video.name, video.name)) in labeled_frames
            else video
            for video in videos
        )
    return convert_labels_to_results(Labels(content.classes, videos))


def _detect_results_format(path: Path) -> tuple[str | None, Path]:
    """Return the result of `detect_format`, or None for a zip, or "empty" for an empty table."""
    if not path.is_dir():
        # Format detection would consume the start of a pipe.
        if path.suffix.lower() in DETECTIONS_SUFFIXES or not path.is_file():
            return "jsonl", path
        if path.suffix.lower() == ".txt" and path.stat().st_size == 0:
            return "empty", path
    return (None, path) if is_zip(path) else detect_format(path)


def _find_coco_file(labels_path: Path) -> Path | None:
    if is_zip(labels_path):
        return None
    format, source = detect_format(labels_path)
    return source if format == "coco-vid" else None
