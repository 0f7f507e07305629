"""Turns arrivals into steps: what to predict, and what to learn now that its label has come."""

import functools
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamlin.events.batch import Batch
from streamlin.events.clock import Clock
from streamlin.events.examples import REJECTED, UNLABELLED, Examples, Verdicts
from streamlin.join import kept_features
from streamlin.join.ledger import keys_of
from streamlin.join.matching import Arrivals
from streamlin.join.pending import Pending, emptied
from streamlin.join.status import ONE_SIDED, JoinStatus
from streamlin.join.waiting import Moves
from streamlin.native.arrow import is_valid
from streamlin.parts import FILES
from streamlin.settings.join import JoinOptions

RECALLED_WORDS = 1 << 20
"""About the most that is read back at once."""

log = logging.getLogger(__name__)


class Steps(NamedTuple):
    """What the models do next, in order."""

    examples: Examples
    rows: np.ndarray
    """The row that each step predicts, or -1 for an event that waited."""
    times: np.ndarray
    doubted: np.ndarray
    """As the clock reads them."""
    events: np.ndarray
    """The waiting event that the step's verdicts go to or come from, or -1. Empty if none does."""

    def part(self, start: int, end: int) -> "Steps":
        return Steps(self.examples.part(start, end), *(array[start:end] for array in self[1:]))


class Join:
    def __init__(
        self, options: JoinOptions, first_category: int, names: list[str], folder: Path | None
    ) -> None:
        """`names` are those of the verdicts that `settle` will get. Files go in `folder`."""
        self._pending, self._clock = Pending(options, len(names), folder), Clock()
        self._first_category, self._was_one_sided = first_category, False

    def now(self, idle_seconds: float = 0.0) -> float:
        """The stream's time, when `idle_seconds` have passed since its last event."""
        return self._clock.now(idle_seconds)

    def steps(
        self, batch: Batch, examples: Examples, stated: np.ndarray, columns: int
    ) -> Iterator[Steps]:
        """The batch as steps, a part at a time. Each part must be settled before the next."""
        labels, has_id = examples.labels, is_valid(batch.ids)
        readings, waits = self._clock.read(batch.times, ~stated), has_id & (labels == UNLABELLED)
        if self._pending.is_empty and not (waits | (has_id & ~stated)).any():
            if columns > 1:
                self._pending.pass_by(labels)
            yield Steps(examples, np.arange(len(batch)), *readings, np.empty(0, np.int64))
            return
        if waits.any() or not self._pending.counts["has_whole_negative"]:
            waits |= has_id & stated & (labels == 1)
        # A block of numbers is only spread out if something waits or is recalled.
        sparse = functools.cache(examples.sparse)
        source = sparse() if waits.any() else examples
        offsets, words = kept_features.encoded(source, waits, self._first_category)
        facts = labels, examples.weights, stated, offsets, readings, columns == 1
        for moves in self._pending.moves(Arrivals(keys_of(batch.ids), *facts)):
            events = self._keep(moves, offsets, words)
            rows = moves.rows
            if rows.min() >= 0 and rows[-1] - rows[0] < len(rows):
                part = examples.part(rows[0], rows[-1] + 1)._replace(labels=moves.labels)
                yield Steps(part, rows, moves.times, moves.doubted, events)
            else:
                yield from self._recall(moves, sparse(), events)
        self._warn()

    def tick(self, now: float) -> Iterator[Steps]:
        """Let time pass without input, so that waiting events expire."""
        self._clock.advance(now)
        if not self._pending.is_empty:
            labels = np.full(1, REJECTED, np.int32)
            nothing, no = np.full(1, np.nan), np.zeros(1, bool)
            source = Examples(np.zeros(2, np.int64), labels, nothing, labels, nothing)
            facts = labels, nothing, no, source.starts, self._clock.read(nothing, no), False
            for moves in self._pending.moves(Arrivals(np.zeros(1, np.uint64), *facts)):
                yield from self._recall(moves, source, np.empty(len(moves.rows), np.int64))

    def _keep(self, moves: Moves, offsets: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Write the features of the events that start to wait. Return each move's event, or -1."""
        events = np.full(len(moves.rows), -1)
        kept = np.flatnonzero((moves.rows >= 0) & (moves.positions >= 0))
        if len(kept):
            end, rows = int(self._pending.counts["end_event"]), moves.rows[kept]
            events[kept] = np.arange(end - len(kept), end)
            kept_features.number(words, offsets[rows], events[kept])
            words = words[offsets[rows[0]] : offsets[rows[-1] + 1]]
            if len(words) > moves.sizes[kept].sum():
                is_kept = np.bincount(rows - rows[0]) > 0
                words = words[is_kept.repeat(np.diff(offsets[rows[0] : rows[-1] + 2]))]
            self._pending.features.append(words)
        return events

    def _recall(self, moves: Moves, source: Examples, events: np.ndarray) -> Iterator[Steps]:
        """Put the features of events that waited among those of the batch."""
        sizes = np.where(moves.rows < 0, moves.sizes, 0)
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // RECALLED_WORDS)) + 1
        for start, end in itertools.pairwise([0, *cuts, len(sizes)]):
            part = Moves._make(array[start:end] for array in moves)
            recalled = np.flatnonzero(part.rows < 0)
            offsets = np.append(0, part.sizes[recalled].cumsum())
            words = self._pending.features.read(part.positions[recalled], offsets)
            end_event = self._pending.counts["end_event"]
            events[start + recalled] = kept_features.numbers_of(words, offsets[:-1], end_event)
            examples = kept_features.assembled(source, part.rows, words, offsets)
            weights = np.where(part.weights == 1, examples.weights, part.weights)
            examples = examples._replace(labels=part.labels, weights=weights)
            yield Steps(examples, part.rows, part.times, part.doubted, events[start:end])

    def settle(self, steps: Steps, verdicts: Verdicts) -> None:
        """Keep the verdicts of events that now wait, and put back those of events that waited."""
        if len(steps.events):
            if len(rows := np.flatnonzero((steps.rows >= 0) & (steps.events >= 0))):
                self._pending.verdicts.keep(verdicts, rows)
            if len(rows := np.flatnonzero(steps.rows < 0)):
                self._pending.verdicts.recall(verdicts, rows, steps.events[rows])

    def _warn(self) -> None:
        is_one_sided = self._pending.is_one_sided
        if is_one_sided and not self._was_one_sided:
            log.warning(ONE_SIDED)
        elif self._was_one_sided and not is_one_sided:
            log.info("late labels are no longer one-sided: those that were held are now learned")
        self._was_one_sided = is_one_sided

    def status(self) -> JoinStatus:
        return self._pending.status()

    def freeze(self) -> dict[str, Any]:
        """Writes files, which the caller must sync."""
        return with_files({"pending": self._pending.freeze(), "clock": self._clock.freeze()})

    def restore(self, state: dict[str, Any]) -> None:
        """Touches no file."""
        self._pending.restore(state["pending"])
        self._clock.restore(state["clock"])


def with_files(state: dict[str, Any]) -> dict[str, Any]:
    """A frozen join that lists the files that it needs. A name always means the same content."""
    logs = state["pending"]["logs"].values()
    return state | {FILES: [name for pages in logs for name in pages["files"]]}


def without_waiting(state: dict[str, Any]) -> dict[str, Any]:
    """A frozen join that has given up its waiting events, and needs no files."""
    return with_files(state | {"pending": emptied(state["pending"])})
