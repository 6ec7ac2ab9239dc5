"""Any MMDetection image detector as a video detector that needs no training."""

from collections.abc import Sequence

import numpy as np
from mmcv.transforms import Compose, Resize
from mmdet.models import ResNet
from mmdet.registry import MODELS, TRANSFORMS
from mmdet.structures.bbox import get_box_tensor
from mmdet.structures.mask import mask2bbox
from mmengine import DefaultScope
from mmengine.structures import InstanceData
from torch import Tensor

from mmocc.models.detectors.video_detector import Settings, VideoDetector
from mmocc.models.necks import State
from mmocc.structures import Image

_COCO_SCALE = (1333, 800)


@MODELS.register_module()
class StockDetector(VideoDetector):
    """Gives each frame the result of MMDetection's `inference_detector`.

    Args:
        model: The `model` of an MMDetection config. It keeps its own class count.
        pipeline: That config's test transforms, without those that load files.
        tracker: As in VideoDetector.
        classes: The class names.
    """

    resizes_frames = True

    def __init__(
        self,
        *,
        model: Settings,
        pipeline: Sequence[Settings],
        tracker: Settings | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        # `pipeline` resizes the frames; `size` only reports its scale.
        scale = next((step["scale"] for step in pipeline if step.get("scale")), _COCO_SCALE)
        size = sorted(np.broadcast_to(scale, 2).tolist())
        super().__init__(detector=model, size=size, tracker=tracker, classes=classes)
        self.pipeline = Compose([TRANSFORMS.build(step) for step in pipeline])

    def set_input_size(self, size: tuple[int, int]) -> None:
        """Make the test transforms resize frames to fit (height, width)."""
        self.size = size
        for step in self.pipeline.transforms:
            if isinstance(step, Resize):
                step.scale = size[::-1]

    def optimize_for_inference(self, amp: bool = False) -> None:
        """As in VideoDetector, but a ResNet's outputs stay channels-first."""
        super().optimize_for_inference(amp)
        if isinstance(backbone := getattr(self.detector, "backbone", None), ResNet):
            # Some MMDetection heads take views that need channels-first memory.
            backbone.register_forward_hook(
                lambda _, __, levels: tuple(x.contiguous() for x in levels)
            )

    def predict(self, images: Tensor, state: State) -> tuple[list[InstanceData], State]:
        """As VideoDetector.predict, for `images` of the source size."""
        return [self._predict_frame(frame) for frame in images.flatten(0, 1).numpy()], {}

    def _predict_frame(self, frame: Image) -> InstanceData:
        shape = frame.shape[:2]
        bgr = np.ascontiguousarray(frame[..., ::-1])
        with DefaultScope.overwrite_default_scope("mmdet"):
            packed = self.pipeline(
                {"img": bgr, "img_id": 0, "img_path": None, "img_shape": shape, "ori_shape": shape}
            )
        batch = {key: [packed[key]] for key in ("inputs", "data_samples")}
        result = self.detector.test_step(batch)[0].pred_instances
        result.bboxes = get_box_tensor(result.bboxes)
        if "masks" in result and not result.bboxes.any():  # SOLO's boxes are all zero.
            result.bboxes = mask2bbox(result.masks)
        return result
