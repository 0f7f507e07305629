"""Snapshots: old checkpoints that are kept, fewer the older they get.

A snapshot is a folder of hard links, so taking one copies nothing, and files that did not change
between two snapshots take their room once.
"""

import contextlib
import itertools
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from streamlin.errors import UserError
from streamlin.state.folder import CURRENT, HISTORY, WAITING, sync

ABOUT, UNFINISHED = "about.json", ".unfinished"
HOUR, DAY = 3600, 86400
KEPT_DAYS, LATEST_KEPT = 14, 8
DECISIONS = ("change", "rollback")
"""The reasons for a snapshot that come from a person, and not from a clock or a crash."""


class Kept(msgspec.Struct, frozen=True, kw_only=True):
    """What a snapshot is, without opening it."""

    id: int = 0
    time: float
    """Unix seconds."""
    reason: str
    """What it was taken before: a `start`, a `change` of options or a `rollback`; or `hourly`."""
    events: int
    labelled: int
    model_version: int
    models: dict[str, dict[str, Any]]
    """Each model's scores in its window. The first is the served one."""


class History:
    def __init__(self, state_folder: Path) -> None:
        self._state, self._folder = state_folder, state_folder / HISTORY

    def snapshots(self) -> list[Kept]:
        """Oldest first. This needs no lock."""
        found = []
        for path in self._folder.glob(f"[0-9]*/{ABOUT}"):
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                found.append(msgspec.json.decode(path.read_bytes(), type=Kept))
        return sorted(found, key=lambda one: one.id)

    def folder_of(self, snapshot: Kept) -> Path:
        """It is laid out as a state's folder."""
        return self._folder / str(snapshot.id)

    def find(self, target: int | float) -> Kept:
        """By its id, or else the last one that was taken by a time."""
        if not (snapshots := self.snapshots()):
            raise UserError(f"there is no snapshot in {self._state}")
        is_id = isinstance(target, int)
        found = [one for one in snapshots if (one.id == target if is_id else one.time <= target)]
        if not found:
            what = f"no snapshot {target}" if is_id else "no snapshot as old as that"
            raise UserError(f"there is {what}: see `streamlin history --state {self._state}`")
        return found[-1]

    def add(self, about: Kept, checkpoint: Path, waiting: Iterable[str]) -> Kept:
        """Keep a durable checkpoint and the files of its waiting events, in one atomic step."""
        ids = (int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())
        about = msgspec.structs.replace(
            about, id=1 + max(ids, default=0), time=round(about.time, 3)
        )
        new = self._folder / UNFINISHED
        shutil.rmtree(new, ignore_errors=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (new / WAITING).mkdir(parents=True)
        link(checkpoint, new / CURRENT)
        for name in waiting:
            link(self._state / WAITING / name, new / WAITING / name)
        (new / ABOUT).write_bytes(msgspec.json.encode(about))
        sync(new / ABOUT, new / WAITING, new)
        new.rename(self.folder_of(about))
        sync(self._folder)
        return about

    def thin(self, now: float, disk_share: float) -> None:
        """Drop what is too old, and then what does not fit. The newest snapshot always stays."""
        snapshots = self.snapshots()
        wanted = wanted_ids(snapshots, now)
        for snapshot in snapshots:
            if snapshot.id not in wanted:
                self._remove(self.folder_of(snapshot))
        snapshots = [one for one in snapshots if one.id in wanted]
        room = self._room_bytes(disk_share)
        # Waiting events serve only --rewind, and so go before any model does.
        for snapshot in snapshots[:-1]:
            if self.size_bytes() <= room:
                return
            self._remove(self.folder_of(snapshot) / WAITING)
        while len(snapshots) > 1 and self.size_bytes() > room:
            self._remove(self.folder_of(snapshots.pop(_least_missed(snapshots, now))))

    def _room_bytes(self, disk_share: float) -> float:
        """History must also leave room for the next checkpoints."""
        disk, current = shutil.disk_usage(self._state), self._state / CURRENT
        spare = 3 * current.stat().st_size if current.exists() else 0
        return min(disk_share * disk.total, self.size_bytes() + disk.free - spare)

    def size_bytes(self) -> int:
        """Of the files that the snapshots hold, each counted once."""
        return sum({stat.st_ino: stat.st_size for stat in _stats(self._folder)}.values())

    def _remove(self, folder: Path) -> None:
        """A snapshot that is half deleted must not be listed."""
        if folder.exists():
            shutil.rmtree(self._folder / UNFINISHED, ignore_errors=True)
            shutil.rmtree(folder.rename(self._folder / UNFINISHED))


def wanted_ids(snapshots: list[Kept], now: float) -> set[int]:
    """The first of each hour for a day and of each day for two weeks, and a few more of late.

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


def _least_missed(snapshots: list[Kept], now: float) -> int:
    """The place of the snapshot that is closest to the one before, for its age."""
    nearness = [
        (one.time - before.time) / (abs(now - before.time) + 1)
        for before, one in itertools.pairwise(snapshots[:-1])
    ]
    return 1 + nearness.index(min(nearness)) if nearness else 0


def _stats(folder: Path) -> Iterator[os.stat_result]:
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                yield path.stat()


def link(source: Path, target: Path) -> None:
    """Some network volumes have no hard links."""
    try:
        os.link(source, target)
    except OSError:
        partial = target.with_name(UNFINISHED)
        sync(Path(shutil.copy(source, partial)))
        partial.replace(target)
