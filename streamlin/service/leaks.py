"""Finds a field that gives the label away."""

import zlib

import numpy as np

from streamlin.events.batch import NO_FEATURE_MARKS, Batch
from streamlin.events.cells import unmarked
from streamlin.findings import Finding, listed
from streamlin.names import FieldName
from streamlin.pipeline import Pipeline, Result
from streamlin.scoring.fields.records import MOST_FIELDS

SAMPLE_EVENTS, FEWEST_EVENTS, MOST_MISSES = 400, 60, 0.01
VERY_GOOD, NEARLY_PERFECT = 0.9, 0.97
"""A leak is looked for only above the first, as AUC or accuracy. Above the second, as F1, an event
whose label comes late is sampled with its predicted class."""


class LeakCheck:
    """Samples the events whose class differs from that of the one before. So a rare class weighs
    as much as a common one, and where labels come in runs a field that counts up tells nothing."""

    def __init__(self, learner: Pipeline) -> None:
        self._learner, settings = learner, learner.settings
        self._ignored = set(map(FieldName, settings.features.ignore + settings.entities.fields))
        self._events, self._next_look = 0, FEWEST_EVENTS
        self._is_sampling = self._trusts_predictions = False
        self._classes: list[int] = []
        self._columns: dict[str, np.ndarray] = {}
        self._found: list[Finding] = []

    def see(self, result: Result) -> None:
        self._events += len(result.rows)
        if self._events >= self._next_look:
            served = self._learner.snapshot().models[self._learner.served]
            skill = served.recent.roc_auc if served.recent else served.window.accuracy
            self._is_sampling, self._next_look = (skill or 0) > VERY_GOOD, self._events * 5 // 4
            self._trusts_predictions = (served.window.f1 or 0) > NEARLY_PERFECT
            self._found = self._found if self._is_sampling else []
        if not self._is_sampling or not len(result.rows):
            return
        classes = result.labels
        if self._trusts_predictions:
            answers = [part.answers[self._learner.served].classes for part in result.parts]
            classes = np.where(classes >= 0, classes, np.concatenate(answers).astype(int))
        rows, classes = result.rows[classes >= 0], classes[classes >= 0]
        changes = np.flatnonzero(np.diff(classes, prepend=self._classes[-1:] or -1))
        if len(taken := changes[len(self._classes) - SAMPLE_EVENTS :]):
            is_taken = np.bincount(rows[taken], minlength=len(result.batch)) > 0
            self._add(result.batch.select(is_taken))
            self._classes += classes[taken].tolist()
        if len(self._classes) == SAMPLE_EVENTS:
            self._judge()

    def _add(self, batch: Batch) -> None:
        """Text counts as its checksum, and a missing value as the lowest."""
        cells = batch.cells.with_block(batch.block)
        values, names = np.nan_to_num(cells.numbers[cells.items], nan=-np.inf), cells.marked_names()
        starts, ends = cells.offsets[cells.items], cells.offsets[cells.items + 1]
        for at in np.flatnonzero(starts < ends):
            values[at] = zlib.crc32(cells.text[starts[at] : ends[at]].tobytes())
        events = len(self._classes) + np.arange(len(batch)).repeat(np.diff(cells.starts))
        order = np.argsort(cells.fields[cells.items], kind="stable")
        fields, firsts = np.unique(cells.fields[cells.items[order]], return_index=True)
        for field, own in zip(fields, np.split(order, firsts[1:]), strict=False):
            name = unmarked(names[field])
            is_ignored = self._ignored and FieldName.with_parents(name) & self._ignored
            has_room = name in self._columns or len(self._columns) < MOST_FIELDS
            if has_room and not (is_ignored or names[field].startswith(NO_FEATURE_MARKS)):
                column = self._columns.setdefault(name, np.full(SAMPLE_EVENTS, -np.inf))
                column[events[own]] = values[own]

    def findings(self, is_final: bool) -> list[Finding]:
        if is_final:
            self._judge()
        return self._found

    def _judge(self) -> None:
        """Judge the sample. If a stream has only one field, that is meant to tell the label."""
        classes, count = np.array(self._classes), len(self._classes)
        if count < max(FEWEST_EVENTS, 4 * len(set(self._classes))):
            return
        # A threshold between two classes is a change too, and is no miss.
        allowed = min(len(set(self._classes)) - 1, count / 50) + MOST_MISSES * count
        leaks = [
            name
            for name, column in self._columns.items()
            if _misses(column[:count], classes) <= allowed
        ]
        self._found = []
        if leaks and len(self._columns) > 1:
            text = (
                f"Is the field {listed(leaks, 3)} known before the label is? It alone tells the "
                f"label of nearly all of {count:,} sampled events. If it is only filled in "
                "afterwards, the scores are too good: name it with --ignore."
            )
            self._found = [Finding("leak", text)]
        self._classes, self._columns = [], {}
        self._is_sampling, self._next_look = False, 2 * self._events


def _misses(values: np.ndarray, classes: np.ndarray) -> int:
    """How often the class changes along the sorted values, except where a repeated one begins."""
    order = np.argsort(values, kind="stable")
    values, classes = values[order], classes[order]
    repeats = values[1:] == values[:-1]
    starts_group = ~repeats & np.append(repeats[1:], False)
    return int(np.count_nonzero((classes[1:] != classes[:-1]) & ~starts_group))
