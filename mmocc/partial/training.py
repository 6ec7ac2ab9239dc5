"""Train a partial detector: its palette, templates, visibility network and DPM."""

from collections.abc import Sequence
from itertools import chain

import cv2
import numpy as np
from numpy.random import Generator

from mmocc.partial.cell_features import NO_SEGMENT, CellGrid, FeatureExtractor
from mmocc.partial.composites import TrainingExample
from mmocc.partial.dpm_training import train_dpm
from mmocc.partial.palette import fit_palette
from mmocc.partial.partial_detector import PartialDetector
from mmocc.partial.relabeling import (
    CONTEXT_MARGIN,
    ContextEncoder,
    VisibilityNetwork,
    fit_visibility_network,
    select_window_cells,
)
from mmocc.partial.ssvm import StructuralSVM
from mmocc.partial.templates import Templates
from mmocc.partial.training_set import NEGATIVE_IOU_THRESHOLD, MiningImage, TrainingSet
from mmocc.partial.window import SEGMENTATION_STRIDE, WindowPositions
from mmocc.structures import BoolArray, FloatArray, Image, IntArray
from mmocc.structures.boxes import compute_iou
from mmocc.synth.sprites import Sprite
from mmocc.utils.progress import show_progress

_MINING_ROUND_COUNT = 5  # The first round samples random windows.
_POSITIVES_PER_MINING_IMAGE = 32
_NEGATIVES_PER_IMAGE = 25
_MAX_SHIFT, _MAX_LOG_SCALE = 0.3, 0.04  # Jitter of a positive's window; the shift is in cells.


def train_detector(
    rng: Generator,
    name: str,
    sprites: Sequence[Sprite],
    real_examples: Sequence[TrainingExample],
    negatives: Sequence[Image],
    example_count: int,
) -> PartialDetector:
    """Train a detector of one object.

    Args:
        rng: Random number generator.
        name: The object's class name.
        sprites: Cut-outs of the unoccluded object.
        real_examples: Photographs of the object with labeled occluders. May be empty.
        negatives: RGB uint8 images without the object.
        example_count: Number of positives to generate.

    Returns:
        The trained detector.
    """
    mining_image_count = max(example_count // _POSITIVES_PER_MINING_IMAGE, 1)
    training_set = TrainingSet(rng, sprites, real_examples, negatives, mining_image_count)
    palette = fit_palette(rng, sprites, negatives)
    positives = [
        training_set.sample_positive()
        for _ in show_progress(range(example_count), "occluding", unit="example")
    ]
    templates, network = _train_segmentation_aware_model(training_set, positives, palette)
    dpm = train_dpm(training_set, positives)
    return PartialDetector(name, training_set.window, palette, templates, network, dpm)


def _train_segmentation_aware_model(
    training_set: TrainingSet, positives: Sequence[TrainingExample], palette: FloatArray
) -> tuple[Templates, VisibilityNetwork]:
    window = training_set.window
    labeled_grids = [
        _extract_labeled_grid(training_set, example, palette)
        for example in show_progress(positives, "segmenting", unit="example")
    ]
    features = np.array([select_window_cells(window, grid.features) for grid, _ in labeled_grids])
    segments = np.array([select_window_cells(window, grid.segments) for grid, _ in labeled_grids])
    is_visible = np.array([labels for _, labels in labeled_grids])

    svm, templates = StructuralSVM(features, segments, is_visible), None
    for _ in show_progress(range(_MINING_ROUND_COUNT), "structural SVM", unit="round"):
        images = chain(
            training_set.sample_mining_images(), training_set.sample_close_ups(positives)
        )
        negatives = [_mine_negatives(training_set, templates, palette, image) for image in images]
        svm.add_negatives(*map(np.concatenate, zip(*negatives, strict=True)))
        templates = svm.fit_templates()
    assert templates is not None

    encoder, is_inside = ContextEncoder(window, templates), segments != NO_SEGMENT
    context = np.array([encoder.encode_grid(grid) for grid, _ in labeled_grids])[is_inside]
    return templates, fit_visibility_network(training_set.rng, context, is_visible[is_inside])


def _extract_labeled_grid(
    training_set: TrainingSet, example: TrainingExample, palette: FloatArray
) -> tuple[CellGrid, BoolArray]:
    """Return a positive's grid with CONTEXT_MARGIN, and the ground-truth labels of its cells."""
    window = training_set.window
    center, cell_size = training_set.sample_jittered_window(example.box, _MAX_SHIFT, _MAX_LOG_SCALE)
    # Inference segments an image once for all levels, so a large object has finer segments.
    stride = cell_size * SEGMENTATION_STRIDE * training_set.rng.uniform(0.45, 1)
    extractor = FeatureExtractor(example.image, palette, stride)
    crop_size = np.rint(window.size * cell_size).astype(int).tolist()
    occlusion = cv2.getRectSubPix(example.occluder_mask, crop_size, (center - 0.5).tolist())
    occlusion = cv2.resize(occlusion, window.size.tolist(), interpolation=cv2.INTER_AREA)
    grid = window.extract_local_grid(extractor, center, cell_size, CONTEXT_MARGIN)
    return grid, occlusion[window.cells] < 128


def _mine_negatives(
    training_set: TrainingSet, templates: Templates | None, palette: FloatArray, source: MiningImage
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Return the features, segments and IoUs of the negatives that most violate their margins."""
    window, (image, object_boxes, cell_sizes) = training_set.window, source
    extractor = FeatureExtractor(image, palette, SEGMENTATION_STRIDE * cell_sizes[0] * 0.8)
    grids = [window.extract_image_grid(extractor, cell_size) for cell_size in cell_sizes]
    positions = WindowPositions(window, grids)
    ious = compute_iou(positions.boxes, object_boxes).max(axis=1, initial=0)
    is_negative = ious < NEGATIVE_IOU_THRESHOLD
    if templates is None:
        indices = training_set.rng.permutation(np.flatnonzero(is_negative))[:_NEGATIVES_PER_IMAGE]
    else:
        indices = templates.find_best_windows(
            positions,
            _NEGATIVES_PER_IMAGE,
            score_threshold=-1,
            penalty=np.where(is_negative, ious, np.inf),
        )
    indices = np.sort(indices)
    return *positions.gather_cells(indices), ious[indices]
