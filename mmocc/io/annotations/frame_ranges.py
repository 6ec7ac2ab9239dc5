"""Store or infer the labeled frames, for formats that do not list empty frames."""

import re
from pathlib import Path

import numpy as np

from mmocc.io.annotations.read_context import ReadContext
from mmocc.io.text_parsers import MAX_FRAMES
from mmocc.structures import IntArray
from mmocc.utils.errors import InputError


def format_ranges(frames: IntArray) -> str:
    """Format frame indices as half-open ranges.

    Args:
        frames: Ascending indices of shape (F,).

    Returns:
        Text such as "0:3 7:8" for [0, 1, 2, 7].
    """
    runs = np.split(frames, np.flatnonzero(np.diff(frames) != 1) + 1)
    return " ".join(f"{run[0]}:{run[-1] + 1}" for run in runs if len(run))


def parse_ranges(text: str, source: Path) -> IntArray:
    """Invert `format_ranges`, or raise InputError.

    Args:
        text: Half-open ranges, such as "0:3 7:8".
        source: The file that errors name.

    Returns:
        Ascending frame indices of shape (F,).
    """
    matches = [re.fullmatch(r"(\d{1,9}):(\d{1,9})", token) for token in text.split()]
    runs = [range(int(match[1]), int(match[2])) for match in matches if match]
    if len(runs) < len(matches) or sum(map(len, runs)) > MAX_FRAMES:
        raise InputError(f"{source}: the labeled frames must be ranges such as 0:350 400:525.")
    return np.unique(np.concatenate([np.arange(run.start, run.stop) for run in [range(0), *runs]]))


def infer_labeled_frames(context: ReadContext, frames: IntArray, frame_count: int = 0) -> IntArray:
    """Infer which frames are labeled from those that have boxes.

    Args:
        context: Receives a warning if the labels have a frame step.
        frames: The frame index of each box, of shape (N,).
        frame_count: The length of the video, or 0 if unknown.

    Returns:
        Ascending frame indices: all frames, unless five or more distinct `frames` share a step.
    """
    frames = np.unique(frames)
    step = int(np.gcd.reduce(np.diff(frames))) if len(frames) >= 5 else 1
    if step > 1:
        context.add_warning(f"boxes occur only every {step} frames; the others are unlabeled.")
        return np.arange(frames[0], frames[-1] + 1, step)
    return np.arange(max(frame_count, frames.max(initial=-1) + 1))
