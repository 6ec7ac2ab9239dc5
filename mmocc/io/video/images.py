"""Read images and list image directories."""

import os
import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from mmocc.structures import Image
from mmocc.utils.errors import InputError

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def is_image(path: str | Path) -> bool:
    """Return whether `path` has an image extension."""
    return str(path).lower().endswith(IMAGE_SUFFIXES)


def read_image(path: str | Path) -> Image:
    """Return an image as RGB uint8 (H, W, 3), with its EXIF orientation applied, as in CVAT."""
    try:
        with PIL.Image.open(path) as image:
            PIL.ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # 16-bit grayscale, which `convert` would saturate
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path}: is not an image, or is damaged.") from None
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read this image: {cause}") from None


def list_frames(directory: Path) -> tuple[str, ...]:
    """Return the names of a directory's images in natural order: 2.jpg precedes 10.jpg."""
    return _list_frames_cached(directory.absolute(), directory.stat().st_mtime_ns)


@lru_cache(maxsize=1024)
def _list_frames_cached(directory: Path, _mtime_ns: int) -> tuple[str, ...]:
    # macOS writes a hidden ._1.jpg next to each file that it copies.
    names = (name for name in os.listdir(directory) if is_image(name) and not name.startswith("."))
    return tuple(sorted(names, key=get_natural_sort_key))


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a case-insensitive sort key that compares digit sequences by value."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
