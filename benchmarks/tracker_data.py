"""Load MOTChallenge-style tracking sequences, and score a tracker's output on them.

The data root holds DATASET/SPLIT/SEQUENCE/{seqinfo.ini, gt/gt.txt, det/DETECTOR.txt}, and
SEQUENCE.mp4 beside them where there is video. Frame indices count from 0 here.
"""

from __future__ import annotations

import configparser
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mmocc
from mmocc.evaluation.tracking import (
    GroundTruthTracks,
    PredictedTracks,
    TrackingMetrics,
    evaluate_sequence,
    sum_counts,
)
from mmocc.structures import Detections, FloatArray, Image, IntArray

PEDESTRIAN_CLASSES = (-1, 1)
DISTRACTOR_CLASSES = (2, 7, 8, 12)


@dataclass(frozen=True)
class Benchmark:
    """A split of a data set with one detector's output."""

    directory: str  # relative to the data root
    detector: str
    is_tuning: bool


BENCHMARKS = {
    "mot17-frcnn-tune": Benchmark("mot17/tune", "FRCNN", is_tuning=True),
    "dancetrack-train": Benchmark("dancetrack/train", "YOLOX", is_tuning=True),
    "kitti-tune": Benchmark("kitti-cars/tune", "RRC", is_tuning=True),
    "mot17-frcnn-report": Benchmark("mot17/report", "FRCNN", is_tuning=False),
    "mot17-yolox-report": Benchmark("mot17/report", "YOLOX", is_tuning=False),
    "dancetrack-report": Benchmark("dancetrack/report", "YOLOX", is_tuning=False),
}


@dataclass(frozen=True, eq=False)
class TrackingSequence:
    """One sequence with its labels and detections."""

    name: str
    frame_rate: float  # frames per second
    image_size: tuple[int, int]  # height, width
    ground_truth: GroundTruthTracks
    detections: tuple[Detections, ...]  # one for each frame
    video_path: Path | None

    def read_frames(self) -> Iterator[Image]:
        """Yield each frame as RGB uint8 of shape (H, W, 3)."""
        if self.video_path is None:
            raise ValueError(f"Sequence {self.name} has no video.")
        return mmocc.read_video(self.video_path)


def read_ground_truth(path: Path) -> GroundTruthTracks:
    """Read a MOTChallenge gt.txt with TrackEval's class rules.

    Args:
        path: A file with the columns frame, id, x, y, width, height, flag, class, visibility.

    Returns:
        Every row. Visibility is NaN where it is negative or the whole column is constant.
    """
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    flags, classes, visibility = rows[:, 6], rows[:, 7], rows[:, 8]
    return GroundTruthTracks(
        frames=rows[:, 0].astype(np.int64) - 1,
        track_ids=rows[:, 1].astype(np.int64),
        boxes=_convert_to_corners(rows[:, 2:6]),
        visibility=np.where((visibility >= 0) & (np.ptp(visibility) > 0), visibility, np.nan),
        ignored=np.isin(classes, DISTRACTOR_CLASSES),
        excluded=(flags == 0) | ~np.isin(classes, PEDESTRIAN_CLASSES),
    )


def read_detections(path: Path, frame_count: int) -> tuple[Detections, ...]:
    """Read a MOTChallenge detections file.

    Args:
        path: A file with the columns frame, id, x, y, width, height, score.
        frame_count: The length of the sequence.

    Returns:
        The detections of each frame, in file order, all with label 0.
    """
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    table = Detections(_convert_to_corners(rows[:, 2:6]), rows[:, 6], np.zeros(len(rows), np.int64))
    starts = np.searchsorted(rows[:, 0], np.arange(frame_count + 1) + 1)
    return tuple(table[starts[index] : starts[index + 1]] for index in range(frame_count))


def load_sequence(directory: Path, detector: str | None) -> TrackingSequence:
    """Load one sequence.

    Args:
        directory: The directory that holds seqinfo.ini.
        detector: The stem of a file in det/, or None to load the labels only.

    Returns:
        The sequence. Its `detections` is empty if `detector` is None.
    """
    parser = configparser.ConfigParser()
    parser.read_string((directory / "seqinfo.ini").read_text())
    info = parser["Sequence"]
    detections: tuple[Detections, ...] = ()
    if detector is not None:
        detections = read_detections(directory / "det" / f"{detector}.txt", int(info["seqLength"]))
    video_path = directory / f"{directory.name}.mp4"
    return TrackingSequence(
        name=directory.name,
        frame_rate=float(info["frameRate"]),
        image_size=(int(info["imHeight"]), int(info["imWidth"])),
        ground_truth=read_ground_truth(directory / "gt" / "gt.txt"),
        detections=detections,
        video_path=video_path if video_path.is_file() else None,
    )


def load_benchmark(data_root: Path | str, name: str) -> list[TrackingSequence]:
    """Load the sequences of a benchmark that have its detector's output.

    Args:
        data_root: The directory that holds mot17/, dancetrack/ and kitti-cars/.
        name: A key of `BENCHMARKS`.

    Returns:
        The sequences, ordered by name.
    """
    benchmark = BENCHMARKS[name]
    split_directory = Path(data_root) / benchmark.directory
    paths = sorted(split_directory.glob(f"*/det/{benchmark.detector}.txt"))
    if not paths:
        raise FileNotFoundError(f"{split_directory} has no */det/{benchmark.detector}.txt.")
    return [load_sequence(path.parents[1], benchmark.detector) for path in paths]


def concatenate_frames(outputs: Sequence[tuple[IntArray, FloatArray]]) -> PredictedTracks:
    """Join a tracker's per-frame outputs into one table.

    Args:
        outputs: For each frame from 0, track ids of shape (N,) and x1, y1, x2, y2 of shape (N, 4).

    Returns:
        The rows of all frames.
    """
    track_ids, boxes = zip(*outputs, strict=True)
    frames = np.repeat(np.arange(len(outputs)), [len(ids) for ids in track_ids])
    all_ids = np.concatenate(track_ids).astype(np.int64)
    return PredictedTracks(frames, all_ids, np.concatenate(boxes))


def score_predictions(
    sequences: Sequence[TrackingSequence], predictions: Sequence[PredictedTracks]
) -> TrackingMetrics:
    """Score a tracker's output, pooled over the sequences as TrackEval does.

    Args:
        sequences: The sequences that were tracked.
        predictions: The output on each of them.

    Returns:
        The combined metrics, as fractions.
    """
    pairs = zip(sequences, predictions, strict=True)
    counts = (evaluate_sequence(sequence.ground_truth, output) for sequence, output in pairs)
    return sum_counts(counts).compute_metrics()


def _convert_to_corners(xywh: FloatArray) -> FloatArray:
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
