"""Disable one part of the pretrained tracker at a time, and score it on the tuning splits.

    python benchmarks/tracker_ablation.py DATA_ROOT

The weights are not retrained. The image cues are sometimes absent in training, so their rows
measure their worth. The other rows measure how much the shipped weights rely on a part.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tracker_data import TrackingSequence, concatenate_frames, load_benchmark, score_predictions

from mmocc.evaluation.tracking import PredictedTracks
from mmocc.structures import Detections, FloatArray, Image
from mmocc.tracking.learned import Tracker, load_weights, observations, pair_features, track_filter
from mmocc.tracking.learned.association import MATCHING_FEATURE_COUNT
from mmocc.tracking.learned.tracker_networks import Weights

TUNING_BENCHMARKS = ("mot17-frcnn-tune", "dancetrack-train", "kitti-tune")
CUES = ("camera motion", "appearance", "optical flow")

Outputs = dict[str, list[PredictedTracks]]  # For each variant, one table for each sequence.


@dataclass
class SharedAnalyzer:
    """Passes on the cues of an analyzer that the caller advances, except `disabled_cue`."""

    source: object
    disabled_cue: str | None
    camera_transform: FloatArray | None = None
    is_scene_cut: bool = False

    def advance(self, frame: Image, foreground_boxes: FloatArray) -> SharedAnalyzer:
        if self.disabled_cue == "camera motion":
            self.camera_transform = None
        return self

    def describe_boxes(self, boxes: FloatArray) -> FloatArray | None:
        return None if self.disabled_cue == "appearance" else self.source.describe_boxes(boxes)

    def measure_motion(self, boxes: FloatArray) -> tuple[FloatArray, FloatArray] | None:
        return self.source.measure_motion(boxes)


def create_linear_network(name: str, coefficients: FloatArray, bias: float) -> Weights:
    """Return a network without hidden layers."""
    return {f"{name}.0.weight": coefficients[None], f"{name}.0.bias": np.array([bias])}


def replace_network(weights: Weights, name: str, network: Weights) -> Weights:
    """Return `weights` with `network` as the network `name`."""
    kept = {key: array for key, array in weights.items() if not key.startswith(f"{name}.")}
    return {**kept, **network}


def remove_inputs(weights: Weights, name: str, rows: slice) -> Weights:
    """Return `weights` in which network `name` ignores the input `rows`."""
    weight = weights[f"{name}.0.weight"].copy()
    weight[:, rows] = 0
    return {**weights, f"{name}.0.weight": weight}


def build_weight_variants(weights: Weights) -> dict[str, Weights]:
    """Return the weights of each boxes-only variant by name."""
    selectors = np.eye(MATCHING_FEATURE_COUNT)
    # The last 8 matching features start with the screening logit, times 0.3.
    screening_only = create_linear_network("matching", selectors[-8] / 0.3, 0)
    by_iou = weights
    for name, size in ("screening", pair_features.PAIR.row_count), ("matching", len(selectors)):
        network = create_linear_network(name, selectors[pair_features.IOU, :size] * 4, -4)
        by_iou = replace_network(by_iou, name, network)
    memory_start = track_filter.FILTER_FEATURE_COUNT
    offset = observations.TRACK_FEATURE_COUNT - observations.OBSERVATION.row_count
    context = slice(observations.CONTEXT.start + offset, observations.CONTEXT.stop + offset)
    last_bias = max(key for key in weights if key.startswith("track.") and key.endswith("bias"))
    bias = weights[last_bias].copy()
    bias[track_filter.CORRECTION_GAINS][np.r_[0:4, 8:12, 16:20, 24:28]] = -50
    return {
        "Boxes only": weights,
        "Matching by IoU": by_iou,
        "No matching network": replace_network(weights, "matching", screening_only),
        "No recurrent memory": remove_inputs(
            weights, "track", slice(memory_start, memory_start + track_filter.MEMORY_SIZE)
        ),
        "No occlusion context": remove_inputs(weights, "track", context),
        "No common motion": {**weights, last_bias: bias},
    }


def convert_outputs(outputs: Iterable[Detections]) -> PredictedTracks:
    """Join the outputs of all frames."""
    return concatenate_frames([(tracks.track_ids, tracks.boxes) for tracks in outputs])


def track_boxes(sequences: list[TrackingSequence], weights: Weights) -> Outputs:
    """Run the boxes-only variants."""
    results: Outputs = {}
    for name, variant in build_weight_variants(weights).items():
        for sequence in sequences:
            tracker = Tracker(sequence.frame_rate, sequence.image_size, weights=variant)
            outputs = [tracker.update(detections) for detections in sequence.detections]
            results.setdefault(name, []).append(convert_outputs(outputs))
            if variant is weights:
                detected = (tracks[tracks.is_detected] for tracks in outputs)
                results.setdefault("No undetected rows", []).append(convert_outputs(detected))
    return results


def track_frames(sequences: list[TrackingSequence], weights: Weights) -> Outputs:
    """Run the variants with frames, decoding each video once."""
    from mmocc.tracking.cues import FrameAnalyzer

    results: Outputs = {}
    for sequence in sequences:
        source = FrameAnalyzer()
        analyzers = {"With frames": SharedAnalyzer(source, None)}
        analyzers |= {f"With frames, no {cue}": SharedAnalyzer(source, cue) for cue in CUES}
        analyzers["With frames, no optical flow"].measure_motion = None
        trackers = {
            name: Tracker(sequence.frame_rate, weights=weights, analyzer=analyzer)
            for name, analyzer in analyzers.items()
        }
        outputs: dict[str, list[Detections]] = {name: [] for name in trackers}
        for detections, frame in zip(sequence.detections, sequence.read_frames(), strict=False):
            motion = source.advance(frame, detections.boxes)
            for name, analyzer in analyzers.items():
                analyzer.camera_transform = motion.camera_transform
                analyzer.is_scene_cut = motion.is_scene_cut
                outputs[name].append(trackers[name].update(detections, frame))
        for name, frames in outputs.items():
            results.setdefault(name, []).append(convert_outputs(frames))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--benchmarks", nargs="+", default=TUNING_BENCHMARKS)
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    weights = load_weights(arguments.weights)
    for benchmark in arguments.benchmarks:
        sequences = load_benchmark(arguments.data_root, benchmark)
        results = track_boxes(sequences, weights)
        if all(sequence.video_path for sequence in sequences):
            results |= track_frames(sequences, weights)
        print(f"\n| {benchmark} | HOTA | IDF1 | Hidden recall | Id retention |")
        print("|---|--:|--:|--:|--:|")
        for name, predictions in results.items():
            metrics = score_predictions(sequences, predictions)
            values = metrics.hota, metrics.idf1, metrics.hidden_recall, metrics.id_retention
            cells = ["" if value is None else f"{100 * value:.1f}" for value in values]
            print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
