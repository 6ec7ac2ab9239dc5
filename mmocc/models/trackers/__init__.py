"""Trackers in MMDetection's MODELS registry, chosen by `model.tracker.type`."""

from mmdet.registry import MODELS

from mmocc.models.trackers.object_memory import ObjectMemory
from mmocc.tracking.tracker_factory import TRACKER_TYPES

for _name, _tracker_class in TRACKER_TYPES.items():
    MODELS.register_module(_name, module=_tracker_class)

__all__ = ["ObjectMemory"]
