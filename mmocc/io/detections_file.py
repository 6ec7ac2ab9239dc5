"""Detections as JSON Lines: one line for every frame."""

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise, repeat
from pathlib import Path
from types import TracebackType
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmocc.io.text_parsers import (
    MAX_COORDINATE,
    MAX_FRAMES,
    NameIndex,
    decode_json,
    strip_byte_order_mark,
)
from mmocc.structures import UNKNOWN, DetectedVideo, Detections, IntArray, Results
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError

DETECTIONS_SUFFIXES = (".jsonl", ".ndjson")
MAX_LINE_BYTES = 64 << 20  # About half a million detections in one frame.
VALIDATION_BATCH_SIZE = 1 << 13  # boxes

# The binary layout of one detection, for struct and for NumPy.
_RECORD_STRUCT = struct.Struct("6d2q")
_RECORD_DTYPE = np.dtype(
    [("box", "d", 4), ("score", "d"), ("visibility", "d"), ("label", "i8"), ("track", "i8")]
)


class _DetectionRecord(msgspec.Struct, gc=False, omit_defaults=True):
    bbox: tuple[float, float, float, float]
    score: float
    label: str
    visibility: float | None = None
    track: Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)] | None = None
    detected: bool | None = None


class _FrameRecord(msgspec.Struct, gc=False, kw_only=True, omit_defaults=True):
    video: str
    frame: Annotated[int, msgspec.Meta(ge=0, lt=MAX_FRAMES)]
    time: float | None = None
    detections: tuple[_DetectionRecord, ...]


class DetectionsWriter:
    """Writes frame by frame. The file appears when the `with` block ends without an error.

    Args:
        path: The output file.
        classes: The class names that the detections' labels index.
    """

    def __init__(self, path: str | Path, classes: Sequence[str]) -> None:
        self._path, self._classes = path, classes

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            temporary_path = stack.enter_context(write_atomically(self._path))
            self._file = stack.enter_context(temporary_path.open("wb"))
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stack.__exit__(error_type, error, traceback)

    def write(
        self, video_name: str, frame: int, detections: Detections, timestamp: float | None = None
    ) -> None:
        """Append the line of one frame.

        Args:
            video_name: The name of the video.
            frame: The 0-based frame index.
            detections: Finite x1, y1, x2, y2 boxes in pixels, with finite scores.
            timestamp: The frame's time in seconds, if it is known.
        """
        if not (np.isfinite(detections.boxes).all() and np.isfinite(detections.scores).all()):
            raise InputError(f"{video_name}: frame {frame}: the model returned a NaN box or score.")
        visibility = detections.visibility
        records = map(
            _DetectionRecord,
            detections.boxes.astype(np.float64).round(3).tolist(),
            detections.scores.astype(np.float64).round(7).tolist(),
            [self._classes[label] for label in detections.labels.tolist()],
            _mask_unknown(None if visibility is None else visibility.astype(np.float64).round(4)),
            _mask_unknown(detections.track_ids),
            _mask_unknown(detections.is_detected),
        )
        time = None if timestamp is None else round(float(timestamp), 6)
        line = _FrameRecord(
            video=video_name, frame=int(frame), time=time, detections=tuple(records)
        )
        self._file.write(msgspec.json.encode(line) + b"\n")


def _mask_unknown(column: NDArray[Any] | None) -> Iterable[Any]:
    """Replace negative values, NaN and an absent column by None."""
    return (
        repeat(None)
        if column is None
        else [value if value >= 0 else None for value in column.tolist()]
    )


def write_detections(results: Results, path: str | Path) -> None:
    """Write `results` to the file `path` atomically, with a line for each processed frame."""
    with DetectionsWriter(path, results.classes) as writer:
        for video in results.videos:
            row_offsets = [
                *np.searchsorted(video.frames, video.frame_ids).tolist(),
                len(video.frames),
            ]
            timestamps = video.timestamps or [None] * len(video.frame_ids)
            for frame, timestamp, (start, stop) in zip(
                video.frame_ids.tolist(), timestamps, pairwise(row_offsets), strict=True
            ):
                writer.write(video.name, frame, video.detections[start:stop], timestamp)


def read_detections(path: str | Path) -> Results:
    """Read a detections file, or raise InputError for an invalid line.

    Args:
        path: A JSON Lines file, with lines in any order.

    Returns:
        The detections of each video, sorted by frame. The classes are those that occur, sorted.
    """
    video_indices, classes = NameIndex(), NameIndex()
    line_headers, rows, pack_record = array("q"), bytearray(), _RECORD_STRUCT.pack
    # Pack each line immediately, while its Python objects are in the CPU cache.
    for line_number, line in _iterate_lines(path):
        line_headers.extend(
            (line_number, video_indices[line.video], line.frame, len(line.detections))
        )
        for box in line.detections:
            x1, y1, x2, y2 = box.bbox
            visibility = -1.0 if box.visibility is None else box.visibility
            track_id = UNKNOWN if box.track is None else box.track
            rows += pack_record(x1, y1, x2, y2, box.score, visibility, classes[box.label], track_id)
    if not line_headers:
        raise InputError(f"{path}: is empty. A detections file has a line for every frame.")
    line_table, records = np.reshape(line_headers, (-1, 4)), np.frombuffer(rows, _RECORD_DTYPE)
    _validate_records(records, line_table, path)
    detected_videos = _split_by_video(
        _build_detections(records, list(classes)), line_table, list(video_indices), path
    )
    return Results(tuple(sorted(classes)), tuple(detected_videos))


def _iterate_lines(path: str | Path) -> Iterator[tuple[int, _FrameRecord]]:
    decoder = msgspec.json.Decoder(_FrameRecord, strict=False)
    with open(path, "rb", buffering=1 << 18) as file:
        for line_number, text in enumerate(
            iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1
        ):
            if line_number == 1 and text.startswith(b"["):
                raise InputError(
                    f"{path}: is a JSON list, not JSON Lines. `convert()` reads COCO results."
                )
            if len(text) > MAX_LINE_BYTES:
                raise InputError(
                    f"{path}: line {line_number}: is longer than {MAX_LINE_BYTES >> 20} MiB."
                )
            text = strip_byte_order_mark(text)
            if text and not text.isspace():
                yield line_number, decode_json(text, decoder, f"{path}: line {line_number}")


def _validate_records(records: NDArray[np.void], line_headers: IntArray, path: str | Path) -> None:
    for start in range(0, len(records), VALIDATION_BATCH_SIZE):
        batch = records[start : start + VALIDATION_BATCH_SIZE]
        corners = batch["box"].T.copy()
        has_negative_size = (corners[2:] < corners[:2]).any(0)
        invalid_masks = {
            "a box is NaN or out of range.": ~(np.abs(corners) < MAX_COORDINATE).all(0),
            "a score is NaN or infinite.": ~np.isfinite(batch["score"]),
            "a box has a negative size. Boxes are x1, y1, x2, y2.": has_negative_size,
        }
        for reason, is_invalid in invalid_masks.items():
            if is_invalid.any():
                line = np.searchsorted(
                    line_headers[:, 3].cumsum(), start + is_invalid.argmax(), "right"
                )
                raise InputError(f"{path}: line {line_headers[line, 0]}: {reason}")


def _build_detections(records: NDArray[np.void], classes: list[str]) -> Detections:
    """Convert packed records. Negative visibilities and track ids are unknown."""
    visibilities, track_ids = records["visibility"], np.maximum(records["track"], UNKNOWN)
    is_known = visibilities >= 0
    return Detections(
        records["box"],
        records["score"],
        np.argsort(np.argsort(classes))[records["label"]],
        np.where(is_known, visibilities, np.nan) if is_known.any() else None,
        track_ids if (track_ids != UNKNOWN).any() else None,
    )


def _split_by_video(
    table: Detections, line_headers: IntArray, names: list[str], path: str | Path
) -> Iterator[DetectedVideo]:
    """`line_headers` has a row for each line: line number, video index, frame and box count."""
    order = np.lexsort((line_headers[:, 2], line_headers[:, 1]))
    if (np.diff(order) != 1).any():
        table = table[np.argsort(np.repeat(np.argsort(order), line_headers[:, 3]), kind="stable")]
    line_numbers, video_indices, frames, box_counts = line_headers[order].T
    for row in np.flatnonzero((np.diff(video_indices) == 0) & (np.diff(frames) == 0))[:1]:
        raise InputError(
            f"{path}: line {line_numbers[row + 1]}: frame {frames[row]} of "
            f"{names[video_indices[row]]} is also on line {line_numbers[row]}. "
            "Two files may have been concatenated."
        )
    row_offsets = np.concatenate([[0], box_counts.cumsum()])
    bounds = np.searchsorted(video_indices, np.arange(len(names) + 1)).tolist()
    for name, (start, stop) in zip(names, pairwise(bounds), strict=True):
        frame_ids = frames[start:stop].copy()
        yield DetectedVideo(
            name,
            frame_ids,
            np.repeat(frame_ids, box_counts[start:stop]),
            table[row_offsets[start] : row_offsets[stop]],
        )
