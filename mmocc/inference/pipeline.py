"""Run a detector and a tracker over a video of any length, a few frames at a time."""

import copy
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from mmocc.inference.detector_protocol import Detector
from mmocc.io.video.decoding import DEFAULT_FPS, TimedFrame
from mmocc.io.video.labeled_frames import get_readable_frame_indices, read_timed_frames
from mmocc.io.video.live import NON_CAUSAL_MESSAGE
from mmocc.io.video.resizing import compute_resized_shape, resize_keep_ratio
from mmocc.io.video.video_reader import LiveImages
from mmocc.structures import DetectedVideo, Detections, FloatArray, Image, Video
from mmocc.tracking.interface import FrameTracker
from mmocc.utils.errors import InputError
from mmocc.utils.progress import show_progress

_MAX_BATCH_SIZE = 16


@dataclass(frozen=True, eq=False)
class FrameResult:
    """The pipeline's output for one frame."""

    frame_index: int
    timestamp: float | None  # seconds
    detections: Detections  # in source pixels
    image: Image | None = None  # the source frame; None if the detector is not causal
    memory_map: FloatArray | None = None  # (h, w), if requested


@dataclass(eq=False)
class VideoPipeline:
    """A detector followed by a tracker. `mmocc.load` returns one.

    Each video runs on its own copy of the tracker, so one pipeline can serve several at once.

    Args:
        detector: Gives each frame's detections.
        tracker: Receives the detections and the frames at the detector's input size. None if
            the detector outputs track ids itself.
    """

    detector: Detector
    tracker: FrameTracker | None

    @property
    def classes(self) -> Sequence[str]:
        """The class names that `Detections.labels` indexes."""
        return self.detector.classes

    def stream(
        self, frames: Iterable[Image], *, memory: bool = True, batch: int | None = None
    ) -> Iterator[Detections]:
        """Process one video.

        Args:
            frames: RGB uint8 images of one shape (H, W, 3).
            memory: False resets the detector's and the tracker's state on every frame.
            batch: Frames per forward pass. The default depends on the frame size; with 1, each
                result is yielded before the next frame is read.

        Returns:
            The detections of each frame, in source pixels.
        """
        if batch is not None and batch < 1:
            raise InputError(f"batch must be 1 or more, not {batch}.")
        timed_frames = (TimedFrame(index, None, image) for index, image in enumerate(frames))
        results = self.process_frames(
            timed_frames, memory=memory, batch=batch, is_live=isinstance(frames, LiveImages)
        )
        return (result.detections for result in results)

    def process_frames(
        self,
        frames: Iterable[TimedFrame],
        *,
        memory: bool = True,
        batch: int | None = None,
        memory_maps: bool = False,
        is_live: bool = False,
    ) -> Iterator[FrameResult]:
        """Process one video, as `stream` does, keeping each frame's index and timestamp.

        Args:
            frames: The decoded frames.
            memory: As in `stream`.
            batch: As in `stream`.
            memory_maps: Whether to output the L2 norm of the detector's spatial memory.
            is_live: Whether the frames come from a camera or a stream, which must not lag.

        Returns:
            One result for each frame.
        """
        detector = self.detector
        if memory_maps and not detector.has_memory_map:
            raise InputError("This model has no spatial memory to show.")
        if is_live and not detector.causal:
            raise InputError(NON_CAUSAL_MESSAGE)
        frames = _validate_frames(frames)
        if (first := next(frames, None)) is None:
            return
        height, width = first.image.shape[:2]
        input_shape = compute_resized_shape(height, width, detector.size)
        default_batch = min(detector.batch_pixel_count // math.prod(input_shape), _MAX_BATCH_SIZE)
        batch = batch or (1 if is_live or memory_maps else max(default_batch, 1))
        size = (height, width) if detector.resizes_frames else detector.size
        input_height, input_width = compute_resized_shape(height, width, size)
        scale = np.array([input_width / width, input_height / height] * 2)
        pending: deque[tuple[int, float | None, Image | None, Image | None]] = deque()

        def resize_frames() -> Iterator[Image]:
            for frame_index, timestamp, image in chain([first], frames):
                # A camera may overwrite its buffer while the batch fills.
                image = image.copy() if batch > 1 else image
                resized = resize_keep_ratio(image, size)[0]
                # A non-causal detector may read the whole video first: too many frames to keep.
                source_image, input_image = (image, resized) if detector.causal else (None, None)
                pending.append((frame_index, timestamp, source_image, input_image))
                yield resized

        if (tracker := copy.copy(self.tracker)) is not None:
            tracker.image_size = input_height, input_width
        outputs = detector.detect_batches(
            _collect_batches(resize_frames(), batch), memory=memory, memory_maps=memory_maps
        )
        for count, (detections, memory_map) in enumerate(outputs):
            frame_index, timestamp, image, resized = pending.popleft()
            if tracker is not None:
                if count == 0 or not memory:
                    tracker.reset()
                detections = tracker.update(detections, resized, timestamp)
            errors = detections.position_errors
            detections = replace(
                detections,
                boxes=(detections.boxes / scale).astype(np.float32),
                position_errors=None if errors is None else errors / scale[:2],
                # Ids that restart on every frame would be mistaken for tracks.
                track_ids=detections.track_ids if memory else None,
            )
            yield FrameResult(frame_index, timestamp, detections, image, memory_map)


def detect_labeled_video(
    pipeline: VideoPipeline, video: Video, *, memory: bool = True
) -> DetectedVideo:
    """Process `video` from its first labeled frame to its last.

    Args:
        pipeline: The model to run.
        video: Labels that name their media files.
        memory: As in `VideoPipeline.stream`.

    Returns:
        The detections of every frame in that range.
    """
    indices = get_readable_frame_indices(video).tolist()
    frames = make_timestamps_increase(read_timed_frames(video, indices), video.fps or DEFAULT_FPS)
    detections, timestamps = [], []
    results = pipeline.process_frames(frames, memory=memory)
    for result in show_progress(results, video.name, unit="frame", total=len(indices)):
        detections.append(result.detections)
        timestamps.append(result.timestamp)
    return replace(
        DetectedVideo.from_frames(video.name, indices, detections), timestamps=timestamps
    )


def make_timestamps_increase(frames: Iterator[TimedFrame], fps: float) -> Iterator[TimedFrame]:
    """Where the clock stalls or restarts, as in concatenated recordings, continue it at `fps`."""
    offset, previous = 0.0, -math.inf
    for frame in frames:
        if frame.timestamp is not None:
            if frame.timestamp + offset <= previous:
                offset = previous + 1 / fps - frame.timestamp
            previous = frame.timestamp + offset
            frame = frame._replace(timestamp=previous)
        yield frame


def _validate_frames(frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    first_shape = None
    for frame_index, timestamp, image in frames:
        image = np.asarray(image, order="C")  # torch rejects views such as bgr[..., ::-1].
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(
                f"Frame {frame_index} is {image.dtype} of shape {image.shape}, "
                "not RGB uint8 (H, W, 3)."
            )
        if image.shape != (first_shape := first_shape or image.shape):
            raise InputError(
                f"Frame {frame_index} has shape {image.shape}, but the first has {first_shape}."
            )
        yield TimedFrame(frame_index, timestamp, image)


def _collect_batches(images: Iterator[Image], batch_size: int) -> Iterator[list[Image]]:
    """Like `itertools.batched`, but yields the frames read before an InputError."""
    while True:
        batch: list[Image] = []
        try:
            batch.extend(islice(images, batch_size))
        except InputError:
            if batch:
                yield batch
            raise
        if not batch:
            return
        yield batch
