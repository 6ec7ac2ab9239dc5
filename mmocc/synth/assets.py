"""Read a user's cut-outs and background images."""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from mmocc.io.masks import get_alpha_channel, read_mask
from mmocc.io.video.images import get_natural_sort_key, list_frames, read_image
from mmocc.structures import Image
from mmocc.synth.sprites import Cutouts, Pixels, Sprite, limit_image_size
from mmocc.utils.errors import InputError
from mmocc.utils.progress import show_progress

_MASK_SUFFIX = "_mask"
_GRABCUT_MAX_SIDE = 256  # pixels


def read_cutouts(directory: str | Path, *, max_side: int = 1024) -> Cutouts:
    """Read the cut-outs of each class, and the optional distractors.

    Args:
        directory: Contains CLASS/ or objects/CLASS/, and optionally distractors/. These contain
            images with an alpha channel, or NAME.jpg with NAME_mask.png (white on the object).
        max_side: Maximum length of a cut-out's longer side, in pixels.

    Returns:
        The cut-outs, with the classes in natural sort order.
    """
    class_directories = _list_subdirectories(check_directory(directory))
    distractor_roots = [path for path in class_directories if path.name.casefold() == "distractors"]
    class_directories = [path for path in class_directories if path not in distractor_roots]
    for path in class_directories:
        if path.name.casefold() == "objects" and (nested := _list_subdirectories(path)):
            class_directories = nested
            break
    if not class_directories:
        raise InputError(f"{directory}: has no subdirectory of cut-outs. Create one per class.")
    objects = [read_sprites(path, max_side) for path in class_directories]
    for path, sprites in zip(class_directories, objects, strict=True):
        if not sprites:
            raise InputError(f"{path}: has no cut-outs. Add some, or remove the directory.")
    distractors = [
        sprite
        for root in distractor_roots
        for path in (root, *_list_subdirectories(root))
        for sprite in read_sprites(path, max_side)
    ]
    return Cutouts(tuple(path.name for path in class_directories), objects, distractors)


class Backgrounds(Sequence[Image]):
    """The images of a directory as RGB uint8 (H, W, 3) arrays, decoded on demand.

    Args:
        directory: Directory of background images.
        max_side: Maximum length of an image's longer side, in pixels.
    """

    def __init__(self, directory: str | Path, *, max_side: int = 1280) -> None:
        self._paths = [Path(directory, name) for name in list_frames(check_directory(directory))]
        if not self._paths:
            raise InputError(f"{directory}: has no images to use as backgrounds.")
        self._read_cached_image = lru_cache(maxsize=64)(
            lambda path: limit_image_size(read_image(path), max_side)
        )

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Image:  # type: ignore[override]
        return self._read_cached_image(self._paths[index])


def check_directory(path: str | Path) -> Path:
    """Return `path` as a Path, or raise InputError if it is not a directory."""
    if not Path(path).is_dir():
        raise InputError(f"{path}: there is no such directory.")
    return Path(path)


def _list_subdirectories(directory: Path) -> list[Path]:
    paths = (path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(filter(Path.is_dir, paths), key=lambda path: get_natural_sort_key(path.name))


def read_sprites(
    directory: Path, max_side: int, *, excluded_names: Container[str] = ()
) -> list[Sprite]:
    """Read the cut-outs of one directory.

    Args:
        directory: Contains images with an alpha channel, or NAME.jpg with NAME_mask.png.
        max_side: Maximum length of a cut-out's longer side, in pixels.
        excluded_names: Names of files to skip.

    Returns:
        One sprite per image, cropped to its mask.
    """
    paths = [directory / name for name in list_frames(directory) if name not in excluded_names]
    paths_by_stem = {path.stem.casefold(): path for path in paths}
    mask_by_image = {path: paths_by_stem.get(path.stem.casefold() + _MASK_SUFFIX) for path in paths}
    mask_paths = set(mask_by_image.values())
    image_paths = [path for path in paths if path not in mask_paths]
    sprites = (
        _read_sprite(path, mask_by_image[path]).crop_to_mask()
        for path in show_progress(image_paths, directory.name, unit="image")
    )
    return [
        sprite.resize_and_rotate(max_side) if max(sprite.size) > max_side else sprite
        for sprite in sprites
    ]


def _read_sprite(image_path: Path, mask_path: Path | None) -> Sprite:
    pixels = read_image(image_path)
    alpha = _read_alpha(image_path) if mask_path is None else _read_object_mask(mask_path, pixels)
    if alpha.max() < 128:
        raise InputError(
            f"{mask_path or image_path}: contains no object: it is all black or transparent."
        )
    sprite = Sprite(pixels, alpha)
    return sprite if mask_path is None else replace(sprite, refined_alpha=_refine_alpha(sprite))


def _read_alpha(path: Path) -> Pixels:
    with PIL.Image.open(path) as image:
        alpha = get_alpha_channel(PIL.ImageOps.exif_transpose(image))
    if alpha is not None:
        return alpha
    if path.stem.casefold().endswith(_MASK_SUFFIX):
        raise InputError(
            f"{path}: is a mask, but no image is named {path.stem[: -len(_MASK_SUFFIX)]}."
        )
    raise InputError(
        f"{path}: has no transparency. Erase its background, or put "
        f"{path.stem}{_MASK_SUFFIX}.png in the same directory."
    )


def _read_object_mask(path: Path, pixels: Image) -> Pixels:
    alpha = read_mask(path, pixels.shape[:2])
    if alpha.min() < 128 and (alpha[[0, 0, -1, -1], [0, -1, 0, -1]] >= 128).all():
        raise InputError(f"{path}: is white in every corner. Invert it: the object must be white.")
    return alpha


def _refine_alpha(sprite: Sprite) -> Pixels | None:
    """Remove background-colored pixels from the alpha with GrabCut. Returns None on failure.

    A manually drawn mask includes a background margin and holes, which a detector would learn.
    """
    x, y, width, height = cv2.boundingRect(sprite.mask)
    margin = max(width, height) // 8 + 1
    roi = np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
    pixels = np.ascontiguousarray(limit_image_size(sprite.pixels[roi], _GRABCUT_MAX_SIDE))
    mask = limit_image_size(sprite.mask[roi], _GRABCUT_MAX_SIDE) >> 7
    eroded_mask = cv2.erode(mask, np.ones((max(mask.shape) // 50 * 2 + 1,) * 2, np.uint8))
    if min(eroded_mask.sum(), mask.size - mask.sum()) < 100:
        return None
    trimap = np.select([eroded_mask > 0, mask > 0], [cv2.GC_PR_FGD, cv2.GC_PR_BGD], cv2.GC_BGD)
    cv2.setRNGSeed(0)
    color_models = np.zeros((1, 65)), np.zeros((1, 65))
    pixel_classes, _, _ = cv2.grabCut(
        pixels, trimap.astype(np.uint8), (0, 0, 0, 0), *color_models, 2, cv2.GC_INIT_WITH_MASK
    )
    foreground: Pixels = (pixel_classes == cv2.GC_PR_FGD) * np.uint8(255)
    if cv2.countNonZero(foreground) < 0.3 * mask.sum():
        return None
    refined_alpha = np.zeros_like(sprite.alpha)
    refined_alpha[roi] = cv2.resize(foreground, refined_alpha[roi].shape[::-1])
    return np.minimum(refined_alpha, sprite.alpha)
