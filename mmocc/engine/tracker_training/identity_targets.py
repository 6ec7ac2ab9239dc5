"""Assigns a true identity to each track of a rollout, and derives the training targets.

A track's identity is the object that it has matched most in the last second or two of its
matches. A track that takes another object's detection therefore keeps its identity for a while:
continuing the switch is a negative example, and returning to the first object is a positive one.
"""

from __future__ import annotations

import numpy as np

from mmocc.structures import UNKNOWN, BoolArray, FloatArray, IntArray
from mmocc.structures.boxes import compute_iou
from mmocc.synth.tracks.training_clips import TrainingClip
from mmocc.tracking.learned.box_encoding import encode_boxes
from mmocc.tracking.learned.feature_maps import RowLayout

TARGET = RowLayout()
TARGET_BOX = TARGET.allocate_rows(4)  # Encoded.
HAS_BOX = TARGET.allocate_rows(1).start
EXISTS = TARGET.allocate_rows(1).start
IS_REPORTABLE = TARGET.allocate_rows(1).start  # A row is correct if its box is accurate.
COVERS_OTHER_OBJECT = TARGET.allocate_rows(1).start  # It accurately detects another object.
VISIBILITY = TARGET.allocate_rows(1).start

_VOTE_TIME_CONSTANT = 1.2  # Seconds of matches.
_TAKEOVER_WINDOW = 1.5  # Seconds during which an older track may reclaim its object.
# The target of a track that duplicates an older one. With 0, an object whose older track is
# uncertain would match neither, and start another track on every frame.
_DUPLICATE_TARGET = 0.45
_MAX_ABSENCE = 1.5  # Seconds for which an object that returns still exists.


class IdentityLabeler:
    """Follows one rollout. The arrays are aligned with the tracks of the latest frame."""

    def __init__(self, clip: TrainingClip) -> None:
        self._clip = clip
        object_count = clip.is_present.shape[1]
        self._serial_numbers: IntArray = np.zeros(0, np.int64)
        self._votes = np.zeros((0, object_count + 1))  # The last column is "no object".
        self._match_times = np.zeros(0)
        self._identities: IntArray = np.zeros(0, np.int64)
        self._priorities = np.zeros(0)
        # A trailing column makes UNKNOWN a valid index.
        padding = ((0, 0), (0, 1))
        self._is_present = np.pad(clip.is_present, padding)
        self._visibility = np.pad(clip.visibility, padding)
        self._boxes = np.concatenate(
            [clip.boxes, np.tile([0, 0, 1, 1], (len(clip.boxes), 1, 1))], 1
        )
        present_counts = np.pad(self._is_present.cumsum(0), ((1, 0), (0, 0)))
        horizons = clip.timestamps.searchsorted(clip.timestamps + _MAX_ABSENCE)
        self._exists = present_counts[horizons] > present_counts[:-1]

    def label_pairs(
        self, serial_numbers: IntArray, detection_indices: IntArray, detection_identities: IntArray
    ) -> tuple[FloatArray, BoolArray]:
        """Label candidate pairs, before `label_tracks` is called for their frame.

        Args:
            serial_numbers: The track of each of P pairs, (P,).
            detection_indices: The detection of each pair, (P,).
            detection_identities: The true identity of each of the frame's detections.

        Returns:
            The target probability of each pair, and whether it is known. It is unknown for a false
            track and a false detection.
        """
        rows = self._serial_numbers.searchsorted(serial_numbers)
        identities, detected = self._identities[rows], detection_identities[detection_indices]
        is_known = (identities >= 0) | (detected >= 0)
        is_same = is_known & (identities == detected)
        # Of the tracks with one identity, the one with the highest priority continues.
        priorities = (self._priorities[rows] + self._match_times[rows] * 1e-5) * is_same
        best = np.zeros(len(detection_identities))
        np.maximum.at(best, detection_indices, priorities)
        is_preferred = priorities == best[detection_indices]
        return is_same * np.where(is_preferred, 1, _DUPLICATE_TARGET), is_known

    def label_tracks(
        self,
        frame: int,
        time_step: float,
        serial_numbers: IntArray,
        detection_indices: IntArray,
        detection_identities: IntArray,
        detection_boxes: FloatArray,
    ) -> FloatArray:
        """Record one frame's matches, and return the (TARGET.row_count, N) targets of N tracks.

        Args:
            frame: The index of the frame in the clip.
            time_step: Seconds since the previous frame.
            serial_numbers: The tracks after this frame, (N,).
            detection_indices: The detection of each track or UNKNOWN, (N,).
            detection_identities: The true identity of each of M detections, (M,).
            detection_boxes: Their boxes, (M, 4).
        """
        count = len(serial_numbers)
        previous = self._serial_numbers.searchsorted(serial_numbers)
        previous = previous[previous < len(self._serial_numbers)]
        votes = np.zeros((count, self._votes.shape[1]))
        match_times, priorities = np.zeros(count), np.zeros(count)
        votes[: len(previous)] = self._votes[previous]
        match_times[: len(previous)] = self._match_times[previous]

        rows = (detection_indices >= 0).nonzero()[0]
        detected = detection_identities[detection_indices[rows]]
        # A false detection counts less, so that an inaccurate box does not erase an identity.
        weights = np.where(detected >= 0, time_step, 0.3 * time_step)
        votes[rows] *= np.exp(-weights / _VOTE_TIME_CONSTANT)[:, None]
        votes[rows, detected] += weights
        identities = votes.argmax(1)
        identities[identities == votes.shape[1] - 1] = UNKNOWN
        priorities[: len(previous)] = self._priorities[previous]
        priorities[: len(previous)] *= self._identities[previous] == identities[: len(previous)]
        is_own = detected == identities[rows]
        own_rows = rows[is_own]
        priorities[own_rows] = np.minimum(priorities[own_rows] + time_step, _TAKEOVER_WINDOW)
        match_times[own_rows] = self._clip.timestamps[frame]
        self._serial_numbers, self._votes, self._identities = serial_numbers, votes, identities
        self._priorities, self._match_times = priorities, match_times

        has_newer_twin = (identities[:, None] == identities) & (match_times[:, None] < match_times)
        is_superseded = (has_newer_twin & (priorities[:, None] <= priorities)).any(1)
        is_detected_elsewhere = np.zeros(votes.shape[1], bool)
        is_detected_elsewhere[identities[own_rows]] = True
        is_reportable = ~is_superseded & ~is_detected_elsewhere[identities]
        is_reportable[own_rows] = True

        targets = np.zeros((TARGET.row_count, count), np.float32)
        targets[TARGET_BOX] = encode_boxes(self._boxes[frame, identities].T)
        targets[HAS_BOX] = self._is_present[frame, identities]
        targets[EXISTS] = self._exists[frame, identities] & ~is_superseded
        targets[IS_REPORTABLE] = is_reportable * targets[HAS_BOX]
        targets[VISIBILITY] = self._visibility[frame, identities]
        is_other = ~is_own & (detected >= 0)
        if is_other.any():
            boxes = detection_boxes[detection_indices[rows[is_other]], None]
            overlaps = compute_iou(boxes, self._boxes[frame, detected[is_other], None])[:, 0, 0]
            targets[COVERS_OTHER_OBJECT, rows[is_other]] = overlaps >= 0.5
        return targets
