"""A data set's ground truth as one table, and its evaluation bins.

An image is a labeled frame. Images are indexed across the data set, by video and then by frame.
Shapes: G ground-truth boxes, I images, V videos, K classes, R boxes that belong to a track.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from mmocc.evaluation.grouping import get_run_start_indices, mark_run_starts
from mmocc.structures import (
    HIDDEN_THRESHOLD,
    UNKNOWN,
    VISIBLE_THRESHOLD,
    BoolArray,
    IntArray,
    Labels,
    Objects,
)

# Inclusive ranges of consecutive hidden frames.
HIDDEN_DURATION_RANGES = {"1-5": (1, 5), "6-20": (6, 20), "21-50": (21, 50), ">50": (51, np.inf)}
_OCCLUSION_EDGES = (0, 20, 40, 60, 80, 100)  # percent
# An occlusion continues across unlabeled frames if the step between the two labeled frames is at
# most this many frames, or at most twice the video's median step.
_MAX_FRAME_STEP = 10


def encode_frame_keys(video_indices: IntArray, frames: Sequence[IntArray]) -> IntArray:
    """Pack (video, frame) pairs into integers that sort by video and then by frame.

    Args:
        video_indices: (V,) the index of each video.
        frames: One array of frame indices for each of those videos.

    Returns:
        One key for each element of the concatenated `frames`.
    """
    keys = np.repeat(video_indices << 32, list(map(len, frames)))
    keys += np.concatenate([np.empty(0, np.int64), *frames])
    return keys


def bin_durations(
    durations: IntArray, ranges: Mapping[str, tuple[float, float]] = HIDDEN_DURATION_RANGES
) -> dict[str, BoolArray]:
    """Assign durations to bins.

    Args:
        durations: Shape (G,), in frames.
        ranges: The inclusive range of each bin, by name.

    Returns:
        A (G,) mask for each bin.
    """
    return {name: (durations >= low) & (durations <= high) for name, (low, high) in ranges.items()}


class GroundTruth:
    """The boxes of all videos, sorted by image.

    Args:
        labels: The data set.

    Attributes:
        image_keys: (I,) the ascending keys of `encode_frame_keys`.
        image_indices, video_indices: (G,) each box's image and video.
        is_class_complete: (V, K) whether a video labels every object of a class. A class is scored
            only in those videos.
        class_image_counts: (K,) the number of images on which each class is scored.
        is_scored: (G,) False for ignored regions and for boxes of an incomplete class.
        track_order: (R,) the scored boxes that have a track id, sorted by track and then by frame.
        track_indices: (G,) each box's track, indexed across the data set, or UNKNOWN.
        starts_tracklet: (R,) in `track_order`, whether the track is absent from the previous image.
        is_hidden, is_partial, is_visible: (G,) the scored boxes by visibility.
        is_occluded, is_unoccluded: (G,) the scored boxes of unknown visibility, by `occluded` flag.
        hidden_durations: (G,) the result of `compute_durations(is_hidden)`.
    """

    def __init__(self, labels: Labels) -> None:
        self.classes = labels.classes
        self.videos = videos = labels.videos
        self.objects = objects = Objects.concatenate(
            [Objects.from_columns(), *(video.objects for video in videos)]
        )
        indices = np.arange(len(videos))
        self.image_keys = encode_frame_keys(indices, [video.frame_ids for video in videos])
        self.image_count = len(self.image_keys)
        box_keys = encode_frame_keys(indices, [video.objects.frames for video in videos])
        self.image_indices = np.searchsorted(self.image_keys, box_keys)
        self.video_indices, _ = self.locate_images(self.image_indices)

        self.is_class_complete = np.ones((len(videos), len(self.classes)), bool)
        self.class_image_counts = np.full(len(self.classes), self.image_count)
        for is_complete, video in zip(self.is_class_complete, videos, strict=True):
            if video.complete_classes is not None:
                is_complete[:] = [name in video.complete_classes for name in self.classes]
                self.class_image_counts[~is_complete] -= len(video.frame_ids)
        self.is_scored = is_scored = (
            ~objects.ignored & self.is_class_complete[self.video_indices, objects.labels]
        )

        track_ids = objects.track_ids
        rows = np.flatnonzero(is_scored & (track_ids != UNKNOWN))
        self.track_order = rows = rows[np.lexsort((track_ids[rows], self.video_indices[rows]))]
        starts_track = mark_run_starts(track_ids[rows]) | mark_run_starts(self.video_indices[rows])
        self.track_indices = np.full(len(objects), UNKNOWN)
        self.track_indices[rows] = np.cumsum(starts_track) - 1
        self.starts_tracklet = starts_track | (np.diff(self.image_indices[rows], prepend=0) > 1)

        visibility = objects.visibility
        self.is_hidden = is_scored & (visibility <= HIDDEN_THRESHOLD)
        self.is_visible = is_scored & (visibility > VISIBLE_THRESHOLD)
        self.is_partial = is_scored & ~self.is_hidden & (visibility <= VISIBLE_THRESHOLD)
        has_only_flag = is_scored & np.isnan(visibility)
        self.is_occluded = has_only_flag & (objects.occluded > 0)
        self.is_unoccluded = has_only_flag & (objects.occluded == 0)
        self.hidden_durations = self.compute_durations(self.is_hidden)

    def locate_images(self, image_indices: IntArray) -> tuple[IntArray, IntArray]:
        """Return the video index and the frame index of each of `image_indices`."""
        keys = self.image_keys[image_indices]
        return keys >> 32, keys & 0xFFFFFFFF

    def get_occlusion_bins(self) -> dict[str, BoolArray]:
        """Return a (G,) mask for each visibility bin, and for the flag bins if any box has one."""
        bins = {
            "all": self.is_scored,
            "visible": self.is_visible,
            "partial": self.is_partial,
            "hidden": self.is_hidden,
            "hidden>20": self.hidden_durations > 20,
        }
        if (self.is_occluded | self.is_unoccluded).any():
            bins |= {"unoccluded": self.is_unoccluded, "occluded": self.is_occluded}
        return bins

    def get_occlusion_levels(self) -> dict[str, BoolArray]:
        """Return a (G,) mask for each range [low, high) of occlusion. The last includes 100%."""
        # Rounded, because 1 - 0.8 is below 0.2 in floating point.
        percent = np.round(100 - 100 * self.objects.visibility, 4)
        return {
            f"{low}-{high}%": self.is_scored & (percent >= low) & ((percent < high) | (high == 100))
            for low, high in pairwise(_OCCLUSION_EDGES)
        }

    def compute_durations(self, condition: BoolArray) -> IntArray:
        """Count for how many consecutive video frames each box's track has met a condition.

        Args:
            condition: (G,) mask, such as `is_hidden`.

        Returns:
            (G,) frame counts that include the box's frame. 0 for a box that does not meet the
            condition or has no track.
        """
        rows = self.track_order
        frames, video_indices = self.objects.frames[rows], self.video_indices[rows]
        starts_run = self.starts_tracklet | ~np.roll(condition[rows], 1)
        steps = np.diff(frames, prepend=0)
        max_steps = np.full(len(self.videos), float(_MAX_FRAME_STEP))
        for index in np.unique(video_indices[~starts_run & (steps > _MAX_FRAME_STEP)]):
            median_step = np.median(np.diff(self.videos[index].frame_ids))
            max_steps[index] = max(_MAX_FRAME_STEP, 2 * median_step)
        starts_run |= steps > max_steps[video_indices]
        durations = np.zeros(len(self.objects), np.int64)
        durations[rows] = (frames - frames[get_run_start_indices(starts_run)] + 1) * condition[rows]
        return durations
