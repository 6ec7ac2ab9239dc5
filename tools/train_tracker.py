"""Train the pretrained tracker's weights from scratch.

    python tools/train_tracker.py --dancetrack DANCETRACK/train --out pretrained_tracker.npz

The defaults are the recipe of the shipped weights, which takes about 25 minutes on one CPU core.
The data is the project's simulator and the labels of DanceTrack's training set (Sun et al., CVPR
2022, CC BY 4.0).
"""

from __future__ import annotations

import argparse
import configparser
import dataclasses
import logging
import math
import os
from pathlib import Path

# Before NumPy is imported: the matrices are small, and each worker process has one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from mmocc.engine.tracker_training import LabeledSequence, TrainingSettings
from mmocc.engine.tracker_training.offline_training import train_offline_networks
from mmocc.engine.tracker_training.training_rounds import train_online_networks
from mmocc.tracking.learned import save_weights

_FIRST_STAGE = TrainingSettings(
    round_count=56,
    clips_per_round=20,
    max_frame_count=300,
    pillar_fraction=0.0,
    visibility_quantile=0.5,
    buffer_rounds=24,
    track_steps=30,
    lane_count=160,
    pair_steps=120,
    pair_batch_size=1024,
    learning_rate=4e-3,
)
_SECOND_STAGE = dataclasses.replace(
    _FIRST_STAGE,
    round_count=27,
    clips_per_round=30,
    pillar_fraction=0.4,
    visibility_quantile=0.3,
    track_steps=36,
    pair_steps=200,
    offline_clip_count=200,
    learning_rate=2.5e-3,
    seed=1,
)


def read_labeled_sequences(directory: Path) -> list[LabeledSequence]:
    """Read the MOTChallenge sequences in `directory`, except those with detections.

    A sequence that has a det/ directory is validation data.
    """
    sequences = []
    for path in sorted(directory.glob("*/seqinfo.ini")):
        if path.with_name("det").exists():
            continue
        parser = configparser.ConfigParser()
        parser.read(path)
        info = parser["Sequence"]
        rows = np.loadtxt(path.parent / "gt" / "gt.txt", delimiter=",", usecols=range(6), ndmin=2)
        sequences.append(
            LabeledSequence(
                frame_rate=float(info["frameRate"]),
                image_size=(int(info["imHeight"]), int(info["imWidth"])),
                frames=rows[:, 0].astype(np.int64) - 1,
                track_ids=rows[:, 1].astype(np.int64),
                boxes=np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]),
            )
        )
    return sequences


def main() -> None:
    # Imported here, so that the worker processes start without torch.
    from mmocc.engine.tracker_training.trainable_networks import create_initial_weights

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True, help="the .npz file to write")
    parser.add_argument("--dancetrack", type=Path, help="without it, only the simulator is used")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of training")
    parser.add_argument("--workers", type=int, default=0, help="the number of rollout processes")
    arguments = parser.parse_args()
    sequences = read_labeled_sequences(arguments.dancetrack) if arguments.dancetrack else []
    if arguments.dancetrack and not sequences:
        parser.error(f"--dancetrack {arguments.dancetrack} has no */seqinfo.ini.")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")

    weights = create_initial_weights(np.random.default_rng(0))
    for stage in _FIRST_STAGE, _SECOND_STAGE:
        settings = dataclasses.replace(
            stage,
            round_count=math.ceil(stage.round_count * arguments.scale),
            offline_clip_count=math.ceil(stage.offline_clip_count * arguments.scale),
            worker_count=arguments.workers,
        )
        weights = train_online_networks(weights, sequences, settings)
    save_weights(train_offline_networks(weights, sequences, settings), arguments.out)


if __name__ == "__main__":
    main()
