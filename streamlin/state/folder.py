"""The files of a state's folder."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

CURRENT, PREVIOUS, NEW, LOCK = "checkpoint", "checkpoint.previous", "checkpoint.new", "lock"
WAITING = "waiting"
"""The folder of the parts' own files, mostly waiting events. The checkpoints name them."""
HISTORY = "history"
REQUESTS = "requests"
"""Where `rollback` talks to the service that holds the lock."""


def has_checkpoint(folder: Path) -> bool:
    return any((folder / name).exists() for name in (CURRENT, PREVIOUS))


def file_sizes(folder: Path) -> dict[str, int]:
    """In bytes by name, of a state's or a snapshot's files in `WAITING`."""
    return {path.name: stat.st_size for path, stat in stats(folder / WAITING)}


def whole_files(folder: Path) -> set[str]:
    """The same, less those that were emptied for lack of room."""
    return {name for name, size in file_sizes(folder).items() if size}


def stats(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """The files at any depth, while others may be deleting them."""
    for path in (Path(root, name) for root, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(FileNotFoundError):
            yield path, path.stat()


def sync(*paths: Path) -> None:
    """Make files, or the names in folders, survive a loss of power."""
    is_windows = sys.platform == "win32"
    # Windows syncs only what is open for writing, which a folder cannot be.
    for path in (path for path in paths if not (is_windows and path.is_dir())):
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if sys.platform == "darwin" and path is paths[-1]:
                import fcntl

                # There fsync stops at the drive's cache. This empties it, on a local drive.
                with contextlib.suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)
