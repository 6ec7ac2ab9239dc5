"""Write synthetic images or videos as a data directory for `train`."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.random import Generator

from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.output_guard import Outputs
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Labels, Video
from mmocc.synth import stills, videos
from mmocc.synth.assets import Backgrounds, read_cutouts
from mmocc.synth.blending import BLEND_MODES
from mmocc.synth.sprites import SPRITE_CLASSES, Cutouts
from mmocc.utils.errors import InputError
from mmocc.utils.progress import show_progress

FPS = 10
MAX_COUNT = 1_000_000
MAX_FRAMES = 100_000
MAX_OBJECTS = 200
SIDE_RANGE = (32, 4096)

# Writes one scene to the paths, using the random generator, and returns its labels.
_SceneWriter = Callable[[Generator, Sequence[Path]], list[Video]]


def synth_videos(
    out: str | Path,
    *,
    cutouts: str | Path | None = None,
    backgrounds: str | Path | None = None,
    count: int = 100,
    size: tuple[int, int] | None = None,
    frames: int = 64,
    seed: int = 0,
    val: float = 0.2,
    objects: int | tuple[int, int] = videos.DEFAULT_OBJECT_COUNT_RANGE,
    scale: tuple[float, float] | None = None,
    leave: float = videos.DEFAULT_LEAVE_PROBABILITY,
    shake: float = videos.DEFAULT_SHAKE_PROBABILITY,
    workers: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Generate labeled videos in which occluders hide, carry and release objects.

    Args:
        out: The directory for train.json, val.json and the media.
        cutouts: A directory with a subdirectory of images per class. None uses built-in sprites.
        backgrounds: A directory of images. None generates them.
        count: The number of videos in both splits together.
        size: (height, width). The default is 128x128, or 480x640 with cutouts or backgrounds.
        frames: The frame count of each video.
        seed: The random seed.
        val: The fraction of the videos in val.json.
        objects: The number of objects in a scene, or its inclusive range.
        scale: The range of object sizes, as fractions of the image's shorter side.
        leave: The fraction of objects that leave the image.
        shake: The fraction of videos with camera shake.
        workers: The thread count. The default is one per core, up to 8.
        overwrite: Replace existing files that are not this command's own unchanged output.

    Returns:
        `out`.
    """
    _check_range("frames", frames, 1, MAX_FRAMES)
    _check_range("leave", leave, 0, 1)
    _check_range("shake", shake, 0, 1)
    outputs = Outputs("synth videos", _find_assets(cutouts, backgrounds), overwrite=overwrite)
    dataset_writer = _DatasetWriter(Path(out), count, val, seed, workers, outputs)
    scene_options = _SceneOptions.from_arguments(cutouts, backgrounds, size, objects, scale)

    def write_scene(rng: Generator, paths: Sequence[Path]) -> list[Video]:
        (path,), (height, width) = paths, scene_options.size
        video = videos.OcclusionVideo(
            rng, frames=frames, leave=leave, shake=shake, **vars(scene_options)
        )
        with VideoWriter(path, fps=FPS) as writer:
            for image in video.render_frames():
                writer.write(image)
        return [
            Video(path.stem, width, height, np.arange(frames), video.get_objects(), path, fps=FPS)
        ]

    return dataset_writer.write_splits(
        write_scene, scene_options.classes, suffixes=[".mp4"], item_name="videos"
    )


def synth_stills(
    out: str | Path,
    *,
    cutouts: str | Path | None = None,
    backgrounds: str | Path | None = None,
    count: int = 1500,
    size: tuple[int, int] | None = None,
    seed: int = 0,
    val: float = 0.2,
    objects: int | tuple[int, int] = stills.DEFAULT_OBJECT_COUNT_RANGE,
    scale: tuple[float, float] | None = None,
    rotation: float = stills.DEFAULT_MAX_ROTATION,
    blends: Sequence[str] = stills.DEFAULT_BLEND_MODES,
    workers: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Generate labeled images of objects pasted among distractors.

    Args:
        out: The directory for train.json, val.json and the images.
        cutouts: As in `synth_videos`.
        backgrounds: As in `synth_videos`.
        count: The number of images in both splits together.
        size: As in `synth_videos`.
        seed: The random seed.
        val: The fraction of the images in val.json.
        objects: As in `synth_videos`.
        scale: As in `synth_videos`.
        rotation: The maximum rotation of an object in degrees.
        blends: Blend modes. Each scene is written once per mode, within one split.
        workers: As in `synth_videos`.
        overwrite: As in `synth_videos`.

    Returns:
        `out`.
    """
    _check_range("rotation", rotation, 0, 180)
    modes = list(dict.fromkeys(blends))
    if not modes or not set(modes) <= set(BLEND_MODES):
        raise InputError(
            f"`blends` must be among {', '.join(BLEND_MODES)}, not {','.join(modes)!r}."
        )
    outputs = Outputs("synth stills", _find_assets(cutouts, backgrounds), overwrite=overwrite)
    dataset_writer = _DatasetWriter(Path(out), count, val, seed, workers, outputs)
    scene_options = _SceneOptions.from_arguments(cutouts, backgrounds, size, objects, scale)

    def write_scene(rng: Generator, paths: Sequence[Path]) -> list[Video]:
        height, width = scene_options.size
        still = stills.Still(rng, rotation=rotation, **vars(scene_options))
        quality, labels = int(rng.integers(75, 96)), still.get_objects()
        for path, mode in zip(paths, modes, strict=False):
            PIL.Image.fromarray(still.render_image(mode)).save(path, quality=quality)
        return [
            Video(path.stem, width, height, np.arange(1), labels, files=[str(path)])
            for path in paths
        ]

    return dataset_writer.write_splits(
        write_scene,
        scene_options.classes,
        suffixes=[f"-{mode}.jpg" for mode in modes],
        item_name="stills",
    )


def _find_assets(*directories: str | Path | None) -> Iterator[Path]:
    return (path for directory in filter(None, directories) for path in Path(directory).rglob("*"))


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"`{name}` must be from {minimum} to {maximum}, not {value}.")


@dataclass(frozen=True)
class _SceneOptions:
    """The options that videos and images have in common."""

    cutouts: Cutouts | None
    backgrounds: Backgrounds | None
    size: tuple[int, int]
    objects: tuple[int, int]
    scale: tuple[float, float] | None

    @classmethod
    def from_arguments(
        cls,
        cutouts: str | Path | None,
        backgrounds: str | Path | None,
        size: tuple[int, int] | None,
        objects: int | tuple[int, int],
        scale: tuple[float, float] | None,
    ) -> _SceneOptions:
        if size is None:
            size = (128, 128) if cutouts is None and backgrounds is None else (480, 640)
        for side in size:
            _check_range("size", side, *SIDE_RANGE)
        objects = (objects, objects) if isinstance(objects, int) else objects
        _check_range("objects", objects[0], 1, MAX_OBJECTS)
        _check_range("objects", objects[1], objects[0], MAX_OBJECTS)
        if scale is not None:
            _check_range("scale", scale[0], 0.01, 1)
            _check_range("scale", scale[1], scale[0], 1)
        background_images = (
            None if backgrounds is None else Backgrounds(backgrounds, max_side=2 * max(size))
        )
        sprites = None if cutouts is None else read_cutouts(cutouts, max_side=min(size))
        return cls(sprites, background_images, size, objects, scale)

    @property
    def classes(self) -> tuple[str, ...]:
        return SPRITE_CLASSES if self.cutouts is None else self.cutouts.classes


@dataclass(frozen=True)
class _DatasetWriter:
    """Distributes the files over the splits, and the scenes over threads."""

    out: Path
    count: int
    val: float
    seed: int
    workers: int | None
    outputs: Outputs

    def __post_init__(self) -> None:
        _check_range("count", self.count, 1, MAX_COUNT)
        _check_range("val", self.val, 0, 0.9)
        _check_range("seed", self.seed, 0, math.inf)
        if self.workers is not None:
            _check_range("workers", self.workers, 1, 256)
        self.outputs.check_directory(self.out)

    def write_splits(
        self,
        write_scene: _SceneWriter,
        classes: tuple[str, ...],
        *,
        suffixes: Sequence[str],
        item_name: str,
    ) -> Path:
        val_count = min(max(round(self.count * self.val), int(self.val > 0)), self.count - 1)
        counts = {"train": self.count - val_count, "val": val_count}
        with self.outputs.stage(self.out) as temporary_path:
            for split_index, (split, count) in enumerate(counts.items()):
                if count:
                    split_videos = self._write_split(
                        write_scene, temporary_path / split, split_index, count, suffixes
                    )
                    write_coco_vid(Labels(classes, split_videos), temporary_path / f"{split}.json")
        logging.getLogger("mmocc").info(
            f"{self.out}: wrote {item_name}, {counts['train']} for training and {val_count} for "
            "validation."
        )
        return self.out

    def _write_split(
        self,
        write_scene: _SceneWriter,
        directory: Path,
        split_index: int,
        count: int,
        suffixes: Sequence[str],
    ) -> tuple[Video, ...]:
        def write_indexed_scene(index: int) -> list[Video]:
            scene_suffixes = suffixes[: count - index * len(suffixes)]
            paths = [
                directory / f"{directory.name}-{index:05}{suffix}" for suffix in scene_suffixes
            ]
            # A generator per scene makes the output independent of thread scheduling.
            return write_scene(np.random.default_rng([split_index, index, self.seed]), paths)

        directory.mkdir(parents=True)
        scene_count = math.ceil(count / len(suffixes))
        # Threads suffice: OpenCV and the encoders release the GIL.
        pool = ThreadPoolExecutor(self.workers or min(os.cpu_count() or 1, 8))
        try:
            scenes = pool.map(write_indexed_scene, range(scene_count))
            progress = show_progress(scenes, directory.name, unit="scene", total=scene_count)
            return tuple(chain.from_iterable(progress))
        finally:
            pool.shutdown(cancel_futures=True)
