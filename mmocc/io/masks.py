"""Occluder masks, and the per-detection masks of visible and occluded pixels."""

from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray

from mmocc.io.video.images import read_image
from mmocc.structures import BoolArray
from mmocc.utils.errors import InputError

# The values of an object's pixels in a detection mask. The background is 0.
VISIBLE_VALUE, OCCLUDED_VALUE = 255, 128
# Appended to the stem of a labeled image.
OCCLUDER_MASK_SUFFIX, OBJECT_MASK_SUFFIX = ".occ.png", "_mask.png"


def get_frame_stem(video: str, frame: int) -> str:
    """Build the file stem of a frame.

    Args:
        video: The video's name.
        frame: The 0-based frame index.

    Returns:
        A stem that is unique to the frame and contains no path separator.
    """
    name = "".join(
        character if character.isalnum() else quote(character, safe=" +") for character in video
    )
    return f"{name}@{frame}" if frame else name


def get_mask_name(video: str, frame: int, detection_index: int) -> str:
    """Build the file name of a detection's mask.

    Args:
        video: The video's name.
        frame: The 0-based frame index.
        detection_index: The 0-based row within the frame.

    Returns:
        The name of a PNG file.
    """
    return f"{get_frame_stem(video, frame)}.{detection_index}.png"


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> NDArray[np.uint8]:
    """Read a grayscale mask, or the alpha channel of an image with transparency.

    Args:
        path: The image file.
        shape: The required (height, width), or None for any.

    Returns:
        Array of shape (H, W), scaled so that its maximum is 255 unless it is all 0.
    """
    gray = read_image(path).max(axis=2)
    with PIL.Image.open(path) as file_image:
        image = PIL.ImageOps.exif_transpose(file_image)
    if image.mode.startswith("I"):  # 16-bit: read_image would discard the low byte.
        gray = np.asarray(image, np.float32)
    elif (alpha := get_alpha_channel(image)) is not None:  # A transparent layer of any color.
        gray = alpha
    if shape is not None and gray.shape != shape:
        sizes = [f"{width}x{height}" for height, width in (gray.shape, shape)]
        raise InputError(f"{path}: is {sizes[0]}, but its image is {sizes[1]}.")
    return np.asarray(cv2.convertScaleAbs(gray, alpha=255 / max(1, int(gray.max()))), np.uint8)


def read_binary_mask(path: Path, shape: tuple[int, ...] | None = None) -> BoolArray:
    """Read a mask, and threshold it at 127.

    Args:
        path: The image file.
        shape: As in `read_mask`.

    Returns:
        A mask of shape (H, W).
    """
    return read_mask(path, shape) > 127


def get_alpha_channel(image: PIL.Image.Image) -> NDArray[np.uint8] | None:
    """Return the (H, W) alpha channel, or None if the image is fully opaque."""
    alpha = np.array(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() < 255 else None
