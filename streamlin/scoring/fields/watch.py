"""Tells which fields have gone missing, are new or have shifted, over all events that arrive."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamlin.events.cells import unmarked
from streamlin.features.reading import Reading
from streamlin.scoring.fields import records
from streamlin.scoring.fields.records import CHANGES, EVENTS, FIELDS, LABELS
from streamlin.scoring.fields.sampling import Features, Samples, sample
from streamlin.scoring.notices import MOST_NAMED_FIELDS, field_words
from streamlin.scoring.snapshot import FieldProblem

NORMAL_AFTER_LABELS, NORMAL_AFTER_EVENTS = 10_000, 1_000_000
"""When a change becomes the new normal: where models learn, and where they do not."""
PROBLEM_OF = {records.MISSING: "missing", records.NEW: "new"}

log = logging.getLogger(__name__)


class FieldWatch:
    def __init__(self, learns: bool) -> None:
        self._learns = learns
        self._table = Samples.empty()
        self._logged: set[tuple[str, str]] = set()
        self._logged_changes = 0

    def read(self, reading: Reading) -> None:
        """Take the features of the next batch."""
        self._batch = Features.of(reading.source), Features.of(reading.header), reading.block

    def watch(self, rows: np.ndarray, labels: np.ndarray, arrives: np.ndarray, events: int) -> None:
        """Take some steps, after which the caller has counted so many `events`."""
        marks = self._table.marks
        if arrives.any():
            sample(self._table, *self._batch, (rows, labels, arrives))
        else:
            marks[LABELS] += np.count_nonzero(labels >= 0)
        if marks[CHANGES] != self._logged_changes:
            self._logged_changes = marks[CHANGES]
            self._log(self.problems(events))

    def _log(self, problems: list[FieldProblem]) -> None:
        found = {(problem.field, problem.problem): problem for problem in problems}
        new = [problem for key, problem in found.items() if key not in self._logged]
        for problem in new[:MOST_NAMED_FIELDS]:
            log.warning("%s", field_words(problem))
        if len(new) > MOST_NAMED_FIELDS:
            log.warning("%d more fields have changed", len(new) - MOST_NAMED_FIELDS)
        for field, kind in sorted(self._logged - found.keys())[:MOST_NAMED_FIELDS]:
            log.info("field %r is no longer %s, but as it was before", field, kind)
        self._logged = set(found)

    def _alarms(self) -> Iterator[tuple[Any, str]]:
        """Each raised alarm, as its field and its name there."""
        fields = self._table.fields[: self._table.marks[FIELDS]]
        for kind in ("presence", "values"):
            for index in np.flatnonzero(fields[kind]["reason"]):
                yield fields[index], kind

    def _events_since(self, alarm: Any) -> int:
        return int(self._table.marks[EVENTS] - alarm["began"] * records.ROUND_EVENTS)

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
            found.append(FieldProblem(unmarked(name), *facts))
        return sorted(found, key=lambda one: (one.is_learned, one.at_event, one.field, one.problem))

    def freeze(self) -> dict[str, Any]:
        places, fields, marks = self._table[:3]
        used = fields[: marks[FIELDS]].view(np.uint8).copy()
        return {"places": places.copy(), "fields": used, "marks": marks.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        """A change that had become normal is no news to this run, which starts over with it."""
        places, fields, marks = self._table[:3]
        places[:], marks[:] = state["places"], state["marks"]
        fields[: marks[FIELDS]].view(np.uint8)[:] = state["fields"]
        for field, kind in list(self._alarms()):
            if self._is_normal(field[kind]):
                _accept(field, kind, int(marks[EVENTS]) // records.ROUND_EVENTS)


def _accept(field: Any, kind: str, rounds: int) -> None:
    if kind == "values":
        field["judged"], field["known"], field["seen"] = 0, 0, 0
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
