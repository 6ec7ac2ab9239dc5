"""Detect objects in video while they are partly or wholly hidden."""

import os
import sys
from importlib import import_module
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from mmocc.utils.errors import InputError as InputError

if TYPE_CHECKING:
    from mmocc.apis.benchmark import benchmark as benchmark
    from mmocc.apis.check import check as check
    from mmocc.apis.convert import convert as convert
    from mmocc.apis.detect import detect as detect
    from mmocc.apis.evaluate import evaluate as evaluate
    from mmocc.apis.export import export as export
    from mmocc.apis.load import load as load
    from mmocc.apis.partial_detection import partial_detect as partial_detect
    from mmocc.apis.partial_detection import partial_load as partial_load
    from mmocc.apis.partial_detection import partial_train as partial_train
    from mmocc.apis.synthesis import synth_stills as synth_stills
    from mmocc.apis.synthesis import synth_videos as synth_videos
    from mmocc.apis.test import test as test
    from mmocc.apis.track import track as track
    from mmocc.apis.train import train as train
    from mmocc.apis.train_tracker import train_tracker as train_tracker
    from mmocc.io.video.video_reader import read_video as read_video
    from mmocc.structures import Detections as Detections
    from mmocc.tracking.learned import OfflineTracker as OfflineTracker
    from mmocc.tracking.learned import Tracker as Tracker

__version__ = "0.2.0"

# Imported on first use, so that only the functions that need torch load it.
_PUBLIC_MODULES = {
    "Detections": "mmocc.structures",
    "OfflineTracker": "mmocc.tracking.learned",
    "Tracker": "mmocc.tracking.learned",
    "benchmark": "mmocc.apis.benchmark",
    "check": "mmocc.apis.check",
    "convert": "mmocc.apis.convert",
    "detect": "mmocc.apis.detect",
    "evaluate": "mmocc.apis.evaluate",
    "export": "mmocc.apis.export",
    "load": "mmocc.apis.load",
    "partial_detect": "mmocc.apis.partial_detection",
    "partial_load": "mmocc.apis.partial_detection",
    "partial_train": "mmocc.apis.partial_detection",
    "read_video": "mmocc.io.video.video_reader",
    "synth_stills": "mmocc.apis.synthesis",
    "synth_videos": "mmocc.apis.synthesis",
    "test": "mmocc.apis.test",
    "track": "mmocc.apis.track",
    "train": "mmocc.apis.train",
    "train_tracker": "mmocc.apis.train_tracker",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module 'mmocc' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_PUBLIC_MODULES])


os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this when it is imported.

# `import mmocc` installs the import hooks that MMDetection needs. Python also runs this file for
# `import mmocc.tracking`, which must install none, and only importlib's frames tell the two apart.
# The packages that use MMDetection import mmocc.compat themselves.
if "mmengine" in sys.modules or not any(
    frame.f_code.co_name == "_find_and_load" and frame.f_locals["name"].startswith("mmocc.tracking")
    for frame, _ in walk_stack(sys._getframe())
):
    import_module("mmocc.compat")
