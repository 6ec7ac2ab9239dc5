"""Tune Kalman coasting for a trained detector, on labels that are not used for reported results.

    python benchmarks/kalman_tuning.py MODEL LABELS

The detector runs once. Coordinate ascent then maximizes AP50 on hidden objects, subject to a drop
of at most 0.02 on visible ones.
"""

from __future__ import annotations

import argparse
from functools import cache
from pathlib import Path

from experiments import run_script

import mmocc
from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.scoring import Evaluation
from mmocc.io.annotations.formats import read_labels
from mmocc.io.video.labeled_frames import get_readable_frame_indices, read_frames
from mmocc.structures import DetectedVideo, Results
from mmocc.tracking.kalman import coast

# The search starts from the first value of each setting.
GRID: dict[str, tuple[float, ...]] = {
    "damping": (1.0, 0.98, 0.95, 0.9, 0.7, 0.0),
    "noise": (0.1, 0.01, 0.03, 0.3, 1.0),
    "start_score": (0.5, 0.3, 0.7, 0.9, 0.97),
    "keep_score": (0.1, 0.3, 0.5, 0.8),
    "gating_radius": (1.0, 0.0, 0.3, 3.0),
    "min_iou": (0.2, 0.1, 0.3, 0.5),
    "min_hits": (2, 1, 4, 8),
    "hold": (0.7, 0.3, 0.5, 0.9, 1.0),
    "decay": (0.98, 0.8, 0.9, 0.95, 0.995),
    "lost_track_timeout": (60, 10, 30, 120),
}
MAX_VISIBLE_AP_DROP = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", type=Path)
    args = parser.parse_args()
    model, labels = mmocc.load(args.model), read_labels(args.labels)
    ground_truth, videos = GroundTruth(labels), []
    for video in labels.videos:
        frame_indices = get_readable_frame_indices(video).tolist()
        detections = list(model.stream(read_frames(video, frame_indices), memory=False))
        videos.append((video, frame_indices, detections))

    @cache
    def compute_ap50(values: tuple | None) -> dict[str, float]:
        results = []
        for video, frame_indices, detections in videos:
            if values is not None:
                settings = dict(zip(GRID, values, strict=True))
                detections = list(
                    coast(detections, width=video.width, height=video.height, **settings)
                )
            results.append(DetectedVideo.from_frames(video.name, frame_indices, detections))
        return Evaluation(
            ground_truth, Results(tuple(model.classes), tuple(results)), "coco"
        ).metrics["AP50"]

    def compute_objective(values: tuple) -> tuple[float, float]:
        visible_drop = compute_ap50(None)["visible"] - compute_ap50(values)["visible"]
        return -max(visible_drop, MAX_VISIBLE_AP_DROP), compute_ap50(values)["hidden"]

    best_values, previous_values = tuple(values[0] for values in GRID.values()), None
    while best_values != previous_values:
        previous_values = best_values
        for index, values in enumerate(GRID.values()):
            best_values = max(
                [
                    best_values,
                    *((*best_values[:index], value, *best_values[index + 1 :]) for value in values),
                ],
                key=compute_objective,
            )
    print("without coasting", compute_ap50(None))
    print(dict(zip(GRID, best_values, strict=True)), compute_ap50(best_values))


if __name__ == "__main__":
    run_script(main)
