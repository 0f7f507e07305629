"""The files of a state's folder."""

import os
from pathlib import Path

CURRENT, PREVIOUS, NEW, LOCK = "checkpoint", "checkpoint.previous", "checkpoint.new", "lock"
WAITING = "waiting"
"""The folder of waiting events. It keeps the files that the two checkpoints name."""
HISTORY = "history"
REQUESTS = "requests"
"""Where `rollback` talks to the service that holds the lock."""


def has_checkpoint(folder: Path) -> bool:
    return any((folder / name).exists() for name in (CURRENT, PREVIOUS))


def sync(*paths: Path) -> None:
    """Make files, or the names in folders, survive a loss of power."""
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
