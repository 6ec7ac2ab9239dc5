"""Transforms that derive occlusion supervision from labels with few occlusions."""

from dataclasses import dataclass, replace

import numpy as np
from mmdet.registry import TRANSFORMS
from numpy.random import Generator

from mmocc.structures import UNKNOWN, Detections, Objects
from mmocc.structures.clips import Clip
from mmocc.synth.occlude import occlude_clip, occlude_still
from mmocc.synth.videos import make_video
from mmocc.tracking.linking import link


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class CompleteTracks:
    """Assigns missing track ids, and interpolates boxes on the unlabeled frames within a track.

    Those frames stay unlabeled. An `occluded` flag does not distinguish partial from full
    occlusion, so each run of flagged frames gets a random visibility.

    Args:
        still_length: A single image is repeated to a static clip of this many frames.
    """

    still_length: int = 32

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        objects = clip.objects[~clip.objects.ignored & clip.labeled[clip.objects.frames]]
        if (objects.track_ids == UNKNOWN).any():
            objects = _assign_track_ids(objects, np.flatnonzero(clip.labeled))
        parts = [objects[:0]]
        for track_id in np.unique(objects.track_ids):
            track = _sample_flagged_visibility(objects[objects.track_ids == track_id], rng)
            parts += (
                [track] if clip.labeled.all() else [track, _interpolate_track(track, clip.labeled)]
            )
        objects = Objects.concatenate(parts)
        if len(clip.images) == 1:
            frames = np.arange(self.still_length)
            copies = objects[np.tile(np.arange(len(objects)), len(frames))]
            objects = replace(copies, frames=frames.repeat(len(objects)))
            return Clip(clip.images[0 * frames], objects, clip.labeled[0 * frames])
        return replace(clip, objects=objects[np.argsort(objects.frames, kind="stable")])


def _assign_track_ids(objects: Objects, frames: np.ndarray) -> Objects:
    is_untracked = objects.track_ids == UNKNOWN
    frame_objects = (objects[is_untracked & (objects.frames == frame)] for frame in frames)
    linked = link(
        (Detections(rows.boxes, np.ones(len(rows)), rows.labels) for rows in frame_objects),
        min_hits=1,
    )
    track_ids = objects.track_ids.copy()
    track_ids[is_untracked] = (
        np.concatenate([np.asarray(detections.track_ids) for detections in linked])
        + track_ids.max()
        + 2
    )
    return replace(objects, track_ids=track_ids)


def _sample_flagged_visibility(track: Objects, rng: Generator) -> Objects:
    if not (is_flagged := _get_flagged_mask(track)).any():
        return track
    run_indices = np.cumsum(~is_flagged)
    visibility = np.maximum(rng.uniform(-0.9, 0.7, run_indices[-1] + 1), 0)[run_indices]
    return replace(track, visibility=np.where(is_flagged, visibility, track.visibility))


def _get_flagged_mask(objects: Objects) -> np.ndarray:
    """Return the (N,) mask of objects that are flagged as occluded and have no visibility."""
    return np.isnan(objects.visibility) & (objects.occluded > 0)


def _interpolate_track(track: Objects, labeled: np.ndarray) -> Objects:
    """Return a row for each unlabeled frame whose two nearest labeled frames have the track."""
    labeled_frames, frames = np.flatnonzero(labeled), np.arange(track.frames[0], track.frames[-1])
    has_track, next_indices = (
        np.isin(labeled_frames, track.frames),
        np.searchsorted(labeled_frames, frames),
    )
    frames = frames[~labeled[frames] & has_track[next_indices] & has_track[next_indices - 1]]
    boxes = np.stack(
        [np.interp(frames, track.frames, coordinates) for coordinates in track.boxes.T], axis=1
    )
    return replace(
        track[np.searchsorted(track.frames, frames)],
        boxes=boxes,
        frames=frames,
        visibility=np.interp(frames, track.frames, track.visibility),
    )


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class IgnoreFlagged:
    """Ignores boxes flagged as occluded that have no visibility: they may be fully hidden.

    Args:
        probability: The probability of ignoring each such box.
    """

    probability: float = 0.75

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        objects = clip.objects
        if not (is_flagged := _get_flagged_mask(objects)).any():
            return clip
        ignored = objects.ignored | (is_flagged & (rng.random(len(objects)) < self.probability))
        return replace(clip, objects=replace(objects, ignored=ignored))


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class SyntheticOcclusion:
    """Adds moving synthetic occluders to a clip, or replaces it with a synthetic video.

    Args:
        occluder_probability: The probability of adding occluders.
        replace_probability: The probability of replacing the clip. All objects then have class 0.
        leave: The fraction of synthetic objects that exit the image permanently.
    """

    occluder_probability: float = 0.3
    replace_probability: float = 0.3
    leave: float = 0.3

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        random_value = rng.random()
        if random_value < self.occluder_probability:
            return Clip(
                *occlude_clip(clip.images, clip.objects, rng, leave=self.leave), clip.labeled
            )
        if random_value < self.occluder_probability + self.replace_probability:
            frames, height, width, _ = clip.images.shape
            images, objects = make_video(rng, size=(height, width), frames=frames, leave=self.leave)
            return Clip(images, replace(objects, labels=0 * objects.labels), np.ones(frames, bool))
        return clip


@TRANSFORMS.register_module()
@dataclass(frozen=True, kw_only=True)
class PasteCovers:
    """Pastes synthetic occluders on a clip, so that the detector learns to ignore them.

    Args:
        probability: The probability of pasting any.
        max_count: The maximum number of occluders.
    """

    probability: float = 0.5
    max_count: int = 3

    def __call__(self, clip: Clip, rng: Generator) -> Clip:
        if rng.random() >= self.probability:
            return clip
        count = int(rng.integers(self.max_count)) + 1
        return Clip(*occlude_still(clip.images, clip.objects, rng, count=count), clip.labeled)
