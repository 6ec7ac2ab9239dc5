"""The detections of one file, aligned with the images and classes of the ground truth."""

from dataclasses import replace

import numpy as np

from mmocc.evaluation.ground_truth import GroundTruth, encode_frame_keys
from mmocc.evaluation.grouping import argsort_descending
from mmocc.structures import DISPLAY_THRESHOLD, UNKNOWN, Detections, IntArray, Results
from mmocc.utils.errors import InputError, format_names


class Predictions:
    """The N scored detections: those on a labeled frame, of a class that is complete there.

    A labeled frame that is missing from `results` counts as a frame without detections. Excluding
    it would reward a detector for skipping difficult frames.

    Args:
        ground_truth: The labels.
        results: Detections whose videos and classes are matched to the labels' by name.

    Attributes:
        boxes, scores, labels, track_ids: As in Detections; `labels` indexes the labels' classes.
        image_indices: (N,) indices into the images of `ground_truth`.
        is_displayed: (N,) whether the score reaches DISPLAY_THRESHOLD.
        is_tracker_output: Whether `results` has track ids, and no detection lacks one.
        ranking: (N,) the detections sorted by class and then by descending score.
        missing_frame_count: The number of labeled frames that are missing from `results`.
        excluded_counts: The number of detections of each class that is not in the labels.
    """

    def __init__(self, ground_truth: GroundTruth, results: Results) -> None:
        index_by_name = {video.name: index for index, video in enumerate(ground_truth.videos)}
        _validate_names(ground_truth, results, index_by_name)
        videos = sorted(results.videos, key=lambda video: index_by_name[video.name])
        video_indices = np.array([index_by_name[video.name] for video in videos], np.int64)
        processed_keys = encode_frame_keys(video_indices, [video.frame_ids for video in videos])
        is_processed = np.isin(ground_truth.image_keys, processed_keys, assume_unique=True)
        self.missing_frame_count = int((~is_processed).sum())
        if not is_processed.any():
            raise InputError(
                "none of the labeled frames is among the detections. Check that both cover the "
                "same frame range; frame indices start at 0."
            )

        table = _concatenate_detections([video.detections for video in videos])
        has_id_column = any(video.detections.track_ids is not None for video in videos)
        self.is_tracker_output = has_id_column and bool(np.all(table.track_ids != UNKNOWN))
        keys = encode_frame_keys(video_indices, [video.frames for video in videos])
        image_indices = np.searchsorted(ground_truth.image_keys[:-1], keys)
        is_scored = ground_truth.image_keys[image_indices] == keys
        counts = np.bincount(table.labels[is_scored], minlength=len(results.classes))
        class_indices = {name: index for index, name in enumerate(ground_truth.classes)}
        self.excluded_counts = {
            name: int(count)
            for name, count in zip(results.classes, counts, strict=True)
            if count and name not in class_indices
        }
        label_map = [class_indices.get(name, UNKNOWN) for name in results.classes]
        table = replace(table, labels=np.array(label_map, np.int64)[table.labels])
        is_scored &= table.labels != UNKNOWN
        if not (is_complete := ground_truth.is_class_complete).all():
            is_scored &= is_complete[ground_truth.locate_images(image_indices)[0], table.labels]
        if not is_scored.all():
            table, image_indices = table[is_scored], image_indices[is_scored]

        assert table.track_ids is not None
        self.boxes, self.scores, self.labels = table.boxes, table.scores, table.labels
        self.track_ids, self.image_indices = table.track_ids, image_indices
        self.is_displayed = self.scores >= DISPLAY_THRESHOLD
        self.ranking = _rank_detections(table, len(ground_truth.classes))


def _concatenate_detections(videos: list[Detections]) -> Detections:
    """Return one float64 table that has a track id column and no visibility column."""
    empty_indices = np.empty(0, np.int64)
    tables = [Detections(np.empty((0, 4)), np.empty(0), empty_indices, None, empty_indices)]
    for table in filter(len, videos):
        track_ids = np.full(len(table), UNKNOWN) if table.track_ids is None else table.track_ids
        tables.append(Detections(table.boxes, table.scores, table.labels, None, track_ids))
    return Detections.concatenate(tables)


def _rank_detections(table: Detections, class_count: int) -> IntArray:
    """Argsort by class and descending score. Ties keep the image order, as in pycocotools."""
    labels = table.labels.astype(np.min_scalar_type(class_count))  # Enables NumPy's radix sort.
    class_ends = np.cumsum(np.bincount(table.labels, minlength=class_count))
    class_rows = np.split(np.argsort(labels, kind="stable"), class_ends[:-1])
    return np.concatenate([rows[argsort_descending(table.scores[rows])] for rows in class_rows])


def _validate_names(
    ground_truth: GroundTruth, results: Results, labeled_videos: dict[str, int]
) -> None:
    if not ground_truth.image_count:
        raise InputError("the labels contain no frames to score.")
    seen_names = set()
    for video in results.videos:
        if video.name not in labeled_videos:
            target = next(iter(labeled_videos)) if len(labeled_videos) == 1 else "NAME"
            raise InputError(
                f"video {video.name!r} is not in the labels, which have "
                f"{format_names(labeled_videos)}. If it is one of them, map it with `rename` "
                f"{f'{video.name}={target}'!r}."
            )
        if video.name in seen_names:
            raise InputError(f"the detections have two videos named {video.name!r}.")
        seen_names.add(video.name)
    classes = ground_truth.classes
    if results.classes and classes and set(results.classes).isdisjoint(classes):
        raise InputError(
            f"no class in common: the detections have {format_names(results.classes)} and the "
            f"labels {format_names(classes)}. Map them with `rename` DETECTED=LABELED."
        )
