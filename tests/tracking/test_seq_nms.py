import numpy as np
import pytest

from mmocc.structures import Detections
from mmocc.tracking.seq_nms import seq_nms


def compute_pair_iou(box1, box2):
    width = max(0, min(box1[2], box2[2]) - max(box1[0], box2[0]))
    height = max(0, min(box1[3], box2[3]) - max(box1[1], box2[1]))
    intersection = width * height
    return intersection / (
        (box1[2] - box1[0]) * (box1[3] - box1[1])
        + (box2[2] - box2[0]) * (box2[3] - box2[1])
        - intersection
    )


def compute_reference_seq_nms(frames, min_path_score):
    """Search the entire video again for every path."""
    final_scores = [{} for _ in frames]
    boxes = [detections.boxes.tolist() for detections in frames]

    def select_box(remaining, frame_index, row, score):
        final_scores[frame_index][row] = score
        remaining[frame_index] = [
            i
            for i in remaining[frame_index]
            if compute_pair_iou(boxes[frame_index][i], boxes[frame_index][row]) < 0.3
        ]

    for label in {label for detections in frames for label in detections.labels}:
        remaining = [
            [i for i in range(len(detections)) if detections.labels[i] == label]
            for detections in frames
        ]
        while True:
            best_paths, has_link = {}, False
            for frame_index, detections in enumerate(frames):
                for row in remaining[frame_index]:
                    candidates = [
                        best_paths[frame_index - 1, previous_row]
                        for previous_row in (remaining[frame_index - 1] if frame_index else [])
                        if compute_pair_iou(
                            boxes[frame_index][row], boxes[frame_index - 1][previous_row]
                        )
                        >= 0.5
                    ]
                    has_link |= bool(candidates)
                    total, path = max(candidates, default=(0.0, []))
                    best_paths[frame_index, row] = (
                        total + detections.scores[row],
                        [*path, (frame_index, row)],
                    )
            if not has_link or max(best_paths.values())[0] < min_path_score:
                break
            total, path = max(best_paths.values())
            for frame_index, row in path:
                select_box(remaining, frame_index, row, total / len(path))
        for frame_index, detections in enumerate(frames):
            while remaining[frame_index]:
                row = max(remaining[frame_index], key=detections.scores.__getitem__)
                select_box(remaining, frame_index, row, detections.scores[row])
    return final_scores


def create_crowded_video(rng):
    frames = []
    for _ in range(14):
        count = rng.choice([0, 1, 8, 16, 24], p=[0.05, 0.05, 0.3, 0.3, 0.3])
        corners = rng.uniform(0, (40, 8), (count, 2))
        boxes = np.hstack([corners, corners + rng.uniform(12, 18, (count, 2))])
        frames.append(Detections(boxes, rng.random(count) ** 4, rng.integers(0, 2, count)))
    return frames


@pytest.mark.parametrize("seed", range(12))
def test_seq_nms_equals_reference_implementation(seed):
    frames = create_crowded_video(np.random.default_rng(seed))
    min_path_score = (0.01, 0.5, 0)[seed % 3]
    results = seq_nms(frames, min_path_score=min_path_score)
    for detections, result, final_scores in zip(
        frames, results, compute_reference_seq_nms(frames, min_path_score), strict=True
    ):
        rows = sorted(final_scores, key=final_scores.get, reverse=True)
        np.testing.assert_array_equal(result.boxes, detections.boxes[rows])
        np.testing.assert_array_equal(result.labels, detections.labels[rows])
        np.testing.assert_allclose(result.scores, [final_scores[row] for row in rows])


def test_low_score_box_on_best_path_suppresses_higher_score_box():
    box, shifted_box = [0, 0, 10, 10], [4, 0, 14, 10]
    high_score_frame = Detections(np.array([box], float), np.array([0.9]), np.array([0]))
    low_score_frame = Detections(
        np.array([shifted_box, box], float), np.array([0.5, 0.3]), np.array([0, 0])
    )
    middle = list(seq_nms([high_score_frame, low_score_frame, high_score_frame]))[1]
    assert middle.boxes.tolist() == [box]
    assert middle.scores == pytest.approx([0.7])


def test_empty_stream_and_zero_area_boxes_are_accepted():
    assert list(seq_nms([])) == []
    empty_boxes = Detections(np.zeros((2, 4)), np.array([0.0, 0.5]), np.array([0, 0]))
    assert [result.scores.tolist() for result in seq_nms([empty_boxes, empty_boxes[:0]])] == [
        [0.5, 0.0],
        [],
    ]
