"""Count the boxes, tracks and occlusions of a data set, and format the counts."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mmocc.io.annotations.ignored_regions import collapse_ignored_regions
from mmocc.structures import (
    HIDDEN_THRESHOLD,
    UNKNOWN,
    VISIBLE_THRESHOLD,
    BoolArray,
    IntArray,
    Labels,
    Objects,
)
from mmocc.utils.terminal import align_columns, escape_control_characters

DURATION_BIN_STARTS = (1, 6, 21, 101)  # The histogram of occlusion durations, in frames


@dataclass(frozen=True)
class LabelCounts:
    """The statistics of a data set. Ignored regions do not count as boxes."""

    videos: int
    frames: int
    boxes: int
    tracks: int
    ignored_regions: int
    by_class: dict[str, dict[str, int]]  # Counts of boxes, tracks, and each occlusion state
    occlusions: dict[str, IntArray]  # Durations in frames of the "hidden" and "occluded" intervals

    def format_summary(self) -> str:
        """Return the totals as one line."""
        counts = {
            "video": self.videos,
            "frame": self.frames,
            "box": self.boxes,
            "track": self.tracks,
            "ignored region": self.ignored_regions,
        }
        return ", ".join(
            format_count(count, noun) for noun, count in counts.items() if count or noun == "box"
        )

    def format_tables(self) -> str:
        """Return text tables of the counts by class and of the occlusion durations."""
        rows = {name: row for name, row in self.by_class.items() if row["boxes"]}
        tables = [_format_table("class", rows)] if rows else []
        if empty_classes := [name for name in self.by_class if name not in rows]:
            suffix = f" and {len(empty_classes) - 10:,} more" if len(empty_classes) > 10 else ""
            tables.append(
                escape_control_characters(f"No boxes of {', '.join(empty_classes[:10])}{suffix}.")
            )
        if duration_rows := {
            state: _summarize_durations(durations)
            for state, durations in self.occlusions.items()
            if len(durations)
        }:
            tables.append(_format_table("duration (frames)", duration_rows))
        return "\n\n".join(tables)


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`, as in "1,200 boxes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("x") else "s")


def count_labels(labels: Labels) -> LabelCounts:
    """Compute the statistics of a data set.

    Args:
        labels: The data set.

    Returns:
        Totals, counts by class, and the duration of each occlusion of a track.
    """
    videos, class_count = labels.videos, len(labels.classes)
    objects = Objects.concatenate([Objects.from_columns(), *(video.objects for video in videos)])
    video_indices = np.repeat(np.arange(len(videos)), [len(video.objects) for video in videos])
    # Offset the frames of each video, so that all videos are counted in one vectorized pass.
    offsets = np.cumsum([0, *(video.frame_ids.max(initial=-1) + 1 for video in videos)])
    frames = np.concatenate(
        [[], *(video.frame_ids + offset for video, offset in zip(videos, offsets, strict=False))]
    )
    objects = replace(objects, frames=objects.frames + offsets[video_indices])
    region_count = len(collapse_ignored_regions(objects[objects.ignored], class_count))

    order = np.lexsort((objects.frames, objects.track_ids, video_indices))
    order = order[~objects.ignored[order]]
    objects, video_indices = objects[order], video_indices[order]
    is_tracked = objects.track_ids != UNKNOWN
    # Whether the previous row belongs to the same track.
    is_continuation = is_tracked & (
        np.diff([objects.track_ids, video_indices], prepend=-1) == 0
    ).all(0)
    visibility = objects.visibility
    masks = {
        "boxes": np.ones(len(objects), bool),
        "tracks": is_tracked & ~is_continuation,
        "visible": visibility > VISIBLE_THRESHOLD,
        "partial": (visibility > HIDDEN_THRESHOLD) & (visibility <= VISIBLE_THRESHOLD),
        "hidden": visibility <= HIDDEN_THRESHOLD,
        "unoccluded": objects.occluded == 0,
        "occluded": objects.occluded > 0,
        "unknown": np.isnan(visibility) & (objects.occluded == UNKNOWN),
    }
    columns = {
        key: np.bincount(objects.labels[mask], minlength=class_count) for key, mask in masks.items()
    }
    is_continuation[1:] &= np.diff(np.searchsorted(frames, objects.frames)) == 1
    return LabelCounts(
        videos=len(videos),
        frames=len(frames),
        boxes=len(objects),
        tracks=int(masks["tracks"].sum()),
        ignored_regions=region_count,
        by_class={
            name: {key: int(column[label]) for key, column in columns.items()}
            for label, name in enumerate(labels.classes)
        },
        occlusions={
            state: _compute_durations(masks[state] & is_tracked, is_continuation, objects.frames)
            for state in ("hidden", "occluded")
        },
    )


def _compute_durations(mask: BoolArray, is_continuation: BoolArray, frames: IntArray) -> IntArray:
    """Return the length in frames of each run of consecutive masked rows of a track."""
    extends_run = mask & is_continuation & np.roll(mask, 1)
    return frames[mask & ~np.roll(extends_run, -1)] - frames[mask & ~extends_run] + 1


def _summarize_durations(durations: IntArray) -> dict[str, int]:
    bin_names = [f"{start}-{stop - 1}" for start, stop in pairwise(DURATION_BIN_STARTS)]
    bin_names.append(f">{DURATION_BIN_STARTS[-1] - 1}")
    counts = np.bincount(np.digitize(durations, DURATION_BIN_STARTS) - 1, minlength=len(bin_names))
    return {
        "count": len(durations),
        **dict(zip(bin_names, counts.tolist(), strict=True)),
        "median": round(np.median(durations)),
        "max": int(durations.max()),
    }


def _format_table(title: str, rows: dict[str, dict[str, int]]) -> str:
    """Return aligned text, without the columns that are all zero."""
    keys = [key for key in next(iter(rows.values())) if any(row[key] for row in rows.values())]
    cells = ([name, *(f"{row[key]:,}" for key in keys)] for name, row in rows.items())
    return align_columns([[title, *keys], *cells])
