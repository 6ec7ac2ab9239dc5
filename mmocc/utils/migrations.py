"""The table of names that changed between format versions 1 and 2.

Stored checkpoints and exports are migrated through it on load. A user's config is not migrated:
a version 1 setting there raises an error that names its replacement.
"""

from collections.abc import Mapping
from typing import Any

from mmocc.utils.errors import InputError

# By component type. "config" is a config's top level, and "weights" has state dict key prefixes.
RENAMES = {
    "config": {"stand_in": "synthetic_dataset"},
    "synthetic_dataset": {"folder": "directory"},
    "KalmanTracker": {"patience": "lost_track_timeout", "reach": "gating_radius"},
    "ObjectMemory": {
        "slots": "max_tracks",
        "caution": "occluded_logit_offset",
        "shrink": "downsample_factor",
        "cells": "grid_size",
        "cell": "cell_size",
        "radius": "search_radius",
        "width": "hidden_size",
    },
    "IgnoreFlagged": {"chance": "probability"},
    "PasteCovers": {"chance": "probability", "most": "max_count"},
    "SyntheticOcclusion": {"cover": "occluder_probability", "swap": "replace_probability"},
    "weights": {
        "visibility.taught": "visibility.is_trained",
        "memory.follower.fine.": "tracker.motion_network.fine_conv.",
        "memory.follower.middle.": "tracker.motion_network.middle_conv.",
        "memory.follower.coarse.": "tracker.motion_network.coarse_conv.",
        "memory.follower.scene.": "tracker.motion_network.context_embedding.",
        "memory.follower.steer.": "tracker.motion_network.state_projection.",
        "memory.follower.spread.": "tracker.motion_network.decoder_conv.",
        "memory.follower.masks.": "tracker.motion_network.mask_head.",
        "memory.follower.sharpness": "tracker.motion_network.log_sharpness",
        "memory.follower.motion.": "tracker.motion_network.motion_embedding.",
        "memory.follower.norm.": "tracker.motion_network.norm.",
        "memory.follower.gru.": "tracker.motion_network.gru.",
        "memory.follower.forecaster.": "tracker.motion_network.forecast_head.",
        "memory.follower.judge.": "tracker.motion_network.update_head.",
    },
}
# The component type of settings that need no `type` key.
_DEFAULT_TYPES = {
    "tracker": "KalmanTracker",
    "stand_in": "synthetic_dataset",
    "synthetic_dataset": "synthetic_dataset",
}


def migrate_settings(settings: Any, component: str = "config", *, reject: bool = False) -> Any:
    """Rename the version 1 settings of a config, or of one component, at any depth.

    Args:
        settings: Nested dicts, lists and tuples.
        component: The type of `settings` if it has no `type` key.
        reject: Raise InputError for a version 1 setting instead of renaming it.

    Returns:
        A copy of `settings` with the current names.
    """
    if isinstance(settings, list | tuple):
        return type(settings)(migrate_settings(item, "", reject=reject) for item in settings)
    if not isinstance(settings, Mapping):
        return settings
    component = str(settings.get("type", component)).removeprefix("mmdet.")
    renames = RENAMES.get(component, {})
    for name in sorted(renames.keys() & settings.keys()) if reject else ():
        raise InputError(f"the {component} setting {name} was renamed to {renames[name]}.")
    return {
        renames.get(name, name): migrate_settings(
            value, _DEFAULT_TYPES.get(name, ""), reject=reject
        )
        for name, value in settings.items()
    }


def migrate_weight_name(name: str) -> str:
    """Return the current state dict key for a version 1 key."""
    for old_prefix, new_prefix in RENAMES["weights"].items():
        if name.startswith(old_prefix):
            return new_prefix + name.removeprefix(old_prefix)
    return name
