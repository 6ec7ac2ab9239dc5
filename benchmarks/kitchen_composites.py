"""Composites to tune the partial-occlusion detector on, in the layout of the kitchen test set.

They share no code, background or occluder with the detector's training images: the
backgrounds are held-out negatives, and the occluders are cutouts of real objects.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.io.annotations.kitchen import STATISTICS_FILE_NAME
from mmocc.structures import Image
from mmocc.synth.blending import paste_sprite
from mmocc.synth.layers import compute_overlap_slices
from mmocc.synth.sprites import Cutouts, Sprite, sample_item
from mmocc.synth.textures import crop_random_window

HEIGHT, WIDTH = 480, 640


def write_composites(
    out: Path,
    cutouts: Cutouts,
    distractors: Sequence[Sprite],
    backgrounds: Sequence[Image],
    count: int,
) -> None:
    """Write images in which an object is 10% to 70% occluded.

    Args:
        out: The output directory.
        cutouts: The objects. The first sprite of each class is used.
        distractors: Clutter and occluders, in addition to the objects of other classes.
        backgrounds: RGB images to crop from.
        count: The number of images per class.
    """
    rng, statistics_lines = np.random.default_rng(0), []
    for name, (sprite, *_) in zip(cutouts.classes, cutouts.objects, strict=True):
        other_objects = [
            class_sprites[0] for class_sprites in cutouts.objects if class_sprites[0] is not sprite
        ]
        (out / name).mkdir(parents=True)
        for index, target_fraction in enumerate(np.linspace(0.1, 0.7, count)):
            image, box, occluder_mask, occluded_fraction = _compose_scene(
                rng, sprite, [*distractors, *other_objects * 2], backgrounds, target_fraction
            )
            stem = out / name / f"{name}_{index:03}"
            cv2.imwrite(f"{stem}.jpg", image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 80))
            cv2.imwrite(f"{stem}.occ.png", occluder_mask)
            np.savetxt(f"{stem}.bbox", [[*(box[:2] + box[2:]) / 2, *box[2:] - box[:2]]], "%g")
            statistics_lines.append(f"{stem.name}.jpg {occluded_fraction:.3f}\n")
    (out / STATISTICS_FILE_NAME).write_text("".join(statistics_lines))


def _compose_scene(
    rng: Generator,
    sprite: Sprite,
    distractors: list[Sprite],
    backgrounds: Sequence[Image],
    target_fraction: float,
) -> tuple[Image, np.ndarray, np.ndarray, float]:
    def paste_object(item: Sprite, box: np.ndarray) -> None:
        alpha = item.alpha if item.refined_alpha is None else item.refined_alpha
        paste_sprite(image, Sprite(item.pixels, alpha), box.tolist(), "box", rng.uniform(0, 0.6))

    def sample_distractor() -> Sprite:
        distractor = sample_item(rng, distractors).resize_and_rotate(
            rng.uniform(90, 240), degrees=rng.normal(0, 20)
        )
        return _apply_shading(
            rng, distractor, 1.2 if distractor.refined_alpha is not None else 0.75
        )

    image = cv2.convertScaleAbs(
        crop_random_window(rng, sample_item(rng, backgrounds), HEIGHT, WIDTH, min_scale=0.6),
        alpha=0.8,
    )
    for _ in range(8):
        distractor = sample_distractor()
        paste_object(distractor, _get_centered_box(distractor, rng.random(2) * (WIDTH, HEIGHT)))
    side = max(sprite.alpha.shape) * np.exp(rng.uniform(-0.2, 0.2))
    sprite = _apply_shading(
        rng, _perturb_viewpoint(rng, sprite).resize_and_rotate(side, degrees=rng.normal(0, 3)), 1.15
    )
    center = (WIDTH / 2, HEIGHT / 2) + rng.uniform(-60, 60, 2)
    box = _get_centered_box(sprite, center)
    paste_object(sprite, box)

    occluder_mask, occluded_fraction = np.zeros((HEIGHT, WIDTH), np.uint8), 0.0
    for _ in range(200):
        distractor = sample_distractor()
        max_offset = (box[2:] - box[:2] + distractor.alpha.shape[::-1]) / 2
        occluder_box = _get_centered_box(
            distractor, center + max_offset * rng.uniform((-0.9, -0.2), 0.9)
        )
        candidate_mask, (image_slices, sprite_slices) = (
            occluder_mask.copy(),
            compute_overlap_slices(occluder_box.tolist(), HEIGHT, WIDTH),
        )
        candidate_mask[image_slices] |= (
            distractor.mask
            if distractor.refined_alpha is None
            else (distractor.refined_alpha >> 7) * 255
        )[sprite_slices]
        candidate_fraction = (
            cv2.countNonZero(candidate_mask[box[1] : box[3], box[0] : box[2]] & sprite.mask)
            / sprite.area
        )
        if occluded_fraction + 0.05 < candidate_fraction < target_fraction + 0.04:
            occluder_mask, occluded_fraction = candidate_mask, candidate_fraction
            paste_object(distractor, occluder_box)
        if occluded_fraction > target_fraction - 0.04:
            break

    gains = np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.12, 0.12, 3))
    pixels = 255 * (image / 255 * gains) ** np.exp(rng.uniform(-0.25, 0.2))
    pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.3, 1.1))
    pixels += rng.normal(0, rng.uniform(1, 4), pixels.shape)
    return pixels.clip(0, 255).astype(np.uint8), box, occluder_mask, occluded_fraction


def _perturb_viewpoint(rng: Generator, sprite: Sprite) -> Sprite:
    """Apply a random homography that moves each corner of the box slightly."""
    size = np.array(sprite.alpha.shape[::-1])
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * size
    perturbed_corners = corners + size * (0.2 + rng.normal(0, 0.035, (4, 2)))
    matrix = cv2.getPerspectiveTransform(np.float32(corners), np.float32(perturbed_corners))
    planes = (
        sprite.pixels,
        sprite.alpha,
        sprite.alpha if sprite.refined_alpha is None else sprite.refined_alpha,
    )
    output_size = (size * 1.4).astype(int).tolist()
    return Sprite(
        *(cv2.warpPerspective(plane, matrix, output_size) for plane in planes)
    ).crop_to_mask()


def _apply_shading(rng: Generator, sprite: Sprite, gain: float) -> Sprite:
    """Apply a smooth random illumination gain and additive reflections."""
    size = sprite.alpha.shape[::-1]
    gain_map = cv2.resize(gain * np.exp(rng.normal(0, 0.25, (2, 3))), size)[..., None]
    reflections = rng.uniform(0, 14, (6, 9, 1)) + rng.uniform(0, 7, (6, 9, 3))
    pixels = sprite.pixels * gain_map + cv2.resize(reflections, size, interpolation=cv2.INTER_CUBIC)
    return Sprite(pixels.clip(0, 255).astype(np.uint8), sprite.alpha, sprite.refined_alpha)


def _get_centered_box(sprite: Sprite, center: np.ndarray) -> np.ndarray:
    size = np.array(sprite.alpha.shape[::-1])
    corner = np.rint(center - size / 2).astype(int)
    return np.concatenate([corner, corner + size])
