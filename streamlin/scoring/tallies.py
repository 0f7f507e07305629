"""Counts outcomes, over a state's life and over a rolling window.

The window is a queue of outcomes. Each is counted when it comes and again when it leaves, so the
window's counts are the difference. A time window has one entry for each cell and slice of time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamlin.events.clock import ClockTimes
from streamlin.join.steps import Steps
from streamlin.native.compile import kernel
from streamlin.scoring.outcomes import LOSS_GRAIN, OUTCOME
from streamlin.settings.scoring import ScoringOptions

DEFAULT_EVENTS, DEFAULT_OF_EACH_LABEL, DEFAULT_LIMIT = 1000, 50, 1_000_000
TIME_SLICES = 100
IN_DOUBT = 0.5
"""Marks the slice of an entry that came just after a jump in time, which may be one event's wrong
timestamp. Once the clock is sure of the time, the marked entries move to that time's slice."""
SLICE_ENTRY = np.dtype([("cell", "<i8"), ("count", "<i8"), ("loss", "<f8"), ("slice", "<f8")])
CAME, LEFT = 0, 1
LIFETIME, WINDOW = 0, 1
START, END, POSITIVES = range(3)
"""Where the window lies in its queue, and how many positive labels it holds."""

Shape = tuple[int, int, int]


class Window(NamedTuple):
    """How much a rolling window holds."""

    events: int
    of_each_label: int
    """It holds more than `events` until it has so many positives and negatives."""
    limit: int
    """The most entries in its queue."""
    slice_seconds: float
    """0 unless it is a time window."""

    @classmethod
    def of(cls, options: ScoringOptions, multiclass: bool) -> "Window":
        if options.window_seconds:
            return cls(0, 0, DEFAULT_LIMIT, options.window_seconds / TIME_SLICES)
        if options.window is not None:
            return cls(int(options.window), 0, int(options.window), 0.0)
        return cls(DEFAULT_EVENTS, 0 if multiclass else DEFAULT_OF_EACH_LABEL, DEFAULT_LIMIT, 0.0)

    def within(self, limit: int) -> "Window":
        return self._replace(events=min(self.events, limit), limit=min(self.limit, limit))


class Counts(NamedTuple):
    cells: np.ndarray
    """By label, prediction and bin."""
    loss: float


@kernel
def _add_by_count(
    outcomes: np.ndarray,
    window: tuple[int, int, int],
    counts: np.ndarray,
    losses: np.ndarray,
    queue: np.ndarray,
    extent: np.ndarray,
) -> None:
    events, of_each_label, limit = window
    start, end, positives = extent[START], extent[END], extent[POSITIVES]
    lifetime_loss, window_loss, first_positive = losses[LIFETIME], 0, counts.shape[1] // 2
    for outcome in outcomes:
        cell, loss = outcome.cell, outcome.loss
        if cell < 0:
            continue
        queue[np.uint64(end)] = outcome
        counts[CAME, np.uint32(cell)] += 1
        end, positives = end + 1, positives + (cell >= first_positive)
        lifetime_loss, window_loss = lifetime_loss + loss, window_loss + loss
        while end - start > events:
            oldest = queue[np.uint64(start)]
            staying = positives - (oldest.cell >= first_positive)
            if min(staying, end - start - 1 - staying) < of_each_label and end - start <= limit:
                break
            counts[LEFT, np.uint32(oldest.cell)] += 1
            start, positives, window_loss = start + 1, staying, window_loss - oldest.loss
    extent[START], extent[END], extent[POSITIVES] = start, end, positives
    losses[LIFETIME], losses[WINDOW] = lifetime_loss, losses[WINDOW] + window_loss


@kernel
def _add_by_time(
    outcomes: np.ndarray,
    clock: ClockTimes,
    window: Window,
    counts: np.ndarray,
    losses: np.ndarray,
    queue: np.ndarray,
    extent: np.ndarray,
    newest: np.ndarray,
) -> None:
    """`newest` is where each cell's newest entry lies in the queue, if it has one."""
    start, end = extent[START], extent[END]
    for step, outcome in enumerate(outcomes):
        number, at = np.floor(clock.times[step] / window.slice_seconds), end - 1
        if clock.doubted[step] and clock.times[step]:
            number += IN_DOUBT
        elif not clock.doubted[step]:
            while at >= start and queue[at].slice > np.floor(queue[at].slice):
                queue[at].slice, at = number, at - 1
        if outcome.cell < 0:
            continue
        while start < end and (
            queue[start].slice <= number - TIME_SLICES or end - start > window.limit
        ):
            counts[LEFT, queue[start].cell] += queue[start].count
            losses[WINDOW] -= queue[start].loss
            start += 1
        at = newest[outcome.cell]
        if not (start <= at < end and queue[at].cell == outcome.cell and queue[at].slice == number):
            newest[outcome.cell] = at = end
            entry, end = queue[at], end + 1
            entry.cell, entry.count, entry.loss, entry.slice = outcome.cell, 0, 0.0, number
        queue[at].count += 1
        queue[at].loss += outcome.loss
        counts[CAME, outcome.cell] += 1
        losses[LIFETIME] += outcome.loss
        losses[WINDOW] += outcome.loss
    extent[START], extent[END] = start, end


class Tally:
    """The one window of labelled events: models, baselines, segments and thresholds all use it."""

    def __init__(self, shape: Shape, window: Window) -> None:
        self._shape, self._window = shape, window
        self._counts = np.zeros((2, math.prod(shape)), np.int64)
        self._losses = np.zeros(2)
        self._queue = np.empty(0, SLICE_ENTRY if window.slice_seconds else OUTCOME)
        self._extent = np.zeros(3, np.int64)
        self._newest = np.zeros(math.prod(shape) if window.slice_seconds else 0, np.int64)
        self._before_run: tuple[np.ndarray, np.ndarray, float] | None = None

    def add(self, outcomes: np.ndarray, clock: ClockTimes | Steps) -> None:
        if self._extent.item(END) + len(outcomes) > len(self._queue):
            self._hold(self._held(), len(outcomes))
        window, state = self._window, (self._counts, self._losses, self._queue, self._extent)
        if window.slice_seconds:
            times = ClockTimes(clock.times, clock.doubted)
            _add_by_time(outcomes, times, window, *state, self._newest)
        else:
            _add_by_count(outcomes, window[:3], *state)

    def _held(self) -> np.ndarray:
        return self._queue[self._extent[START] : self._extent[END]]

    def _hold(self, entries: np.ndarray, room: int) -> None:
        """Move these entries to the front of the queue, and leave room for many more."""
        size = len(entries) * 3 // 2 + 2 * room
        if len(self._queue) < size:
            self._queue = np.empty(size, entries.dtype)
        # As bytes, since numpy copies records a field at a time.
        self._queue[: len(entries)].view(np.uint8)[:] = entries.view(np.uint8)
        self._extent[START], self._extent[END] = 0, len(entries)
        if self._window.slice_seconds:
            self._newest[self._held()["cell"]] = np.arange(len(entries))

    def lifetime(self, classes: int, this_run: bool = False) -> Counts:
        counts, loss = self._counts[CAME], self._losses[LIFETIME]
        if this_run and self._before_run:
            cells, earlier, earlier_loss = self._before_run
            counts, loss = counts.copy(), loss - earlier_loss
            counts[cells] -= earlier
        return self._shaped(counts, loss, classes)

    def window(self, classes: int, now: float) -> Counts:
        counts, loss = self._counts[CAME] - self._counts[LEFT], self._losses[WINDOW]
        if self._window.slice_seconds:
            entries, newest = self._held(), np.floor(now / self._window.slice_seconds)
            gone = entries[entries["slice"] <= newest - TIME_SLICES]
            np.subtract.at(counts, gone["cell"], gone["count"])
            loss -= gone["loss"].sum()
        return self._shaped(counts, loss, classes)

    def _shaped(self, counts: np.ndarray, loss: float, classes: int) -> Counts:
        return Counts(counts.reshape(self._shape)[:classes, : classes + 1], loss / LOSS_GRAIN)

    def freeze(self) -> dict[str, Any]:
        cells = np.flatnonzero(self._counts[CAME])
        return {
            "cells": cells,
            "counts": self._counts[CAME, cells],
            "loss": float(self._losses[LIFETIME]),
            "slice_seconds": self._window.slice_seconds,
            "queue": self._held().view(np.uint8).copy().view(self._queue.dtype),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """The window starts empty if its duration has changed, or it has gained or lost one."""
        self._before_run = cells, counts, loss = state["cells"], state["counts"], state["loss"]
        fits = state["slice_seconds"] == self._window.slice_seconds
        entries = state["queue"] if fits else self._queue[:0]
        if not self._window.slice_seconds:
            window = self._window
            entries = entries[-(window.limit if window.of_each_label else window.events) :]
        self._hold(entries, 0)
        self._counts[:, cells] = counts
        held = entries["count"] if self._window.slice_seconds else 1
        np.subtract.at(self._counts[LEFT], entries["cell"], held)
        self._losses[:] = loss, entries["loss"].sum()
        self._extent[POSITIVES] = np.count_nonzero(entries["cell"] >= self._counts.shape[1] // 2)
