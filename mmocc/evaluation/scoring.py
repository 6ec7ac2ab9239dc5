"""Compute the metrics that docs/metrics.md defines."""

import numpy as np

from mmocc.evaluation.detection_rate import score_detection_rate
from mmocc.evaluation.ground_truth import GroundTruth, bin_durations
from mmocc.evaluation.identity import score_identity
from mmocc.evaluation.matching import COCO_PROTOCOL, Matcher, compute_overlaps
from mmocc.evaluation.metric_values import Metrics, compute_mean
from mmocc.evaluation.precision import BinScore, score_bin
from mmocc.evaluation.predictions import Predictions
from mmocc.evaluation.vid_protocol import (
    compute_motion_bins,
    create_vid_protocol,
    score_motion_bins,
)
from mmocc.structures import BoolArray, Labels, Results
from mmocc.utils.errors import InputError

PROTOCOLS = ("coco", "vid")
# A detection is on the background if its overlap with every ground-truth box is below this.
_BACKGROUND_OVERLAP_THRESHOLD = 0.1


def score(labels: Labels, results: Results, *, protocol: str = "coco") -> Metrics:
    """Score detections against labels.

    Args:
        labels: The ground truth.
        results: Detections whose videos and classes are matched to the labels' by name.
        protocol: The rules for AP50: "coco" or "vid".

    Returns:
        The metrics of docs/metrics.md. For example, `metrics["AP50"]["hidden"]` is a fraction, or
        None if that bin is empty.
    """
    return Evaluation(GroundTruth(labels), results, protocol).metrics


def check_protocol(protocol: str) -> None:
    """Raise InputError unless `protocol` is one of PROTOCOLS."""
    if protocol not in PROTOCOLS:
        raise InputError(f"unknown protocol {protocol!r}. Choose {' or '.join(PROTOCOLS)}.")


class Evaluation:
    """The metrics of one detections file, and the intermediate results that the report needs.

    Args:
        ground_truth: The labels.
        results: As in `score`.
        protocol: As in `score`.

    Attributes:
        metrics: The result of `score`.
        matcher: The matcher of `protocol`.
        bin_scores: Each bin's precision under `protocol`.
        is_background: (N,) mask of the displayed detections that are on no object of any class.
    """

    def __init__(self, ground_truth: GroundTruth, results: Results, protocol: str) -> None:
        check_protocol(protocol)
        self.ground_truth = ground_truth
        self.predictions = predictions = Predictions(ground_truth, results)
        occlusion_bins = ground_truth.get_occlusion_bins()
        duration_bins = bin_durations(ground_truth.hidden_durations)
        motion_bins = compute_motion_bins(ground_truth) if protocol == "vid" else {}

        self.matcher = Matcher(ground_truth, predictions, COCO_PROTOCOL)
        self.bin_scores = coco_scores = self._score_bins(
            occlusion_bins | duration_bins | motion_bins
        )
        detection_rate = score_detection_rate(self.matcher)
        # For each metric key, the bin scores and the IoU thresholds that it averages.
        ap_sources = {"AP50": (coco_scores, slice(1)), "AP": (coco_scores, slice(None))}
        if protocol == "vid":
            self.matcher = Matcher(ground_truth, predictions, create_vid_protocol(ground_truth))
            self.bin_scores = self._score_bins(occlusion_bins | duration_bins)
            self.bin_scores |= score_motion_bins(self.matcher, motion_bins)
            ap_sources = {
                "AP50": (self.bin_scores, slice(1)),
                "COCO_AP50": ap_sources["AP50"],
                "AP": ap_sources["AP"],
            }

        def summarize_bins(names: list[str], classes: slice = slice(None)) -> Metrics:
            summary = {
                key: {name: compute_mean(scores[name].ap[classes, thresholds]) for name in names}
                for key, (scores, thresholds) in ap_sources.items()
            }
            counts = {name: int(coco_scores[name].box_counts[classes].sum()) for name in names}
            return {**summary, "boxes": counts}

        self.is_background = _compute_background_mask(ground_truth, predictions)
        bin_names, overall = [*occlusion_bins, *motion_bins], self.bin_scores["all"]
        self.metrics: Metrics = {
            **summarize_bins(bin_names),
            "by_time_hidden": summarize_bins(list(duration_bins)),
            "by_class": {
                name: summarize_bins(bin_names, slice(label, label + 1))
                for label, name in enumerate(ground_truth.classes)
            },
            "false_boxes_per_frame": int(self.is_background.sum()) / ground_truth.image_count,
            "identity": score_identity(ground_truth, predictions),
            "protocol": protocol,
            "frames": ground_truth.image_count,
            "frames_lacking": predictions.missing_frame_count,
            "left_out": predictions.excluded_counts,
            "boxes_unscored": int((~ground_truth.is_scored & ~ground_truth.objects.ignored).sum()),
            "detection_rate": detection_rate,
            "precision_by_class": {
                ground_truth.classes[label]: overall.curves[label].tolist()
                for label in np.flatnonzero(overall.box_counts)
            },
        }

    def _score_bins(self, bins: dict[str, BoolArray]) -> dict[str, BinScore]:
        return {name: score_bin(self.matcher, in_bin) for name, in_bin in bins.items()}


def _compute_background_mask(ground_truth: GroundTruth, predictions: Predictions) -> BoolArray:
    is_background = predictions.is_displayed.copy()
    for detection_indices, _, overlaps in compute_overlaps(
        ground_truth, predictions, np.flatnonzero(is_background), class_agnostic=True
    ):
        is_background[detection_indices[overlaps >= _BACKGROUND_OVERLAP_THRESHOLD]] = False
    return is_background
