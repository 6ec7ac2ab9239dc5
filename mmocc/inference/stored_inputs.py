"""Match the videos of a detections file with the inputs of `track`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mmocc.io.input_sources import InputSource
from mmocc.structures import Labels, Video
from mmocc.utils.errors import InputError, format_names


def pair_with_inputs(
    stored: Labels,
    path: str | Path,
    sources: Sequence[InputSource],
    fps: float | None,
    lists_empty_frames: bool,
) -> list[tuple[InputSource, Video]]:
    """Pair each input with its stored video, and restrict it to the frames that the file covers.

    Args:
        stored: The file's content. A single video applies to a single input, whatever the names.
        path: The file, for error messages.
        sources: The inputs. If there are none, each stored video gets a source without images.
        fps: The frame rate of those sources, where the file gives none.
        lists_empty_frames: Whether the format records frames without detections. If not, the
            frames after its last box are taken to be empty.

    Returns:
        The pairs, in the order of the inputs.
    """
    videos = {video.name: video for video in stored.videos if len(video.frame_ids)}
    if len(sources) == len(videos) == 1:
        videos = {sources[0].name: next(iter(videos.values()))}
    pairs = []
    for source in sources or [_create_source(video, path, fps) for video in videos.values()]:
        if source.is_live:
            raise InputError("`detections` were made on a recording, so name that as the input.")
        if (video := videos.get(source.name)) is None:
            raise InputError(f"{path}: has no video {source.name!r}, only {format_names(videos)}.")
        is_open_ended = source.origin is not None and not lists_empty_frames
        stop = None if is_open_ended else int(video.frame_ids[-1]) + 1
        pairs.append((source.select_frames(int(video.frame_ids[0]), stop), video))
    return pairs


def _create_source(video: Video, path: str | Path, fps: float | None) -> InputSource:
    if not (frame_rate := fps or video.fps):
        raise InputError(f"{path}: gives no frame rate. Name its video, or add `fps` and `size`.")
    return InputSource(video.name, None, frame_rate)
