"""A trained detector of one object, with its three inference modes."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import cv2
import numpy as np
from scipy.special import expit

from mmocc.io.masks import OCCLUDED_VALUE, VISIBLE_VALUE
from mmocc.partial.cell_features import FeatureExtractor
from mmocc.partial.dpm import (
    DeformablePartModel,
    LevelResponse,
    PyramidResponse,
    extract_pyramid_level,
)
from mmocc.partial.fhog import CELL_SIZE
from mmocc.partial.lazy_nms import compute_nms_indices
from mmocc.partial.relabeling import CONTEXT_MARGIN, ContextEncoder, VisibilityNetwork
from mmocc.partial.rescoring import FINE_SEARCH, WIDE_SEARCH, refine_box
from mmocc.partial.templates import Templates
from mmocc.partial.window import SEGMENTATION_STRIDE, Window, WindowPositions
from mmocc.structures import Detections, FloatArray, Image, IntArray
from mmocc.structures.boxes import compute_area
from mmocc.synth.sprites import Pixels
from mmocc.utils.errors import InputError
from mmocc.utils.optional_imports import import_optional

_DEFAULT_CANDIDATE_COUNTS = {"full": 10, "dpm": 10, "rescore": 5}  # by mode
_MAX_CANDIDATE_COUNT = 1000
_MAX_CELL_COUNT = 200_000  # in the finest pyramid level
_LOGIT_SCALE = 4.0  # A detection's score is the sigmoid of this times the model's score.


@dataclass(frozen=True, eq=False)
class PartialResult:
    """The detections in one image, and the visibility of their cells.

    Attributes:
        detections: K detections, by descending score.
        cell_visibility: Probability that each cell is visible, shape (K, rows, columns).
        window: The detection window.
        image_size: (width, height) in pixels.
        segments: Segment ids of the image's oversegmentation, at a lower resolution.
    """

    detections: Detections
    cell_visibility: FloatArray
    window: Window
    image_size: IntArray
    segments: IntArray

    def masks(self) -> Iterator[Pixels]:
        """Render the segmentation of each detection.

        Yields:
            A uint8 (H, W) mask: 255 visible, 128 occluded and 0 background.
        """
        silhouette = self.window.silhouette
        height, width = silhouette.shape
        left, top = (self.window.size * CELL_SIZE - (width, height)) // 2
        for box, probabilities in zip(self.detections.boxes, self.cell_visibility, strict=True):
            upsampled = cv2.resize(probabilities, None, fx=CELL_SIZE, fy=CELL_SIZE)
            is_visible = upsampled[top : top + height, left : left + width] > 0.5
            mask = np.where(is_visible, VISIBLE_VALUE, OCCLUDED_VALUE).astype(np.uint8) & silhouette
            scale = (box[2:] - box[:2]) / (width, height)
            matrix = np.column_stack([np.diag(scale), box[:2] + (scale - 1) / 2])
            yield cv2.warpAffine(mask, matrix, self.image_size.tolist(), flags=cv2.INTER_NEAREST)


@dataclass(frozen=True, eq=False)
class PartialDetector:
    """A detector of one partially occluded object.

    Attributes:
        name: The object's class name.
        window: The detection window.
        palette: The color lookup table from `fit_palette`.
        templates: The segmentation-aware model.
        visibility_network: Refines the visibility labels of the final detections.
        dpm: The deformable part model.
    """

    name: str
    window: Window
    palette: FloatArray
    templates: Templates
    visibility_network: VisibilityNetwork
    dpm: DeformablePartModel

    def detect(
        self,
        image: Image,
        *,
        mode: str | None = None,
        candidates: Detections | None = None,
        top: int | None = None,
        smallest: float | None = None,
    ) -> PartialResult:
        """Detect the object in an image.

        Args:
            image: RGB uint8 array of shape (H, W, 3).
            mode: "full", "dpm" or "rescore". The default is "rescore" with `candidates`, and
                otherwise "full".
            candidates: Another detector's boxes, to rescore instead of the DPM's.
            top: Number of candidates to refine, which is also the maximum detection count.
            smallest: Minimum length of the object's longer side, in pixels.

        Returns:
            The detections, with their visibility and masks.
        """
        mode, top = check_options(mode, candidates is not None, top, smallest)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(f"An image must be uint8 (H, W, 3), not {image.dtype} {image.shape}.")
        window, image_size = self.window, np.array(image.shape[1::-1])
        min_cell_size = window.compute_min_cell_size(image_size, smallest)
        if (cell_count_ratio := np.prod(image_size / min_cell_size) / _MAX_CELL_COUNT) > 1:
            min_side = min_cell_size * window.box_size.max() * cell_count_ratio**0.5
            raise InputError(
                f"`smallest` must be {min_side + 0.5:.0f} or more for an image this large."
            )
        extractor = FeatureExtractor(image, self.palette, SEGMENTATION_STRIDE * min_cell_size)

        # The matrix products are small, so threads help more across levels than inside BLAS.
        with _get_blas_controller().limit(limits=1), ThreadPoolExecutor(2) as executor:
            segmentation = executor.submit(lambda: extractor.segments)
            cell_sizes = window.compute_pyramid_cell_sizes(image_size, min_cell_size)
            if candidates is not None:
                candidates = candidates[compute_area(candidates.boxes) >= 1]
                candidates = candidates[np.argsort(-candidates.scores, kind="stable")[:top]]
                boxes, scores = candidates.boxes, candidates.scores
            elif mode != "full":
                boxes, scores = self._detect_with_dpm(image, cell_sizes, top, executor)
            segments = segmentation.result()
            if mode == "full":
                grids = executor.map(partial(window.extract_image_grid, extractor), cell_sizes)
                positions = WindowPositions(window, list(grids))
                indices = self.templates.find_best_windows(positions, top, executor=executor)
                boxes = positions.boxes[indices]
            if mode != "dpm" and len(boxes):
                stages = FINE_SEARCH if mode == "full" else WIDE_SEARCH
                refined = executor.map(
                    partial(refine_box, window, self.templates, extractor, stages=stages), boxes
                )
                boxes, scores = map(np.array, zip(*refined, strict=True))

        indices = compute_nms_indices(boxes, scores, top)
        cell_visibility = np.zeros((len(indices), *window.size[::-1]), np.float32)
        for probabilities, box in zip(cell_visibility, boxes[indices], strict=True):
            grid = window.extract_local_grid(extractor, *window.fit_to_box(box), CONTEXT_MARGIN)
            context = self._context_encoder.encode_grid(grid)
            predictions = self.visibility_network.predict_visibility(window, grid, context)
            probabilities[:] = predictions[window.nearest_cell_indices]
        visible_areas = ((cell_visibility > 0.5) * window.coverage).sum(axis=(1, 2))
        detections = Detections(
            boxes[indices],
            expit(_LOGIT_SCALE * scores[indices]),
            np.zeros_like(indices),
            visible_areas / window.coverage.sum(),
        )
        return PartialResult(detections, cell_visibility, window, image_size, segments)

    @cached_property
    def _context_encoder(self) -> ContextEncoder:
        return ContextEncoder(self.window, self.templates)

    def _detect_with_dpm(
        self, image: Image, cell_sizes: FloatArray, max_count: int, executor: Executor
    ) -> tuple[FloatArray, FloatArray]:
        extract_level = partial(extract_pyramid_level, self.window, FeatureExtractor(image))
        response = PyramidResponse(
            list(
                executor.map(lambda size: LevelResponse(self.dpm, extract_level(size)), cell_sizes)
            )
        )
        indices = compute_nms_indices(response.boxes, response.scores, max_count)
        return response.boxes[indices], response.scores[indices]


@cache
def _get_blas_controller() -> Any:
    return (
        import_optional("threadpoolctl", "partial").ThreadpoolController().select(user_api="blas")
    )


def check_options(
    mode: str | None, has_candidates: bool, top: int | None, smallest: float | None
) -> tuple[str, int]:
    """Validate the options of `PartialDetector.detect`, and apply their defaults.

    Args:
        mode: The inference mode, or None for the default.
        has_candidates: Whether another detector's boxes are provided.
        top: The candidate count, or None for the mode's default.
        smallest: Minimum length of the object's longer side in pixels, or None.

    Returns:
        The mode and the candidate count.
    """
    mode = mode or ("rescore" if has_candidates else "full")
    if mode not in _DEFAULT_CANDIDATE_COUNTS:
        raise InputError(
            f"`mode` must be one of {', '.join(_DEFAULT_CANDIDATE_COUNTS)}, not {mode!r}."
        )
    if has_candidates and mode != "rescore":
        raise InputError(f"`candidates` requires `mode='rescore'`. Remove `mode={mode!r}`.")
    if top is not None and not 1 <= top <= _MAX_CANDIDATE_COUNT:
        raise InputError(f"`top` must be from 1 to {_MAX_CANDIDATE_COUNT}, not {top}.")
    if smallest is not None and not 8 <= smallest < 1e6:
        raise InputError(f"`smallest` must be a length in pixels, 8 or more, not {smallest:g}.")
    return mode, top or _DEFAULT_CANDIDATE_COUNTS[mode]
