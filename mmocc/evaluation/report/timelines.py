"""Each track's visibility, misses and id switches over time, as SVG paths."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.grouping import mark_run_starts
from mmocc.evaluation.report.error_analysis import ErrorAnalysis
from mmocc.structures import UNKNOWN, BoolArray, IntArray

_MAX_TRACK_COUNT = 200
_MAX_CELL_COUNT = 300  # The horizontal resolution of a timeline.


class Timeline(NamedTuple):
    """One ground-truth track. Each dict maps a CSS class to an SVG path."""

    video_name: str
    title: str
    cell_count: int
    visibility_paths: dict[str, str]
    run_paths: list[dict[str, str]]  # one for each run


def build_timelines(ground_truth: GroundTruth, runs: Sequence[ErrorAnalysis]) -> list[Timeline]:
    """Build the timelines of the tracks with the most misses.

    Args:
        ground_truth: The labels.
        runs: The analysis of each detections file.

    Returns:
        At most 200 timelines, by descending miss count over all runs.
    """
    rows = ground_truth.track_order
    tracks = ground_truth.track_indices[rows]
    miss_counts = np.bincount(tracks, sum(~run.is_detected[rows] * 1 for run in runs))
    bounds = np.searchsorted(tracks, np.arange(len(miss_counts) + 1))
    return [
        _build_timeline(ground_truth, runs, rows[bounds[index] : bounds[index + 1]])
        for index in np.argsort(-miss_counts, kind="stable")[:_MAX_TRACK_COUNT]
    ]


def _build_timeline(
    ground_truth: GroundTruth, runs: Sequence[ErrorAnalysis], rows: IntArray
) -> Timeline:
    image_offsets = ground_truth.image_indices[rows] - ground_truth.image_indices[rows[0]]
    cell_count = min(int(image_offsets[-1]) + 1, _MAX_CELL_COUNT)
    cells = image_offsets * cell_count // (image_offsets[-1] + 1)

    def format_paths(**states: BoolArray) -> dict[str, str]:
        """Assign each cell the majority state of its boxes, and return each state's path."""
        votes = np.array(
            [np.bincount(cells[mask], minlength=cell_count) for mask in states.values()]
        )
        majority = np.where(votes.any(axis=0), votes.argmax(axis=0), UNKNOWN)
        spans = list(pairwise([*np.flatnonzero(mark_run_starts(majority)), cell_count]))
        return {
            name: "".join(
                f"M{start} .5H{stop}" for start, stop in spans if majority[start] == index
            )
            for index, name in enumerate(states)
            if index in majority
        }

    hidden = ground_truth.is_hidden[rows]
    visible = (ground_truth.is_visible | ground_truth.is_unoccluded)[rows]
    partial = (ground_truth.is_partial | ground_truth.is_occluded)[rows]
    visibility_paths = format_paths(
        hidden=hidden, partial=partial, visible=visible, unknown=~(hidden | partial | visible)
    )
    run_paths = []
    for run in runs:
        has_id = run.matched_ids[rows] != UNKNOWN
        switch_cells = np.unique(cells[has_id][mark_run_starts(run.matched_ids[rows][has_id])][1:])
        paths = format_paths(missed=~run.is_detected[rows], matched=run.is_detected[rows])
        if len(switch_cells):
            paths["switch"] = "".join(f"M{cell} 0v1" for cell in switch_cells)
        run_paths.append(paths)

    objects, first_row, last_row = ground_truth.objects, rows[0], rows[-1]
    title = (
        f"{ground_truth.classes[objects.labels[first_row]]}, track {objects.track_ids[first_row]}, "
        f"frames {objects.frames[first_row]}–{objects.frames[last_row]}"
    )
    video = ground_truth.videos[ground_truth.video_indices[first_row]]
    return Timeline(video.name, title, cell_count, visibility_paths, run_paths)
