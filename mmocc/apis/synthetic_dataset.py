"""Synthetic data sets for the configs whose real data was never released."""

import json
import logging
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from mmengine import dist

from mmocc.apis.synthesis import synth_stills, synth_videos
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")


def build_synthetic_dataset(
    *, directory: str, videos: Mapping[str, Any], stills: Mapping[str, Any]
) -> Path:
    """Generate a config's `synthetic_dataset` unless it exists, and log a warning about its use.

    Args:
        directory: The prefix of the directory's path. A hash of the options is appended, so that
            data generated with other options is never reused.
        videos: Keyword arguments of `synth_videos`.
        stills: Keyword arguments of `synth_stills`.

    Returns:
        The data directory.
    """
    serialized_options = json.dumps([videos, stills], sort_keys=True).encode()
    path = Path(f"{directory}-{sha256(serialized_options).hexdigest()[:6]}")
    if dist.is_main_process():
        logger.warning(
            f"Using {path}, a synthetic data set: the thesis's videos were never released. Scores "
            "on it are not comparable with the published ones. Pass your labels as `data`."
        )
        _generate_if_missing(path, synth_videos, videos)
        _generate_if_missing(path / "stills", synth_stills, {**stills, "val": 0})
    dist.barrier()
    return path


def _generate_if_missing(
    path: Path, generate_dataset: Callable[..., Path], options: Mapping[str, Any]
) -> None:
    """Generation is atomic for each directory, so an interrupted build resumes at this one."""
    if (path / "train.json").exists():
        return
    logger.info(f"Building {path}. This happens once.")
    try:
        generate_dataset(path, **options)
    except (InputError, OSError):
        if not (path / "train.json").exists():  # Otherwise a concurrent run wrote it first.
            raise
