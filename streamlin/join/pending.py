"""The store of events that wait for labels, and of labels that wait for events."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamlin.events.examples import REJECTED
from streamlin.join.ageing import count_notes, list_held
from streamlin.join.bursts import BURST
from streamlin.join.kept_verdicts import KeptVerdicts
from streamlin.join.ledger import (
    CURSORS,
    NO_NOTE,
    NOTE,
    NOTE_WORDS,
    NUMBER_MASK,
    Ledger,
    index_notes,
)
from streamlin.join.matching import Arrivals, match
from streamlin.join.one_sided import BALANCE
from streamlin.join.pages import Pages, without_files
from streamlin.join.silence import SILENCE
from streamlin.join.status import DELAY_BOUNDS, OUTCOMES, JoinStatus
from streamlin.join.waiting import (
    COUNTS,
    DAMAGED,
    DELAYED_COUNTS,
    EVICTED,
    ORPHAN_LABEL,
    Limits,
    Moves,
    Waiting,
    stored_bytes,
)

MOVES = 10_000
FULLEST_INDEX = 0.75
NO_NOTES = np.empty(0, np.int64)
BLANK_NOTE = np.array([(0, 0, 0, 0, 0, 0, 0, NO_NOTE)], NOTE)
ONE_SIDED_LABELS = 20
"""Fewer held labels may be a streak of luck, which is not worth a warning."""


def new_arrays() -> dict[str, np.ndarray]:
    """After the cursors, in the order of `Waiting`."""
    return {
        "cursors": np.zeros(1, CURSORS),
        "counts": np.zeros(1, COUNTS),
        "balance": np.zeros(1, BALANCE),
        "burst": np.zeros(1, BURST),
        "silence": np.zeros(1, SILENCE),
        "delayed": np.zeros(1, DELAYED_COUNTS),
        "outcomes": np.zeros(len(OUTCOMES), np.int64),
        "delays": np.zeros(len(DELAY_BOUNDS) + 1, np.int64),
    }


class Pending:
    def __init__(self, limits: Limits, folder: Path | None) -> None:
        self.limits = limits
        self.notes, self.features = Pages("notes", folder), Pages("features", folder)
        self.verdicts = KeptVerdicts(folder)
        self._logs = {
            "notes": self.notes,
            "features": self.features,
            "verdicts": self.verdicts.pages,
        }
        self._arrays = new_arrays()
        self.cursors, self.counts = self._arrays["cursors"][0], self._arrays["counts"][0]
        self._ledger: Ledger | None = None
        """Built at its first use, so that a state that is only read needs neither it nor files."""

    @property
    def is_empty(self) -> bool:
        return bool(self.cursors["start"] == self.cursors["end"])

    @property
    def is_one_sided(self) -> bool:
        holds = self._arrays["balance"]["is_one_sided"][0] and not self.limits.expire_negative
        return bool(holds and self.counts["held"] >= ONE_SIDED_LABELS)

    def pass_by(self, labels: np.ndarray, is_binary: bool) -> None:
        """Count rows that need no matching, as `match` would."""
        self.counts["rows_since_reuse"] += np.count_nonzero(labels != REJECTED)
        if not is_binary:
            self.counts["columns"] = max(self.counts["columns"], labels.max() + 1)

    def moves(
        self, arrivals: Arrivals, quiet_since: float = -math.inf, is_over: bool = False
    ) -> Iterator[Moves]:
        """The batch as moves, a part at a time. Each part must be settled before the next."""
        row, (_, *arrays), moves = 0, self._arrays.values(), Moves.empty(MOVES)
        releasing = NO_NOTES
        while row >= 0:
            self.notes.reserve(MOVES * NOTE_WORDS)
            ledger = self._indexed()
            if not self.counts["is_releasing"]:
                releasing = NO_NOTES
            elif not len(releasing):
                releasing = self._held_notes(ledger)
            store = Waiting(self.limits, ledger, releasing, quiet_since, is_over, *arrays)
            row = match(store, arrivals, row, moves)
            self.notes.end = int(self.cursors["end"]) * NOTE_WORDS
            if row < 0 or 2 * moves.total[0] >= MOVES or not moves.total[0]:
                if count := moves.total[0]:
                    yield Moves._make(array[:count] for array in moves)
                    moves = Moves.empty(MOVES)
                self._tidy()

    def _held_notes(self, ledger: Ledger) -> np.ndarray:
        """The newest event's first."""
        found = np.empty((self.counts["held"], 2), np.int64)
        self.counts["held"] = count = list_held(ledger, int(self.counts["first_held"]), found)
        return found[np.argsort(-found[:count, 0]), 1]

    def count_damaged(self, events: int) -> None:
        self._arrays["outcomes"][DAMAGED] += events

    def _tidy(self) -> None:
        self.notes.tidy(int(self.cursors["start"]) * NOTE_WORDS)
        self.features.tidy(int(self.counts["first_word"]))
        self.verdicts.tidy(int(self.counts["first_event"]))

    def _indexed(self) -> Ledger:
        """The ledger, with room in its index for a part's notes."""
        start, end, ids = (int(self.cursors[name]) for name in ("start", "end", "ids"))
        if ledger := self._ledger:
            has_room = ledger.filled[0] + MOVES < FULLEST_INDEX * len(ledger.places)
            if has_room and end + MOVES - ledger.base < NUMBER_MASK:
                return ledger._replace(table=self.notes.table)
        self._ledger = ledger = None  # The old index is freed before the new one is filled.
        index = np.zeros(2 * ids + min(ids, 1 << 21) + 8 * MOVES, np.uint64)
        cursors, filled = self._arrays["cursors"], np.zeros(1, np.int64)
        ledger = Ledger(self.notes.table, cursors, index, start - 1, filled)
        for position in self.notes.scan(blank=BLANK_NOTE.view(np.int32)):
            index_notes(ledger, start, position // NOTE_WORDS)
            start = max(start, position // NOTE_WORDS)
        self._ledger = ledger
        if self.notes.damaged:
            self._count_again(ledger)
        return ledger

    def _count_again(self, ledger: Ledger) -> None:
        """What the counts have, and the notes no longer do, was on a damaged page."""
        counts, delayed = self.counts, self._arrays["delayed"][0]
        before = counts["waiting"] + counts["held"] + counts["early"] + delayed["count"]
        count_notes(ledger, self._arrays["counts"], self._arrays["delayed"])
        after = counts["waiting"] + counts["held"] + counts["early"] + delayed["count"]
        self.count_damaged(max(before - after, 0))

    def status(self) -> JoinStatus:
        counts, limits, arrays = self.counts, self.limits, self._arrays
        notes = self.cursors["end"] - self.cursors["start"]
        age = counts["now"] - counts["oldest_time"]
        return JoinStatus(
            events=int(counts["waiting"] + arrays["delayed"]["count"][0]),
            labels=int(counts["early"]),
            outcomes=dict(zip(OUTCOMES, arrays["outcomes"].tolist(), strict=True)),
            held=int(counts["held"]),
            one_sided=self.is_one_sided,
            delay_counts=arrays["delays"].tolist(),
            delay_seconds=float(counts["delay_seconds"]),
            age_seconds=limits.age_seconds,
            disk_bytes=int(stored_bytes.py_func(counts, limits, notes)),
            reused_ids=int(counts["reused_ids"]),
            rows_since_reuse=int(counts["rows_since_reuse"]),
            labels_since_orphan=int(counts["labels_since_orphan"]),
            silent=bool(arrays["silence"]["is_silent"][0]) and limits.expire_negative,
            first_expiry_seconds=max(limits.age_seconds - age, 0.0) if counts["waiting"] else None,
            damaged_files=tuple(
                name for log in self._logs.values() for name in log.damaged.values()
            ),
        )

    def freeze(self) -> dict[str, Any]:
        return {
            **{name: array.copy() for name, array in self._arrays.items()},
            "logs": {name: log.freeze() for name, log in self._logs.items()},
            "verdicts": self.verdicts.freeze(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, array in self._arrays.items():
            array[:] = state[name]
        for name, log in self._logs.items():
            log.restore(state["logs"][name])
        self.verdicts.restore(state["verdicts"])
        self._ledger = None


def emptied(state: dict[str, Any]) -> dict[str, Any]:
    """A frozen store with all its events evicted, which needs no files."""
    cursors, counts, outcomes = (state[name].copy() for name in ("cursors", "counts", "outcomes"))
    outcomes[EVICTED] += counts["waiting"][0] + counts["held"][0] + state["delayed"]["count"][0]
    outcomes[ORPHAN_LABEL] += counts["early"][0]
    cursors[["start", "kept", "expired"]], cursors["ids"] = int(cursors["end"][0]), 0
    counts[["waiting", "held", "lapsed", "early"]] = 0
    counts["first_word"], counts["first_event"] = counts["end_word"], counts["end_event"]
    logs = {name: without_files(log) for name, log in state["logs"].items()}
    arrays = {"cursors": cursors, "counts": counts, "outcomes": outcomes}
    return state | arrays | {"delayed": np.zeros(1, DELAYED_COUNTS), "logs": logs}
