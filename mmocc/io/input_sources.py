"""Resolve the inputs of a command to named videos, and validate them before any slow work."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import urlsplit

from mmocc.io.video.decoding import DEFAULT_FPS, TimedFrame
from mmocc.io.video.images import list_frames
from mmocc.io.video.labeled_frames import get_readable_frame_indices, read_timed_frames
from mmocc.io.video.live import LiveSource, is_live, open_camera, redact_source
from mmocc.io.video.media import list_media_files, list_source_files
from mmocc.io.video.video_reader import ALL_FRAMES, probe_video, read_source_frames
from mmocc.structures import Video
from mmocc.utils.background_threads import prefetch
from mmocc.utils.errors import InputError

_LABEL_SUFFIXES = (".csv", ".json", ".txt", ".xml", ".zip")
# Up to this frame size, one decoding thread outpaces any model; more use a third more CPU time.
_SINGLE_THREAD_MAX_PIXELS = 1280 * 720


@dataclass(frozen=True)
class InputSource:
    """One video to run a model on."""

    name: str
    # A path, a video of a labels file, a camera, a URL, or None for frames without images.
    origin: Path | Video | int | str | None
    fps: float = DEFAULT_FPS
    frame_count: int | None = None  # estimated frame count, for the progress bar
    pixel_count: int = 0  # per frame, if the origin is a video file
    frame_range: range = ALL_FRAMES  # the frames to read

    def select_frames(self, start: int, stop: int | None) -> Self:
        """Return this source, restricted to frames `start` to `stop - 1`. None is its end."""
        stop = min(ALL_FRAMES.stop if stop is None else stop, self.frame_range.stop)
        frame_range = range(max(start, self.frame_range.start), stop)
        frame_count = len(frame_range) if stop < ALL_FRAMES.stop else None
        return replace(self, frame_range=frame_range, frame_count=frame_count or self.frame_count)

    @property
    def is_live(self) -> bool:
        """Whether the origin is a camera or a stream."""
        return is_live(self.origin)

    @contextmanager
    def open(self) -> Iterator[tuple[Iterator[TimedFrame], float]]:
        """Start decoding on a background thread, and yield the frames and the frame rate."""
        origin, frame_range = self.origin, self.frame_range
        if origin is None:
            yield iter(()), self.fps
            return
        if isinstance(origin, int | str):
            with closing(LiveSource(origin)) as live_source:
                yield live_source.read_range(frame_range), live_source.fps
            return
        threaded = self.pixel_count > _SINGLE_THREAD_MAX_PIXELS
        if isinstance(origin, Video):
            indices = [i for i in get_readable_frame_indices(origin).tolist() if i in frame_range]
            frames = read_timed_frames(origin, indices, threaded=threaded)
        else:
            frames = read_source_frames(origin, frame_range, threaded=threaded)
        with closing(prefetch(frames)) as prefetched_frames:
            yield prefetched_frames, self.fps

    def list_files(self) -> Iterable[str | Path]:
        """Return the media files that this source reads."""
        if isinstance(self.origin, Video):
            return list_media_files(self.origin)
        return list_source_files(self.origin) if isinstance(self.origin, Path) else ()


def resolve_inputs(inputs: Sequence[str | Path | int]) -> list[InputSource]:
    """Resolve and validate the inputs of a command.

    Args:
        inputs: Videos, image directories, images, labels files, a camera index or stream URLs.

    Returns:
        Their videos in order, with unique names.
    """
    if len(inputs) > 1 and any(isinstance(item, int) for item in inputs):
        raise InputError("A camera never ends, so it must be the only input.")
    sources: list[InputSource] = []
    for item in inputs:
        if isinstance(item, int):
            open_camera(item)[0].release()
            sources.append(InputSource(f"camera{item}", item))
        elif isinstance(item, str) and is_live(item):
            name = PurePosixPath(urlsplit(redact_source(item)).path).stem
            sources.append(InputSource(name or "stream", item))
        elif _is_labels_path(path := Path(item)):
            sources += _list_labeled_sources(path)
        else:
            info = probe_video(path, exact=False)
            name = path.resolve().name if path.is_dir() else path.stem
            frame_count = info.frame_count or None
            sources.append(InputSource(name, path, info.fps, frame_count, info.width * info.height))
    if not sources:
        raise InputError("There is no video to run on: the inputs list no frames.")
    return _make_names_unique(sources)


def _is_labels_path(path: Path) -> bool:
    if path.is_dir():  # A sequence directory has its frames in a subdirectory.
        return not list_frames(path)
    return path.suffix.lower() in _LABEL_SUFFIXES


def _list_labeled_sources(path: Path) -> Iterator[InputSource]:
    # Slow to import, and most inputs are videos.
    from mmocc.io.annotations.formats import read_labels

    for video in read_labels(path).videos:
        if not len(video.frame_ids):
            continue
        fps, pixel_count = video.fps or DEFAULT_FPS, 0
        if video.path is not None:
            info = probe_video(video.path, exact=False)
            fps, pixel_count = video.fps or info.fps, info.width * info.height
        elif video.files is None:
            raise InputError(
                f"{path}: has no media path for video {video.name!r}. "
                "Add one with `convert(video=VIDEO)`."
            )
        elif (missing_file := next(filterfalse(os.path.isfile, video.files), None)) is not None:
            raise InputError(f"{path}: video {video.name!r}: {missing_file} does not exist.")
        frame_count = len(get_readable_frame_indices(video))
        yield InputSource(video.name, video, fps, frame_count, pixel_count)


def _make_names_unique(sources: list[InputSource]) -> list[InputSource]:
    """Rename inputs with equal stems. Names from labels are fixed: evaluation matches by name."""
    name_counts = Counter(source.name for source in sources)
    paths = [
        source.origin.resolve()
        for source in sources
        if name_counts[source.name] > 1 and isinstance(source.origin, Path)
    ]
    renamed = []
    for position, source in enumerate(sources, 1):
        if name_counts[source.name] > 1 and not isinstance(source.origin, Video):
            origin = source.origin
            name = (
                _get_unique_path_suffix(origin, paths)
                if isinstance(origin, Path)
                else f"{source.name}-{position}"
            )
            logging.getLogger("mmocc").info(
                "Several inputs are called %r, so input %d is named %r.",
                source.name,
                position,
                name,
            )
            source = replace(source, name=name)
        renamed.append(source)
    for name, count in Counter(source.name for source in renamed).items():
        if count > 1:
            raise InputError(f"The inputs contain video {name!r} twice. Run on them one at a time.")
    return renamed


def _get_unique_path_suffix(path: Path, all_paths: list[Path]) -> str:
    """Return the fewest trailing components that distinguish `path` within `all_paths`."""
    parts = path.resolve().parts
    for depth in range(2 if path.is_dir() else 1, len(parts) + 1):
        if sum(other.parts[-depth:] == parts[-depth:] for other in all_paths) == 1:
            return "/".join(parts[-depth:])
    raise InputError(f"{path}: is given twice.")
