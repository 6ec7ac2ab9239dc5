from itertools import islice

import numpy as np
import pytest

from mmocc.structures import UNKNOWN, Detections
from mmocc.tracking.kalman import coast
from mmocc.tracking.kalman_tracker import KalmanTracker
from mmocc.tracking.linking import link
from mmocc.utils.errors import InputError

IMAGE_SIZE = {"width": 400, "height": 100}


def create_detections(*rows):
    """20-pixel squares, each given as (x, score, label)."""
    x, scores, labels = np.array(rows, float).reshape(-1, 3).T
    return Detections(np.stack([x, 0 * x + 40, x + 20, 0 * x + 60], 1), scores, labels.astype(int))


def create_linear_track(length, hidden_frames, speed=3):
    return [
        create_detections()
        if frame_index in hidden_frames
        else create_detections((speed * frame_index, 0.9, 0))
        for frame_index in range(length)
    ]


def create_random_video(seed):
    rng = np.random.default_rng(seed)
    return [
        create_detections(
            *zip(
                rng.uniform(0, 380, count),
                rng.random(count),
                rng.integers(0, 2, count),
                strict=True,
            )
        )
        for count in rng.integers(0, 12, 40)
    ]


def test_track_id_survives_occlusion_until_lost_track_timeout():
    video = create_linear_track(60, hidden_frames=range(10, 50))
    assert [result.track_ids.tolist() for result in link(video)][-1] == [0]
    assert [result.track_ids.tolist() for result in link(video, lost_track_timeout=39)][-1] == [1]


def test_crossing_objects_keep_their_ids():
    video = [
        create_detections(
            (4 * frame_index, 0.9, 0),
            *([] if 20 < frame_index < 30 else [(200 - 4 * frame_index, 0.8, 0)]),
        )
        for frame_index in range(50)
    ]
    for result in link(video):
        assert result.track_ids.tolist() == [0, 1][: len(result)]


def test_lost_track_is_matched_within_gating_radius():
    video = (
        [create_detections((0, 0.9, 0))] * 5
        + [create_detections()] * 25
        + [create_detections((40, 0.9, 0), (0, 0.9, 1))]
    )
    assert list(link(video))[-1].track_ids.tolist() == [0, 1]
    assert list(link(video, gating_radius=0))[-1].track_ids.tolist() == [1, 2]


def test_low_score_boxes_continue_tracks_but_start_none():
    video = [create_detections((0, 0.9, 0))] * 3 + [create_detections((1, 0.15, 0), (100, 0.15, 0))]
    assert list(link(video))[-1].track_ids.tolist() == [0, UNKNOWN]
    assert list(coast(video, **IMAGE_SIZE))[-1].scores == pytest.approx([0.7 * 0.9 * 0.98, 0.15])


def test_filter_equals_matrix_form_kalman_filter():
    rng = np.random.default_rng(0)
    transition, noise_gain = np.array([[1.0, 1], [0, 1]]), np.array([[0.5], [1]]) * 0.3
    state, covariance = np.array([10.0, 0]), np.diag([1.0, 10])
    tracker = KalmanTracker(noise=0.3)
    tracker.update(create_detections((0, 0.9, 0)))
    for frame_index in range(1, 40):
        x, is_detected = 2 * frame_index + rng.normal(), frame_index % 7 < 4
        tracker.update(create_detections((x, 0.9, 0)) if is_detected else create_detections())
        state, covariance = (
            transition @ state,
            transition @ covariance @ transition.T + noise_gain @ noise_gain.T,
        )
        if is_detected:
            gain = covariance[:, 0] / (covariance[0, 0] + 1)
            state, covariance = (
                state + gain * (x + 10 - state[0]),
                covariance - np.outer(gain, covariance[0]),
            )
        assert tracker.tracks.boxes[:, 0] == pytest.approx([state[0] - 10])


def test_coasting_extrapolates_lost_track_with_decaying_score():
    results = list(coast(create_linear_track(40, hidden_frames=range(15, 35)), **IMAGE_SIZE))
    assert all(result.track_ids.tolist() == [0] for result in results)
    coasted = Detections.concatenate(results[15:35])
    np.testing.assert_allclose(coasted.boxes[:, 0], 3 * np.arange(15, 35), atol=0.2)
    assert (coasted.visibility == 0).all() and (np.diff(coasted.scores) < 0).all()
    assert np.isnan(results[-1].visibility).all()


def test_damping_stops_coasted_box():
    results = list(
        coast(create_linear_track(40, hidden_frames=range(15, 40)), damping=0.5, **IMAGE_SIZE)
    )
    assert results[-1].boxes[0, 0] == pytest.approx(42 + 6, abs=0.1)


def test_coasting_ends_at_image_border_and_skips_unconfirmed_tracks():
    results = coast(create_linear_track(60, hidden_frames=range(30, 60), speed=8), **IMAGE_SIZE)
    assert [len(result) for result in results] == [1] * 49 + [0] * 11
    assert [
        len(result) for result in coast(create_linear_track(3, hidden_frames=(1, 2)), **IMAGE_SIZE)
    ] == [1, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_detections_pass_through_causally_with_distinct_ids(seed):
    video = create_random_video(seed)
    for track_video in (link, lambda stream: coast(stream, **IMAGE_SIZE)):
        labels = {}
        for detections, result in zip(video, track_video(video), strict=True):
            np.testing.assert_array_equal(result.boxes[: len(detections)], detections.boxes)
            is_confident = detections.scores >= 0.3
            np.testing.assert_array_equal(
                result.scores[: len(detections)][is_confident], detections.scores[is_confident]
            )
            assert (result.track_ids[: len(detections)][is_confident] != UNKNOWN).all()
            assert track_video is not link or result.scores is detections.scores
            tracked = result[result.track_ids != UNKNOWN]
            assert len(set(tracked.track_ids)) == len(tracked)
            for track_id, label in zip(tracked.track_ids, tracked.labels, strict=True):
                assert labels.setdefault(track_id, label) == label
        source = iter(video)
        assert len(list(islice(track_video(source), 5))) + len(list(source)) == len(video)


def test_link_rejects_renamed_setting_and_names_replacement():
    with pytest.raises(InputError, match="patience was renamed to lost_track_timeout"):
        link([], patience=3)


def test_coast_rejects_renamed_setting_and_names_replacement():
    with pytest.raises(InputError, match="reach was renamed to gating_radius"):
        coast([], reach=0, **IMAGE_SIZE)
