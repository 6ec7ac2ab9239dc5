"""The pretrained occlusion tracker. It needs only NumPy and SciPy."""

from mmocc.tracking.learned.learned_tracker import Analyzer, Tracker
from mmocc.tracking.learned.offline_tracker import OfflineTracker
from mmocc.tracking.learned.track_state import TrackState
from mmocc.tracking.learned.tracker_networks import load_weights, save_weights

__all__ = ["Analyzer", "OfflineTracker", "TrackState", "Tracker", "load_weights", "save_weights"]
