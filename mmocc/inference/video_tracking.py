"""The stages of `track`: a source of detections, then a tracker at the source resolution."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mmocc.inference.pipeline import FrameResult, VideoPipeline
from mmocc.io.input_sources import InputSource
from mmocc.io.video.decoding import TimedFrame
from mmocc.structures import HIDDEN_THRESHOLD, UNKNOWN, BoolArray, Detections, Image, Video
from mmocc.tracking.interface import FrameTracker
from mmocc.tracking.learned import OfflineTracker, Tracker
from mmocc.utils.errors import InputError

# A frame's index, timestamp, image and detections. None detections mean that no detector ran.
type Observation = tuple[int, float | None, Image | None, Detections | None]

_NO_DETECTIONS = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64))


@dataclass(frozen=True)
class StoredDetections:
    """Replays a detections file.

    Args:
        name: The file, for error messages.
        videos: Its boxes, by the name of the input that they belong to.
    """

    name: str
    videos: dict[str, Video]

    def observe(self, source: InputSource, frames: Iterator[TimedFrame]) -> Iterator[Observation]:
        """Pair each frame of `source` with its stored detections."""
        video = self.videos[source.name]
        objects = video.objects[~video.objects.ignored]
        scores = np.ones(len(objects)) if objects.scores is None else objects.scores
        detections = Detections(objects.boxes, scores, objects.labels)
        stored_indices, last_index = set(video.frame_ids.tolist()), video.frame_ids[-1]
        frame_index = source.frame_range.start - 1
        no_images = ((index, None, None) for index in source.frame_range)
        for frame_index, timestamp, image in no_images if source.origin is None else frames:
            if (
                image is not None
                and video.height
                and image.shape[:2] != (video.height, video.width)
            ):
                raise InputError(
                    f"{self.name}: its frames are {video.width}x{video.height}, but those of "
                    f"{source.name} are {image.shape[1]}x{image.shape[0]}."
                )
            start, stop = np.searchsorted(objects.frames, (frame_index, frame_index + 1))
            did_detector_run = frame_index in stored_indices or frame_index > last_index
            yield (
                frame_index,
                timestamp,
                image,
                detections[start:stop] if did_detector_run else None,
            )
        if frame_index + 1 < min(objects.frames.max(initial=-1) + 1, source.frame_range.stop):
            raise InputError(
                f"{self.name} has boxes up to frame {objects.frames[-1]}, but the input ends "
                f"after frame {frame_index}. Were they made on another video?"
            )


@dataclass(frozen=True)
class ModelDetections:
    """Runs the detector of `pipeline`, without its tracker."""

    pipeline: VideoPipeline

    def observe(self, source: InputSource, frames: Iterator[TimedFrame]) -> Iterator[Observation]:
        """Pair each frame of `source` with the detector's output."""
        pipeline = replace(self.pipeline, tracker=None)
        for result in pipeline.process_frames(frames, is_live=source.is_live):
            detections = result.detections
            # An export with a tracker in its graph also outputs boxes that it did not detect.
            if detections.track_ids is not None and detections.visibility is not None:
                detections = detections[detections.visibility > HIDDEN_THRESHOLD]
            yield result.frame_index, result.timestamp, result.image, detections


@dataclass
class VideoTracking:
    """Tracks each video with its own copy of `tracker`.

    Args:
        detections: The source of detections.
        tracker: The tracker.
        class_mask: The classes to track.
        image_sizes: The (height, width) of each video, by name. Decoded videos are added.
        fps: A frame rate that replaces the videos' own timestamps.
    """

    detections: StoredDetections | ModelDetections
    tracker: FrameTracker
    class_mask: BoolArray
    image_sizes: dict[str, tuple[int, int]]
    fps: float | None = None

    def process_frames(
        self, source: InputSource, frames: Iterator[TimedFrame]
    ) -> Iterator[FrameResult]:
        """Yield each frame's tracks. Every row has a track id."""
        tracker, fps = copy.copy(self.tracker), self.fps or source.fps
        tracker.image_size = self.image_sizes.get(source.name)
        if isinstance(tracker, Tracker):
            tracker.frame_rate = fps
        tracker.reset()
        results = self._update_tracker(tracker, source, self._record_size(source, frames), fps)
        if not isinstance(tracker, OfflineTracker):
            return results
        return _finish_offline(tracker, results)

    def _record_size(
        self, source: InputSource, frames: Iterable[TimedFrame]
    ) -> Iterator[TimedFrame]:
        for frame in frames:
            self.image_sizes[source.name] = frame.image.shape[:2]
            yield frame

    def _update_tracker(
        self, tracker: FrameTracker, source: InputSource, frames: Iterator[TimedFrame], fps: float
    ) -> Iterator[FrameResult]:
        for frame_index, timestamp, image, detections in self.detections.observe(source, frames):
            if timestamp is None or self.fps:
                timestamp = frame_index / fps
            tracker.image_size = self.image_sizes.get(source.name)
            if detections is not None:
                tracks = tracker.update(
                    detections[self.class_mask[detections.labels]], image, timestamp
                )
            elif isinstance(tracker, Tracker):
                tracks = tracker.update(None, image, timestamp)
            else:
                tracks = tracker.update(_NO_DETECTIONS, image, timestamp)
            has_id = np.asarray(tracks.track_ids) != UNKNOWN
            yield FrameResult(frame_index, timestamp, tracks[has_id], image)


def _finish_offline(
    tracker: OfflineTracker, results: Iterator[FrameResult]
) -> Iterator[FrameResult]:
    times = [(result.frame_index, result.timestamp) for result in results]
    for (frame_index, timestamp), tracks in zip(times, tracker.finish(), strict=True):
        yield FrameResult(frame_index, timestamp, tracks)
