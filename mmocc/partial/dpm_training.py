"""Train a DPM as a latent SVM with hard negative mining: first the root alone, then with parts."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.optimize import Bounds, minimize

from mmocc.partial.cell_features import FeatureExtractor
from mmocc.partial.composites import TrainingExample
from mmocc.partial.dpm import (
    DPM_CHANNELS,
    DeformablePartModel,
    LevelResponse,
    PyramidLevel,
    PyramidResponse,
    compute_root_size,
    extract_pyramid_level,
)
from mmocc.partial.lazy_nms import compute_nms_indices
from mmocc.partial.training_set import NEGATIVE_IOU_THRESHOLD, TrainingSet
from mmocc.structures import FloatArray
from mmocc.structures.boxes import compute_iou
from mmocc.utils.progress import show_progress

_PART_COUNT = 8
_PART_SIDE = 6  # cells
_LOSS_WEIGHT = 0.01  # the SVM's C
_POSITIVE_IOU_THRESHOLD = 0.7  # between a positive's latent position and its box
_INITIAL_QUADRATIC_COST, _MIN_QUADRATIC_COST = 0.1, 0.05
_BIAS_SCALE = 10.0  # A large scale makes the bias almost unregularized.


def train_dpm(
    training_set: TrainingSet, examples: Sequence[TrainingExample]
) -> DeformablePartModel:
    """Train a DPM.

    Args:
        training_set: Source of the window, the random numbers and the images to mine.
        examples: The positives.

    Returns:
        The trained model.
    """
    window, levels = training_set.window, []
    for example in examples:
        center, cell_size = training_set.sample_jittered_window(example.box, 1, 0.07)
        levels.append(
            extract_pyramid_level(window, FeatureExtractor(example.image), cell_size, center)
        )

    model = DeformablePartModel(
        root_filter=np.zeros((*compute_root_size(window)[::-1], DPM_CHANNELS), np.float32),
        part_filters=np.zeros((0, 1, 1, DPM_CHANNELS), np.float32),
        anchors=np.zeros((0, 2), int),
        deformation_costs=np.zeros((0, 2, 2), np.float32),
        bias=0.0,
    )

    def run_mining_rounds(model: DeformablePartModel, round_count: int) -> DeformablePartModel:
        negatives = np.zeros((0, len(model.flatten_weights())), np.float32)
        for _ in show_progress(range(round_count), "DPM", unit="round"):
            positives = [
                _compute_latent_features(model, level, example.box)
                for level, example in zip(levels, examples, strict=True)
            ]
            is_easy = negatives @ model.flatten_weights() < -1.1
            negatives = np.vstack([negatives[~is_easy], *_mine_negatives(model, training_set)])
            model = _fit_weights(model, np.array(positives), negatives)
        return model

    model = _initialize_parts(run_mining_rounds(model, 2))
    return run_mining_rounds(model, 3)


def _compute_latent_features(
    model: DeformablePartModel, level: PyramidLevel, box: FloatArray
) -> FloatArray:
    """Return the features of the highest-scoring position that matches `box`."""
    response = PyramidResponse([LevelResponse(model, level)])
    ious = compute_iou(response.boxes, box[None])[:, 0]
    is_match = ious >= min(_POSITIVE_IOU_THRESHOLD, float(ious.max()))
    # The IoU breaks ties, which occur under the initial all-zero model.
    scores = np.where(is_match, response.scores + 1e-3 * ious, -np.inf)
    return response.compute_joint_features(int(scores.argmax()))


def _mine_negatives(model: DeformablePartModel, training_set: TrainingSet) -> Iterator[FloatArray]:
    for image, object_boxes, cell_sizes in training_set.sample_mining_images():
        window, extractor = training_set.window, FeatureExtractor(image)
        levels = (extract_pyramid_level(window, extractor, size) for size in cell_sizes)
        response = PyramidResponse([LevelResponse(model, level) for level in levels])
        ious = compute_iou(response.boxes, object_boxes).max(axis=1, initial=0)
        scores = response.scores + 1e-3 * training_set.rng.random(len(ious))
        scores = np.where(ious < NEGATIVE_IOU_THRESHOLD, scores, -np.inf)
        indices = compute_nms_indices(response.boxes, scores, 25, score_threshold=-1)
        yield from map(response.compute_joint_features, indices)


def _initialize_parts(model: DeformablePartModel) -> DeformablePartModel:
    """Crop parts greedily from the upsampled root, where its positive weights have most energy."""
    upsampled = cv2.resize(model.root_filter, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    energy = np.square(upsampled.clip(0)).sum(axis=2)
    side = min(_PART_SIDE, *energy.shape)
    anchors, part_filters = [], []
    for _ in range(_PART_COUNT):
        sums = np.lib.stride_tricks.sliding_window_view(energy, (side, side)).sum(axis=(2, 3))
        row, column = np.unravel_index(sums.argmax(), sums.shape)
        energy[row : row + side, column : column + side] *= 0.1
        anchors.append((row, column))
        part_filters.append(upsampled[row : row + side, column : column + side] / 4)
    costs = np.tile(np.array([_INITIAL_QUADRATIC_COST, 0], np.float32), (_PART_COUNT, 2, 1))
    return DeformablePartModel(
        model.root_filter / 2, np.array(part_filters), np.array(anchors), costs, model.bias
    )


def _fit_weights(
    model: DeformablePartModel, positives: FloatArray, negatives: FloatArray
) -> DeformablePartModel:
    """Minimize the squared hinge loss, subject to convex deformation costs."""
    signed_features = np.vstack([positives, -negatives])
    scales = np.append(np.ones(signed_features.shape[1] - 1), _BIAS_SCALE)

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        slack = np.maximum(1 - signed_features @ (weights * scales).astype(np.float32), 0)
        loss = weights @ weights / 2 + _LOSS_WEIGHT * np.square(slack, dtype=float).sum()
        return loss, weights - 2 * _LOSS_WEIGHT * (slack @ signed_features) * scales

    lower_bounds = np.full(len(scales), -np.inf)
    lower_bounds[-1 - model.deformation_costs.size : -1 : 2] = _MIN_QUADRATIC_COST
    solution = minimize(
        compute_loss_and_gradient,
        model.flatten_weights() / scales,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower_bounds, np.inf),
        options={"maxiter": 60},
    )
    return model.replace_weights(solution.x * scales)
