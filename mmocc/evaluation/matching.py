"""COCO's greedy matching of detections to ground truth, vectorized over all images.

The candidate pairs, whose overlap reaches the lowest IoU threshold, are few and are computed once.
Each threshold is one bit of a pair's bitmask, so one pass of bitwise operations matches a bin at
every threshold. Shapes: G ground-truth boxes, N detections, K classes, T thresholds, P pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.grouping import compute_group_ranks, join_keys, mark_run_starts
from mmocc.evaluation.predictions import Predictions
from mmocc.structures import BoolArray, FloatArray, IntArray
from mmocc.structures.boxes import compute_area, compute_intersection

BitmaskArray = NDArray[np.uint16]  # Bit t corresponds to IoU threshold t.
_ALL_BITS = np.uint16(0xFFFF)


@dataclass(frozen=True)
class EvaluationProtocol:
    """The matching and AP rules that differ between benchmarks."""

    iou_thresholds: FloatArray  # (1 or G, T), ascending
    size_offset: int  # pixels added to every width and height
    max_detections: int | None  # per class and image
    ties_prefer_last: bool  # whether the later of two ground-truth boxes with equal IoU is matched
    integrates_all_points: bool  # whether AP is the curve's area, not its mean at 101 recalls


COCO_PROTOCOL = EvaluationProtocol(
    np.linspace(0.5, 0.95, 10)[None], 0, 100, ties_prefer_last=True, integrates_all_points=False
)


def compute_overlaps(
    ground_truth: GroundTruth,
    predictions: Predictions,
    rows: IntArray,
    *,
    class_agnostic: bool = False,
    size_offset: int = 0,
) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    """Compute the overlap of detections with the ground-truth boxes of their image and class.

    Args:
        ground_truth: The labels.
        predictions: The detections.
        rows: The indices of the detections to use.
        class_agnostic: Whether to include the ground-truth boxes of other classes.
        size_offset: Pixels added to every width and height.

    Returns:
        Chunks of (detection indices, ground-truth indices, overlaps), each of shape (P,). The
        overlap is the IoU or, for an ignored region, the intersection over the detection's area.
    """
    detection_keys, gt_keys = predictions.image_indices[rows], ground_truth.image_indices
    if not class_agnostic:
        detection_keys = detection_keys * len(ground_truth.classes) + predictions.labels[rows]
        gt_keys = gt_keys * len(ground_truth.classes) + ground_truth.objects.labels
    for positions, gt_indices in join_keys(detection_keys, gt_keys):
        detection_indices = rows[positions]
        boxes = predictions.boxes.take(detection_indices, axis=0)
        gt_boxes = ground_truth.objects.boxes.take(gt_indices, axis=0)
        if size_offset:
            boxes[:, 2:] += size_offset
            gt_boxes[:, 2:] += size_offset
        intersection = compute_intersection(boxes[:, None], gt_boxes[:, None]).ravel()
        denominator = np.where(
            ground_truth.is_scored[gt_indices],
            compute_area(boxes) + compute_area(gt_boxes) - intersection,
            compute_area(boxes),
        )
        overlaps = intersection / np.where(intersection > 0, denominator, 1)
        yield detection_indices, gt_indices, overlaps


class Matches(NamedTuple):
    """The pairs that match at one or more thresholds, sorted by rank."""

    ranks: IntArray  # (P,) each detection's index in Matcher.ranking
    gt_indices: IntArray  # (P,)
    bitmasks: BitmaskArray  # (P,)

    def get_pairs(self, threshold_index: int) -> tuple[IntArray, IntArray]:
        """Return the ranks and ground-truth indices of the pairs that match at one threshold."""
        rows = np.flatnonzero((self.bitmasks & (1 << threshold_index)).astype(bool))
        return self.ranks[rows], self.gt_indices[rows]


class Matcher:
    """Matches one set of detections to any bin of the ground truth.

    Args:
        ground_truth: The labels.
        predictions: The detections.
        protocol: The matching rules.
        subset: (N,) mask of the detections to match; by default all.

    Attributes:
        ranking: The indices of the detections used, sorted by class and then by descending score.
        class_starts: (K + 1,) the boundaries of the classes in `ranking`.
    """

    def __init__(
        self,
        ground_truth: GroundTruth,
        predictions: Predictions,
        protocol: EvaluationProtocol,
        subset: BoolArray | None = None,
    ) -> None:
        self.ground_truth, self.predictions, self.protocol = ground_truth, predictions, protocol
        is_used = np.ones(len(predictions.scores), bool) if subset is None else subset.copy()
        if (max_count := protocol.max_detections) is not None:
            image_indices = predictions.image_indices
            is_crowded = is_used & (np.bincount(image_indices) > max_count)[image_indices]
            rows = predictions.ranking[is_crowded[predictions.ranking]]
            is_used[rows[self._rank_within_image(rows) >= max_count]] = False
        self.ranking = predictions.ranking[is_used[predictions.ranking]]
        counts = np.bincount(predictions.labels[is_used], minlength=len(ground_truth.classes))
        self.class_starts = np.cumsum([0, *counts])

        chunks = self._find_candidates(np.flatnonzero(is_used))
        detection_indices, gt_indices, overlaps, bitmasks = map(
            np.concatenate, zip(*chunks, strict=True)
        )
        inverse_ranking = np.empty(len(is_used), np.int64)
        inverse_ranking[self.ranking] = np.arange(len(self.ranking))
        ranks = inverse_ranking[detection_indices]
        # A detection tries its candidates by descending overlap. Most have only one.
        is_first = mark_run_starts(detection_indices)
        rows = np.flatnonzero(~(is_first & np.roll(is_first, -1)))
        tie_breakers = -gt_indices[rows] if protocol.ties_prefer_last else gt_indices[rows]
        rows = rows[np.lexsort((tie_breakers, -overlaps[rows], detection_indices[rows]))]
        preferences = np.zeros(len(ranks), np.int64)
        preferences[rows] = compute_group_ranks(detection_indices[rows])
        # Round r matches the detection with the r-th highest score of each image and class.
        rank_order = np.argsort(ranks)
        self._candidates = candidates = Matches(
            ranks[rank_order], gt_indices[rank_order], bitmasks[rank_order]
        )
        is_first = mark_run_starts(candidates.ranks)
        dense_ranks = np.cumsum(is_first) - 1  # among the detections that have a candidate
        rounds = self._rank_within_image(detection_indices[rank_order[is_first]])[dense_ranks]
        # A step is one preference in one round, so no two of its pairs share a ground-truth box.
        steps = rounds * (preferences.max(initial=0) + 1) + preferences[rank_order]
        order = np.argsort(steps.astype(np.min_scalar_type(steps.max(initial=0))), kind="stable")
        self._rounds: dict[int, list[tuple[IntArray, IntArray, IntArray, BitmaskArray]]] = {}
        for rows in np.split(order, np.flatnonzero(mark_run_starts(steps[order])))[1:]:
            step = rows, dense_ranks[rows], candidates.gt_indices[rows], candidates.bitmasks[rows]
            self._rounds.setdefault(int(rounds[rows[0]]), []).append(step)

    def match_bin(self, in_bin: BoolArray) -> Matches:
        """Match at every threshold.

        Args:
            in_bin: (G,) mask. A detection matches a box outside it only if it matches none inside.

        Returns:
            The matched pairs, including those with a box outside the bin.
        """
        available_bits = np.full(len(in_bin), _ALL_BITS)
        # An ignored region can match any number of detections.
        exclusive_bits = self.ground_truth.is_scored * _ALL_BITS
        passes = in_bin * _ALL_BITS, ~in_bin * _ALL_BITS
        unmatched_bits = np.full(len(self._candidates.ranks), _ALL_BITS)
        matched_bits = np.zeros(len(unmatched_bits), np.uint16)
        for steps in self._rounds.values():
            for eligible_bits in passes:
                for rows, dense_ranks, gt_indices, bitmasks in steps:
                    new_bits = bitmasks & eligible_bits[gt_indices] & available_bits[gt_indices]
                    active = np.flatnonzero(new_bits.astype(bool))
                    dense_ranks, gt_indices = dense_ranks[active], gt_indices[active]
                    new_bits = new_bits[active] & unmatched_bits[dense_ranks]
                    unmatched_bits[dense_ranks] ^= new_bits
                    available_bits[gt_indices] ^= new_bits & exclusive_bits[gt_indices]
                    matched_bits[rows[active]] |= new_bits
        rows = np.flatnonzero(matched_bits.astype(bool))
        return Matches(
            self._candidates.ranks[rows], self._candidates.gt_indices[rows], matched_bits[rows]
        )

    def assign_detections(self) -> tuple[IntArray, IntArray]:
        """Match all ground truth, including ignored regions, at the lowest threshold.

        Returns:
            The (P,) detection indices and (P,) ground-truth indices of the matches.
        """
        ranks, gt_indices = self.match_bin(self.ground_truth.is_scored).get_pairs(0)
        return self.ranking[ranks], gt_indices

    def _rank_within_image(self, rows: IntArray) -> IntArray:
        """Count for each detection in `rows` the earlier ones of the same image and class."""
        image_indices, labels = self.predictions.image_indices[rows], self.predictions.labels[rows]
        return compute_group_ranks(image_indices * len(self.ground_truth.classes) + labels)

    def _find_candidates(
        self, rows: IntArray
    ) -> Iterator[tuple[IntArray, IntArray, FloatArray, BitmaskArray]]:
        """Yield the pairs of `compute_overlaps` that reach a threshold, with their bitmasks."""
        shape = len(self.ground_truth.objects), self.protocol.iou_thresholds.shape[1]
        thresholds = np.broadcast_to(self.protocol.iou_thresholds, shape)
        for detection_indices, gt_indices, overlaps in compute_overlaps(
            self.ground_truth, self.predictions, rows, size_offset=self.protocol.size_offset
        ):
            selected = np.flatnonzero(overlaps >= thresholds[gt_indices, 0])
            gt_indices, overlaps = gt_indices[selected], overlaps[selected]
            threshold_counts = (overlaps[:, None] >= thresholds[gt_indices]).sum(axis=1)
            bitmasks = ((1 << threshold_counts) - 1).astype(np.uint16)
            yield detection_indices[selected], gt_indices, overlaps, bitmasks
