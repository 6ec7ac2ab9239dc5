"""Seq-NMS (Han et al., 2016): non-maximum suppression along paths through a whole video.

The algorithm repeatedly selects and removes the highest-scoring path. Only the cumulative scores
of paths through removed boxes change, so only those are recomputed.

Shapes: N boxes of one class in a frame, M in the previous frame.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mmocc.structures import BoolArray, Detections, FloatArray, IntArray
from mmocc.structures.boxes import compute_iou

_NO_PARENT = -1
_REMOVED = -1.0


def seq_nms(
    stream: Iterable[Detections],
    *,
    link_iou: float = 0.5,
    nms_iou: float = 0.3,
    min_path_score: float = 0.01,
) -> Iterator[Detections]:
    """Suppress and rescore the boxes of one video, for each class separately.

    The boxes of the path with the highest score sum receive its mean score, and suppress the
    overlapping boxes of their frames. The whole stream is read before the first result.

    Args:
        stream: The detections of each frame, before NMS.
        link_iou: The minimum IoU that links two boxes of adjacent frames.
        nms_iou: The minimum IoU at which a selected box suppresses another.
        min_path_score: Once no path has this score sum, per-frame NMS handles the remainder.

    Returns:
        The retained detections of each frame, in descending order of score.
    """
    frames = list(stream)
    scores = [np.full(len(detections), _REMOVED) for detections in frames]
    for segment in _find_class_segments(frames):
        graph: list[_FrameNodes] = []
        for frame_index, rows in segment:
            previous = graph[-1] if graph else None
            graph.append(_FrameNodes(frames[frame_index][rows], previous, link_iou, nms_iou))
        _select_paths(graph, min_path_score)
        for (frame_index, rows), nodes in zip(segment, graph, strict=True):
            nodes.apply_nms()
            scores[frame_index][rows] = nodes.final_scores
    for detections, rescored in zip(frames, scores, strict=True):
        order = np.argsort(-rescored, kind="stable")[: np.count_nonzero(rescored != _REMOVED)]
        yield replace(detections, scores=rescored.astype(detections.scores.dtype))[order]


def _find_class_segments(frames: list[Detections]) -> Iterator[list[tuple[int, IntArray]]]:
    """Yield each maximal range of frames that contain a class, as (frame index, class's rows)."""
    segments: dict[int, list[tuple[int, IntArray]]] = {}
    for frame_index, detections in enumerate(frames):
        labels = np.unique(detections.labels).tolist()
        yield from [segments.pop(label) for label in segments.keys() - labels]
        for label in labels:
            segments.setdefault(label, []).append(
                (frame_index, np.flatnonzero(detections.labels == label))
            )
    yield from segments.values()


class _FrameNodes:
    """One class's boxes in one frame, and the highest-scoring path that ends at each."""

    def __init__(
        self, detections: Detections, previous: _FrameNodes | None, link_iou: float, nms_iou: float
    ) -> None:
        self.boxes, self.scores = detections.boxes, detections.scores.astype(np.float64)
        self.final_scores = np.full(len(detections), _REMOVED)  # (N,)
        self.path_scores = self.scores.copy()  # (N,) _REMOVED once selected or suppressed
        self.parents = np.full(len(detections), _NO_PARENT)  # (N,) rows of the previous frame
        # Bit-packed, since hundreds of proposals may overlap one object.
        overlaps = compute_iou(self.boxes, self.boxes) >= nms_iou
        np.fill_diagonal(overlaps, True)
        self._overlaps = np.packbits(overlaps, axis=1)  # (N, N)
        if previous is not None:
            links = compute_iou(self.boxes, previous.boxes) >= link_iou
            self._links = np.packbits(links, axis=1)  # (N, M)
            self.update_links(np.arange(len(detections)), previous)

    def update_links(self, rows: IntArray, previous: _FrameNodes) -> None:
        """Recompute the parent and the path score of `rows`."""
        candidate_scores = (
            np.unpackbits(self._links[rows], axis=1, count=len(previous.path_scores))
            * previous.path_scores
        )
        best_scores = np.maximum(candidate_scores.max(axis=1), 0)
        self.parents[rows] = np.where(best_scores > 0, candidate_scores.argmax(axis=1), _NO_PARENT)
        self.path_scores[rows] = self.scores[rows] + best_scores

    def select_box(self, row: int, score: float) -> BoolArray:
        """Keep a box and suppress its overlaps. Return their (N + 1,) mask, False at _NO_PARENT."""
        self.final_scores[row] = score
        is_removed = np.unpackbits(self._overlaps[row], count=len(self.path_scores) + 1).view(
            np.bool_
        )
        self.path_scores[is_removed[:-1]] = _REMOVED
        self.parents[is_removed[:-1]] = _NO_PARENT
        return is_removed

    def apply_nms(self) -> None:
        """Apply greedy NMS to the boxes that no path selected or suppressed."""
        remaining = np.flatnonzero(self.path_scores != _REMOVED)
        for row in remaining[np.argsort(-self.scores[remaining], kind="stable")].tolist():
            if self.path_scores[row] != _REMOVED:
                self.select_box(row, self.scores[row])


def _select_paths(graph: list[_FrameNodes], min_path_score: float) -> None:
    # Path scores only decrease, so a heap entry is an upper bound, revalidated at the top.
    queue = [
        (-float(nodes.path_scores.max()), frame_index) for frame_index, nodes in enumerate(graph)
    ]
    heapq.heapify(queue)
    while -queue[0][0] >= max(min_path_score, 0):
        negative_bound, end = queue[0]
        path_scores: FloatArray = graph[end].path_scores
        row = int(path_scores.argmax())
        if path_scores[row] < -negative_bound:
            heapq.heapreplace(queue, (-float(path_scores[row]), end))
            continue
        path = [row]
        while (parent := graph[end + 1 - len(path)].parents[path[-1]]) != _NO_PARENT:
            path.append(parent)
        _remove_path(graph, end + 1 - len(path), path[::-1], -negative_bound / len(path))


def _remove_path(graph: list[_FrameNodes], start: int, path: list[int], score: float) -> None:
    """Select the boxes of `path`, and update the scores of the paths through removed boxes."""
    is_changed = graph[start].select_box(path[0], score)
    for frame_index in range(start + 1, len(graph)):
        nodes = graph[frame_index]
        is_on_path = frame_index - start < len(path)
        is_removed = nodes.select_box(path[frame_index - start], score) if is_on_path else None
        stale_rows = is_changed[nodes.parents].nonzero()[0]
        is_changed = (
            np.zeros(len(nodes.path_scores) + 1, np.bool_) if is_removed is None else is_removed
        )
        if len(stale_rows):
            nodes.update_links(stale_rows, graph[frame_index - 1])
            is_changed[stale_rows] = True
        elif not is_on_path:
            return
