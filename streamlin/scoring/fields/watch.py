"""Tells which fields have gone missing, are new or have shifted, over all events that arrive."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamlin.events.cells import unmarked
from streamlin.features.reading import Reading
from streamlin.findings import Findings
from streamlin.join.steps import Steps
from streamlin.names import FieldName
from streamlin.scoring.fields import judging
from streamlin.scoring.fields.records import FIELD, MOST_FIELDS, PROGRESS, ROUND_EVENTS, SAMPLES
from streamlin.scoring.fields.sampling import Table, sample
from streamlin.scoring.notices import changed_fields
from streamlin.scoring.snapshot import FieldProblem

NORMAL_AFTER_LABELS, NORMAL_AFTER_EVENTS = 10_000, 1_000_000
"""When a change becomes the new normal: where models learn, and where they do not."""
PROBLEM_OF = {judging.MISSING: "missing", judging.NEW: "new"}
KEPT_BREAKS = 64

log = logging.getLogger(__name__)


class FieldWatch:
    def __init__(self, learns: bool, ignored: Iterable[str] | None = None) -> None:
        """Fields that are now `ignored` have not gone missing. None takes them from the state."""
        self._learns, self._is_copy = learns, ignored is None
        self._ignored = {str(FieldName(name)) for name in ignored or ()}
        slots, fields = np.zeros(MOST_FIELDS, np.int16), np.zeros(MOST_FIELDS + 1, FIELD)
        memory = np.empty(SAMPLES, np.int64), np.empty(SAMPLES)
        self._table = Table(slots, fields, np.zeros(1, PROGRESS), *memory)
        self._progress = self._table.progress[0]
        self._logged = Findings()
        self._breaks: list[list[int]] = []
        """The waiting events that came while a field was broken, as ranges of their numbers."""
        self._batch: tuple[Any, ...] = ()

    @property
    def events(self) -> int:
        return int(self._progress["events"])

    @property
    def _fields(self) -> np.ndarray:
        return self._table.fields[: self._progress["fields"]]

    def read(self, reading: Reading) -> None:
        """Take the features of the next batch."""
        self._batch = reading.source, reading.header, reading.block

    def watch(self, steps: Steps, events: int, has_dates: bool) -> np.ndarray:
        """Flag each step whose event came while a field was broken that is now mended.

        The stream had `events` before these steps, which is more than a migrated watch has seen.
        """
        progress, unwatched = self._progress, events - self.events
        columns = steps.rows, steps.labels, steps.times, steps.events
        was_broken, start = np.zeros(len(steps.rows), bool), 0
        while start < len(was_broken):
            changes, end = progress["changes"], len(was_broken)
            if self._batch:
                end = sample(self._table, *self._batch, columns, start, has_dates)
            else:  # Waiting events may expire before the first batch.
                progress["labels"] += np.count_nonzero(steps.labels >= 0)
            if self._breaks:  # They are in order, so an odd count of edges means inside one.
                edges = np.searchsorted(np.ravel(self._breaks), steps.events[start:end])
                was_broken[start:end] = edges % 2
            if progress["changes"] != changes:
                self._note_changes(self.events + unwatched)
            start = end
        return was_broken

    def _note_changes(self, events: int) -> None:
        fields, now = self._fields, self.events // ROUND_EVENTS
        # A new field that goes again was never broken.
        presence = fields["presence"][fields["presence"]["after"] < fields["presence"]["before"]]
        alarms = np.concatenate([presence, fields["values"]])
        if len(starts := alarms["waiting_before"][alarms["ended"] == now]):
            # The range takes in a round on either side, as part of each may be broken too.
            start, end = int(starts.min()), int(self._progress["waiting_before"])
            earlier = [[first, min(last, start)] for first, last in self._breaks if first < start]
            self._breaks = [*earlier, [start, end]][-KEPT_BREAKS:]
        problems = self.problems(events)
        names = {problem.field for problem in problems}
        for gone in self._logged.replace(list(changed_fields(problems))):
            kind, _, field = gone.subject.partition(" ")
            if field and field not in names:
                log.info("field %r is no longer %s, but as it was before", field, kind)

    def _alarms(self) -> Iterator[tuple[Any, str]]:
        """Each raised alarm, as its field and its name there."""
        for kind in ("presence", "values"):
            for index in np.flatnonzero(self._fields[kind]["reason"]):
                yield self._fields[index], kind

    def _events_since(self, alarm: Any) -> int:
        return self.events - int(alarm["began"]) * ROUND_EVENTS

    def _is_normal(self, alarm: Any) -> bool:
        if self._learns:
            return bool(self._progress["labels"] - alarm["labels"] >= NORMAL_AFTER_LABELS)
        return self._events_since(alarm) >= NORMAL_AFTER_EVENTS

    def problems(self, events: int) -> list[FieldProblem]:
        """The oldest first, but those that have become normal last."""
        found = []
        for field, kind in self._alarms():
            alarm, name = field[kind], field["name"].tobytes().rstrip(b"\0").decode(errors="ignore")
            if FieldName.with_parents(unmarked(name)) & self._ignored:
                continue
            problem = PROBLEM_OF.get(int(alarm["reason"]), "shifted")
            at_event = max(events - self._events_since(alarm), 0)
            facts = problem, _detail(alarm), at_event, self._is_normal(alarm)
            found.append(FieldProblem(unmarked(name), *facts, float(alarm["began_time"]) or None))
        return sorted(found, key=lambda one: (one.is_learned, one.at_event, one.field, one.problem))

    def freeze(self) -> dict[str, Any]:
        return {
            "places": self._table.slots.copy(),
            "fields": self._fields.view(np.uint8).copy(),
            "marks": self._table.progress.view(np.int64).copy(),
            "breaks": self._breaks,
            "ignored": sorted(self._ignored),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Where a change has become normal, this run starts from the field as it now is."""
        if self._is_copy:
            self._ignored = set(state.get("ignored", ()))
        self._table.slots[:], self._breaks = state["places"], state["breaks"]
        self._table.progress.view(np.int64)[:] = state["marks"]
        self._fields.view(np.uint8)[:] = state["fields"]
        for field, kind in list(self._alarms()):
            if self._is_normal(field[kind]):
                _accept(field, kind, self.events // ROUND_EVENTS)


def _accept(field: Any, kind: str, rounds: int) -> None:
    if kind == "values":
        for name in ("judged", "known", "seen", "changes", "compared"):
            field[name] = 0
    else:
        share = field[kind]["after"]
        field["rounds"] = rounds = rounds - field[kind]["began"]
        field["total"], field["recent_share"] = share * SAMPLES * rounds, share
    field[kind] = 0


def _detail(alarm: Any) -> str:
    before, after = float(alarm["before"]), float(alarm["after"])
    match alarm["reason"]:
        case judging.MISSING:
            return f"has gone missing: it was in {before:.0%} of events, and is now in {after:.0%}"
        case judging.NEW:
            return f"is new, in {after:.0%} of events"
        case judging.RESCALED:
            factor = float(f"{2 ** min(abs(after - before), 1000):.1g}")
            size = "large" if after > before else "small"
            return f"has shifted: its values are about {factor:,g} times as {size}"
        case judging.MOVED:
            return f"has shifted: its mean has moved from {before:.3g} to {after:.3g}"
        case judging.RETYPED:
            kinds = ("numbers", "text") if after > before else ("text", "numbers")
            return "has shifted: it holds {} in place of {}".format(*kinds)
        case judging.STUCK:
            return "has shifted: it holds one value, where it used to vary"
    return f"has shifted: {after:.0%} of its values are new categories"
