"""Turns arrivals into steps: what to predict, and what to learn now that its label has come."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamlin.events.batch import Batch
from streamlin.events.clock import Clock
from streamlin.events.examples import UNLABELLED, Examples, Verdicts
from streamlin.events.join.matching import Arrivals, Steps
from streamlin.events.join.pending import Pending
from streamlin.native.arrow import is_valid, text_of
from streamlin.settings.join import JoinOptions


class JoinStatus(msgspec.Struct, frozen=True):
    events: int
    """Events that wait for their label."""
    labels: int
    """Labels that wait for their event."""
    outcomes: dict[str, int]


class Join:
    def __init__(
        self, options: JoinOptions, first_category: int, names: list[str], folder: Path | None
    ) -> None:
        """`names` are those of the verdicts that `settle` will get."""
        self._pending = Pending(options, first_category, len(names))
        self._clock = Clock()
        self._classes = 1

    def now(self, idle_seconds: float = 0.0) -> float:
        """The stream's time, when `idle_seconds` have passed since its last event."""
        return self._clock.now(idle_seconds)

    def steps(
        self, batch: Batch, examples: Examples, stated: np.ndarray, columns: int
    ) -> Iterator[Steps]:
        """The batch as steps, a part at a time. Each part must be settled before the next."""
        labels = examples.labels
        times = self._clock.read(batch.times, ~stated).times
        waits = is_valid(batch.ids) & ((labels == UNLABELLED) | (np.diff(examples.starts) == 0))
        classes = np.maximum.accumulate(labels.clip(self._classes - 1)) + 1
        if self._pending.is_empty and not waits.any():
            yield Steps(examples, np.arange(len(batch)), times, *[np.empty(0)] * 2)
        else:
            widths = classes.clip(1, columns)
            arrivals = Arrivals(examples, *text_of(batch.ids), stated, times, widths)
            yield from self._pending.steps(arrivals)
        if len(times):
            self._classes = int(classes[-1])

    def tick(self, now: float) -> Iterator[Steps]:
        """Let time pass without input, so that waiting events expire."""
        self._clock.advance(now)
        if not self._pending.is_empty:
            yield from self._pending.steps(Arrivals.tick(self.now()))

    def settle(self, steps: Steps, verdicts: Verdicts) -> None:
        """Keep the verdicts of events that now wait, and put back those of events that waited."""
        if len(steps.headers):
            stacked = np.stack([*verdicts.values()])
            self._pending.settle(steps.headers, steps.rows, stacked)
            verdicts.update(zip(verdicts, stacked, strict=True))

    def status(self) -> JoinStatus:
        return JoinStatus(self._pending.events, self._pending.labels, self._pending.outcomes)

    def freeze(self) -> dict[str, Any]:
        return {
            "pending": self._pending.freeze(),
            "clock": self._clock.freeze(),
            "classes": self._classes,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._pending.restore(state["pending"])
        self._clock.restore(state["clock"])
        self._classes = state["classes"]
