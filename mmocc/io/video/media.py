"""Locate the video file or the images that labels belong to."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import PIL.ExifTags
import PIL.Image

from mmocc.io.video.images import list_frames
from mmocc.structures import IntArray, Labels, Video
from mmocc.utils.errors import InputError

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg"),
    *(".wmv", ".flv", ".mts", ".ts", ".3gp", ".ogv"),
)


def list_videos(directory: Path) -> list[Path]:
    """Return a directory's video files sorted by name, or none if it is not a directory."""
    names = os.listdir(directory) if directory.is_dir() else []
    videos = (name for name in names if name.lower().endswith(VIDEO_SUFFIXES) and name[0] != ".")
    return [directory / name for name in sorted(videos)]


def has_frames(directory: Path) -> bool:
    """Return whether `directory` is a directory that contains images."""
    return directory.is_dir() and bool(list_frames(directory))


def find_sequence_media(
    directory: Path, name: str, subdirectories: Sequence[str], *, is_sequence_directory: bool
) -> Path | None:
    """Find the media of one sequence.

    Args:
        directory: The directory to search.
        name: The sequence's name, which a video's stem must equal.
        subdirectories: The names of image directories, which take precedence over videos.
        is_sequence_directory: Whether `directory` contains only this sequence.
            Then its only video matches under any name, and so do images directly in it.

    Returns:
        An image directory or a video file, or None.
    """
    for subdirectory in subdirectories:
        if has_frames(directory / subdirectory):
            return directory / subdirectory
    videos = list_videos(directory)
    for video in videos:
        if video.stem == name or (is_sequence_directory and len(videos) == 1):
            return video
    return directory if is_sequence_directory and not videos and has_frames(directory) else None


def find_frame_directory(files: Sequence[str], frames: IntArray) -> Path | None:
    """Find the image directory that also contains the unlabeled frames between `files`.

    Args:
        files: The image path of each labeled frame.
        frames: The indices of those frames, shape (N,), ascending.

    Returns:
        The directory whose n-th image is frame n. None if there is none, or `frames` has no gap.
    """
    if frames[-1] - frames[0] < len(frames):
        return None
    directory = os.path.dirname(files[0])
    names = list_frames(Path(directory)) if os.path.isdir(directory) else ()
    if frames[-1] < len(names) and list(files) == [
        os.path.join(directory, names[index]) for index in frames
    ]:
        return Path(directory)
    return None


def get_frame_files(video: Video) -> Sequence[str] | None:
    """Return the image path of each labeled frame, or None if the frames are not images."""
    if video.path is None:
        return video.files
    names = list_frames(video.path) if video.path.is_dir() else ()
    if not len(video.frame_ids) or video.frame_ids[-1] >= len(names):
        return None
    directory = str(video.path)
    return [os.path.join(directory, names[index]) for index in video.frame_ids.tolist()]


def has_media(video: Video) -> bool:
    """Return whether the video's path, or else its first image, exists."""
    if video.path is not None:
        return video.path.exists()
    return bool(video.files and os.path.exists(video.files[0]))


def list_media_files(*videos: Video) -> Iterator[str | Path]:
    """Yield every media file of `videos`."""
    for video in videos:
        yield from video.files or ()
        if video.path is not None:
            yield from list_source_files(video.path)


def list_source_files(path: Path) -> list[Path]:
    """Return the images in `path` if it is a directory, or else `path` itself."""
    return [path / name for name in list_frames(path)] if path.is_dir() else [path]


def fill_frame_size(video: Video) -> Video:
    """Return `video` with a missing frame size, and frame rate, read from its media."""
    if (video.width and video.height) or not has_media(video):
        return video
    if video.path is None:
        width, height = read_image_size((video.files or ())[0])
        return replace(video, width=width, height=height)
    # Imported here, since labels that state their frame size need no decoder.
    from mmocc.io.video.video_reader import probe_video

    info = probe_video(video.path, exact=False)
    fps = video.fps or (info.fps if video.path.is_file() else None)
    return replace(video, width=info.width, height=info.height, fps=fps)


def read_image_size(path: str | Path) -> tuple[int, int]:
    """Return (width, height) after EXIF orientation, reading only the header."""
    try:
        with PIL.Image.open(path) as image:
            # The base method reads only the header; the PNG override would decode the image.
            is_transposed = PIL.Image.Image.getexif(image).get(PIL.ExifTags.Base.Orientation, 1) > 4
            return (image.height, image.width) if is_transposed else image.size
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        raise InputError(f"{path}: is not an image, or is damaged.") from None


def attach_media(labels: Labels, source: Path, *, rename: bool) -> Labels:
    """Set the media path of every video in `labels`.

    Args:
        labels: The labels.
        source: A video file, an image directory, or a directory that contains every video.
        rename: If `source` is a file, name the video after its stem, as `detect` does.

    Returns:
        A copy of `labels` with the new paths.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or directory.")
    is_only_video = len(labels.videos) == 1
    if source.is_dir():
        video_paths = {video.stem: video for video in list_videos(source)}
        videos = [
            _locate_media(source, video, video_paths, is_only_video) for video in labels.videos
        ]
    elif is_only_video:
        video = labels.videos[0]
        name = source.stem if rename else video.name
        videos = [replace(video, name=name, path=source, files=None)]
    else:
        raise InputError(
            f"{source}: is one video, but the labels have {len(labels.videos):,} videos or images. "
            "Set `video` to the directory that contains them."
        )
    return Labels(labels.classes, tuple(videos))


def _locate_media(
    directory: Path, video: Video, video_paths: dict[str, Path], is_only_video: bool
) -> Video:
    if video.files:
        # Use the longest suffix of the first file's path that exists under the directory.
        parts = PurePath(video.files[0]).parts
        min_part_count = 1 if is_only_video or len(video.files) == 1 else 2
        for prefix_length in range(1, len(parts) - min_part_count + 1):
            if os.path.exists(os.path.join(directory, *parts[prefix_length:])):
                old_prefix = os.path.join(*parts[:prefix_length])
                files = [
                    os.path.join(directory, os.path.relpath(file, old_prefix))
                    for file in video.files
                ]
                path = find_frame_directory(files, video.frame_ids)
                return replace(video, path=path, files=None if path else files)
    stem = video.path.stem if video.path else video.name
    path = video_paths.get(stem) or video_paths.get(video.name)
    if path is None and (directory / video.name).is_dir():
        path = find_sequence_media(
            directory / video.name, video.name, ("img1", "img"), is_sequence_directory=True
        )
    if path is None and is_only_video:
        path = find_sequence_media(
            directory, video.name, ("img1", "img"), is_sequence_directory=True
        )
    if path is None:
        raise InputError(f"{directory}: contains no video or image directory named {video.name!r}.")
    return replace(video, path=path, files=None)
