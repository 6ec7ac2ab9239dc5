"""Extract the features and segment ids of cell grids at any position and scale of an image."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmocc.partial.fhog import CELL_SIZE, FHOG_CHANNELS, compute_histograms, normalize_histograms
from mmocc.partial.palette import DOMINANT_COLOR_COUNT, apply_palette
from mmocc.structures import FloatArray, Image, IntArray
from mmocc.synth.sprites import Pixels
from mmocc.utils.optional_imports import import_optional

# A cell's channels: FHOG, the dominant colors, two for contrast, and the inside and outside flags.
INSIDE_CHANNEL = FHOG_CHANNELS + DOMINANT_COLOR_COUNT + 2
OUTSIDE_CHANNEL = INSIDE_CHANNEL + 1
FEATURE_CHANNELS = OUTSIDE_CHANNEL + 1
NO_SEGMENT = -1  # the segment id of cells outside the image
# These factors give the additional channels a range similar to FHOG's.
_COLOR_SCALE, _CONTRAST_SCALE, _FLAG_SCALE = 0.5, 0.3, 0.3
_HALF_SATURATION_CONTRASTS = np.array([3, 15], np.float32)  # gray levels


@dataclass(frozen=True, eq=False)
class CellGrid:
    """A rectangular grid of cells in an image."""

    origin: FloatArray  # (x, y) of the top left corner, in image pixels
    cell_size: float  # image pixels
    features: FloatArray  # (rows, columns, FEATURE_CHANNELS)
    segments: IntArray  # (rows, columns) segment ids
    colors: Pixels  # (rows, columns, 3) mean RGB


class FeatureExtractor:
    """Extracts cell grids from one image.

    Args:
        image: RGB uint8 array of shape (H, W, 3).
        palette: The color lookup table. Without it, cells have no colors, contrast or segment
            ids, which the DPM does not use.
        segmentation_stride: Factor by which the image is downsampled for segmentation.
    """

    def __init__(
        self, image: Image, palette: FloatArray | None = None, segmentation_stride: float = 1
    ) -> None:
        self.image_size = np.array(image.shape[1::-1])
        self._palette, self._segmentation_stride = palette, segmentation_stride
        self._octaves: list[Pixels] = [np.ascontiguousarray(image)]
        while max(self._octaves[-1].shape[:2]) > 8 * CELL_SIZE:
            self._octaves.append(_downsample_by_two(self._octaves[-1]))

    @cached_property
    def segments(self) -> IntArray:
        """The oversegmentation (Felzenszwalb and Huttenlocher, 2004) of the downsampled image."""
        size = np.maximum(np.rint(self.image_size / self._segmentation_stride), 2).astype(int)
        image = cv2.resize(self._octaves[0], size.tolist(), interpolation=cv2.INTER_AREA)
        segment_image = import_optional("skimage.segmentation", "partial").felzenszwalb
        # The square root increases the contrast between dark regions.
        return segment_image(np.sqrt(image / 255), scale=60, sigma=0.6, min_size=30).astype(
            np.int32
        )

    def extract_grid(self, origin: FloatArray, cell_size: float, grid_size: IntArray) -> CellGrid:
        """Extract a grid. A cell is outside the image if its center is.

        Args:
            origin: (x, y) of the grid's top left corner, in image pixels.
            cell_size: Side of a cell, in image pixels.
            grid_size: (columns, rows).

        Returns:
            The cells' features, segment ids and mean colors.
        """
        shape = tuple(grid_size[::-1])
        features = np.zeros((*shape, FEATURE_CHANNELS), np.float32)
        features[..., OUTSIDE_CHANNEL] = _FLAG_SCALE
        segments = np.full(shape, NO_SEGMENT, np.int32)
        colors = np.zeros((*shape, 3), np.uint8)
        start = np.ceil(-origin / cell_size - 0.5).clip(0).astype(int)
        stop = np.ceil((self.image_size - origin) / cell_size - 0.5).clip(max=grid_size).astype(int)
        if (start < stop).all():
            roi = np.s_[start[1] : stop[1], start[0] : stop[0]]
            corner, roi_size = origin + start * cell_size, stop - start
            pixels = self._resample_region(corner, cell_size / CELL_SIZE, roi_size * CELL_SIZE)
            histograms, roi_features = compute_histograms(pixels), features[roi]
            roi_features[..., :FHOG_CHANNELS] = normalize_histograms(histograms).transpose(1, 2, 0)
            roi_features[..., INSIDE_CHANNEL:] = _FLAG_SCALE, 0
            if self._palette is not None:
                half_cell_colors = _downsample_by_two(_downsample_by_two(pixels))
                probabilities = _downsample_by_two(apply_palette(self._palette, half_cell_colors))
                contrast = histograms.sum(axis=0)[..., None]
                contrast = contrast / (contrast + _HALF_SATURATION_CONTRASTS)
                roi_features[..., FHOG_CHANNELS:INSIDE_CHANNEL] = np.dstack(
                    [probabilities * _COLOR_SCALE, contrast * _CONTRAST_SCALE]
                )
                segments[roi] = self._look_up_segments(corner, cell_size, roi_size)
                colors[roi] = _downsample_by_two(half_cell_colors)
        return CellGrid(origin, cell_size, features, segments, colors)

    def _resample_region(self, corner: FloatArray, stride: float, size: IntArray) -> Pixels:
        """Sample `size` pixels at `stride`, from an octave that is coarse enough not to alias."""
        source = self._octaves[int(np.clip(np.log2(stride / 0.75), 0, len(self._octaves) - 1))]
        scale = source.shape[1::-1] / self.image_size
        matrix = np.column_stack([np.diag(stride * scale), (corner + stride / 2) * scale - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, matrix, size.tolist(), None, flags, cv2.BORDER_REPLICATE)

    def _look_up_segments(
        self, corner: FloatArray, cell_size: float, grid_size: IntArray
    ) -> IntArray:
        columns, rows = (
            ((start + (np.arange(cell_count) + 0.5) * cell_size) * segmentation_side / image_side)
            .astype(int)
            .clip(0, segmentation_side - 1)
            for start, cell_count, segmentation_side, image_side in zip(
                corner, grid_size, self.segments.shape[::-1], self.image_size, strict=True
            )
        )
        return self.segments[rows[:, None], columns]


def _downsample_by_two(pixels: Pixels) -> Pixels:
    size = [(side + 1) // 2 for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
