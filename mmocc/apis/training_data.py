"""Load the labels of a run, from a directory with train.json and val.json or from ImageNet."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
from mmengine import Config

from mmocc.apis.check import load_training_labels
from mmocc.apis.synthetic_dataset import build_synthetic_dataset
from mmocc.io.annotations.formats import read_labels
from mmocc.io.annotations.ilsvrc import read_ilsvrc
from mmocc.io.annotations.label_transforms import remap_classes
from mmocc.io.annotations.unique_names import make_video_names_unique
from mmocc.io.annotations.validation import (
    find_media_mismatches,
    find_missing_media,
    find_split_leaks,
    find_unknown_classes,
)
from mmocc.structures import Labels, Video
from mmocc.utils.errors import InputError, wrap_errors

logger = logging.getLogger("mmocc")

# The conventional count, which balances VID's million frames with DET's images.
STILLS_PER_VID_VIDEO = 15


@dataclass(frozen=True)
class TrainingData:
    """The training, validation and still image labels of a run."""

    train: Labels
    val: Labels | None
    load_stills: Callable[[], Labels]  # Lazy, since a config may not use still images.

    def get_stage_labels(self, stage: Config) -> Labels:
        """Return the still images if the stage sets `stills=True`, or else the training videos."""
        return self.load_stills() if stage.get("stills") else self.train


def load_training_data(config: Config, data: str | Path | None) -> TrainingData:
    """Load and validate the labels of a training run.

    Args:
        config: Its `data_root` or `synthetic_dataset` is used if `data` is None.
        data: A directory with train.json, or the root of ImageNet.

    Returns:
        The labels. The stills are those of the stills/ subdirectory if it exists, or a mix of
        ImageNet DET and VID, or else the training videos' frames.
    """
    directory = _resolve_data_directory(config, data)
    if _is_imagenet(directory):
        train = _load_imagenet_videos(directory, "vid-train")
        val = (
            _load_imagenet_videos(directory, "vid-val")
            if (directory / "Annotations/VID/val").exists()
            else None
        )
        return TrainingData(train, val, cache(lambda: _load_imagenet_stills(directory, train)))
    train, val = load_training_labels(directory)
    return TrainingData(train, val, cache(lambda: _load_stills(directory / "stills", train, val)))


def load_test_labels(config: Config, data: str | Path | None, classes: Sequence[str]) -> Labels:
    """Load and validate the labels of the validation videos.

    Args:
        config: As in `load_training_data`.
        data: A directory with val.json, or the root of ImageNet.
        classes: The model's class names.

    Returns:
        The videos, with labels that index `classes`.
    """
    directory = _resolve_data_directory(config, data)
    if _is_imagenet(directory):
        return _match_model_classes(_load_imagenet_videos(directory, "vid-val"), classes, directory)
    path = directory / "val.json"
    labels = _match_model_classes(read_labels(path), classes, path)
    if not any(len(video.frame_ids) for video in labels.videos):
        raise InputError(f"{path}: contains no labeled frame.")
    return _validate_media(labels, path)


def _resolve_data_directory(config: Config, data: str | Path | None) -> Path:
    """Return `data`, or else the config's `data_root`, or else its synthetic data set."""
    if data is not None:
        return Path(data)
    if (data_root := config.get("data_root")) is not None:
        if not Path(data_root).is_dir():
            raise InputError(
                f"{data_root}: the config's data_root is not a directory. Put the data there, or "
                "pass its directory as `data`."
            )
        return Path(data_root)
    if config.get("synthetic_dataset"):
        with wrap_errors(config.filename, "cannot build its synthetic data set"):
            return build_synthetic_dataset(**config.to_dict()["synthetic_dataset"])
    raise InputError(f"{config.filename}: pass the directory of the labels as `data`.")


def _load_stills(directory: Path, train: Labels, val: Labels | None) -> Labels:
    if not (directory / "train.json").exists() and (
        directory.exists() or not directory.is_symlink()
    ):
        logger.info(
            f"There is no {directory / 'train.json'}, so the videos' frames serve as stills."
        )
        return train
    stills = _match_model_classes(
        load_training_labels(directory)[0], train.classes, directory / "train.json"
    )
    for problem in find_split_leaks(stills, val) if val else ():
        raise InputError(f"{directory}: {problem}")
    logger.info(f"The stills come from {directory}.")
    return stills


def _is_imagenet(directory: Path) -> bool:
    has_label_files = any((directory / name).exists() for name in ("train.json", "val.json"))
    return not has_label_files and (directory / "Annotations" / "VID").is_dir()


def _load_imagenet_videos(root: Path, split: Literal["vid-train", "vid-val"]) -> Labels:
    return _validate_media(read_ilsvrc(root, split), root)


def _load_imagenet_stills(root: Path, videos: Labels) -> Labels:
    """Return DET's images of VID's classes, and evenly spaced frames of each VID video."""
    stills = read_ilsvrc(root, "det-train").videos
    for problem in chain.from_iterable(map(find_missing_media, stills)):
        raise InputError(f"{root}: {problem}")
    return replace(
        videos, videos=make_video_names_unique([*stills, *map(_subsample_frames, videos.videos)])
    )


def _subsample_frames(video: Video) -> Video:
    fractions = (np.arange(STILLS_PER_VID_VIDEO) + 0.5) / STILLS_PER_VID_VIDEO
    indices = np.unique((fractions * len(video.frame_ids)).astype(int))
    frames = video.frame_ids[indices]
    objects = video.objects[np.isin(video.objects.frames, frames)]
    files = video.files and [video.files[index] for index in indices]
    return replace(video, frame_ids=frames, objects=objects, files=files)


def _match_model_classes(labels: Labels, classes: Sequence[str], source: Path) -> Labels:
    for problem in find_unknown_classes(Labels(tuple(classes), ()), labels):
        raise InputError(f"{source}: {problem}")
    return remap_classes(labels, tuple(classes))


def _validate_media(labels: Labels, source: Path) -> Labels:
    for video in labels.videos:
        for problem in chain(find_missing_media(video), find_media_mismatches(video)):
            raise InputError(f"{source}: {problem}")
    return labels
