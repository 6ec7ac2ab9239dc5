"""Convert between detections and labels with scores, which any label format can store."""

import logging
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from mmocc.io.annotations.label_transforms import map_objects, remap_classes
from mmocc.structures import UNKNOWN, DetectedVideo, Detections, Labels, Objects, Results, Video
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")


def convert_results_to_labels(results: Results) -> Labels:
    """Return `results` as labels with scores, without frame sizes or media paths."""
    videos = []
    for video in results.videos:
        detections = video.detections
        objects = Objects.from_columns(
            detections.boxes,
            frames=video.frames,
            labels=detections.labels,
            visibility=np.nan if detections.visibility is None else detections.visibility,
            track_ids=UNKNOWN if detections.track_ids is None else detections.track_ids,
            scores=detections.scores,
        )
        videos.append(Video(video.name, None, None, video.frame_ids, objects))
    return Labels(results.classes, tuple(videos))


def convert_labels_to_results(labels: Labels) -> Results:
    """Return `labels` as detections, without ignored regions. A missing score becomes 1."""
    videos = []
    for video in labels.videos:
        objects = video.objects[~video.objects.ignored]
        scores = np.ones(len(objects)) if objects.scores is None else objects.scores
        detections = Detections(
            objects.boxes, scores, objects.labels, objects.visibility, objects.track_ids
        )
        videos.append(DetectedVideo(video.name, video.frame_ids, objects.frames, detections))
    return Results(labels.classes, tuple(videos))


def filter_by_score(labels: Labels, threshold: float) -> Labels:
    """Remove low-score boxes, except between two confident boxes of the same track.

    The exception preserves occlusions, during which scores drop.

    Args:
        labels: The data set. Videos without scores are unchanged.
        threshold: The minimum score of a confident box.

    Returns:
        The remaining boxes.
    """
    filtered = map_objects(labels, lambda objects: _filter_objects(objects, threshold))
    if dropped_count := sum(
        len(video.objects) - len(filtered_video.objects)
        for video, filtered_video in zip(labels.videos, filtered.videos, strict=True)
    ):
        logger.info(f"Dropped {dropped_count:,} boxes that score below `min_score={threshold:g}`.")
    return filtered


def _filter_objects(objects: Objects, threshold: float) -> Objects:
    if objects.scores is None:
        return objects
    is_confident, frames = objects.scores >= threshold, objects.frames
    track_ids, track_indices = np.unique(objects.track_ids, return_inverse=True)
    first_frames, last_frames = np.full(len(track_ids), np.inf), np.full(len(track_ids), -np.inf)
    np.minimum.at(first_frames, track_indices[is_confident], frames[is_confident])
    np.maximum.at(last_frames, track_indices[is_confident], frames[is_confident])
    is_between = (first_frames[track_indices] < frames) & (frames < last_frames[track_indices])
    return objects[is_confident | is_between & (objects.track_ids != UNKNOWN)]


def align_with_labels(detections: Labels, labels: Labels, labels_path: Path) -> Labels:
    """Restrict detections to the labeled frames.

    Args:
        detections: Labels with scores.
        labels: The ground truth, which must have every video of `detections`.
        labels_path: The file of `labels`, for error messages.

    Returns:
        The detections, with the class order, frame sizes and media paths of `labels`.
    """
    videos_by_name = {video.name: video for video in labels.videos}
    classes = tuple(dict.fromkeys(labels.classes + detections.classes))
    videos = []
    for video in remap_classes(detections, classes).videos:
        if (reference := videos_by_name.get(video.name)) is None:
            raise InputError(f"{labels_path}: has no video named {video.name!r}.")
        is_processed = np.isin(reference.frame_ids, video.frame_ids)
        videos.append(
            replace(
                reference,
                frame_ids=reference.frame_ids[is_processed],
                objects=video.objects[np.isin(video.objects.frames, reference.frame_ids)],
                files=reference.files and list(compress(reference.files, is_processed)),
                unscored_boxes=None,
            )
        )
    return Labels(classes, tuple(videos))
