"""The data of the report's charts. Each function takes one ErrorAnalysis for each run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmocc.evaluation.detection_rate import FPPI_POINTS
from mmocc.evaluation.ground_truth import GroundTruth, bin_durations
from mmocc.evaluation.metric_tables import get_class_counts
from mmocc.evaluation.precision import RECALL_POINTS
from mmocc.evaluation.report.error_analysis import ErrorAnalysis
from mmocc.structures import FloatArray

MAX_CLASS_COUNT = 40
_DURATION_RANGES = {
    "1–2": (1, 2),
    "3–5": (3, 5),
    "6–10": (6, 10),
    "11–20": (11, 20),
    "21–50": (21, 50),
    "51–100": (51, 100),
    ">100": (101, np.inf),
}
_UNIT_TICKS = [(position, f"{position:g}", "") for position in (0, 0.25, 0.5, 0.75, 1)]


class Chart(NamedTuple):
    """A line chart with one line for each run. Both axes span 0 to 1."""

    title: str
    x: FloatArray
    lines: list[FloatArray]
    ticks: list[tuple[float, str, str]] = _UNIT_TICKS  # position, label, secondary label


def build_precision_charts(runs: Sequence[ErrorAnalysis]) -> list[Chart]:
    """Return a precision-recall chart for each non-empty bin."""
    return [
        Chart(name, RECALL_POINTS, [run.precision_curves[name] for run in runs])
        for name in runs[0].precision_curves
    ]


def build_class_precision_charts(runs: Sequence[ErrorAnalysis]) -> list[Chart]:
    """Return a precision-recall chart for each of the most frequent classes."""
    return [
        Chart(name, RECALL_POINTS, [run.metrics["precision_by_class"][name] for run in runs])
        for name in _get_most_frequent_classes(runs)
    ]


def build_detection_rate_charts(runs: Sequence[ErrorAnalysis]) -> list[Chart]:
    """Return charts of detection rate against FPPI: the mean, then the most frequent classes."""
    rates = [run.metrics["detection_rate"] for run in runs]
    if rates[0]["curve"] is None:
        return []
    return [Chart("all", FPPI_POINTS, [rate["curve"] for rate in rates])] + [
        Chart(name, FPPI_POINTS, [rate["curve_by_class"][name] for rate in rates])
        for name in _get_most_frequent_classes(runs)
    ]


def build_occlusion_chart(runs: Sequence[ErrorAnalysis]) -> Chart | None:
    """Return the detection rate at 1 FPPI by occlusion level, or None if every level is empty."""
    rates = [run.metrics["detection_rate"] for run in runs]
    counts = {level: count for level, count in rates[0]["boxes"].items() if count}
    lines = [np.array([rate["by_occlusion"][level] for level in counts]) for rate in rates]
    return _build_bin_chart("occlusion", counts, lines) if counts else None


def build_recall_chart(ground_truth: GroundTruth, runs: Sequence[ErrorAnalysis]) -> Chart | None:
    """Chart the recall by frames hidden or, if no box is hidden, by frames flagged occluded.

    Args:
        ground_truth: The labels.
        runs: The analysis of each detections file.

    Returns:
        The chart, or None if no track is hidden or occluded.
    """
    title, durations = "hidden", ground_truth.hidden_durations
    bins = {"visible": ground_truth.is_visible, "partial": ground_truth.is_partial}
    if not durations.any():
        title, durations = "occluded", ground_truth.compute_durations(ground_truth.is_occluded)
        bins = {"unoccluded": ground_truth.is_unoccluded}
    if not durations.any():
        return None
    bins |= bin_durations(durations, _DURATION_RANGES)
    counts = {name: int(in_bin.sum()) for name, in_bin in bins.items() if in_bin.any()}
    lines = [np.array([run.is_detected[bins[name]].mean() for name in counts]) for run in runs]
    return _build_bin_chart(title, counts, lines)


def _get_most_frequent_classes(runs: Sequence[ErrorAnalysis]) -> list[str]:
    counts = get_class_counts(runs[0].metrics)
    return sorted(counts, key=lambda name: -counts[name])[:MAX_CLASS_COUNT]


def _build_bin_chart(title: str, box_counts: dict[str, int], lines: list[FloatArray]) -> Chart:
    positions = (np.arange(len(box_counts)) + 0.5) / len(box_counts)
    ticks = [
        (position, name, f"{count:,}")
        for position, (name, count) in zip(positions, box_counts.items(), strict=True)
    ]
    return Chart(title, positions, lines, ticks)
