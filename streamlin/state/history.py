"""Snapshots: old checkpoints that are kept, fewer the older they get.

A snapshot is a folder of hard links, so taking one copies nothing, and files that did not change
between two snapshots take their room once.
"""

import contextlib
import itertools
import os
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from streamlin.errors import UserError
from streamlin.state.folder import CURRENT, HISTORY, WAITING, stats, sync

ABOUT, UNFINISHED = "about.json", ".unfinished"
HOUR, DAY = 3600, 86400
KEPT_DAYS, LATEST_KEPT = 14, 8
DECISIONS = ("change", "rollback", "guard")
"""The latest snapshots with these reasons are kept, however many starts and hours follow."""


class SnapshotInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What a snapshot is, without opening it."""

    id: int = 0
    time: float
    """Unix seconds."""
    reason: str
    """Before a `start`, a `change` of options or a `rollback`; `hourly`; or by the `guard`."""
    events: int
    labelled: int
    model_version: int
    models: dict[str, dict[str, Any]]
    """Each model's scores in its window. The first is the served one."""
    model_files: list[str] = []
    """The files that any rollback needs. The rest serve only --rewind."""


class History:
    def __init__(self, state_folder: Path) -> None:
        self._state, self._folder = state_folder, state_folder / HISTORY

    def snapshots(self) -> list[SnapshotInfo]:
        """Oldest first. This needs no lock."""
        found = []
        for path in self._folder.glob(f"[0-9]*/{ABOUT}"):
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                found.append(msgspec.json.decode(path.read_bytes(), type=SnapshotInfo))
        return sorted(found, key=lambda one: one.id)

    def folder_of(self, snapshot: SnapshotInfo) -> Path:
        """It is laid out as a state's folder."""
        return self._folder / str(snapshot.id)

    def find(self, target: int | float) -> SnapshotInfo:
        """By its id, or else the last one that was taken by a time."""
        if not (snapshots := self.snapshots()):
            raise UserError(f"there is no snapshot in {self._state}")
        is_id = isinstance(target, int)
        found = [one for one in snapshots if (one.id == target if is_id else one.time <= target)]
        if not found:
            what = f"no snapshot {target}" if is_id else "no snapshot as old as that"
            raise UserError(f"there is {what}: see `streamlin history --state {self._state}`")
        return found[-1]

    def add(self, about: SnapshotInfo, checkpoint: Path, files: Iterable[str]) -> SnapshotInfo:
        """Keep a durable checkpoint and its files, in one atomic step."""
        ids = (int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())
        about = msgspec.structs.replace(
            about, id=1 + max(ids, default=0), time=round(about.time, 3)
        )
        new = self._folder / UNFINISHED
        shutil.rmtree(new, ignore_errors=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (new / WAITING).mkdir(parents=True)
        link(checkpoint, new / CURRENT)
        for name in files:
            link(self._state / WAITING / name, new / WAITING / name)
        (new / ABOUT).write_bytes(msgspec.json.encode(about))
        sync(new / ABOUT, new / WAITING, new)
        new.rename(self.folder_of(about))
        sync(self._folder)
        return about

    def thin(self, now: float, disk_share: float, spare_bytes: int = 0) -> None:
        """Drop what is too old, and then what does not fit.

        Snapshots lose their waiting events first, to stay within `disk_share` and within
        half of the free space beyond `spare_bytes`. Only then do whole snapshots go.
        """
        snapshots = self.snapshots()
        wanted = wanted_ids(snapshots, now) if disk_share else set()
        for snapshot in snapshots:
            if snapshot.id not in wanted:
                self._remove(snapshot)
        shutil.rmtree(self._folder / UNFINISHED, ignore_errors=True)
        snapshots, held = [one for one in snapshots if one.id in wanted], self._held()
        disk = shutil.disk_usage(self._state)
        share_bytes = disk_share * disk.total
        room = min(share_bytes, (_size(held) + disk.free - spare_bytes) / 2)
        for snapshot in snapshots:
            if _size(held) <= room:
                break
            files = (self.folder_of(snapshot) / WAITING).glob("*")
            paths = {path for path in files if path.name not in snapshot.model_files}
            for path in paths if paths & held.keys() else ():
                path.unlink()
                held.pop(path, None)
        while len(snapshots) > 1 and self.size_bytes() > share_bytes:
            self._remove(snapshots.pop(_least_missed(snapshots, now)))

    def drop_one(self, now: float) -> None:
        """Remove the snapshot that is least missed, but never the only one."""
        if len(snapshots := self.snapshots()) > 1:
            self._remove(snapshots[_least_missed(snapshots, now)])

    def size_bytes(self) -> int:
        """What deleting every snapshot would free."""
        return _size(self._held())

    def _held(self) -> dict[Path, os.stat_result]:
        """The files that only snapshots hold: the others are hard links to the live state's."""
        live = {stat.st_ino for _, stat in stats(self._state / WAITING)}
        with contextlib.suppress(FileNotFoundError):
            live.add((self._state / CURRENT).stat().st_ino)
        return {path: stat for path, stat in stats(self._folder) if stat.st_ino not in live}

    def _remove(self, snapshot: SnapshotInfo) -> None:
        """It is renamed first, since one that is half deleted must not be listed."""
        shutil.rmtree(self._folder / UNFINISHED, ignore_errors=True)
        shutil.rmtree(self.folder_of(snapshot).rename(self._folder / UNFINISHED))


def wanted_ids(snapshots: list[SnapshotInfo], now: float) -> set[int]:
    """The first of each hour for a day and of each day for two weeks, and a few recent ones.

    It is the first ones that stay, so that a loop of crashes cannot push out what came before it.
    """
    decided = [one for one in snapshots if one.reason in DECISIONS]
    wanted = {one.id for one in (*snapshots[-LATEST_KEPT:], *decided[-LATEST_KEPT:])}
    earlier: Counter[tuple[int, int]] = Counter()
    for one in snapshots:
        rules = ((HOUR, 2 * HOUR, LATEST_KEPT), (HOUR, DAY, 1), (DAY, KEPT_DAYS * DAY, 1))
        for period, age, most in rules:
            if now - one.time <= age + period and earlier[period, int(one.time // period)] < most:
                wanted.add(one.id)
        earlier.update((period, int(one.time // period)) for period in (HOUR, DAY))
    return wanted


def _least_missed(snapshots: list[SnapshotInfo], now: float) -> int:
    """The index of the snapshot that is closest to the one before, for its age."""
    nearness = [
        (one.time - before.time) / (abs(now - before.time) + 1)
        for before, one in itertools.pairwise(snapshots[:-1])
    ]
    return 1 + nearness.index(min(nearness)) if nearness else 0


def _size(files: dict[Path, os.stat_result]) -> int:
    return sum({stat.st_ino: stat.st_size for stat in files.values()}.values())


def link(source: Path, target: Path) -> None:
    """A hard link or, as some network volumes have none, a copy."""
    try:
        os.link(source, target)
    except OSError:
        partial = target.with_name(UNFINISHED)
        sync(Path(shutil.copy(source, partial)))
        partial.replace(target)
