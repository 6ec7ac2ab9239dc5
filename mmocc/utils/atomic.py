"""Temporary paths for atomic writes, and removal of those that a killed process left."""

import errno
import os
import re
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import lock_descriptor

_DISK_FULL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_TEMPORARY_NAME = re.compile(r"\.mmocc-[0-9a-f]{16}\.tmp")
_REMOTE_LOCK_TIMEOUT = 7 * 24 * 3600  # seconds


@contextmanager
def annotate_disk_full_errors(path: Path) -> Iterator[None]:
    """Set `path` as the file name of a disk-full OSError that has none."""
    try:
        yield
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS and not error.filename:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def write_atomically(target: str | Path) -> Iterator[Path]:
    """Yield a path for a file or a directory, and rename it to `target` if the block succeeds.

    An existing file is replaced unconditionally: commands write through `Outputs.stage`.
    """
    resolved_path = Path(target).resolve()
    if any(map(_TEMPORARY_NAME.match, resolved_path.parts)):  # The caller does the rename.
        resolved_path.parent.mkdir(parents=True, exist_ok=True)
        yield resolved_path
        return
    with reserve_temporary_path(Path(target)) as temporary_path:
        yield temporary_path
        temporary_path.replace(resolved_path)


@contextmanager
def reserve_temporary_path(target: Path) -> Iterator[Path]:
    """Yield an unused sibling of the resolved `target`, and remove it on exit.

    It has the suffix of `target`, by which writers select a format. A lock file marks it as in
    use; the kernel releases the lock however the process ends.
    """
    directory = target.resolve().parent
    directory.mkdir(parents=True, exist_ok=True)
    lock_path = directory / f".mmocc-{uuid4().hex[:16]}.lock"
    temporary_path = lock_path.with_suffix(f".tmp{target.suffix}")
    with annotate_disk_full_errors(target), ExitStack() as stack:
        lock_file = lock_path.open("xb", buffering=0)
        # Callbacks run in reverse order: Windows cannot delete a file that is open.
        stack.callback(lock_path.unlink, missing_ok=True)
        stack.enter_context(lock_file)
        stack.callback(_remove_path, temporary_path)
        with suppress(OSError):  # Some file systems do not support locks.
            lock_descriptor(lock_file.fileno())
            lock_file.write(socket.gethostname().encode())
        yield temporary_path


def remove_orphaned_files(directory: Path) -> None:
    """Remove the temporary paths in `directory` whose process no longer holds its lock."""
    for lock_path in directory.glob(f".mmocc-{'[0-9a-f]' * 16}.lock"):
        with suppress(OSError), lock_path.open("r+b") as lock_file:
            if not lock_descriptor(lock_file.fileno(), blocking=False):
                continue
            # A network file system may not propagate the locks of another host.
            is_local = lock_file.read() == socket.gethostname().encode()
            if is_local or time.time() - lock_path.stat().st_mtime > _REMOTE_LOCK_TIMEOUT:
                for temporary_path in directory.glob(f"{lock_path.stem}.tmp*"):
                    _remove_path(temporary_path)
                lock_file.close()
                lock_path.unlink()


def _remove_path(path: Path) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
