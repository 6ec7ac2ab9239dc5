"""Score mmocc's tracker and the `trackers` package's on the same detections.

    python benchmarks/tracker_comparison.py DATA_ROOT --split tuning
    python benchmarks/tracker_comparison.py DATA_ROOT --split report

tracker_data.py describes DATA_ROOT. Each peer runs at its defaults, and tuned for HOTA on the
tuning split of the same data set. mmocc uses one set of settings everywhere. The peers' results are
cached, so a second run recomputes only mmocc's.
"""

from __future__ import annotations

import argparse
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import product, repeat
from pathlib import Path
from typing import Any

import numpy as np
from tracker_data import (
    BENCHMARKS,
    TrackingSequence,
    concatenate_frames,
    load_benchmark,
    score_predictions,
)
from tracker_peers import PEERS, Parameters, run_peer, search_parameters

from mmocc.evaluation.tracking import PredictedTracks, TrackingMetrics
from mmocc.tracking.learned import OfflineTracker, Tracker

SEARCH_FRAME_COUNT = 500  # The search uses the start of each sequence, to bound its time.
COLUMNS = ("HOTA", "DetA", "AssA", "IDF1", "MOTA", "ID switches", "Hidden recall", "Id retention")

load_cached_benchmark = cache(load_benchmark)


@dataclass(frozen=True)
class PeerEvaluator:
    """Tunes and scores the peers, and caches the results as JSON files."""

    data_root: Path
    cache_directory: Path
    trial_count: int
    seed: int

    def score_peer(self, peer_name: str, parameters: Parameters, benchmark: str) -> TrackingMetrics:
        """Return the metrics of a peer with the given constructor arguments."""
        sequences = load_cached_benchmark(self.data_root, benchmark)
        key = ("metrics", peer_name, parameters, benchmark)
        values = self._load_or_compute(
            key, lambda: asdict(self._score_sequences(peer_name, parameters, sequences))
        )
        return TrackingMetrics(**values)

    def tune_peer(self, peer_name: str, benchmark: str) -> Parameters:
        """Return the best constructor arguments on the tuning split of a benchmark's data set."""
        tuning_benchmark = find_tuning_benchmark(benchmark)

        def run_search() -> Parameters:
            sequences = load_cached_benchmark(self.data_root, tuning_benchmark)
            sequences = [truncate_sequence(each, SEARCH_FRAME_COUNT) for each in sequences]
            return search_parameters(
                PEERS[peer_name],
                lambda parameters: self._score_sequences(peer_name, parameters, sequences).hota,
                self.trial_count,
                self.seed,
            )

        key = ("search", peer_name, tuning_benchmark, self.trial_count, self.seed)
        return self._load_or_compute((*key, SEARCH_FRAME_COUNT), run_search)

    def _score_sequences(
        self, peer_name: str, parameters: Parameters, sequences: list[TrackingSequence]
    ) -> TrackingMetrics:
        peer = PEERS[peer_name]
        outputs = [run_peer(peer, parameters, each, self.cache_directory) for each in sequences]
        return score_predictions(sequences, outputs)

    def _load_or_compute(
        self, key: tuple[object, ...], compute: Callable[[], dict[str, Any]]
    ) -> dict[str, Any]:
        key = (version("trackers"), *key)
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
        path = self.cache_directory / f"{digest}.json"
        if not path.is_file():
            path.write_text(json.dumps({"key": key, "value": compute()}))
        return json.loads(path.read_text())["value"]


def find_tuning_benchmark(benchmark: str) -> str:
    """Return the name of the tuning benchmark of the same data set."""
    data_set = Path(BENCHMARKS[benchmark].directory).parent
    return next(
        name
        for name, each in BENCHMARKS.items()
        if each.is_tuning and Path(each.directory).parent == data_set
    )


def truncate_sequence(sequence: TrackingSequence, frame_count: int) -> TrackingSequence:
    """Return the first `frame_count` frames of a sequence."""
    ground_truth = sequence.ground_truth.select_rows(sequence.ground_truth.frames < frame_count)
    return replace(
        sequence, ground_truth=ground_truth, detections=sequence.detections[:frame_count]
    )


def run_mmocc(
    sequence: TrackingSequence, is_offline: bool, uses_frames: bool, weights: Path | None
) -> PredictedTracks:
    """Track one sequence with mmocc's default settings.

    Args:
        sequence: The detections, and the video if `uses_frames`.
        is_offline: Whether the tracker may use future frames.
        uses_frames: Whether the tracker is given the images.
        weights: A weights file, or None for the pretrained weights.

    Returns:
        The tracker's output.
    """
    tracker_class = OfflineTracker if is_offline else Tracker
    tracker = tracker_class(sequence.frame_rate, sequence.image_size, weights=weights)
    frames = sequence.read_frames() if uses_frames else repeat(None, len(sequence.detections))
    outputs = [tracker.update(*inputs) for inputs in zip(sequence.detections, frames, strict=True)]
    if isinstance(tracker, OfflineTracker):
        outputs = tracker.finish()
    return concatenate_frames([(np.asarray(each.track_ids), each.boxes) for each in outputs])


def iterate_mmocc_rows(
    sequences: list[TrackingSequence], has_video: bool, weights: Path | None
) -> Iterator[tuple[str, TrackingMetrics]]:
    """Yield the name and metrics of each mode of mmocc's tracker."""
    for is_offline, uses_frames in product((False, True), repeat=2):
        if uses_frames and not has_video:
            continue
        mode, inputs = "offline" if is_offline else "causal", "frames" if uses_frames else "boxes"
        outputs = [run_mmocc(each, is_offline, uses_frames, weights) for each in sequences]
        yield f"mmocc, {mode}, {inputs}", score_predictions(sequences, outputs)


def iterate_peer_rows(
    evaluator: PeerEvaluator, benchmark: str, has_video: bool
) -> Iterator[tuple[str, TrackingMetrics]]:
    """Yield the name and metrics of each peer, at its defaults and tuned."""
    for name, peer in PEERS.items():
        if peer.uses_frames and not has_video:
            continue
        yield f"{name}, defaults", evaluator.score_peer(name, {}, benchmark)
        if evaluator.trial_count:
            parameters = evaluator.tune_peer(name, benchmark)
            yield f"{name}, tuned", evaluator.score_peer(name, parameters, benchmark)


def print_rows(rows: Iterator[tuple[str, TrackingMetrics]]) -> None:
    """Print Markdown table rows, with fractions in percent."""
    for name, metrics in rows:
        cells = [
            "" if value is None else str(value) if isinstance(value, int) else f"{100 * value:.1f}"
            for value in asdict(metrics).values()
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_root", type=Path)
    selection = parser.add_mutually_exclusive_group(required=True)
    selection.add_argument("--split", choices=("tuning", "report"))
    selection.add_argument("--benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--only", choices=("mmocc", "peers"))
    parser.add_argument("--weights", type=Path, help="mmocc's weights (default: the pretrained)")
    parser.add_argument("--cache-directory", type=Path, default=Path("work_dirs/tracker_peers"))
    parser.add_argument("--trial-count", type=int, default=20, help="per peer; 0 skips tuning")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    """Print one table for each benchmark."""
    arguments = parse_arguments()
    arguments.cache_directory.mkdir(parents=True, exist_ok=True)
    evaluator = PeerEvaluator(
        arguments.data_root, arguments.cache_directory, arguments.trial_count, arguments.seed
    )
    is_tuning = arguments.split == "tuning"
    benchmarks = [name for name, each in BENCHMARKS.items() if each.is_tuning == is_tuning]
    for benchmark in arguments.benchmarks or benchmarks:
        sequences = load_cached_benchmark(arguments.data_root, benchmark)
        has_video = all(sequence.video_path is not None for sequence in sequences)
        print(f"\n| {benchmark} | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
        if arguments.only != "mmocc":
            print_rows(iterate_peer_rows(evaluator, benchmark, has_video))
        if arguments.only != "peers":
            print_rows(iterate_mmocc_rows(sequences, has_video, arguments.weights))


if __name__ == "__main__":
    main()
