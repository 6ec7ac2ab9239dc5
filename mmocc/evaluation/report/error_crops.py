"""Square image crops around detection errors."""

import base64
import io
import logging
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from PIL import Image

from mmocc.evaluation.scoring import Evaluation
from mmocc.io.video.labeled_frames import read_frames
from mmocc.structures import FloatArray
from mmocc.structures.boxes import compute_iou
from mmocc.utils.errors import InputError
from mmocc.utils.progress import show_progress

CROP_SIZE = 200  # pixels in the report
_CONTEXT_FACTOR = 3  # A crop's side relative to the box's longer side.
_MAX_NEIGHBOR_COUNT = 10  # of each box type around an error


class ErrorCrop:
    """A false negative or a false positive, and the region of its frame that the report displays.

    Args:
        evaluation: The run's evaluation, to which no reference is held.
        image_index: The ground-truth image on which the error occurs.
        box: (4,) the missed box or the false positive, in frame pixels.
        caption: The text below the crop.

    Attributes:
        gt_boxes, detected_boxes: (N, 4) the nearest ground-truth boxes and displayed detections.
        origin: (2,) the region's top left corner, in frame pixels.
        side: The region's side length, in frame pixels.
        jpeg: The Base64-encoded image. While it is None, only the boxes are drawn.
    """

    def __init__(
        self, evaluation: Evaluation, image_index: int, box: FloatArray, caption: str
    ) -> None:
        self.box, self.caption = box.copy(), caption
        self.jpeg: str | None = None
        ground_truth, predictions = evaluation.ground_truth, evaluation.predictions
        video_index, self.frame = map(int, ground_truth.locate_images(np.array(image_index)))
        self.video = video = ground_truth.videos[video_index]
        gt_mask = (ground_truth.image_indices == image_index) & ground_truth.is_scored
        detection_mask = (predictions.image_indices == image_index) & predictions.is_displayed
        self.gt_boxes, self.detected_boxes = (
            boxes[
                np.argsort(-compute_iou(box[None], boxes)[0], kind="stable")[:_MAX_NEIGHBOR_COUNT]
            ]
            for boxes in (ground_truth.objects.boxes[gt_mask], predictions.boxes[detection_mask])
        )

        longer_side = max(float((box[2:] - box[:2]).max()), 16)
        self.side = _CONTEXT_FACTOR * longer_side
        self.origin = (box[:2] + box[2:] - self.side) / 2
        if video.width and video.height:
            # Clamp the region to the frame, as far as it still contains the box.
            size = np.array([video.width, video.height])
            self.side = max(min(self.side, size.min()), 1.1 * longer_side)
            clamped_origin = np.clip((box[:2] + box[2:] - self.side) / 2, 0, size - self.side)
            self.origin = np.clip(clamped_origin, box[2:] - self.side, box[:2])

    def format_svg_path(self, boxes: FloatArray) -> str:
        """Convert (N, 4) `boxes` in frame pixels to an SVG path in the crop's pixels."""
        corners = (boxes.reshape(-1, 2) - self.origin) * CROP_SIZE / self.side
        return "".join(
            f"M{x1:.0f} {y1:.0f}H{x2:.0f}V{y2:.0f}H{x1:.0f}z"
            for x1, y1, x2, y2 in corners.clip(-9, CROP_SIZE + 9).reshape(-1, 4)
        )

    def encode_image(self, frame: Image.Image) -> None:
        """Crop the region from `frame` and store it in `jpeg`."""
        # Downsample first, or a large region would alias.
        downsample_factor = int(np.clip(self.side // (2 * CROP_SIZE), 1, 16))
        region = np.concatenate([self.origin, self.origin + self.side]) / downsample_factor
        image = frame.reduce(downsample_factor).transform(
            (CROP_SIZE, CROP_SIZE),
            Image.Transform.EXTENT,
            region.tolist(),
            Image.Resampling.BILINEAR,
        )
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=80)
        self.jpeg = base64.b64encode(buffer.getvalue()).decode()


def load_crop_images(crops: Iterable[ErrorCrop]) -> None:
    """Set `jpeg` of each of `crops` whose frame is readable, in one pass over each video."""
    crops_by_video = defaultdict(list)
    for crop in sorted(crops, key=lambda crop: crop.frame):
        crops_by_video[crop.video].append(crop)
    read_errors = []
    for video, video_crops in show_progress(crops_by_video.items(), "crops", unit="video"):
        try:
            frames = read_frames(video, [crop.frame for crop in video_crops])
            for crop, frame in zip(video_crops, frames, strict=True):
                crop.encode_image(Image.fromarray(frame))
        except (InputError, OSError) as error:
            read_errors.append(error)
    if read_errors:
        logging.getLogger("mmocc").warning(
            "Some of the report's crops have boxes only. %s", read_errors[0]
        )
