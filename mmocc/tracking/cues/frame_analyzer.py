"""The stateful interface to the pixel cues of one video."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmocc.structures import FloatArray, Image
from mmocc.tracking.cues.appearance import compute_descriptors
from mmocc.tracking.cues.camera_motion import estimate_camera_transform
from mmocc.tracking.cues.image_pyramid import ImagePyramid, build_pyramid, rescale_transform
from mmocc.tracking.cues.local_motion import match_boxes
from mmocc.tracking.cues.scene_cuts import is_different_scene
from mmocc.utils.errors import InputError

# After a pan of this fraction of the image in one frame, a mismatch is taken for a faster pan.
FAST_PAN_FRACTION = 0.15


@dataclass(frozen=True, eq=False)
class FrameMotion:
    """How a frame relates to the previous one.

    Attributes:
        camera_transform: The affine map, of shape (2, 3), from a background point's x, y, 1 in the
            previous frame to its x, y in this frame, in source pixels. It is the identity for the
            first frame, at a scene cut, and where the motion cannot be measured.
        is_scene_cut: Whether this frame starts another shot. A change of frame size is a cut.
    """

    camera_transform: FloatArray
    is_scene_cut: bool


class FrameAnalyzer:
    """Extracts camera motion, scene cuts, appearance and local motion from successive frames.

    It keeps reduced copies of the last two frames, so the caller may reuse its frame buffer.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Discard all state, before another video."""
        self._current: ImagePyramid | None = None
        self._previous: ImagePyramid | None = None
        self._camera_transform: FloatArray = np.eye(2, 3)
        self._is_stable = True

    def advance(self, frame: Image, foreground_boxes: FloatArray | None = None) -> FrameMotion:
        """Make `frame` the current frame, and compare it with the previous one.

        Args:
            frame: RGB uint8 of shape (H, W, 3).
            foreground_boxes: x1, y1, x2, y2 in pixels of `frame`, of shape (N, 4): objects that
                may move. They affect the camera's motion only where little else can be tracked.

        Returns:
            The camera's motion and whether there was a scene cut.
        """
        _validate_frame(frame)
        boxes = _validate_boxes(np.zeros((0, 4)) if foreground_boxes is None else foreground_boxes)
        previous, current = self._current, build_pyramid(frame)
        if previous is None or previous.source_shape != current.source_shape:
            motion = FrameMotion(np.eye(2, 3), is_scene_cut=previous is not None)
            self._is_stable = True
        else:
            motion = self._compare_frames(previous, current, boxes)
        self._previous, self._current = None if motion.is_scene_cut else previous, current
        self._camera_transform = motion.camera_transform.copy()
        return motion

    def describe_boxes(self, boxes: FloatArray) -> FloatArray:
        """Compute appearance descriptors in the current frame.

        Args:
            boxes: x1, y1, x2, y2 in source pixels, of shape (N, 4).

        Returns:
            Float32 vectors of unit norm, of shape (N, DESCRIPTOR_SIZE). The dot product of two is
            their similarity, from 0 to 1.
        """
        current = self._get_current()
        scale = current.get_scale(current.color)
        return compute_descriptors(
            current.color, _validate_boxes(boxes) * np.concatenate([scale, scale])
        )

    def measure_motion(self, boxes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Measure how the pixels in boxes of the previous frame moved to the current frame.

        In the box of a hidden object, those are the pixels of its occluder. The search covers about
        half of a box's size around the position that the camera's motion predicts.

        Args:
            boxes: x1, y1, x2, y2 in source pixels of the previous frame, of shape (N, 4).

        Returns:
            Displacements in source pixels, including the camera's motion, of shape (N, 2), and
            confidences from 0 to 1 of shape (N,). Where the confidence is 0, as in the first frame
            of a shot, the displacement is that of the camera's motion alone.
        """
        current, boxes = self._get_current(), _validate_boxes(boxes)
        centers = (boxes[:, :2] + boxes[:, 2:]) / 2
        transform = self._camera_transform
        camera_displacements = centers @ transform[:, :2].T + transform[:, 2] - centers
        if self._previous is None:
            return camera_displacements, np.zeros(len(boxes))
        scale = current.get_scale(current.color)
        displacements, confidences = match_boxes(
            self._previous.color,
            current.color,
            boxes * np.concatenate([scale, scale]),
            camera_displacements * scale,
        )
        return displacements / scale, confidences

    def _get_current(self) -> ImagePyramid:
        if self._current is None:
            raise InputError("FrameAnalyzer has no frame. Call advance(frame) first.")
        return self._current

    def _compare_frames(
        self, previous: ImagePyramid, current: ImagePyramid, boxes: FloatArray
    ) -> FrameMotion:
        scale = current.get_scale(current.texture)
        transform = estimate_camera_transform(
            previous.texture, current.texture, boxes * np.concatenate([scale, scale])
        )
        if transform is not None:
            size = np.array(current.texture.shape[::-1])
            center_shift = transform[:, :2] @ (size / 2) + transform[:, 2] - size / 2
            self._is_stable = bool(np.abs(center_shift / size).max() < FAST_PAN_FRACTION)
            return FrameMotion(rescale_transform(transform, 1 / scale), is_scene_cut=False)
        # In a run of mismatches, such as noise or a flickering light, only the first is a cut.
        is_mismatch = is_different_scene(previous.create_thumbnail(), current.create_thumbnail())
        is_scene_cut, self._is_stable = is_mismatch and self._is_stable, not is_mismatch
        return FrameMotion(np.eye(2, 3), is_scene_cut)


def _validate_frame(frame: Image) -> None:
    if not isinstance(frame, np.ndarray):
        raise InputError(f"frame must be a NumPy array; got {type(frame).__name__}.")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or frame.size == 0:
        raise InputError(
            f"frame must be RGB uint8 of shape (H, W, 3); got {frame.dtype} of shape {frame.shape}."
        )


def _validate_boxes(boxes: FloatArray) -> FloatArray:
    """Return `boxes` as float64."""
    boxes = np.asarray(boxes, np.float64)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(f"boxes must have shape (N, 4); got {boxes.shape}.")
    if not np.isfinite(boxes).all():
        raise InputError("boxes must be finite; got NaN or infinity.")
    return boxes
