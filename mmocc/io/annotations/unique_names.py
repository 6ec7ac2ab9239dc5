"""Resolve collisions between video names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mmocc.structures import Video


def make_names_unique(names: Sequence[str], fallbacks: Sequence[str] = ()) -> list[str]:
    """Replace colliding names by their fallbacks, and number those that still collide.

    Args:
        names: The preferred names.
        fallbacks: An alternative for each name, or empty.

    Returns:
        A distinct name for each of `names`, in the same order.
    """
    name_counts = Counter(names)
    unique_names = [
        name if name_counts[name] == 1 else fallback
        for name, fallback in zip(names, fallbacks or names, strict=True)
    ]
    used_names, occurrences = set(unique_names), Counter[str]()
    for index, name in enumerate(unique_names):
        occurrences[name] += 1
        if occurrences[name] > 1:
            while (numbered_name := f"{name}-{occurrences[name]}") in used_names:
                occurrences[name] += 1
            unique_names[index] = numbered_name
    return unique_names


def make_video_names_unique(
    videos: Sequence[Video], fallbacks: Sequence[str] = ()
) -> tuple[Video, ...]:
    """Return `videos` renamed by `make_names_unique`, with one of `fallbacks` for each, or none."""
    names = make_names_unique([video.name for video in videos], fallbacks)
    return tuple(
        video if video.name == name else replace(video, name=name)
        for video, name in zip(videos, names, strict=True)
    )
