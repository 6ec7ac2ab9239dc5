"""Segmentation error: the fraction of a detected object's cells that its mask misclassifies."""

from collections import defaultdict
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mmocc.evaluation.matching import Matcher
from mmocc.evaluation.metric_values import Metrics
from mmocc.io.masks import (
    OBJECT_MASK_SUFFIX,
    OCCLUDER_MASK_SUFFIX,
    VISIBLE_VALUE,
    get_mask_name,
    read_binary_mask,
)
from mmocc.io.video.images import list_frames, read_image
from mmocc.io.video.media import get_frame_files
from mmocc.structures import BoolArray, DetectedVideo, Video
from mmocc.utils.errors import InputError

_CELL_SIZE = 8  # pixels


def score_segmentation(
    matcher: Matcher,
    detected_videos: dict[str, DetectedVideo],
    mask_directory: Path,
    outline_directory: Path | None,
) -> Metrics:
    """Compute the mean segmentation errors of the true positives.

    Args:
        matcher: Holds the ground truth and the detections.
        detected_videos: The videos of the detections file, by their names in the labels. Their
            original names and detection order identify the mask files.
        mask_directory: The masks that `partial_detect` wrote.
        outline_directory: Training images with object masks, for test images that have none.

    Returns:
        The `segmentation` entry of docs/metrics.md: errors by class, and their mean.
    """
    ground_truth, predictions = matcher.ground_truth, matcher.predictions
    read_class_mask = cache(_read_class_mask)
    errors = defaultdict(list)
    for detection_index, gt_index in zip(*matcher.assign_detections(), strict=True):
        if not ground_truth.is_scored[gt_index]:
            continue
        video = ground_truth.videos[ground_truth.video_indices[gt_index]]
        frame = int(ground_truth.objects.frames[gt_index])
        class_name = ground_truth.classes[ground_truth.objects.labels[gt_index]]
        stem = _get_image_stem(video, frame)
        occluder_mask = read_binary_mask(Path(stem + OCCLUDER_MASK_SUFFIX))
        detections = detected_videos[video.name].get_detections(frame)
        index_in_frame = np.argmax(
            (detections.boxes == predictions.boxes[detection_index]).all(axis=1)
            & (detections.scores == predictions.scores[detection_index])
        )
        mask_name = get_mask_name(detected_videos[video.name].name, frame, int(index_in_frame))
        predicted_mask = read_image(mask_directory / mask_name)[..., 0] == VISIBLE_VALUE
        if predicted_mask.shape != occluder_mask.shape:
            raise InputError(
                f"{mask_directory / mask_name}: its size differs from that of its image's "
                f"NAME{OCCLUDER_MASK_SUFFIX}."
            )

        box = np.rint(ground_truth.objects.boxes[gt_index]).astype(int)
        (left, top), (right, bottom) = box.reshape(2, 2).clip(0, occluder_mask.shape[::-1])
        if left == right or top == bottom:
            continue
        crop = np.s_[top:bottom, left:right]
        if (object_mask_path := Path(stem + OBJECT_MASK_SUFFIX)).is_file():
            object_mask = read_binary_mask(object_mask_path, occluder_mask.shape)[crop]
        else:  # Stretch the class's mask over the unclipped box, by nearest neighbor.
            class_mask = read_class_mask(outline_directory, class_name)
            xs = (np.arange(left, right) + 0.5 - box[0]) / (box[2] - box[0]) * class_mask.shape[1]
            ys = (np.arange(top, bottom) + 0.5 - box[1]) / (box[3] - box[1]) * class_mask.shape[0]
            object_mask = class_mask[np.ix_(ys.astype(int), xs.astype(int))]
        errors[class_name].append(
            _compute_cell_errors(predicted_mask[crop], object_mask, occluder_mask[crop])
        )

    by_class = {name: _average_errors(errors[name], len(errors[name])) for name in sorted(errors)}
    class_means = [(entry["error"], entry["error_on_object"]) for entry in by_class.values()]
    return {**_average_errors(class_means, sum(map(len, errors.values()))), "by_class": by_class}


def _compute_cell_errors(
    predicted_mask: BoolArray, object_mask: BoolArray, occluder_mask: BoolArray
) -> tuple[float, float]:
    """Return the error rate over all cells, and over the object's, of masks cropped to one box.

    A cell is foreground if the visible part of the object fills more than half of it.
    """
    grid_size = [max(round(side / _CELL_SIZE), 1) for side in predicted_mask.shape[::-1]]
    predicted, expected, is_on_object = (
        cv2.resize(mask.astype(np.float32), grid_size, interpolation=cv2.INTER_AREA) > 0.5
        for mask in (predicted_mask, object_mask & ~occluder_mask, object_mask)
    )
    is_error = predicted != expected
    return float(is_error.mean()), float(is_error[is_on_object].sum() / max(is_on_object.sum(), 1))


def _average_errors(errors: list[tuple[float, float]], detection_count: int) -> Metrics:
    box_error, object_error = np.mean(errors, axis=0).tolist() if errors else (None, None)
    return {"error": box_error, "error_on_object": object_error, "detections": detection_count}


def _get_image_stem(video: Video, frame: int) -> str:
    """Return the path of a frame's image without its extension."""
    if (files := get_frame_files(video)) is None:
        raise InputError(
            f"`masks` needs images with NAME{OCCLUDER_MASK_SUFFIX}, and {video.name!r} has none."
        )
    return str(Path(files[int(np.searchsorted(video.frame_ids, frame))]).with_suffix(""))


def _read_class_mask(outline_directory: Path | None, class_name: str) -> BoolArray:
    """Read the first object mask of a class's training images, cropped to the object."""
    if outline_directory is None:
        raise InputError(
            f"`masks` needs an object mask for class {class_name!r}. Put NAME{OBJECT_MASK_SUFFIX} "
            "beside each image, or pass the directory of training images as `outlines`."
        )
    directory = outline_directory / class_name
    directory = directory if directory.is_dir() else outline_directory
    file_names = list_frames(directory) if directory.is_dir() else ()
    mask_names = [name for name in file_names if name.lower().endswith(OBJECT_MASK_SUFFIX)]
    if not mask_names:
        raise InputError(f"{outline_directory}: has no {class_name}/NAME{OBJECT_MASK_SUFFIX}.")
    mask = read_binary_mask(directory / mask_names[0])
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        raise InputError(f"{directory / mask_names[0]}: the mask is empty.")
    return mask[y : y + height, x : x + width]
