"""Pair a user's labels with stored detections, to fine-tune the tracker and to score it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmocc.evaluation.tracking import (
    GroundTruthTracks,
    PredictedTracks,
    TrackingMetrics,
    evaluate_sequence,
    sum_counts,
)
from mmocc.io.annotations.conversion import read_annotations
from mmocc.io.detections_file import DETECTIONS_SUFFIXES
from mmocc.io.input_sources import DEFAULT_FPS
from mmocc.structures import UNKNOWN, DetectedVideo, Detections, Labels, Objects, Video
from mmocc.structures.boxes import compute_iou
from mmocc.synth.tracks.training_clips import LabeledSequence
from mmocc.tracking.learned import Tracker
from mmocc.tracking.learned.tracker_networks import Weights
from mmocc.utils.errors import InputError, format_names

logger = logging.getLogger("mmocc")

_MIN_FRAME_COUNT = 3
_MIN_MATCH_IOU = 0.5

# Each frame's detections, by video name and frame index.
type DetectionIndex = dict[str, dict[int, Detections]]


@dataclass(frozen=True)
class DetectedSegment:
    """Evenly spaced frames of one video that have both labels and detections."""

    frame_rate: float  # Of these frames.
    image_size: tuple[int, int]  # Height and width in pixels.
    objects: Objects  # `frames` index `detections`.
    detections: Sequence[Detections]

    def convert_to_sequence(self) -> LabeledSequence:
        """Return the training input, without the unscored objects and their detections."""
        objects = self.objects
        tracks = objects[_get_track_mask(objects)]
        detections = [
            _drop_unscored_detections(rows, objects[objects.frames == index])
            for index, rows in enumerate(self.detections)
        ]
        columns = tracks.frames, tracks.track_ids, tracks.boxes, tracks.visibility
        return LabeledSequence(self.frame_rate, self.image_size, *columns, detections)


def index_detections(paths: Sequence[str | Path], splits: Sequence[Labels]) -> DetectionIndex:
    """Read the detections of the labeled frames.

    Args:
        paths: Files in any format that `convert` reads. If the labels and a file each hold one
            video, the two correspond whatever their names.
        splits: The training labels, then any others.

    Returns:
        The detections. If a file has a labeled class, its other classes are dropped.
    """
    frame_ids: dict[str, set[int]] = {}
    for video in (video for split in splits for video in split.videos):
        frame_ids.setdefault(video.name, set()).update(video.frame_ids.tolist())
    index: DetectionIndex = {name: {} for name in frame_ids}
    for path in map(Path, paths):
        stored = read_annotations(path)
        videos = {video.name: video for video in stored.videos if len(video.frame_ids)}
        if len(videos) == len(frame_ids) == 1:
            videos = dict(zip(frame_ids, videos.values(), strict=True))
        if not videos.keys() & frame_ids.keys():
            raise InputError(
                f"{path}: has none of the labeled videos, {format_names(frame_ids)}. Its videos "
                f"are {format_names(videos)}."
            )
        is_kept_class = np.isin(stored.classes, splits[0].classes)
        is_kept_class |= not is_kept_class.any()
        for name in videos.keys() & frame_ids.keys():
            video, frames = videos[name], frame_ids[name]
            if path.suffix.lower() in DETECTIONS_SUFFIXES:  # Other formats omit empty frames.
                frames = frames.intersection(video.frame_ids.tolist())
            for frame in frames:
                rows = video.get_objects(frame)
                rows = rows[~rows.ignored]
                rows = rows[is_kept_class[rows.labels]]
                if len(rows) or frame not in index[name]:
                    scores = np.ones(len(rows)) if rows.scores is None else rows.scores
                    index[name][frame] = Detections(rows.boxes, scores, rows.labels)
    return index


def collect_segments(labels: Labels, index: DetectionIndex, source: Path) -> list[DetectedSegment]:
    """Split the labeled frames that have detections into evenly spaced segments.

    Args:
        labels: The ground truth.
        index: The result of `index_detections`.
        source: The labels file, for messages.

    Returns:
        The segments whose tracks span at least three frames.
    """
    segments = [
        segment
        for video in labels.videos
        for segment in _split_video(video, index[video.name], source)
    ]
    used_count = sum(len(segment.detections) for segment in segments)
    if 0 < used_count < (count := sum(len(video.frame_ids) for video in labels.videos)):
        logger.warning(
            f"{source}: only {used_count} of {count} frames have both tracks and `detections`."
        )
    return segments


def has_track_ids(labels: Labels) -> bool:
    """Return whether any object of `labels` has one track id on several frames."""
    track_ids = (video.objects.track_ids[_get_track_mask(video.objects)] for video in labels.videos)
    return any(len(np.unique(ids)) < len(ids) for ids in track_ids)


def score_tracker(weights: Weights, segments: Sequence[DetectedSegment]) -> TrackingMetrics:
    """Track each segment from its boxes alone, and score all classes as one.

    Args:
        weights: The tracker's weights.
        segments: The validation data.

    Returns:
        The metrics, pooled over the segments.
    """
    counts = []
    for segment in segments:
        tracker = Tracker(segment.frame_rate, segment.image_size, weights=weights)
        outputs = [tracker.update(detections) for detections in segment.detections]
        video, objects = (
            DetectedVideo.from_frames("", range(len(outputs)), outputs),
            segment.objects,
        )
        assert video.detections.track_ids is not None
        predictions = PredictedTracks(
            video.frames, video.detections.track_ids, video.detections.boxes
        )
        ground_truth = GroundTruthTracks(
            objects.frames, objects.track_ids, objects.boxes, objects.visibility, objects.ignored
        )
        counts.append(evaluate_sequence(ground_truth, predictions))
    return sum_counts(counts).compute_metrics()


def _split_video(
    video: Video, detections: dict[int, Detections], source: Path
) -> Iterator[DetectedSegment]:
    frames = video.frame_ids[np.isin(video.frame_ids, list(detections))]
    if len(frames) < _MIN_FRAME_COUNT:
        return
    if not (video.height and video.width):
        raise InputError(f"{source}: {video.name} has no frame size. Run `convert()` with `video`.")
    steps, step_counts = np.unique(np.diff(frames), return_counts=True)
    step = int(steps[step_counts.argmax()])
    for run in np.split(frames, np.flatnonzero(np.diff(frames) != step) + 1):
        objects = video.objects[np.isin(video.objects.frames, run)]
        objects = replace(objects, frames=run.searchsorted(objects.frames))
        track_frames = objects.frames[_get_track_mask(objects)]
        if len(track_frames) and np.ptp(track_frames) + 1 >= _MIN_FRAME_COUNT:
            yield DetectedSegment(
                (video.fps or DEFAULT_FPS) / step,
                (video.height, video.width),
                objects,
                [detections[frame] for frame in run.tolist()],
            )


def _get_track_mask(objects: Objects) -> np.ndarray:
    return ~objects.ignored & (objects.track_ids != UNKNOWN)


def _drop_unscored_detections(detections: Detections, objects: Objects) -> Detections:
    """Drop those whose best match is ignored or has no id: they are not false positives."""
    is_track = _get_track_mask(objects)
    if is_track.all() or not len(detections):
        return detections
    iou = compute_iou(detections.boxes, objects.boxes)
    return detections[(iou.max(1) < _MIN_MATCH_IOU) | is_track[iou.argmax(1)]]
