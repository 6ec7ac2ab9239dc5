"""The inputs of commands.py. Each is generated on first use from its name, KIND-SIZE[.SUFFIX].

Imports are local to the generators, so that they do not count toward the measured memory.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import mmocc


def ensure_input(path: Path) -> Path:
    """Generate the input that `path` names unless it exists, and return `path`."""
    if not path.exists():
        kind, size = path.stem.split("-")
        with redirect_stdout(StringIO()), redirect_stderr(sys.stdout):
            GENERATORS[kind](path, int(size))
    return path


def generate_label_files(format: str, path: Path, frame_count: int) -> None:
    """Write labels with ImageNet VID's statistics, with tracks and visibility but no media."""
    from vid_data import add_visibility, generate_labels

    from mmocc.io.annotations.formats import write_labels

    write_labels(add_visibility(generate_labels(frame_count)), path, format)


def generate_detections(path: Path, frame_count: int) -> None:
    from vid_data import generate_labels, simulate_detections

    from mmocc.io.detections_file import write_detections

    write_detections(simulate_detections(generate_labels(frame_count), 20), path)


def generate_video(path: Path, frame_count: int) -> None:
    options: dict[str, Any] = dict(count=1, size=(360, 640), frames=frame_count, shake=1, leave=0)
    next(mmocc.synth_videos(path.with_suffix(""), **options).rglob("*.mp4")).rename(path)


def generate_dataset(path: Path, video_count: int) -> None:
    mmocc.synth_videos(path, count=video_count)


def generate_validation_set(path: Path, video_count: int) -> None:
    mmocc.synth_videos(path, count=2 * video_count, val=0.5)


def train_checkpoint(path: Path, steps: int) -> None:
    input_directory, work_dir = ensure_input(path.with_name("data-5")), path.with_suffix("")
    mmocc.train("permanence_tiny", input_directory, steps=steps, work_dir=work_dir).rename(path)


def export_checkpoint(path: Path, steps: int) -> None:
    mmocc.export(ensure_input(path.with_name(f"model-{steps}.pth")), out=path)


def generate_cutout(path: Path, side_length: int) -> None:
    import numpy as np
    import PIL.Image

    from mmocc.synth.sprites import sample_object

    sprite = sample_object(np.random.default_rng(0), None, side_length)[1]
    path.mkdir()
    PIL.Image.fromarray(np.dstack([sprite.pixels, sprite.alpha])).save(path / "object.png")


def generate_images(path: Path, count: int) -> None:
    options: dict[str, Any] = dict(count=count, size=(240, 320), val=0, blends=["none"])
    (mmocc.synth_stills(path.with_suffix(".set"), **options) / "train").rename(path)


def train_partial_model(path: Path, examples: int) -> None:
    input_directory, negatives = (
        ensure_input(path.with_name(name)) for name in ("object-96", "images-1")
    )
    mmocc.partial_train(input_directory, negatives=negatives, examples=examples, out=path)


GENERATORS: dict[str, Callable[[Path, int], None]] = {
    "coco": partial(generate_label_files, "coco-vid"),
    "cvat": partial(generate_label_files, "cvat"),
    "mot": partial(generate_label_files, "mot"),
    "vid": partial(generate_label_files, "vid"),
    "detections": generate_detections,
    "video": generate_video,
    "data": generate_dataset,
    "val": generate_validation_set,
    "model": train_checkpoint,
    "export": export_checkpoint,
    "object": generate_cutout,
    "images": generate_images,
    "partial": train_partial_model,
}
