"""ImageNet VID's validation labels, or a synthetic equivalent, and seeded detections."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from mmocc.evaluation.grouping import compute_group_ranks
from mmocc.structures import DetectedVideo, Detections, Labels, Objects, Results, Video

CLASSES = tuple(f"class{number}" for number in range(1, 31))
FRAMES_PER_VIDEO = 318  # VID's mean. Its .mat file does not say where a video ends.


def read_vid_labels(path: Path, frame_count: int | None = None) -> Labels:
    """Read ILSVRC2015_vid_validation_ground_truth_whole.mat. Box n of a frame is track n."""
    content = loadmat(path)
    classes, boxes = (content[key][0, :frame_count] for key in ("gt_obj_labels", "gt_obj_bboxes"))
    videos = []
    for start in range(0, len(classes), FRAMES_PER_VIDEO):
        frame_slice = slice(start, start + FRAMES_PER_VIDEO)
        frame_ids = np.arange(len(classes[frame_slice]))
        frames = np.repeat(frame_ids, [array.size for array in classes[frame_slice]])
        objects = Objects.from_columns(
            np.vstack([array.reshape(4, -1).T for array in boxes[frame_slice]]),
            frames=frames,
            labels=np.concatenate([array.ravel() for array in classes[frame_slice]]) - 1,
            track_ids=compute_group_ranks(frames),
        )
        videos.append(Video(f"from{start}", 1280, 720, frame_ids, objects))
    return Labels(CLASSES, tuple(videos))


def generate_labels(frame_count: int) -> Labels:
    """Generate random-walk boxes, of one class per video and about 1.55 per frame as in VID."""
    rng = np.random.default_rng(0)
    videos = []
    for start in range(0, frame_count, FRAMES_PER_VIDEO):
        length, count = min(FRAMES_PER_VIDEO, frame_count - start), rng.geometric(1 / 1.55)
        corner = rng.uniform(0, 500, (count, 2)) + rng.normal(0, 3, (length, count, 2)).cumsum(0)
        objects = Objects.from_columns(
            np.concatenate([corner, corner + rng.uniform(20, 400, (count, 2))], -1).round(),
            frames=np.repeat(np.arange(length), count),
            labels=rng.integers(len(CLASSES)),
            track_ids=np.tile(np.arange(count), length),
        )
        videos.append(Video(f"from{start}", 1280, 720, np.arange(length), objects))
    return Labels(CLASSES, tuple(videos))


def add_visibility(labels: Labels) -> Labels:
    """Give each track a visibility that oscillates with a seeded period."""
    rng = np.random.default_rng(1)
    videos = []
    for video in labels.videos:
        tracks = video.objects.track_ids
        period = rng.uniform(20, 200, tracks.max(initial=0) + 1)[tracks]
        visibility = np.clip(0.5 + np.cos(2 * np.pi * video.objects.frames / period), 0, 1)
        videos.append(replace(video, objects=replace(video.objects, visibility=visibility)))
    return replace(labels, videos=tuple(videos))


def simulate_detections(labels: Labels, detections_per_frame: int) -> Results:
    """Sample each frame's boxes with random jitter, and give half of them a random class."""
    rng = np.random.default_rng(2)
    videos = []
    for video in labels.videos:
        frames = np.repeat(video.frame_ids, detections_per_frame)
        count = len(frames)
        start, stop = np.searchsorted(video.objects.frames, [frames, frames + 1])
        # The last row is the fallback for a frame without labels.
        pool = Objects.concatenate([video.objects, Objects.from_columns([[100, 100, 300, 300]])])
        source = pool[np.where(stop > start, rng.integers(start, np.maximum(stop, start + 1)), -1)]
        size = source.boxes[:, 2:] - source.boxes[:, :2] + 1
        noise_scale = rng.random((count, 1))
        corner = source.boxes[:, :2] + size * rng.normal(0, 0.5 * noise_scale, (count, 2))
        size = size * np.exp(rng.normal(0, 0.5 * noise_scale, (count, 2)))
        is_misclassified = rng.random(count) < 0.5
        detections = Detections(
            np.hstack([corner, corner + size]),
            (1 - noise_scale[:, 0]) ** 4
            * rng.uniform(0.3, 1, count)
            * np.where(is_misclassified, 0.4, 1),
            np.where(is_misclassified, rng.integers(len(CLASSES), size=count), source.labels),
            track_ids=np.tile(np.arange(detections_per_frame), len(video.frame_ids)),
        )
        videos.append(DetectedVideo(video.name, video.frame_ids, frames, detections))
    return Results(CLASSES, tuple(videos))
