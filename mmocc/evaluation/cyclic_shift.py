"""Cyclic shifts of still images, to remove the center bias of a test set.

If all objects lie near the image center, one constant box scores well without detecting anything.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import PIL.Image

from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.annotations.formats import read_labels
from mmocc.io.masks import OBJECT_MASK_SUFFIX, OCCLUDER_MASK_SUFFIX, read_binary_mask
from mmocc.io.video.labeled_frames import read_frames
from mmocc.structures import Image, IntArray, Labels, Video
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError


def sample_shift(still: Video, width: int, height: int, seed: int = 0) -> IntArray:
    """Sample uniformly from the shifts under which no box wraps around the image border.

    Args:
        still: A video of one frame.
        width: The image width in pixels.
        height: The image height in pixels.
        seed: Seeds the generator, together with the name of `still`.

    Returns:
        (2,) the x and y shift in pixels. It is 0 along an axis on which a box exceeds the image.
    """
    boxes = still.objects.boxes
    min_shift, max_shift = np.zeros(2), np.array([width, height]) - 1
    if len(boxes):
        min_shift = np.ceil(-boxes[:, :2].min(axis=0))
        max_shift = np.floor([width, height] - boxes[:, 2:].max(axis=0))
    is_inside = (min_shift <= 0) & (max_shift >= 0)
    rng = np.random.default_rng([seed, *still.name.encode()])
    return rng.integers(min_shift * is_inside, max_shift * is_inside, endpoint=True)


def write_shifted_dataset(labels: Labels, out: str | Path, *, seed: int = 0) -> Labels:
    """Write a shifted copy of each still image, with its NAME.occ.png and NAME_mask.png.

    Args:
        labels: A data set of still images.
        out: The output directory, which receives the images and val.json.
        seed: As in `sample_shift`.

    Returns:
        The labels of the shifted images.
    """
    with write_atomically(out) as temporary_path:
        temporary_path.mkdir()
        shifted_stills = []
        for index, still in enumerate(labels.videos):
            if len(still.frame_ids) != 1:
                raise InputError(f"Video {still.name!r}: only still images can be shifted.")
            (image,) = read_frames(still, still.frame_ids)
            shift = sample_shift(still, image.shape[1], image.shape[0], seed)
            path = temporary_path / f"{index:05}.png"
            _shift_image(image, shift).save(path, compress_level=1)
            for source, suffix in product(
                map(Path, still.files or ()), (OCCLUDER_MASK_SUFFIX, OBJECT_MASK_SUFFIX)
            ):
                if (mask_path := source.with_name(source.stem + suffix)).is_file():
                    mask = read_binary_mask(mask_path, image.shape[:2]) * np.uint8(255)
                    _shift_image(mask, shift).save(path.with_name(path.stem + suffix))
            objects = replace(still.objects, boxes=still.objects.boxes + np.tile(shift, 2))
            shifted_stills.append(replace(still, objects=objects, path=None, files=[str(path)]))
        write_coco_vid(Labels(labels.classes, tuple(shifted_stills)), temporary_path / "val.json")
    return read_labels(Path(out, "val.json"))


def _shift_image(image: Image, shift: IntArray) -> PIL.Image.Image:
    return PIL.Image.fromarray(np.roll(image, tuple(shift), axis=(1, 0)))
