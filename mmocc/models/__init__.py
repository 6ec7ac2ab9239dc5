"""Models, registered in MMDetection's registries."""

import mmocc.compat  # noqa: F401  # Must precede the import of MMDetection.
from mmocc.models import baselines, necks, trackers
from mmocc.models.backbones.vgg import VGG16
from mmocc.models.detectors.image_detector import StockDetector
from mmocc.models.detectors.permanence_detector import PermanenceDetector
from mmocc.models.detectors.torch_detector import create_pipeline
from mmocc.models.detectors.video_detector import VideoDetector
from mmocc.models.heads.assigner import IgnoringIoUAssigner
from mmocc.models.heads.rfcn import RFCNHead, RFCNRoIHead
from mmocc.models.heads.visibility import VisibilityHead

__all__ = [
    "IgnoringIoUAssigner",
    "PermanenceDetector",
    "RFCNHead",
    "RFCNRoIHead",
    "StockDetector",
    "VGG16",
    "VideoDetector",
    "VisibilityHead",
    "baselines",
    "create_pipeline",
    "necks",
    "trackers",
]
