"""Extract and create zip archives of label files."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from mmocc.io.text_parsers import MAX_BYTES
from mmocc.utils.atomic import write_atomically
from mmocc.utils.errors import InputError, wrap_errors

LABEL_SUFFIXES = (".xml", ".json", ".jsonl", ".txt", ".ini", ".bbox")
MAX_COMPRESSION_RATIO = 500  # Label files reach about 100, and a file of zeros 1,000.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def is_zip(path: Path) -> bool:
    """Return whether `path` is a file that starts with a zip signature."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


@contextmanager
def extract_label_files(path: Path) -> Iterator[Path]:
    """Extract the label files of an archive, without its images.

    Args:
        path: The zip file. Path traversal or an excessive size raises InputError.

    Yields:
        A temporary directory, named after the archive or after its single top-level directory.
    """
    with TemporaryDirectory(prefix="mmocc-") as temporary_directory:
        directory = Path(temporary_directory).resolve() / (path.stem.strip(".") or "labels")
        directory.mkdir()
        with (
            wrap_errors(path, "cannot extract this zip", _ZIP_ERRORS),
            zipfile.ZipFile(path) as archive,
        ):
            archive.extractall(directory, _select_label_members(archive, path))
        # Zipping a directory adds a top-level directory to the archive.
        entries = list(directory.iterdir())
        is_nested = len(entries) == 1 and entries[0].is_dir() and entries[0].name.lower() != "gt"
        yield entries[0] if is_nested else directory


def _select_label_members(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    members = []
    for member in archive.infolist():
        member_path = PureWindowsPath(member.filename)  # Parses both separators, and drives.
        if member_path.anchor or ".." in member_path.parts:
            raise InputError(f"{path}: its entry {member.filename!r} points outside the archive.")
        if member_path.suffix.lower() in LABEL_SUFFIXES and not member_path.name.startswith("."):
            members.append(member)
    size = sum(member.file_size for member in members)
    if size > min(MAX_BYTES, (1 << 24) + MAX_COMPRESSION_RATIO * os.path.getsize(path)):
        raise InputError(f"{path}: its extracted size, {size >> 20:,} MiB, exceeds the limit.")
    return members


@contextmanager
def create_zip_archive(path: Path) -> Iterator[Path]:
    """Yield an empty directory, and write its content to the zip file `path` on success."""
    with (
        write_atomically(path) as temporary_path,
        TemporaryDirectory(prefix="mmocc-") as temporary_directory,
    ):
        directory = Path(temporary_directory, "labels")
        directory.mkdir()
        yield directory
        shutil.move(shutil.make_archive(str(directory), "zip", directory), temporary_path)
