"""Apply the metrics of `mmocc.evaluation.tracking` to a data set.

A sequence is one class of one video. Tracks never span sequences, so the sequences of a batch are
concatenated in time and scored by one call, whose counts equal the sum of theirs.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mmocc.evaluation.batch_counts import VectorizedOverlaps, count_batch
from mmocc.evaluation.ground_truth import GroundTruth, encode_frame_keys
from mmocc.evaluation.grouping import compute_group_ranks, mark_run_starts
from mmocc.evaluation.matching import compute_overlaps
from mmocc.evaluation.predictions import Predictions
from mmocc.evaluation.tracking import (
    GroundTruthTracks,
    PredictedTracks,
    TrackingMetrics,
    sum_counts,
)
from mmocc.evaluation.tracking.frame_overlaps import EPSILON
from mmocc.structures import UNKNOWN, BoolArray, FloatArray, IntArray, UnscoredBoxes

_BATCH_ROW_COUNT = 10_000  # Ground-truth rows. The cost of IDF1's assignment is superlinear.
_MAX_IGNORED_AREA_FRACTION = 0.5


def compute_tracking_metrics(
    ground_truth: GroundTruth, predictions: Predictions, is_tracked: BoolArray
) -> TrackingMetrics:
    """Score each class of each video separately, and pool the counts.

    Args:
        ground_truth: The labels.
        predictions: The N detections.
        is_tracked: (N,) mask of the detections to score, all of which have a track id.

    Returns:
        The metrics of the pooled counts.
    """
    rows = np.flatnonzero(is_tracked)
    rows = rows[~_compute_ignored_mask(ground_truth, predictions, rows)]
    labeled = _build_ground_truth_table(ground_truth)
    predicted = PredictedTracks(
        predictions.image_indices[rows],
        predictions.track_ids[rows],
        predictions.boxes[rows],
        predictions.labels[rows],
    )
    labeled = _concatenate_sequences(ground_truth, labeled, np.zeros(len(labeled)))
    predicted = _concatenate_sequences(ground_truth, predicted, predictions.scores[rows])
    batches = _iterate_batches(ground_truth, labeled, predicted)
    return sum_counts(count_batch(*batch) for batch in batches).compute_metrics()


def _compute_ignored_mask(
    ground_truth: GroundTruth, predictions: Predictions, rows: IntArray
) -> BoolArray:
    """Mask the `rows` that match no label and lie in an ignored region (TrackEval's KITTI rule)."""
    objects, image_indices = ground_truth.objects, predictions.image_indices
    is_region = objects.ignored & ~_compute_mot_mask(ground_truth)
    is_ignored = np.zeros(len(image_indices), bool)
    if not is_region.any():
        return is_ignored[rows]
    candidates = rows[np.isin(image_indices[rows], ground_truth.image_indices[is_region])]
    chunks = []
    for detection_indices, gt_indices, overlaps in compute_overlaps(
        ground_truth, predictions, candidates
    ):
        is_inside = overlaps > _MAX_IGNORED_AREA_FRACTION + EPSILON
        is_ignored[detection_indices[is_region[gt_indices] & is_inside]] = True
        is_kept = ground_truth.is_scored[gt_indices] & (overlaps > 0)
        chunks.append((gt_indices[is_kept], detection_indices[is_kept], overlaps[is_kept]))
    gt_indices, detection_indices, ious = map(np.concatenate, zip(*chunks, strict=True))
    order = np.lexsort((detection_indices, gt_indices))
    pairs = VectorizedOverlaps(
        ground_truth.image_indices,
        image_indices,
        gt_indices[order],
        detection_indices[order],
        ious[order],
    )
    is_ignored[pairs.predicted_rows[pairs.match_by_iou()]] = False
    return is_ignored[rows]


def _compute_mot_mask(ground_truth: GroundTruth) -> BoolArray:
    """Mask the boxes of the videos whose `unscored_boxes` supersede their ignored regions."""
    is_mot_video = np.array([video.unscored_boxes is not None for video in ground_truth.videos])
    return is_mot_video[ground_truth.video_indices]


def _build_ground_truth_table(ground_truth: GroundTruth) -> GroundTruthTracks:
    """Return the scored and the unscored boxes in file order, with image indices as frames."""
    objects = ground_truth.objects[ground_truth.is_scored]
    image_indices = ground_truth.image_indices[ground_truth.is_scored]
    tables = {
        index: video.unscored_boxes[np.isin(video.unscored_boxes.frames, video.frame_ids)]
        for index, video in enumerate(ground_truth.videos)
        if video.unscored_boxes is not None
    }
    if not tables:
        return GroundTruthTracks(
            image_indices,
            objects.track_ids,
            objects.boxes,
            objects.visibility,
            labels=objects.labels,
        )
    unscored = UnscoredBoxes.concatenate([*tables.values()])
    keys = encode_frame_keys(np.array([*tables]), [table.frames for table in tables.values()])
    is_scored = np.arange(len(objects) + len(unscored)) < len(objects)
    table = GroundTruthTracks(
        frames=np.concatenate([image_indices, np.searchsorted(ground_truth.image_keys, keys)]),
        track_ids=np.pad(objects.track_ids, (0, len(unscored)), constant_values=UNKNOWN),
        boxes=np.concatenate([objects.boxes, unscored.boxes]),
        visibility=np.pad(objects.visibility, (0, len(unscored)), constant_values=np.nan),
        ignored=np.pad(unscored.is_distractor, (len(objects), 0)),
        excluded=~is_scored,
        labels=np.concatenate([objects.labels, unscored.labels]),
    )
    ranks = np.concatenate([compute_group_ranks(image_indices), unscored.insertion_indices])
    return table.select_rows(np.lexsort((is_scored, ranks, table.frames)))


def _concatenate_sequences[Table: (GroundTruthTracks, PredictedTracks)](
    ground_truth: GroundTruth, table: Table, scores: FloatArray
) -> Table:
    """Give each sequence its own frame range and track ids, and sort the rows by frame.

    Of the rows that share a track and a frame, the one with the highest of `scores` keeps the
    track, and each other becomes a track of one frame.
    """
    assert table.labels is not None
    video_indices, _ = ground_truth.locate_images(table.frames)
    sequence_indices = table.labels * len(ground_truth.videos) + video_indices
    frames = table.labels * ground_truth.image_count + table.frames
    order = np.lexsort((table.track_ids, sequence_indices))  # Stable, so frames stay ascending.
    starts_track = mark_run_starts(sequence_indices[order])
    starts_track |= mark_run_starts(table.track_ids[order])
    track_ids = np.empty(len(table), np.int64)
    track_ids[order] = np.cumsum(starts_track)
    is_duplicate = ~starts_track & ~mark_run_starts(frames[order])
    if is_duplicate.any():
        duplicate_rows = np.lexsort((-scores, frames, track_ids))[is_duplicate]
        track_ids[duplicate_rows] = track_ids.max() + 1 + np.arange(len(duplicate_rows))
    track_ids[table.track_ids == UNKNOWN] = UNKNOWN
    return replace(table, frames=frames, track_ids=track_ids, labels=None).sort_by_frame()


def _iterate_batches(
    ground_truth: GroundTruth, labeled: GroundTruthTracks, predicted: PredictedTracks
) -> Iterator[tuple[GroundTruthTracks, PredictedTracks]]:
    """Split the results of `_concatenate_sequences` at the first frames of sequences."""
    image_count = ground_truth.image_count
    labels, image_indices = np.divmod(labeled.frames[::_BATCH_ROW_COUNT], image_count)
    video_indices, _ = ground_truth.locate_images(image_indices)
    video_starts = np.cumsum([0, *(len(video.frame_ids) for video in ground_truth.videos)])
    first_frames = labels * image_count + video_starts[video_indices]
    bounds = np.union1d(first_frames, [0, len(ground_truth.classes) * image_count])
    for frame_range in pairwise(bounds):
        yield (
            labeled.select_rows(np.arange(*np.searchsorted(labeled.frames, frame_range))),
            predicted.select_rows(np.arange(*np.searchsorted(predicted.frames, frame_range))),
        )
