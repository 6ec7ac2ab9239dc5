"""Compare the tracker's scores, visibility and position errors with the tuning labels.

python benchmarks/tracker_calibration.py DATA_ROOT
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from tracker_data import BENCHMARKS, TrackingSequence, load_benchmark

from mmocc.structures import HIDDEN_THRESHOLD, Detections, FloatArray
from mmocc.structures.boxes import compute_iou
from mmocc.tracking.learned import Tracker

SCORE_EDGES = (0.2, 0.4, 0.6, 0.8, 0.95, 1.001)


def match_rows(sequence: TrackingSequence, weights: Path | None) -> tuple[Detections, FloatArray]:
    """Track from boxes alone, and match the rows to the labels at IoU 0.5.

    Returns:
        The rows of all frames, and (N, 5) the box and visibility of their labels, or NaN.
    """
    tracker = Tracker(
        sequence.frame_rate, sequence.image_size, weights=weights, score_threshold=0.2
    )
    truth = sequence.ground_truth
    is_labeled = truth.get_scored_mask() | truth.ignored
    labels = np.column_stack([truth.boxes, truth.visibility])
    outputs, matches = [], []
    for frame, detections in enumerate(sequence.detections):
        tracks, frame_labels = (
            tracker.update(detections),
            labels[is_labeled & (truth.frames == frame)],
        )
        overlaps = compute_iou(tracks.boxes, frame_labels[:, :4])
        gains = (overlaps >= 0.5) * (overlaps + tracks.scores[:, None])
        rows, columns = linear_sum_assignment(gains, maximize=True)
        is_match = gains[rows, columns] > 0
        matched = np.full((len(tracks), 5), np.nan)
        matched[rows[is_match]] = frame_labels[columns[is_match]]
        outputs.append(tracks)
        matches.append(matched)
    return Detections.concatenate(outputs), np.concatenate(matches)


def print_calibration(tracks: Detections, labels: FloatArray) -> None:
    """Print the statistics of matched rows, as returned by `match_rows`."""
    is_correct = np.isfinite(labels[:, 0])
    bins = np.digitize(tracks.scores, SCORE_EDGES)
    errors = np.abs((tracks.boxes - labels[:, :4]).reshape(-1, 2, 2).mean(1))
    for name, mask in ("detected", tracks.is_detected), ("undetected", ~tracks.is_detected):
        selections = [mask & (bins == index) for index in np.unique(bins[mask])]
        cells = [f"{tracks.scores[s].mean():.2f}: {is_correct[s].mean():.2f}" for s in selections]
        coverage = (errors < tracks.position_errors)[mask & is_correct].mean()
        print(f"  {name}: score: precision {', '.join(cells)}; within the error {coverage:.2f}")
    has_visibility = np.isfinite(labels[:, 4]) & (tracks.scores >= Tracker().score_threshold)
    if has_visibility.any():
        predicted, actual = tracks.visibility[has_visibility], labels[has_visibility, 4]
        reported_hidden = actual[predicted <= HIDDEN_THRESHOLD]
        print(
            f"  hidden: precision {(reported_hidden <= HIDDEN_THRESHOLD).mean():.2f}, "
            f"recall {(predicted[actual <= HIDDEN_THRESHOLD] <= HIDDEN_THRESHOLD).mean():.2f}, "
            f"in plain view {(reported_hidden > 0.8).mean():.2f}; "
            f"mean absolute error of the visibility {np.abs(predicted - actual).mean():.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    for name in (name for name, benchmark in BENCHMARKS.items() if benchmark.is_tuning):
        sequences = load_benchmark(arguments.data_root, name)
        tables, labels = zip(
            *(match_rows(each, arguments.weights) for each in sequences), strict=True
        )
        print(name)
        print_calibration(Detections.concatenate(tables), np.concatenate(labels))


if __name__ == "__main__":
    main()
