"""Read the directory of an object's images, and the directory of negatives."""

import logging
from pathlib import Path

import cv2
import numpy as np

from mmocc.io.masks import OBJECT_MASK_SUFFIX, OCCLUDER_MASK_SUFFIX, read_binary_mask
from mmocc.io.video.images import list_frames, read_image
from mmocc.partial.composites import TrainingExample
from mmocc.structures import Image
from mmocc.synth.assets import Backgrounds, check_directory, read_sprites
from mmocc.synth.sprites import Sprite, limit_image_size
from mmocc.utils.errors import InputError

_MAX_NEGATIVE_COUNT = 150
_MAX_ASPECT_RATIO = 20
# In pixels, along the object's longer side. Smaller objects are errors; larger are downscaled.
_MIN_SIDE, _MAX_SIDE = 16, 400


def read_object(directory: Path) -> tuple[list[Sprite], list[TrainingExample]]:
    """Read the training images of one object.

    Args:
        directory: Contains NAME.jpg with NAME_mask.png, and NAME.occ.png if it is occluded.

    Returns:
        The cut-outs of the unoccluded object, and the images with labeled occluders.
    """
    names = {name.casefold(): name for name in list_frames(check_directory(directory))}
    examples, example_names = [], set()
    for key in [key for key in names if key.endswith(OCCLUDER_MASK_SUFFIX)]:
        stem, occluder_path = key.removesuffix(OCCLUDER_MASK_SUFFIX), directory / names[key]
        image_name = next((name for other, name in names.items() if Path(other).stem == stem), None)
        mask_name = names.get(stem + OBJECT_MASK_SUFFIX)
        if image_name is None or mask_name is None:
            raise InputError(
                f"{occluder_path}: needs its image and that image's *{OBJECT_MASK_SUFFIX} in the "
                "same directory."
            )
        examples.append(_read_example(directory / image_name, directory / mask_name, occluder_path))
        example_names |= {image_name, mask_name, occluder_path.name}
    sprites = read_sprites(directory, _MAX_SIDE, excluded_names=example_names)
    if not sprites:
        raise InputError(
            f"{directory}: has no image of the unoccluded object. Add NAME.jpg with "
            f"NAME{OBJECT_MASK_SUFFIX}."
        )
    _check_sprite_sizes(directory, [sprite.size for sprite in sprites])
    return sprites, examples


def read_negatives(directory: str | Path) -> list[Image]:
    """Return up to 150 evenly spaced RGB images of `directory`, at most 640 pixels on a side."""
    images = Backgrounds(directory, max_side=640)
    indices = np.linspace(0, len(images) - 1, min(len(images), _MAX_NEGATIVE_COUNT))
    return [images[round(index)] for index in indices]


def _read_example(image_path: Path, mask_path: Path, occluder_path: Path) -> TrainingExample:
    image = read_image(image_path)
    is_object, is_occluder = (
        read_binary_mask(path, image.shape[:2]) for path in (mask_path, occluder_path)
    )
    x, y, width, height = cv2.boundingRect(is_object.view(np.uint8))
    if max(width, height) < _MIN_SIDE or not (is_object & ~is_occluder).any():
        raise InputError(
            f"{mask_path}: its object is shorter than {_MIN_SIDE} pixels, or fully occluded by "
            f"{occluder_path.name}."
        )
    # Crop to the object and a margin, with the same size limit as a cut-out.
    margin = max(width, height) // 3
    left, top = max(x - margin, 0), max(y - margin, 0)
    roi = np.s_[top : y + height + margin, left : x + width + margin]
    crop = limit_image_size(image[roi], _MAX_SIDE).copy()
    box = np.array([x - left, y - top, x + width - left, y + height - top])
    scale = max(crop.shape[:2]) / max(is_occluder[roi].shape)
    occlusion = limit_image_size(is_occluder[roi] * np.uint8(255), _MAX_SIDE)
    return TrainingExample(crop, box * scale, occlusion)


def _check_sprite_sizes(directory: Path, sizes: list[tuple[int, int]]) -> None:
    for width, height in sizes:
        if not _MIN_SIDE <= max(width, height) <= _MAX_ASPECT_RATIO * min(width, height):
            raise InputError(
                f"{directory}: a mask's object is {width}x{height}. Its longer side must be at "
                f"least {_MIN_SIDE} pixels, and at most {_MAX_ASPECT_RATIO} times its shorter side."
            )
    aspect_ratios = [width / height for width, height in sizes]
    if max(aspect_ratios) > 1.5 * min(aspect_ratios):
        logging.getLogger("mmocc").warning(
            "%s: the masks' aspect ratios differ by a factor of more than 1.5. A model has one "
            "window, so train one model per viewpoint.",
            directory,
        )
