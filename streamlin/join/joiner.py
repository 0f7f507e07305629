"""Turns a batch into steps, and keeps what a waiting event needs: its features and verdicts."""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamlin.events.clock import Clock
from streamlin.events.examples import REJECTED, UNLABELLED, VOID, Verdicts
from streamlin.join.matching import Arrivals
from streamlin.join.pending import Pending, emptied
from streamlin.join.repeats import WAS_LABELLED, Identity, Repeats
from streamlin.join.status import JoinStatus
from streamlin.join.steps import Steps, Stored
from streamlin.join.waiting import Limits, Moves
from streamlin.parts import FILES, Fate, Part, Parts
from streamlin.settings.base import seconds
from streamlin.settings.join import DelayOptions, JoinOptions

RECALLED_WORDS = 1 << 20
"""About the most that is read back at once."""
SPARE_IDS = 10_000_000
"""Beyond --pending-limit: those of early labels, and of events that are learned or expired."""
NUMBER_MASK = (1 << 31) - 1
"""The first word of an event's features holds these bits of its number, above its lowest bit. The
disk limit keeps the events so few that they tell them apart."""
NOTHING_STORED = Stored(np.empty(0, np.int32), np.zeros(1, np.int64))


class Rows(NamedTuple):
    """All that the join sees of a batch."""

    identity: Identity
    labels: np.ndarray
    weights: np.ndarray
    times: np.ndarray
    stated: np.ndarray
    """Whether a row has any field beside its id and label."""
    sizes: Callable[[], np.ndarray]
    """The 32-bit words that each row's features take, if it waits."""


def limits_of(options: JoinOptions, delay: DelayOptions, verdicts: tuple[int, int]) -> Limits:
    """`verdicts` are the columns that are kept for an event: in all, and for each class."""
    return Limits(
        seconds(options.pending_age, "pending_age"),
        options.pending_limit,
        options.pending_limit + SPARE_IDS,
        options.pending_megabytes * 1_000_000,
        *verdicts,
        options.expire_negative,
        delay.events,
        delay.seconds,
    )


class Join:
    def __init__(
        self, limits: Limits, has_unique_ids: bool, is_binary: bool, folder: Path | None
    ) -> None:
        """Files go in `folder`."""
        self._pending, self._clock = Pending(limits, folder), Clock()
        self._repeats, self._is_binary = Repeats(has_unique_ids), is_binary
        self._is_saved, self._is_over = folder is not None, False

    def now(self, idle_seconds: float = 0.0) -> float:
        """The stream's time, when `idle_seconds` have passed since its last event."""
        return self._clock.now(idle_seconds)

    def steps(self, rows: Rows) -> Iterator[tuple[Steps, Stored]]:
        """A part at a time. Give each to `keep_features` and `settle` before taking the next."""
        keys, labels, stated = rows.identity.keys, rows.labels, rows.stated
        if not len(labels):
            return
        clock, limits = self._clock.read(rows.times, ~stated), self._pending.limits
        repeats, self._is_over = self._repeats.remember(rows.identity, labels, stated), False
        are_odd = (keys > 0) & ((labels == UNLABELLED) | ~stated | (repeats >= WAS_LABELLED))
        delays = limits.delay_events or limits.delay_seconds or limits.expire_negative
        if self._pending.is_empty and not (delays or are_odd.any() or (labels == VOID).any()):
            self._pending.pass_by(labels, self._is_binary)
            yield Steps.of_rows(labels, clock), NOTHING_STORED
            return
        facts = labels, rows.weights, stated, repeats, rows.sizes(), clock, self._is_binary
        yield from self._steps(self._pending.moves(Arrivals(keys, *facts)))

    def tick(self, now: float, is_over: bool) -> Iterator[tuple[Steps, Stored]]:
        """Let time pass without input. Once that `is_over`, no label waits for more to come."""
        self._clock.advance(now)
        self._is_over = is_over
        if not self._pending.is_empty:
            nothing, no = np.full(1, np.nan), np.zeros(1, bool)
            keys, repeats, sizes = (np.zeros(1, kind) for kind in (np.uint64, np.uint8, np.int64))
            facts = np.full(1, REJECTED, np.int32), nothing, no, repeats, sizes
            arrivals = Arrivals(keys, *facts, self._clock.read(nothing, no), False)
            yield from self._steps(self._pending.moves(arrivals, self.now(), is_over))

    def _steps(self, all_moves: Iterator[Moves]) -> Iterator[tuple[Steps, Stored]]:
        for moves in all_moves:
            waits = (moves.rows >= 0) & (moves.positions >= 0)
            events = np.where(waits, waits.cumsum() - 1 - waits.sum() + self._end_event, -1)
            sizes = np.where(moves.rows < 0, moves.sizes, 0)
            cuts = np.flatnonzero(np.diff(sizes.cumsum() // RECALLED_WORDS)) + 1
            for start, end in itertools.pairwise([0, *cuts, len(sizes)]):
                part = Moves._make(array[start:end] for array in moves)
                yield self._with_events(part, events[start:end])

    @property
    def _end_event(self) -> int:
        return int(self._pending.counts["end_event"])

    def _with_events(self, moves: Moves, events: np.ndarray) -> tuple[Steps, Stored]:
        """Find each event that waited: earlier among these moves, or else in storage."""
        steps = Steps(*moves[:6], events, np.zeros(len(events), np.int64))
        pending, waited, new = self._pending, np.flatnonzero(moves.rows < 0), steps.start_to_wait
        if len(new) and (is_new := moves.positions[waited] >= moves.positions[new[0]]).any():
            own, waited = waited[is_new], waited[~is_new]
            arrivals = new[np.searchsorted(moves.positions[new], moves.positions[own])]
            steps.back[own], events[own] = own - arrivals, events[arrivals]
        if not len(waited):
            return steps, NOTHING_STORED
        positions, sizes = moves.positions[waited], moves.sizes[waited]
        offsets = np.append(0, sizes.cumsum())
        words = pending.features.read(positions, offsets)
        numbers = self._end_event - (self._end_event - (words[offsets[:-1]] >> 1) & NUMBER_MASK)
        is_lost = pending.features.are_damaged(positions, sizes)
        is_lost[~is_lost] = pending.verdicts.are_damaged(numbers[~is_lost])
        events[waited] = np.where(is_lost, -1, numbers)
        if is_lost.any():
            pending.count_damaged(int((steps.labels[waited[is_lost]] >= 0).sum()))
            steps.labels[waited[is_lost]], steps.known[waited[is_lost]] = REJECTED, UNLABELLED
            words, offsets = words[~is_lost.repeat(sizes)], np.append(0, sizes[~is_lost].cumsum())
        return steps, Stored(words, offsets)

    def keep_features(self, steps: Steps, features: Stored) -> None:
        """Of the events that start to wait, in the sizes that `Rows` gave."""
        number(features, steps.events[steps.start_to_wait])
        self._pending.features.append(features.words)

    def recall(self, steps: Steps, widths: dict[str, int]) -> Verdicts:
        """Some verdicts of the steps that are `from_storage`. All else is NaN."""
        verdicts = {name: np.full((len(steps.rows), one), math.nan) for name, one in widths.items()}
        if widths and len(rows := steps.from_storage):
            self._pending.verdicts.recall(verdicts, rows, steps.events[rows], math.nan)
        return verdicts

    def settle(self, steps: Steps, verdicts: Verdicts, others: Verdicts) -> None:
        """Keep the verdicts of events that now wait, and put back those of events that waited.

        The `others` are only kept, for `recall`.
        """
        if len(rows := steps.start_to_wait):
            self._pending.verdicts.keep(verdicts | others, rows)
        if len(rows := np.flatnonzero((steps.rows < 0) & (steps.events >= 0))):
            verdicts.update({name: matrix.copy() for name, matrix in verdicts.items()})
            # A class that has appeared since had no chance.
            self._pending.verdicts.recall(verdicts, rows, steps.events[rows], -math.inf)

    def status(self) -> JoinStatus:
        status = self._pending.status()
        if self._is_over and not self._is_saved:  # No event can come for the labels that wait.
            orphans = {"orphan_label": status.outcomes["orphan_label"] + status.labels}
            return msgspec.structs.replace(status, labels=0, outcomes=status.outcomes | orphans)
        return status

    def parts(self) -> Parts:
        """What a rollback has unlearned may be sent again, and is then no repeat."""
        return {
            "join": Part.of(Fate.REWOUND, self),
            "repeats": Part.of(Fate.ROLLED_BACK, self._repeats),
        }

    def freeze(self) -> dict[str, Any]:
        """Writes files, which the caller must sync."""
        return with_files({"pending": self._pending.freeze(), "clock": self._clock.freeze()})

    def restore(self, state: dict[str, Any]) -> None:
        """Touches no file."""
        self._pending.restore(state["pending"])
        self._clock.restore(state["clock"])


def number(features: Stored, events: np.ndarray) -> None:
    features.words[features.offsets[:-1]] |= (events << 1).astype(np.int32)


def with_files(state: dict[str, Any]) -> dict[str, Any]:
    """A frozen join that lists the files that it needs. A name always means the same content."""
    logs = state["pending"]["logs"].values()
    return state | {FILES: [name for pages in logs for name in pages["files"]]}


def without_waiting(state: dict[str, Any]) -> dict[str, Any]:
    """A frozen join that has given up its waiting events, and needs no files."""
    return with_files(state | {"pending": emptied(state["pending"])})
