"""Tells which fields have gone missing, are new or have shifted, over all events that arrive."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamlin.events.cells import unmarked
from streamlin.events.examples import REJECTED
from streamlin.features.reading import Reading
from streamlin.findings import Findings
from streamlin.join.steps import Steps
from streamlin.scoring.fields import records
from streamlin.scoring.fields.records import CHANGES, EVENTS, FIELDS, LABELS, ROUND_EVENTS
from streamlin.scoring.fields.sampling import Features, Samples, sample
from streamlin.scoring.notices import changed_fields
from streamlin.scoring.snapshot import FieldProblem

NORMAL_AFTER_LABELS, NORMAL_AFTER_EVENTS = 10_000, 1_000_000
"""When a change becomes the new normal: where models learn, and where they do not."""
PROBLEM_OF = {records.MISSING: "missing", records.NEW: "new"}
KEPT_BREAKS = 64

log = logging.getLogger(__name__)


class FieldWatch:
    def __init__(self, learns: bool) -> None:
        self._learns = learns
        self._table = Samples.empty()
        self._logged = Findings()
        self._breaks: list[list[int]] = []
        """For each field that was broken and is mended: the waiting events that it lay between."""

    @property
    def events(self) -> int:
        return int(self._table.marks[EVENTS])

    def read(self, reading: Reading) -> None:
        """Take the features of the next batch."""
        self._batch = Features.of(reading.source), Features.of(reading.header), reading.block

    def watch(self, steps: Steps, events: int) -> np.ndarray:
        """Flag each step whose event came while a field was broken that is now mended.

        `events` came before these steps: more than were watched, if the state is the older.
        """
        marks, unwatched = self._table.marks, events - self.events
        rows, labels, numbers = steps.rows, steps.labels, steps.events
        arrives = (rows >= 0) & (labels != REJECTED)
        columns = rows, labels, arrives, steps.times, numbers
        was_broken, start = np.zeros(len(rows), bool), 0
        while start < len(rows):
            changes, end = marks[CHANGES], len(rows)
            if arrives[start:].any():
                end = sample(self._table, *self._batch, columns, start)
            else:
                marks[LABELS] += np.count_nonzero(labels[start:] >= 0)
            if self._breaks:
                was_broken[start:end] = _within(numbers[start:end], np.array(self._breaks))
            if marks[CHANGES] != changes:
                self._note_changes(self.events + unwatched)
            start = end
        return was_broken

    def _note_changes(self, events: int) -> None:
        fields, now = self._table.fields[: self._table.marks[FIELDS]], self.events // ROUND_EVENTS
        # A new field that goes again was never broken.
        presence = fields["presence"][fields["presence"]["after"] < fields["presence"]["before"]]
        alarms = np.concatenate([presence, fields["values"]])
        if len(starts := alarms["waiting_before"][alarms["ended"] == now]):
            # The rounds on either side may be broken in part. The last one was sound.
            start, end = int(starts.min()), int(self._table.marks[records.WAITING_BEFORE])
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
        fields = self._table.fields[: self._table.marks[FIELDS]]
        for kind in ("presence", "values"):
            for index in np.flatnonzero(fields[kind]["reason"]):
                yield fields[index], kind

    def _events_since(self, alarm: Any) -> int:
        return self.events - int(alarm["began"]) * ROUND_EVENTS

    def _is_normal(self, alarm: Any) -> bool:
        if self._learns:
            return bool(self._table.marks[LABELS] - alarm["labels"] >= NORMAL_AFTER_LABELS)
        return self._events_since(alarm) >= NORMAL_AFTER_EVENTS

    def problems(self, events: int) -> list[FieldProblem]:
        """The oldest first, but those that have become normal last."""
        found = []
        for field, kind in self._alarms():
            alarm, name = field[kind], field["name"].tobytes().rstrip(b"\0").decode(errors="ignore")
            problem = PROBLEM_OF.get(int(alarm["reason"]), "shifted")
            at_event = max(events - self._events_since(alarm), 0)
            facts = problem, _detail(alarm), at_event, self._is_normal(alarm)
            found.append(FieldProblem(unmarked(name), *facts, float(alarm["began_time"]) or None))
        return sorted(found, key=lambda one: (one.is_learned, one.at_event, one.field, one.problem))

    def freeze(self) -> dict[str, Any]:
        places, fields, marks = self._table[:3]
        used = fields[: marks[FIELDS]].view(np.uint8).copy()
        return {
            "places": places.copy(),
            "fields": used,
            "marks": marks.copy(),
            "breaks": self._breaks,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """A change that had become normal is no news to this run, which starts over with it."""
        places, fields, marks = self._table[:3]
        places[:], marks[:], self._breaks = state["places"], state["marks"], state["breaks"]
        fields[: marks[FIELDS]].view(np.uint8)[:] = state["fields"]
        for field, kind in list(self._alarms()):
            if self._is_normal(field[kind]):
                _accept(field, kind, self.events // ROUND_EVENTS)


def _within(numbers: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The spans are in order, do not overlap, and each leaves out its start."""
    return np.searchsorted(spans.ravel(), numbers) % 2 == 1


def _accept(field: Any, kind: str, rounds: int) -> None:
    if kind == "values":
        for name in ("judged", "known", "seen", "changes", "compared"):
            field[name] = 0
    else:
        share = field[kind]["after"]
        field["rounds"] = rounds = rounds - field[kind]["began"]
        field["total"], field["recent_share"] = share * records.SAMPLES * rounds, share
    field[kind] = 0


def _detail(alarm: Any) -> str:
    before, after = float(alarm["before"]), float(alarm["after"])
    match alarm["reason"]:
        case records.MISSING:
            return f"has gone missing: it was in {before:.0%} of events, and is now in {after:.0%}"
        case records.NEW:
            return f"is new, in {after:.0%} of events"
        case records.RESCALED:
            factor = float(f"{2 ** min(abs(after - before), 1000):.1g}")
            size = "large" if after > before else "small"
            return f"has shifted: its values are about {factor:,g} times as {size}"
        case records.MOVED:
            return f"has shifted: its mean has moved from {before:.3g} to {after:.3g}"
        case records.RETYPED:
            kinds = ("numbers", "text") if after > before else ("text", "numbers")
            return "has shifted: it holds {} in place of {}".format(*kinds)
        case records.STUCK:
            return "has shifted: it holds one value, where it used to vary"
    return f"has shifted: {after:.0%} of its values are new categories"
