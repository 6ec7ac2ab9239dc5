"""Train and run the detector of partly occluded objects. This module imports no torch."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import PIL.Image

from mmocc.io.detections_file import DETECTIONS_SUFFIXES, DetectionsWriter, read_detections
from mmocc.io.input_sources import InputSource, resolve_inputs
from mmocc.io.masks import get_frame_stem, get_mask_name
from mmocc.io.output_guard import Outputs
from mmocc.io.video.images import is_image
from mmocc.partial.model_file import load_detector, save_detector
from mmocc.partial.partial_detector import PartialDetector, check_options
from mmocc.partial.result_drawing import draw_partial_detections
from mmocc.structures import DISPLAY_THRESHOLD, Detections, Image
from mmocc.utils.errors import InputError
from mmocc.utils.optional_imports import import_optional
from mmocc.utils.progress import show_progress
from mmocc.visualization.drawing import check_threshold

logger = logging.getLogger("mmocc")

DEFAULT_EXAMPLE_COUNT = 800
EXAMPLE_COUNT_RANGE = (20, 20_000)


def partial_load(path: str | Path) -> PartialDetector:
    """Load a partial detector.

    Args:
        path: The .npz file that `partial_train` wrote.

    Returns:
        A detector whose `detect(image)` returns one image's detections and masks.
    """
    return load_detector(path)


def partial_train(
    directory: str | Path,
    *,
    negatives: str | Path,
    out: str | Path,
    examples: int = DEFAULT_EXAMPLE_COUNT,
    seed: int = 0,
    overwrite: bool = False,
) -> PartialDetector:
    """Train a detector of one object.

    Args:
        directory: Contains NAME.jpg with NAME_mask.png. Its name is the class name. An image that
            also has NAME.occ.png is an occluded example, with that mask of its occluders.
        negatives: A directory of images without the object.
        out: The model file, NAME.npz.
        examples: The number of synthetic occluded examples.
        seed: The random seed.
        overwrite: Replace an existing `out` that is not this command's own unchanged output.

    Returns:
        The trained detector.
    """
    from mmocc.partial.training import train_detector
    from mmocc.partial.training_images import read_negatives, read_object

    min_count, max_count = EXAMPLE_COUNT_RANGE
    if not min_count <= examples <= max_count:
        raise InputError(f"`examples` is from {min_count} to {max_count}, not {examples}.")
    if seed < 0:
        raise InputError(f"`seed` is 0 or more, not {seed}.")
    for module in "clarabel", "skimage":
        import_optional(module, "partial")
    directory = Path(directory)
    if directory.resolve() == Path(negatives).resolve():
        raise InputError(f"{negatives}: contains the object. Negatives are images without it.")
    images = filter(is_image, chain(directory.glob("*"), Path(negatives).glob("*")))
    outputs = Outputs("partial train", images, overwrite=overwrite)
    outputs.check_file(out, [".npz"])
    sprites, occluded_examples = read_object(directory)
    name = Path(os.path.abspath(directory)).name
    rng = np.random.default_rng(seed)
    detector = train_detector(
        rng, name, sprites, occluded_examples, read_negatives(negatives), examples
    )
    with outputs.stage(out) as temporary_path:
        save_detector(detector, temporary_path)
    logger.info("Wrote %s, a model of %r.", out, name)
    return detector


def partial_detect(
    model: str | Path | PartialDetector,
    inputs: str | Path | Sequence[str | Path],
    *,
    out: str | Path,
    mode: str | None = None,
    candidates: str | Path | None = None,
    masks: str | Path | None = None,
    render: str | Path | None = None,
    top: int | None = None,
    smallest: float | None = None,
    threshold: float = DISPLAY_THRESHOLD,
    overwrite: bool = False,
) -> int:
    """Write one JSON line of detections for each image.

    An unreadable image is rejected at the start. A directory or a video ends at its first damaged
    frame: the outputs keep the earlier frames and the other inputs, and then InputError is raised.

    Args:
        model: A model file, or what `partial_load` returns.
        inputs: Images, labels files, image directories or videos.
        out: The detections file.
        mode: As in `PartialDetector.detect`.
        candidates: Another detector's detections file, to rescore instead of the DPM's boxes.
        masks: A directory for the mask of each detection.
        render: A directory for each image with its detections drawn.
        top: As in `PartialDetector.detect`.
        smallest: As in `PartialDetector.detect`.
        threshold: The minimum score of a rendered detection.
        overwrite: Replace existing files that are not this command's own unchanged output.

    Returns:
        The number of lines written.
    """
    check_options(mode, candidates is not None, top, smallest)
    check_threshold(threshold)
    import_optional("skimage", "partial")
    detector = model if isinstance(model, PartialDetector) else load_detector(model)
    input_paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    sources = resolve_inputs(input_paths)
    files = chain([model, candidates], input_paths, *(source.list_files() for source in sources))
    outputs = Outputs("partial detect", files, overwrite=overwrite)
    outputs.check_file(out, DETECTIONS_SUFFIXES)
    directories = _resolve_output_directories(Path(out), masks, render)
    for directory in directories:
        outputs.check_directory(directory)
    candidate_reader = (
        None if candidates is None else _CandidateReader(candidates, detector.name, sources)
    )

    image_count = 0
    errors: list[InputError] = []
    with (
        outputs.stage(out) as temporary_path,
        DetectionsWriter(temporary_path, [detector.name]) as writer,
        ExitStack() as stack,
    ):
        temporary_directories = {
            path: stack.enter_context(outputs.stage(path)) for path in directories
        }
        total = sum(source.frame_count or 0 for source in sources)
        frames = show_progress(
            _read_frames(sources, errors), detector.name, unit="image", total=total
        )
        for video, frame, image in frames:
            boxes = (
                None if candidate_reader is None else candidate_reader.get_detections(video, frame)
            )
            try:
                result = detector.detect(
                    image, mode=mode, candidates=boxes, top=top, smallest=smallest
                )
            except InputError as error:
                raise InputError(f"{video}: {error}") from error
            writer.write(video, frame, result.detections)
            image_count += 1
            for temporary_directory in temporary_directories.values():
                temporary_directory.mkdir(exist_ok=True)
            if masks is not None:
                mask_directory = temporary_directories[Path(masks).resolve()]
                for index, mask in enumerate(result.masks()):
                    _save_image(mask, mask_directory / get_mask_name(video, frame, index))
            if render is not None:
                _save_image(
                    draw_partial_detections(image, result, detector.name, threshold),
                    temporary_directories[Path(render).resolve()]
                    / f"{get_frame_stem(video, frame)}.jpg",
                )
        if not image_count:  # Write no empty file, and keep an existing one.
            raise errors[0] if errors else InputError("The inputs gave no images.")
        for path in (out, *directories) if errors else ():
            outputs.mark_incomplete(path)
    logger.info("Wrote %s. Images: %d.", outputs.get_written_path(out), image_count)
    if errors:
        raise InputError(" ".join(map(str, errors)))
    return image_count


def _resolve_output_directories(out: Path, *paths: str | Path | None) -> set[Path]:
    """Return the output directories. Each is moved as a unit, so outputs may not be nested."""
    directories = {Path(directory).resolve() for directory in paths if directory is not None}
    for directory in directories:
        for other in out.resolve(), *(directories - {directory}):
            if other.is_relative_to(directory):
                raise InputError(
                    f"{other}: is inside the output {directory}. Choose a path outside."
                )
    return directories


def _read_frames(
    sources: list[InputSource], errors: list[InputError]
) -> Iterator[tuple[str, int, Image]]:
    for source in sources:
        try:
            with source.open() as (frames, _):
                for frame_index, _, image in frames:
                    yield source.name, frame_index, image
        except InputError as error:
            errors.append(error)


def _save_image(image: Image, path: Path) -> None:
    PIL.Image.fromarray(image).save(path, compress_level=1, quality=90)


class _CandidateReader:
    """Another detector's boxes of the class `name`, or all its boxes if it lacks that class."""

    def __init__(self, path: str | Path, name: str, sources: list[InputSource]) -> None:
        results = read_detections(path)
        self._path, self._videos = path, {video.name: video for video in results.videos}
        for source in sources:
            if source.name not in self._videos:
                raise InputError(f"{path}: has no line for input {source.name!r}.")
        self._label = results.classes.index(name) if name in results.classes else None
        if self._label is None:
            logger.info("%s has no %r, so its boxes of every class are candidates.", path, name)

    def get_detections(self, name: str, frame: int) -> Detections:
        video = self._videos[name]
        if frame not in video.frame_ids:
            raise InputError(f"{self._path}: has no line for frame {frame} of {name!r}.")
        boxes = video.get_detections(frame)
        return boxes if self._label is None else boxes[boxes.labels == self._label]
