"""Track any detector's objects through occlusion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from mmocc.apis.detect import Input
from mmocc.apis.load import load
from mmocc.inference.detection_job import DetectionJob, create_class_mask
from mmocc.inference.pipeline import VideoPipeline
from mmocc.inference.stored_inputs import pair_with_inputs
from mmocc.inference.video_tracking import ModelDetections, StoredDetections, VideoTracking
from mmocc.io.annotations.conversion import (
    check_annotations_output,
    read_annotations,
    select_output_format,
    write_annotations,
)
from mmocc.io.annotations.formats import find_label_files
from mmocc.io.detections_file import DETECTIONS_SUFFIXES
from mmocc.io.input_sources import InputSource, resolve_inputs
from mmocc.io.output_guard import Outputs
from mmocc.structures import Labels, Video
from mmocc.tracking.interface import FrameTracker
from mmocc.tracking.learned import OfflineTracker
from mmocc.tracking.tracker_factory import select_tracker
from mmocc.utils.errors import InputError

DEFAULT_DETECTOR = "facebook/detr-resnet-50"


def track(
    inputs: Input | Sequence[Input] = (),
    *,
    out: str | Path,
    detections: str | Path | None = None,
    detector: str | Path | VideoPipeline | None = None,
    tracker: str | Path | FrameTracker = "pretrained",
    offline: bool = False,
    classes: Sequence[str] | None = None,
    frames: tuple[int, int | None] | None = None,
    render: str | Path | None = None,
    size: tuple[int, int] | None = None,
    fps: float | None = None,
    device: str | None = None,
    weights: str | Path | None = None,
    runtime: str | None = None,
    amp: bool = False,
    overwrite: bool = False,
) -> dict[str, int]:
    """Write the tracks of each frame, hidden objects included. See docs/track.md.

    Damaged inputs and Ctrl-C are handled as in `mmocc.detect`.

    Args:
        inputs: What `mmocc.detect` takes. Optional with `detections`.
        out: The tracks. The extension selects the format: .jsonl, .txt for MOT results, or any
            other that `mmocc.convert` writes.
        detections: A file of detections, in any format that `mmocc.convert` reads.
        detector: What `mmocc.load` takes or returns. With neither this nor `detections`, a COCO
            detector is downloaded.
        tracker: "pretrained", "kalman", a file of fine-tuned tracker weights, or a tracker.
        offline: Also use later frames, to link tracks and fill gaps.
        classes: The class names to track. The default is all.
        frames: (A, B) processes frames A to B - 1.
        render: A video to draw the tracks into. Several inputs give RENDER-NAME.EXT each.
        size: Without `inputs`, the (height, width) of the frames in pixels.
        fps: Frames per second. It is required without `inputs`, unless the file gives it.
        device: As in `mmocc.load`.
        weights: As in `mmocc.load`.
        runtime: As in `mmocc.load`.
        amp: As in `mmocc.load`.
        overwrite: Replace existing files that an earlier `track` did not write.

    Returns:
        The frame count of each video, by name.
    """
    inputs, out = [inputs] if isinstance(inputs, Input) else list(inputs), Path(out)
    if detections is not None and (detector or weights or runtime or amp or device):
        raise InputError("`detections` replaces the detector. Remove `detector` and its options.")
    if not inputs and (detections is None or render is not None):
        raise InputError("Name a video. Only `detections` without `render` needs none.")
    if inputs and size is not None:
        raise InputError("`size` replaces the video. Give only one of the two.")
    if fps is not None and not (math.isfinite(fps) and fps > 0):
        raise InputError(f"`fps` must be a positive number, not {fps}.")
    output_format = select_output_format(out)
    frame_tracker = select_tracker(tracker, offline=offline, image_size=size)
    sources = resolve_inputs(inputs) if inputs else []
    stored_files = find_label_files(detections) if detections else ()
    input_files = chain([detector, weights, tracker], inputs, stored_files)
    outputs = Outputs(
        "track", chain(input_files, *(s.list_files() for s in sources)), overwrite=overwrite
    )
    check_annotations_output(outputs, out, output_format)

    image_sizes: dict[str, tuple[int, int]] = {}
    provider: StoredDetections | ModelDetections
    if detections is not None:
        stored = read_annotations(Path(detections))
        lists_empty_frames = Path(detections).suffix.lower() in DETECTIONS_SUFFIXES
        pairs = pair_with_inputs(stored, detections, sources, fps, lists_empty_frames)
        sources, class_names = [source for source, _ in pairs], stored.classes
        provider = StoredDetections(str(detections), {s.name: video for s, video in pairs})
        for source, video in pairs:
            if size or (video.height and video.width):
                image_sizes[source.name] = size or (video.height or 0, video.width or 0)
    sources = _select_frames(sources, frames)
    is_offline = isinstance(frame_tracker, OfflineTracker)
    if is_offline and any(source.is_live for source in sources):
        raise InputError("`offline` needs the whole video, so it takes no camera or stream.")
    if len(sources) > 1 and out.suffix.lower() == ".txt":
        raise InputError(f"{out}: a MOT file holds one video, not {len(sources)}. Write .jsonl.")
    job = DetectionJob(outputs, sources, render, threshold=0)
    if detections is None:
        if not isinstance(detector, VideoPipeline):
            detector = load(
                detector or DEFAULT_DETECTOR, device, weights=weights, runtime=runtime, amp=amp
            )
        provider, class_names = ModelDetections(detector), tuple(detector.classes)
    class_mask = create_class_mask(class_names, classes)
    tracking = VideoTracking(provider, frame_tracker, class_mask, image_sizes, fps)

    if output_format == "jsonl":
        job.write_output(out, tracking.process_frames, class_names)
    else:
        with TemporaryDirectory() as directory:
            job.write_lines(
                path := Path(directory, "tracks.jsonl"), tracking.process_frames, class_names
            )
            job.check_progress(out)
            tracks = read_annotations(path)
        by_name = {source.name: source for source in sources}
        videos = (_attach_source(v, by_name[v.name], image_sizes, fps) for v in tracks.videos)
        write_annotations(
            outputs, Labels(tracks.classes or class_names, tuple(videos)), out, output_format
        )
    return job.finish()


def _select_frames(
    sources: list[InputSource], frames: tuple[int, int | None] | None
) -> list[InputSource]:
    if frames is None:
        return sources
    start, stop = frames
    if start < 0 or (stop is not None and stop <= start):
        raise InputError(f"`frames` must have 0 <= start < stop, not {start}:{stop}.")
    return [source.select_frames(start, stop) for source in sources]


def _attach_source(
    video: Video, source: InputSource, image_sizes: dict[str, tuple[int, int]], fps: float | None
) -> Video:
    """Add the frame size, frame rate and media path that label formats store."""
    height, width = image_sizes.get(video.name, (None, None))
    path = source.origin.path if isinstance(source.origin, Video) else source.origin
    path = path if isinstance(path, Path) else None
    return replace(video, width=width, height=height, fps=fps or source.fps, path=path)
