"""Blending modes for pasting a sprite.

Training on one scene in several modes makes a detector invariant to boundary artifacts.
"""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from mmocc.synth.layers import compute_overlap_slices
from mmocc.synth.sprites import Pixels, Sprite, limit_image_size

_PADDING = 10  # pixels around a sprite, for its blurred edge or its shadow
_POISSON_MAX_SIDE = 72  # pixels


def paste_sprite(
    image: Pixels, sprite: Sprite, box: Sequence[int], mode: str, shadow_strength: float = 0
) -> None:
    """Blend a sprite into an image in place.

    Args:
        image: RGB uint8 array of shape (H, W, 3).
        sprite: The sprite to paste.
        box: (x1, y1, x2, y2) in pixels, of the sprite's size. It may extend outside the image.
        mode: A key of `BLEND_MODES`.
        shadow_strength: Opacity of a soft drop shadow, in [0, 1].
    """
    padded_box = np.add(box, (-_PADDING, -_PADDING, _PADDING, _PADDING)).tolist()
    if (slices := compute_overlap_slices(padded_box, *image.shape[:2])) is None:
        return
    image_roi, box_roi = slices
    pixels, alpha = _pad_image(sprite.pixels), np.pad(sprite.alpha, _PADDING)
    background = image[image_roi]
    if shadow_strength:
        radius = min(max(sprite.size) // 20 + 1, _PADDING // 2)
        shadow = cv2.blur(np.roll(alpha, radius, axis=0), (2 * radius + 1,) * 2)[box_roi]
        shadow_alpha = cv2.convertScaleAbs(shadow, alpha=shadow_strength)
        background = _blend_alpha(np.zeros_like(background), shadow_alpha, background)
    image[image_roi] = BLEND_MODES[mode](pixels[box_roi], alpha[box_roi], background)


def _blend_alpha(pixels: Pixels, alpha: Pixels, background: Pixels) -> Pixels:
    weight = alpha * np.float32(1 / 255)
    return cv2.blendLinear(pixels, background, weight, 1 - weight)


def _blend_binary_mask(pixels: Pixels, alpha: Pixels, background: Pixels) -> Pixels:
    return cv2.copyTo(pixels, alpha >> 7, background.copy())


def _blend_feathered_edge(
    blur_image: Callable[..., Pixels], pixels: Pixels, alpha: Pixels, background: Pixels
) -> Pixels:
    # Blur after compositing, because the colors outside a cut-out's mask are undefined.
    composite, blurred_alpha = _blend_alpha(pixels, alpha, background), blur_image(alpha)
    edge_alpha = cv2.multiply(blurred_alpha, ~blurred_alpha, scale=4 / 255)
    return _blend_alpha(blur_image(composite), edge_alpha, composite)


def _blend_motion_blur(pixels: Pixels, alpha: Pixels, background: Pixels) -> Pixels:
    kernel_size = (min(max(alpha.shape) // 50 * 2 + 3, _PADDING - 1), 1)
    blurred = cv2.blur(_blend_alpha(pixels, alpha, background), kernel_size)
    return cv2.copyTo(blurred, cv2.blur(alpha, kernel_size), background.copy())


def _blend_poisson(pixels: Pixels, alpha: Pixels, background: Pixels) -> Pixels:
    """Preserve the sprite's gradients and match the illumination of the background."""
    # The correction is harmonic, hence smooth, so a coarse grid is sufficient.
    correction = _compute_poisson_correction(
        *(limit_image_size(array, _POISSON_MAX_SIDE) for array in (pixels, alpha, background))
    )
    corrected = cv2.add(pixels, cv2.resize(correction, alpha.shape[::-1]), dtype=cv2.CV_8U)
    return _blend_alpha(corrected, alpha, background)


def _compute_poisson_correction(pixels: Pixels, alpha: Pixels, background: Pixels) -> Pixels:
    # A border of the mean background color preserves the gradient at the contour; without it, a
    # textureless object would vanish. Padding fits that border in at the edge of the image.
    pixels, alpha, background = _pad_image(pixels), np.pad(alpha, _PADDING), _pad_image(background)
    region = cv2.dilate((alpha > 127) * np.uint8(255), np.ones((11, 11), np.uint8))
    border = np.full_like(background, cv2.mean(background, region * (alpha < 128))[:3])
    source = cloned = _blend_alpha(pixels, alpha, border)
    if region.any():
        x, y, width, height = cv2.boundingRect(region)
        center = x + width // 2, y + height // 2  # OpenCV positions the region by its bounding box.
        cloned = cv2.seamlessClone(source, background, region, center, cv2.NORMAL_CLONE)
    return (cloned.astype(np.int16) - source)[_PADDING:-_PADDING, _PADDING:-_PADDING]


def _pad_image(pixels: Pixels) -> Pixels:
    return cv2.copyMakeBorder(pixels, _PADDING, _PADDING, _PADDING, _PADDING, cv2.BORDER_REPLICATE)


BLEND_MODES: dict[str, Callable[[Pixels, Pixels, Pixels], Pixels]] = {
    "none": _blend_binary_mask,
    "gaussian": partial(_blend_feathered_edge, partial(cv2.GaussianBlur, ksize=(5, 5), sigmaX=1.5)),
    "box": partial(_blend_feathered_edge, partial(cv2.blur, ksize=(3, 3))),
    "motion": _blend_motion_blur,
    "poisson": _blend_poisson,
}
