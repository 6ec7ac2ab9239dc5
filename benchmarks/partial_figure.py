"""Draw the figure of segments and labels in docs/partial.md, from generated images only.

python benchmarks/partial_figure.py docs/partial-result.jpg
"""

from __future__ import annotations

import argparse

import cv2
import numpy as np
import PIL.Image
from numpy.random import Generator

from mmocc.partial.result_drawing import draw_partial_detections
from mmocc.partial.training import train_detector
from mmocc.structures import Image
from mmocc.synth.blending import paste_sprite
from mmocc.synth.occluders import generate_occluder
from mmocc.synth.sprites import Sprite
from mmocc.synth.textures import add_noise, generate_background


def draw_teapot() -> Sprite:
    alpha = np.zeros((170, 260), np.uint8)
    cv2.ellipse(alpha, (130, 100), (75, 62), 0, 0, 360, 255, -1)
    cv2.ellipse(alpha, (205, 92), (36, 38), 0, 0, 360, 255, 12)
    cv2.fillPoly(alpha, [np.array([(70, 135), (8, 50), (28, 46), (75, 90)])], 255)
    cv2.circle(alpha, (130, 30), 12, 255, -1)
    y, x = np.indices(alpha.shape)
    highlight = np.exp(-((x - 105) ** 2 + (y - 80) ** 2) / 4000)[..., None]
    pixels = ((120, 115, 105) + highlight * 110).astype(np.uint8)
    cv2.ellipse(pixels, (130, 42), (48, 16), 0, 0, 180, (50, 45, 40), 3)
    return Sprite(pixels, alpha).crop_to_mask()


def paste_at(image: Image, sprite: Sprite, left: int, top: int) -> None:
    height, width = sprite.alpha.shape
    paste_sprite(image, sprite, (left, top, left + width, top + height), "box", 0.3)


def generate_clutter(rng: Generator) -> Image:
    image = generate_background(rng, 480, 640, None)
    for _ in range(14):
        paste_at(
            image,
            generate_occluder(rng, complex(*rng.uniform(25, 80, 2))),
            *rng.integers(-60, (580, 420)),
        )
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", help="the JPEG file to write")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    image = generate_clutter(rng)
    paste_at(image, draw_teapot().resize_and_rotate(280, degrees=3), 170, 140)
    paste_at(image, generate_occluder(rng, 60 + 70j), 215, 235)
    paste_at(image, generate_occluder(rng, 35 + 55j), 385, 130)
    image = add_noise(rng, image, 2)
    detector = train_detector(
        rng, "teapot", [draw_teapot()], [], [generate_clutter(rng) for _ in range(30)], 400
    )
    PIL.Image.fromarray(draw_partial_detections(image, detector.detect(image), "teapot", 0.3)).save(
        args.out, quality=80
    )


if __name__ == "__main__":
    main()
