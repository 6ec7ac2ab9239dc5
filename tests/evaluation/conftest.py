import numpy as np
import pytest

from mmocc.structures import DetectedVideo, Detections, Labels, Objects, Results, Video

CLASSES = ("nut", "bolt", "washer")


def _sample_boxes(rng, count):
    """Sample on a coarse grid, so that equal IoUs and IoUs exactly at a threshold are common."""
    corners = rng.integers(-1, 3, (count, 2)) * 4
    return np.hstack([corners, corners + rng.integers(2, 7, (count, 2)) * 4]).astype(float)


@pytest.fixture
def random_scene():
    """A factory of (labels, results) with score ties, ignored regions and crowded images."""

    def create_scene(seed, *, crowds=True, ties=True, videos=2):
        rng = np.random.default_rng(seed)
        labeled_videos, detected_videos = [], []
        for index in range(videos):
            frame_ids = np.arange(rng.integers(3, 7)) * 10 + 5
            frames, tracks = np.nonzero(rng.random((len(frame_ids), 5)) < 0.75)
            frames, tracks = frames[frames != 4], tracks[frames != 4]
            objects = Objects.from_columns(
                _sample_boxes(rng, len(frames)),
                frames=frame_ids[frames],
                labels=tracks // 3,
                visibility=rng.choice([0, 0, 0, 0, 0, 0.1, 0.5, 0.8, 1, np.nan], len(frames)),
                occluded=rng.integers(-1, 3, len(frames)),
                track_ids=tracks,
                ignored=rng.random(len(frames)) < 0.15 * crowds,
            )
            labeled_videos.append(Video(f"clip{index}", 64, 64, frame_ids, objects))

            processed_frames = np.union1d(frame_ids[rng.random(len(frame_ids)) < 0.9], [5, 6])
            counts = rng.integers(0, 12, len(processed_frames))
            counts[0] = 350 if seed % 5 == 0 and index == 0 else counts[0]
            detection_count = counts.sum()
            detections = Detections(
                _sample_boxes(rng, detection_count),
                rng.integers(1, 9, detection_count) / 8 if ties else rng.random(detection_count),
                rng.integers(0, len(CLASSES), detection_count),
                track_ids=np.concatenate(
                    [rng.permutation(max(count, 12))[:count] for count in counts]
                ),
            )
            detected_videos.append(
                DetectedVideo(
                    f"clip{index}",
                    processed_frames,
                    np.repeat(processed_frames, counts),
                    detections,
                )
            )
        return Labels(CLASSES, tuple(labeled_videos)), Results(CLASSES, tuple(detected_videos))

    return create_scene


@pytest.fixture
def create_single_track():
    """A factory of (labels, results) for one static object. None omits a frame's box."""

    def create_track(visibility, track_ids=None, *, frames=None):
        frames = np.arange(len(visibility)) if frames is None else np.asarray(frames)
        has_box = np.array([value is not None for value in visibility])
        box = [10.0, 10, 30, 30]
        objects = Objects.from_columns(
            [box] * has_box.sum(),
            frames=frames[has_box],
            visibility=[value for value in visibility if value is not None],
            track_ids=0,
        )
        track_ids = [0] * len(frames) if track_ids is None else track_ids
        is_detected = np.array([value is not None for value in track_ids])
        detections = Detections(
            np.tile(box, (is_detected.sum(), 1)),
            np.full(is_detected.sum(), 0.9),
            np.zeros(is_detected.sum(), int),
            track_ids=np.array([value for value in track_ids if value is not None], int),
        )
        return (
            Labels(("nut",), (Video("clip", 64, 64, frames, objects),)),
            Results(("nut",), (DetectedVideo("clip", frames, frames[is_detected], detections),)),
        )

    return create_track
