"""`--threshold top:SHARE`: predicts positive for a fixed share of the events, with no labels.

An event is flagged if its margin is in the top share of the latest margins. That alone would miss
the share by chance, and by far when the model moves or gives many events one margin. So each event
earns a credit of `share`, each flag spends 1, and the balance widens or narrows the top.
"""

import math
from typing import Any

import numpy as np

from streamlin.native.compile import kernel
from streamlin.scoring.thresholds import Threshold

FEWEST_EVENTS, FEWEST_FLAGS, MOST_EVENTS = 1000, 10, 1_000_000
"""How many of the latest margins are kept: enough for FEWEST_FLAGS, within these bounds."""
RANKINGS = 4
"""They are sorted this many times while they are all replaced."""
CREDIT_LIMIT, CREDIT_GAIN = 1.2, 2.0
"""The most that the balance can be off, and how fast it widens the top. The unit is the number of
flags that the kept margins earn. No stretch of events misses its share by over twice the limit."""


@kernel
def _flag(
    margins: np.ndarray,
    ranked: np.ndarray,
    share: float,
    due_flags: float,
    credit: float,
    flags: np.ndarray,
) -> float:
    """`ranked` has the highest margin first. Return the balance."""
    limit = CREDIT_LIMIT * due_flags
    for event, margin in enumerate(margins):
        credit += share
        top = min(share * math.exp(CREDIT_GAIN * credit / due_flags), 1.0)
        cut = ranked[min(int(top * len(ranked)), len(ranked) - 1)]
        is_top = margin > cut or (margin == cut and credit >= 1)
        flags[event] = credit > limit or (is_top and credit - 1 >= -limit)
        credit -= flags[event]
    return credit


class TopShare:
    def __init__(self, threshold: Threshold) -> None:
        """It keeps `threshold` at the top share. Until the first ranking, that decides."""
        self._threshold, share = threshold, threshold.rule.value
        events = min(max(FEWEST_EVENTS, FEWEST_FLAGS / share), MOST_EVENTS)
        self._share, self._period = share, round(events / RANKINGS)
        self._latest, self._ranked = np.zeros(RANKINGS * self._period), np.empty(0)
        self._events, self._credit = 0, 0.0

    @property
    def has_ranked(self) -> bool:
        return bool(len(self._ranked))

    def flags(self, margins: np.ndarray) -> np.ndarray:
        flags, start = np.empty(len(margins)), 0
        goal = self._share, max(self._share * len(self._latest), FEWEST_FLAGS)
        while len(some := margins[start:][: self._period - self._events % self._period]):
            ranked = self._ranked if self.has_ranked else np.array([self._threshold.cut])
            self._credit = _flag(some, ranked, *goal, self._credit, flags[start:])
            self._latest[self._events % len(self._latest) :][: len(some)] = some
            self._events, start = self._events + len(some), start + len(some)
            if self._events % self._period == 0:
                self._ranked = -np.sort(-self._latest[: self._events])
                self._threshold.cut = float(self._ranked[int(self._share * len(self._ranked))])
        return flags

    def freeze(self) -> dict[str, Any]:
        return {
            "share": self._share,
            "margins": [self._latest[: self._events].copy(), self._ranked],
            "progress": [self._events, self._credit],
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["share"] == self._share:
            latest, self._ranked = state["margins"][0], state["margins"][1].copy()
            self._latest[: len(latest)] = latest
            self._events, self._credit = state["progress"]
