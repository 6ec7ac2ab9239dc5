"""Records of which command wrote each output path, in the user's state directory."""

import hashlib
import os
import random
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs

from mmocc.utils.atomic import remove_orphaned_files, write_atomically

_PRUNE_SAMPLE_SIZE = 32

Fingerprint = tuple[int, str]  # size in bytes, SHA-256


class OutputRecord(msgspec.Struct):
    """The files of one output. Paths are bytes, since a file name need not be valid UTF-8."""

    command: str
    path: bytes  # resolved
    files: dict[bytes, Fingerprint]  # by resolved path: `path` itself, or the files under it
    is_complete: bool = True

    def matches_file(self, path: Path) -> bool:
        """Return whether `path` is a recorded file, unchanged and not reached through a link."""
        expected = self.files.get(bytes(path))
        if expected is None or not path.is_file() or path.resolve() != path:
            return False
        return path.stat().st_size == expected[0] and compute_fingerprint(path) == expected


def compute_fingerprint(path: Path) -> Fingerprint:
    """Return a file's size in bytes and its SHA-256 digest."""
    with path.open("rb") as file:
        return os.fstat(file.fileno()).st_size, hashlib.file_digest(file, "sha256").hexdigest()


def read_record(command: str, path: Path) -> OutputRecord:
    """Return the record of `command` for the resolved `path`, or an empty record."""
    with suppress(OSError, RuntimeError, msgspec.DecodeError):  # RuntimeError: no home directory
        record = _decode_record(_get_record_path(path))
        if record.command == command:
            return record
    return OutputRecord(command, bytes(path), {})


def write_record(record: OutputRecord) -> None:
    """Store `record`. Failures are ignored: the next run then only needs `overwrite`."""
    path = Path(os.fsdecode(record.path))
    with (
        suppress(OSError, RuntimeError),
        write_atomically(_get_record_path(path)) as temporary_path,
    ):
        temporary_path.write_bytes(msgspec.msgpack.encode(record))


def prune_records() -> None:
    """Remove the records of deleted outputs, from a random sample of bounded size."""
    with suppress(OSError, RuntimeError):
        directory = _get_record_directory()
        remove_orphaned_files(directory)
        names = [name for name in os.listdir(directory) if not name.startswith(".")]
        for name in random.SystemRandom().sample(names, min(len(names), _PRUNE_SAMPLE_SIZE)):
            with suppress(OSError, msgspec.DecodeError):
                if not os.path.lexists(_decode_record(directory / name).path):
                    (directory / name).unlink()


def _decode_record(record_path: Path) -> OutputRecord:
    return msgspec.msgpack.decode(record_path.read_bytes(), type=OutputRecord)


def _get_record_directory() -> Path:
    return platformdirs.user_state_path("mmocc") / "outputs"


def _get_record_path(path: Path) -> Path:
    return _get_record_directory() / hashlib.sha256(bytes(path)).hexdigest()
