"""Draw detections: solid boxes for visible objects, dashed and tinted boxes for hidden ones."""

import colorsys
import math
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files

import cv2
import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from mmocc.structures import (
    DISPLAY_THRESHOLD,
    HIDDEN_THRESHOLD,
    UNKNOWN,
    Detections,
    FloatArray,
    Image,
)
from mmocc.utils.errors import InputError

MIN_CANVAS_SIDE = 512  # Minimum longer side in pixels, so that captions are legible.
_TINT_OPACITY = 0.3

_Color = tuple[int, int, int]


def check_threshold(threshold: float) -> None:
    """Raise InputError unless `threshold` is in [0, 1]."""
    if not 0 <= threshold <= 1:
        raise InputError(f"`threshold` is a score from 0 to 1, not {threshold}.")


def draw_detections(
    image: Image,
    detections: Detections,
    classes: Sequence[str],
    *,
    threshold: float = DISPLAY_THRESHOLD,
) -> Image:
    """Draw boxes with captions, colored by track id, or by class without one.

    Args:
        image: RGB uint8 array of shape (H, W, 3), which is not modified.
        detections: Boxes in the pixels of `image`.
        classes: The class names that the labels index.
        threshold: The minimum score of a drawn box.

    Returns:
        A new image, upscaled by an integer factor if its longer side is below 512 pixels.
    """
    scale = math.ceil(MIN_CANVAS_SIDE / max(image.shape[:2]))
    canvas = np.asarray(cv2.resize(image, None, fx=scale, fy=scale), np.uint8)
    long_side = max(canvas.shape[:2])
    thickness, font_size = max(2, round(long_side / 600)), max(12, round(long_side / 90))

    selected = detections[detections.scores >= threshold]
    captions = []
    for row in np.argsort(selected.scores):  # The highest scores are drawn last.
        x1, y1, x2, y2 = (
            np.clip(selected.boxes[row] * scale, -long_side, 2 * long_side).round().astype(int)
        )
        if min(x2, y2) < 0 or x1 >= canvas.shape[1] or y1 >= canvas.shape[0]:
            continue
        track_id = UNKNOWN if selected.track_ids is None else int(selected.track_ids[row])
        is_hidden = selected.visibility is not None and bool(
            selected.visibility[row] <= HIDDEN_THRESHOLD
        )
        color = _get_color(int(selected.labels[row]) if track_id == UNKNOWN else track_id)
        if is_hidden:
            _draw_hidden_box(canvas, (x1, y1, x2, y2), color, thickness)
        else:
            cv2.rectangle(canvas, (x1, y1), (x2, y2), color, thickness)
        name = classes[selected.labels[row]] + ("" if track_id == UNKNOWN else f" #{track_id}")
        text = f"{name} {selected.scores[row]:.2f}" + (" hidden" if is_hidden else "")
        text_color, background_color = (color, (0, 0, 0)) if is_hidden else ((0, 0, 0), color)
        caption = render_caption(text, font_size, text_color, background_color)
        # Below a hidden box, so that it does not overlap the occluder's caption.
        captions.append(
            (caption, x1 - thickness // 2, y2 + thickness if is_hidden else y1 - len(caption))
        )
    for caption, x, y in captions:
        _paste_caption(canvas, caption, x, y)
    return canvas


def draw_memory_map(norm: FloatArray, max_norm: float, *, width: int, height: int) -> Image:
    """Draw a heat map with the inferno color map.

    Args:
        norm: Non-negative array of shape (h, w). 0 is black.
        max_norm: The value that maps to the brightest color.
        width: The output width in pixels.
        height: The output height in pixels.

    Returns:
        RGB uint8 array of shape (height, width, 3).
    """
    levels = np.clip(np.nan_to_num(norm) * (255 / (max_norm or 1)), 0, 255).astype(np.uint8)
    colors = cv2.applyColorMap(cv2.resize(levels, (width, height)), cv2.COLORMAP_INFERNO)
    return np.ascontiguousarray(colors[..., ::-1], np.uint8)


def _get_color(key: int) -> _Color:
    hue = (0.33 + 0.618 * key) % 1  # The golden ratio separates consecutive keys.
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.65, 1))
    return red, green, blue


def _draw_hidden_box(canvas: Image, box: Sequence[int], color: _Color, thickness: int) -> None:
    x1, y1, x2, y2 = box
    interior = canvas[max(y1, 0) : y2, max(x1, 0) : x2]
    interior[:] = interior * (1 - _TINT_OPACITY) + np.multiply(color, _TINT_OPACITY)
    dash_length = 3 * thickness
    x_ranges = [(x, min(x + dash_length, x2)) for x in range(x1, x2 + 1, 2 * dash_length)]
    y_ranges = [(y, min(y + dash_length, y2)) for y in range(y1, y2 + 1, 2 * dash_length)]
    dashes = [[(start, y), (end, y)] for start, end in x_ranges for y in (y1, y2)]
    dashes += [[(x, start), (x, end)] for start, end in y_ranges for x in (x1, x2)]
    # Black under the dashes, so that the gaps are visible on any background.
    cv2.rectangle(canvas, (x1, y1), (x2, y2), (0, 0, 0), thickness)
    cv2.polylines(canvas, list(np.array(dashes, np.int32)), False, color, thickness)


@lru_cache(maxsize=8)
def _load_font(size: int) -> PIL.ImageFont.FreeTypeFont:
    path = files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return PIL.ImageFont.truetype(str(path), size)


@lru_cache(maxsize=512)
def render_caption(text: str, size: int, text_color: _Color, background_color: _Color) -> Image:
    """Render one line of text.

    Args:
        text: The text. Whitespace is collapsed.
        size: The font size in pixels.
        text_color: RGB from 0 to 255.
        background_color: RGB from 0 to 255.

    Returns:
        RGB uint8 array of shape (h, w, 3). It is cached and must not be modified.
    """
    text, font = " ".join(text.split()), _load_font(size)
    caption = PIL.Image.new(
        "RGB", (round(font.getlength(text)) + 4, sum(font.getmetrics())), background_color
    )
    PIL.ImageDraw.Draw(caption).text((2, 0), text, text_color, font)
    return np.asarray(caption)


def _paste_caption(canvas: Image, caption: Image, x: int, y: int) -> None:
    """Paste `caption` at (x, y), clamped to the canvas."""
    caption = caption[: canvas.shape[0], : canvas.shape[1]]
    height, width = caption.shape[:2]
    x, y = np.clip((x, y), 0, (canvas.shape[1] - width, canvas.shape[0] - height))
    canvas[y : y + height, x : x + width] = caption
