"""The overwrite rule of all commands. See docs/formats.md, "Existing files"."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count, filterfalse
from pathlib import Path

from mmocc.io.output_records import (
    OutputRecord,
    compute_fingerprint,
    prune_records,
    read_record,
    write_record,
)
from mmocc.io.video.images import IMAGE_SUFFIXES
from mmocc.io.video.media import VIDEO_SUFFIXES
from mmocc.utils.atomic import remove_orphaned_files, reserve_temporary_path
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")

# A new directory may have a dot in its name, but not one of these extensions.
_FILE_SUFFIXES = (
    *(".csv", ".gif", ".gz", ".html", ".json", ".jsonl", ".npy", ".npz", ".onnx", ".parquet"),
    *(".pkl", ".pth", ".tar", ".tsv", ".txt", ".xlsx", ".xml", ".yaml", ".yml", ".zip"),
    *IMAGE_SUFFIXES,
    *VIDEO_SUFFIXES,
)


class Outputs:
    """The outputs of one run: check each before any slow work, then write it through `stage`.

    Args:
        command: The subcommand, which may replace its own unchanged outputs.
        inputs: The files that the run reads, which are never replaced. Items that are not paths,
            such as None or a camera index, are skipped. Iterated only if an output exists.
        overwrite: Whether other existing files may be replaced.
        replace_recorded: If False, the command's own outputs need `overwrite` too.
    """

    def __init__(
        self,
        command: str,
        inputs: Iterable[object] = (),
        *,
        overwrite: bool = False,
        replace_recorded: bool = True,
    ) -> None:
        self._command, self._overwrite, self._replace_recorded = (
            command,
            overwrite,
            replace_recorded,
        )
        self._pending_inputs = iter(inputs)
        self._input_ids: set[tuple[int, int]] = set()
        self._checked_paths: set[Path] = set()
        self._cleaned_directories: set[Path] = set()
        self._incomplete_paths: set[Path] = set()
        self._written_paths: dict[Path, Path] = {}

    def add_inputs(self, inputs: Iterable[object]) -> None:
        """Add inputs that are known only after reading, and check the outputs against them."""
        self._pending_inputs = chain(self._pending_inputs, inputs)
        for path in self._checked_paths:
            for file in (path, *_get_recorded_files(self._read_record(path))):
                self._reject_input(file)

    def check_file(self, path: str | Path | None, suffixes: Sequence[str]) -> None:
        """Raise InputError unless a file may be written at `path`.

        Args:
            path: The output file. None is skipped.
            suffixes: The allowed extensions, in lowercase. A path without one is allowed too.
        """
        if path is None:
            return
        path = Path(path)
        self._register_path(path)
        self._reject_input(path)
        if not path.is_dir() and path.suffix.lower() not in ("", *suffixes):
            raise InputError(
                f"{path}: cannot write this output as {path.suffix}. "
                f"Its name must end in {' or '.join(suffixes)}."
            )
        self._check_replaceable(path.resolve(), self._read_record(path), path)

    def check_directory(self, path: str | Path) -> None:
        """Raise InputError unless `path` is new, empty or an unchanged output of this command.

        With `overwrite`, any directory passes.
        """
        path = Path(path)
        self._register_path(path)
        if not path.is_dir():
            if path.exists():
                raise InputError(f"{path}: is a file. Name a directory to write.")
            if path.suffix.lower() in _FILE_SUFFIXES:
                raise InputError(f"{path}: this output is a directory, not a {path.suffix} file.")
            return
        record = self._read_record(path)
        recorded_files = [file for file in _get_recorded_files(record) if os.path.lexists(file)]
        for file in recorded_files:
            self._check_replaceable(file, record, file)
        if not (recorded_files or self._overwrite) and any(path.iterdir()):
            raise InputError(
                f"{path}: is a directory that is not empty. Choose another output, or add "
                "`overwrite=True` to write into it."
            )

    @contextmanager
    def stage(self, path: str | Path) -> Iterator[Path]:
        """Yield a temporary path for a file or a directory, and move it to `path` on success.

        If nothing is written there, `path` is unchanged. If `path` can no longer be replaced, the
        result is kept under another name, which the InputError gives.
        """
        path = Path(path)
        with reserve_temporary_path(path) as temporary_path:
            try:
                yield temporary_path
            except InputError as error:
                error.args = (str(error).replace(str(temporary_path), str(path)),)
                raise
            if temporary_path.exists():
                self._commit_output(temporary_path, path)

    def write_text(self, path: str | Path, text: str) -> None:
        """Write `text` as UTF-8 through `stage`."""
        with self.stage(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8", errors="replace")

    def mark_incomplete(self, path: str | Path) -> None:
        """Within `stage`: write to NAME.partial.EXT if `path` holds a complete output."""
        self._incomplete_paths.add(Path(path))

    def get_written_path(self, path: str | Path) -> Path | None:
        """Return where `stage(path)` moved its result, or None if it moved nothing."""
        return self._written_paths.get(Path(path))

    def remove_stale_files(self, paths: Iterable[Path]) -> None:
        """Remove those of `paths` that only an earlier run of this command wrote, if unchanged."""
        for path in paths:
            is_stale = not (path.is_symlink() or path.resolve() in self._checked_paths)
            if is_stale and self._is_unchanged_output(path.resolve(), self._read_record(path)):
                path.unlink()

    def _register_path(self, path: Path) -> None:
        resolved_path = path.resolve()
        if resolved_path in self._checked_paths:
            raise InputError(f"{path}: is named for two outputs.")
        self._checked_paths.add(resolved_path)
        parent = next(filter(Path.exists, resolved_path.parents), resolved_path)
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(f"{path}: {parent} is not a writable directory.")
        if parent not in self._cleaned_directories:
            self._cleaned_directories.add(parent)
            remove_orphaned_files(parent)

    def _read_record(self, path: Path) -> OutputRecord:
        return read_record(self._command, path.resolve())

    def _is_input(self, path: Path) -> bool:
        """Compare inodes, so that symbolic and hard links to an input count too."""
        if not path.exists():
            return False
        for input_path in self._pending_inputs:
            if isinstance(input_path, str | Path) and os.path.exists(input_path):
                self._input_ids.add(_get_file_id(input_path))
        return _get_file_id(path) in self._input_ids

    def _reject_input(self, path: Path) -> None:
        if path.is_file() and self._is_input(path):
            raise InputError(f"{path}: is an input. Choose another output.")

    def _is_unchanged_output(self, path: Path, record: OutputRecord) -> bool:
        return self._replace_recorded and record.matches_file(path) and not self._is_input(path)

    def _check_replaceable(self, path: Path, record: OutputRecord, display_path: Path) -> None:
        if not os.path.lexists(path):
            parent = next(filter(os.path.lexists, path.parents))
            if not parent.is_dir():
                raise InputError(f"{display_path}: {parent} is not a directory.")
            return
        if not path.is_file():
            kind = "a directory" if path.is_dir() else "not a regular file"
            raise InputError(f"{display_path}: is {kind}. Name a file to write.")
        self._reject_input(display_path)
        if not (self._overwrite or self._is_unchanged_output(path, record)):
            reason = "already exists"
            if self._replace_recorded and bytes(path) in record.files:
                reason = f"has changed since `{self._command.replace(' ', '_')}()` wrote it"
            raise InputError(
                f"{display_path}: {reason}. Choose another output or add `overwrite=True`."
            )

    def _commit_output(self, temporary_path: Path, path: Path) -> None:
        is_complete = path not in self._incomplete_paths
        if not self._written_paths:
            prune_records()
        destination, conflict = path, None
        if not is_complete and not self._is_free_for_partial(path):
            destination = next(filter(self._is_free_for_partial, _generate_names(path, "partial")))
            logger.warning(f"{path} is unchanged. The partial result is in {destination}.")
        try:
            self._move_output(temporary_path, destination, is_complete)
        except InputError as error:
            conflict = error
            destination = next(filterfalse(os.path.lexists, _generate_names(path, "new")))
            self._move_output(temporary_path, destination, is_complete)
        self._written_paths[path] = destination
        if conflict:
            raise InputError(f"{conflict} The result of this run is in {destination}.")

    def _is_free_for_partial(self, path: Path) -> bool:
        """A partial result replaces only an earlier partial result."""
        if not path.exists():
            return True
        record = self._read_record(path)
        if path.is_dir() and not record.files:
            return not any(path.iterdir())
        files = _get_recorded_files(record)
        return not record.is_complete and all(
            self._is_unchanged_output(file, record) for file in files
        )

    def _move_output(self, temporary_path: Path, path: Path, is_complete: bool) -> None:
        """Check every destination again, move the files and remove those that are now stale."""
        root = path.resolve()
        sources = [*temporary_path.rglob("*")] if temporary_path.is_dir() else [temporary_path]
        moves = {
            root / file.relative_to(temporary_path): file for file in sources if file.is_file()
        }
        fingerprints = {bytes(target): compute_fingerprint(file) for target, file in moves.items()}
        previous = self._read_record(path)
        if not os.path.lexists(root):
            temporary_path.rename(root)
        else:
            for target in moves:
                self._check_replaceable(target, previous, path / target.relative_to(root))
            for target, file in moves.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, target)  # A rename, unless `root` is a mount point.
            for file in _get_recorded_files(previous):
                if file not in moves and self._is_unchanged_output(file, previous):
                    file.unlink()
                    with suppress(OSError):  # Stops at the first directory that is not empty.
                        for parent in file.relative_to(root).parents[:-1]:
                            (root / parent).rmdir()
        write_record(OutputRecord(self._command, bytes(root), fingerprints, is_complete))


def _get_recorded_files(record: OutputRecord) -> list[Path]:
    return [Path(os.fsdecode(file)) for file in record.files]


def _generate_names(path: Path, tag: str) -> Iterator[Path]:
    """Yield NAME.TAG.EXT, NAME.TAG-2.EXT and so on."""
    path = path.resolve() if path.name in ("", "..") else path
    for number in count(1):
        yield path.with_name(f"{path.stem}.{tag}{f'-{number}' if number > 1 else ''}{path.suffix}")


def _get_file_id(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
