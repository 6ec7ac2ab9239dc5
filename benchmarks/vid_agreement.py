"""Check the VID protocol against MMDetection's `eval_map` on ImageNet VID's own labels.

    python benchmarks/vid_agreement.py ILSVRC2015_vid_validation_ground_truth_whole.mat

The detections are seeded, perturbed copies of the labels. Fails on a difference over 1e-4.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np
from vid_data import read_vid_labels, simulate_detections

from mmocc.evaluation import score


def main() -> None:
    from mmdet.evaluation import eval_map

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels", type=Path)
    parser.add_argument("--frames", type=int, help="use only the first FRAMES frames")
    parser.add_argument("--detections", type=int, default=6, help="per frame")
    args = parser.parse_args()
    labels = read_vid_labels(args.labels, args.frames)
    results = simulate_detections(labels, args.detections)
    metrics = score(labels, results, protocol="vid")

    # One class at a time, and only on the frames that contain it. This avoids
    # millions of empty arrays in eval_map and does not change AP.
    reference_aps = {}
    for label, name in enumerate(labels.classes):
        predictions, annotations = [], []
        for video, detected_video in zip(labels.videos, results.videos, strict=True):
            objects, in_class = (
                video.objects[video.objects.labels == label],
                detected_video.detections.labels == label,
            )
            rows = np.column_stack(
                [detected_video.detections.boxes, detected_video.detections.scores]
            )[in_class]
            frames = detected_video.frames[in_class]
            for frame in np.union1d(objects.frames, frames):
                boxes = objects.boxes[objects.frames == frame] + 1  # eval_map subtracts 1.
                annotations.append({"bboxes": boxes, "labels": np.zeros(len(boxes), int)})
                predictions.append([rows[frames == frame]])
        if metrics["by_class"][name]["boxes"]["all"]:
            reference_aps[name], _ = eval_map(
                predictions,
                annotations,
                dataset="vid",
                use_legacy_coordinate=True,
                logger="silent",
                nproc=1,
            )

    max_difference = max(
        abs(metrics["by_class"][name]["AP50"]["all"] - ap) for name, ap in reference_aps.items()
    )
    box_count, reference_map = metrics["boxes"]["all"], np.mean(list(reference_aps.values()))
    print(f"{metrics['frames']:,} frames, {box_count:,} labels, {len(reference_aps)} classes")
    print(f"mmocc {metrics['AP50']['all']:.7f}, eval_map {reference_map:.7f}")
    print(f"largest difference in a class: {max_difference:.1e}")
    sys.exit(int(max_difference > 1e-4))


if __name__ == "__main__":
    main()
