"""Fine-tune the pretrained tracker on a user's tracks and their detector's output."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmocc.engine.tracker_sequences import (
    collect_segments,
    has_track_ids,
    index_detections,
    score_tracker,
)
from mmocc.engine.tracker_training import FINE_TUNING_SETTINGS, TrainingSettings, fine_tune_tracker
from mmocc.io.annotations.formats import find_label_files, read_labels
from mmocc.io.output_guard import Outputs
from mmocc.tracking.learned import Tracker, load_weights, save_weights
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")


def train_tracker(
    data: str | Path,
    detections: str | Path | Sequence[str | Path],
    *,
    work_dir: str | Path | None = None,
    init: str | Path | None = None,
    steps: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Fine-tune the tracker, and log its HOTA before and after if val.json has detections.

    Args:
        data: The directory of train.json and val.json. Their media files are not read.
        detections: One or more files of any detector's output on the labeled videos, in any
            format that `mmocc.convert` reads.
        work_dir: The directory of tracker.npz. The default is work_dirs/tracker.
        init: The initial weights file. The default is the pretrained weights.
        steps: The number of gradient steps. The default takes a few minutes on one CPU core.
        overwrite: Whether to replace an existing tracker.npz.

    Returns:
        The path of tracker.npz, for `Tracker(weights=...)` and `track(tracker=...)`.
    """
    paths = [detections] if isinstance(detections, str | Path) else list(detections)
    if not paths:
        raise InputError("Pass the detector's output on the labeled videos as `detections`.")
    settings = _scale_schedule(steps)
    train_path, val_path = Path(data, "train.json"), Path(data, "val.json")
    if not train_path.is_file():
        raise InputError(f"{data}: has no train.json. `convert(val=0.2)` writes such a directory.")
    out = Path(work_dir or "work_dirs/tracker", "tracker.npz")
    inputs = [init, train_path, val_path, *find_label_files(*paths)]
    outputs = Outputs("train", inputs, overwrite=overwrite, replace_recorded=False)
    outputs.check_file(out, [".npz"])
    try:
        Tracker(weights=(initial_weights := load_weights(init)))  # Validates the shapes.
    except InputError as error:
        raise InputError(f"`init` {init}: not a file of tracker weights. ({error})") from None

    splits = [read_labels(path) for path in (train_path, val_path) if path.exists()]
    if not has_track_ids(splits[0]):
        raise InputError(
            f"{train_path}: has no track ids, which the tracker learns from. Label each object "
            "as a track, with one track_id on all of its frames."
        )
    index = index_detections(paths, splits)
    train_segments = collect_segments(splits[0], index, train_path)
    if not any(len(rows) for segment in train_segments for rows in segment.detections):
        raise InputError(
            f"{train_path}: `detections` has no boxes on 3 consecutive labeled frames. Run the "
            "detector on the training videos."
        )
    val_segments = []
    if len(splits) > 1 and has_track_ids(splits[1]):
        val_segments = collect_segments(splits[1], index, val_path)
    has_validation = any(len(rows) for segment in val_segments for rows in segment.detections)
    if not has_validation:
        logger.info(f"No HOTA is reported: that needs {val_path} with track ids and `detections`.")
    initial_hota = score_tracker(initial_weights, val_segments).hota

    sequences = [segment.convert_to_sequence() for segment in train_segments]
    weights = fine_tune_tracker(sequences, initial_weights, settings)
    with outputs.stage(out) as temporary_path:
        save_weights(weights, temporary_path)
    logger.info(f"Wrote {out}")
    if has_validation:
        hota = score_tracker(weights, val_segments).hota
        logger.info(f"HOTA on {val_path}: {initial_hota:.3f} before, {hota:.3f} after")
        if hota < initial_hota:
            logger.warning("Fine-tuning lowered HOTA. Keep the initial weights, or add labels.")
    return out


def _scale_schedule(steps: int | None) -> TrainingSettings:
    """Return the default schedule, scaled to about `steps` steps of the track network."""
    default = FINE_TUNING_SETTINGS
    if steps is None:
        return default
    if steps < 1:
        raise InputError(f"`steps` must be 1 or more, not {steps}.")
    round_count = math.ceil(steps / default.track_steps)
    track_steps = math.ceil(steps / round_count)
    fraction = track_steps / default.track_steps
    return replace(
        default,
        round_count=round_count,
        track_steps=track_steps,
        pair_steps=math.ceil(default.pair_steps * fraction),
        clips_per_round=max(math.ceil(default.clips_per_round * fraction), 4),
    )
