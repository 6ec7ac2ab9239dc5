"""Distribute the videos of `detect` among ranks that communicate only through files.

Each rank writes its detections and a report to a directory next to the output, and the last to
finish merges them. No rank waits for another, and none needs torch or a network connection.
"""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from hashlib import sha256
from itertools import islice
from pathlib import Path
from types import ModuleType
from uuid import uuid4

import msgspec

from mmocc.inference.launchers import RankInfo, get_rank_info, is_launcher_missing
from mmocc.io.input_sources import InputSource
from mmocc.io.output_guard import Outputs
from mmocc.io.text_parsers import decode_json
from mmocc.utils.atomic import remove_orphaned_files, write_atomically
from mmocc.utils.errors import InputError
from mmocc.utils.import_hooks import run_after_import

logger = logging.getLogger("mmocc")


def initialize_rank(launcher: str) -> RankInfo:
    """Return this process's rank. With several ranks, "cuda" then means the local rank's GPU."""
    rank_info = get_rank_info(launcher)
    if is_launcher_missing(launcher):
        logger.warning("Every rank runs on every video. To shard them, add `launcher='pytorch'`.")

    def select_gpu(torch: ModuleType) -> None:
        if torch.cuda.is_available():
            torch.cuda.set_device(rank_info.local_rank % torch.cuda.device_count())

    if rank_info.world_size > 1:
        run_after_import("torch", select_gpu)
    return rank_info


class RunOutcome(msgspec.Struct):
    """The progress and errors of a run, or of one of its ranks."""

    frame_counts: dict[str, int] = {}  # by video name, in file order
    errors: list[str] = []
    render_errors: list[str] = []  # These leave the detections complete.
    interrupted: bool = False
    settings_digest: str = ""  # prevents merging the parts of different runs

    @property
    def is_incomplete(self) -> bool:
        """Whether some frames have no detections."""
        return bool(self.errors) or self.interrupted

    def create_error(self) -> BaseException:
        """Return the exception that reports this outcome."""
        if self.interrupted:
            return KeyboardInterrupt()
        return InputError(
            " ".join(self.errors + self.render_errors) or "The inputs gave no frames."
        )


def assign_ranks(lengths: Sequence[int | None], rank_count: int) -> list[int]:
    """Assign videos, longest first, to the rank with the fewest frames so far.

    Args:
        lengths: The frame count of each video. None counts as the longest.
        rank_count: The number of ranks.

    Returns:
        The rank of each video.
    """
    frame_counts = [length or max(filter(None, lengths), default=1) for length in lengths]
    loads, assigned_ranks = [0] * rank_count, [0] * len(frame_counts)
    for video in sorted(range(len(frame_counts)), key=lambda video: -frame_counts[video]):
        assigned_ranks[video] = loads.index(min(loads))
        loads[assigned_ranks[video]] += frame_counts[video]
    return assigned_ranks


class Shard:
    """One rank's `sources`, which may be empty, and the `path` for their detections.

    Args:
        rank_info: This process's rank.
        sources: The videos of all ranks.
        out: The merged detections file.
        settings: All other values that affect the detections. Files are compared by content.
    """

    def __init__(
        self,
        rank_info: RankInfo,
        sources: Sequence[InputSource],
        out: Path,
        settings: Sequence[object],
    ) -> None:
        self.rank, self.rank_count = rank_info.rank, min(rank_info.world_size, len(sources))
        ranks = assign_ranks([source.frame_count for source in sources], self.rank_count)
        self.video_ranks = {source.name: rank for source, rank in zip(sources, ranks, strict=True)}
        self.sources = [source for source in sources if self.video_ranks[source.name] == self.rank]
        self.out, self.directory = out, out.with_name(f".{out.name}.parts")
        self.path = self.directory / f"{self.rank}.jsonl"
        self.settings_digest = sha256(
            repr([self.video_ranks, *map(_get_setting_key, settings)]).encode()
        ).hexdigest()
        self.path.with_suffix(".json").unlink(missing_ok=True)  # The report of an aborted run.
        remove_orphaned_files(self.directory)

    def finish(self, outcome: RunOutcome, outputs: Outputs) -> RunOutcome | None:
        """Write this rank's report, and merge all parts if this rank is the last to finish.

        Args:
            outcome: This rank's outcome.
            outputs: The command's outputs, which have checked `out`.

        Returns:
            The merged outcome on the last rank, and None on the others.
        """
        outcome.settings_digest = self.settings_digest
        with write_atomically(self.path.with_suffix(".json")) as temporary_path:
            temporary_path.write_bytes(msgspec.json.encode(outcome))
        if not all(map(Path.exists, self._list_report_paths(self.directory))):
            return None
        try:  # If ranks finish simultaneously, only one rename succeeds.
            claimed_directory = self.directory.rename(f"{self.directory}-{uuid4().hex}")
        except FileNotFoundError:
            return None
        try:
            merged = self._merge_parts(claimed_directory, outputs)
        except BaseException:
            claimed_directory.rename(self.directory)
            raise
        shutil.rmtree(claimed_directory)
        return merged

    def _merge_parts(self, directory: Path, outputs: Outputs) -> RunOutcome:
        reports = self._list_report_paths(directory)
        decoder = msgspec.json.Decoder(RunOutcome)
        parts = [decode_json(path.read_bytes(), decoder, str(path)) for path in reports]
        if stale_ranks := [
            rank for rank, part in enumerate(parts) if part.settings_digest != self.settings_digest
        ]:
            raise InputError(
                f"{self.directory}: rank {stale_ranks[0]} had another model, other inputs or "
                f"other options than rank {self.rank}. Run it again with the same ones."
            )
        counts = {
            name: parts[rank].frame_counts.get(name, 0) for name, rank in self.video_ranks.items()
        }
        merged = RunOutcome(
            {name: count for name, count in counts.items() if count},
            [error for part in parts for error in part.errors],
            [error for part in parts for error in part.render_errors],
            any(part.interrupted for part in parts),
        )
        if merged.frame_counts:
            if merged.is_incomplete:
                outputs.mark_incomplete(self.out)
            with (
                outputs.stage(self.out) as temporary_path,
                temporary_path.open("wb") as merged_file,
                ExitStack() as stack,
            ):
                part_files = [
                    stack.enter_context(path.with_suffix(".jsonl").open("rb")) for path in reports
                ]
                for name, count in merged.frame_counts.items():
                    merged_file.writelines(islice(part_files[self.video_ranks[name]], count))
        return merged

    def _list_report_paths(self, directory: Path) -> list[Path]:
        return [directory / f"{rank}.json" for rank in range(self.rank_count)]


def _get_setting_key(setting: object) -> object:
    if isinstance(setting, str | Path) and os.path.isfile(setting):
        return sha256(Path(setting).read_bytes()).hexdigest()
    return setting
