"""Tells a sudden change of rule, after which a blend's past losses say nothing of the new one.

An event's surprise is its loss, as a multiple of the loss of knowing nothing. Two tests may raise
an alarm: one sums what surprises have above the usual for their label, and the other how lost the
model is. Runs of one label raise alarms too, and a prediction must outlast runs. So an alarm counts
only if the labels had no runs before it, and have none just after it. A change of rule that left
the model lost is an upset.
"""

import math

import numpy as np

from streamlin.learn.blend import BASE, EVENTS, FIRST_COPY, FRESH, SINCE_ALARM, Blend
from streamlin.learn.horizon import LASTING
from streamlin.native.compile import inline, routine

LARGEST_SURPRISE, SURPRISE_MEMORY = 4.5, 2000
LEAST_SLACK, MOST_SLACK, LOST_SLACK = 0.015, 0.15, 1.25
IN_DOUBT, EXCESS_LIMIT, LOST_LIMIT = 10.0, 60.0, 40.0
"""Levels of the two tests' sums."""
PRIOR_EVENTS = 64
"""A label's usual surprise starts at 1, with this weight. So a new label is not usual at once."""
LABELS_TO_CONFIRM = 128
RUNS_BELOW = 0.85
"""Labels come in runs if they switch clearly less than this share of as often as by chance."""


@inline
def cusum(
    usual: float, excess: float, surprise: float, importance: float, events: float
) -> tuple[float, float]:
    """One step of a CUSUM test. Return the usual surprise, which is a mean of so many `events`,
    and the sum of what surprises have had above it and a slack."""
    pace = min(importance, 1.0)
    rise = (min(surprise, LARGEST_SURPRISE) - usual) * pace
    slack = min(usual / 2 + LEAST_SLACK, MOST_SLACK) * pace
    return usual + rise / min(events, SURPRISE_MEMORY), max(excess + rise - slack, 0.0)


@inline
def lost_after(lost: float, surprise: float, importance: float) -> float:
    """A CUSUM test that rises only while a model does clearly worse than knowing nothing."""
    return max(lost + (min(surprise, LARGEST_SURPRISE) - LOST_SLACK) * min(importance, 1), 0)


@inline
def impurity(counts: np.ndarray, events: float) -> float:
    """The chance that two random events differ in their label."""
    squares = 0.0
    for count in counts:
        squares += count * count
    return 1 - squares / max(events, 1) ** 2


@inline
def _has_runs(counts: np.ndarray, events: float, switches: float) -> bool:
    """Only if that is beyond chance, and beyond the few labels that it takes to raise a doubt."""
    expected = events * impurity(counts, events)
    return switches + math.sqrt(switches) + IN_DOUBT < RUNS_BELOW * expected


@routine
def _close_alarm(blend: Blend) -> None:
    counters = blend.counters[0]
    if not _has_runs(blend.counts[SINCE_ALARM], LABELS_TO_CONFIRM, counters.switches_since_alarm):
        counters.age, counters.next_copy, blend.losses[LASTING] = 0, FIRST_COPY, 0
        for candidate in range(BASE + 1):
            blend.weights[LASTING, candidate] = candidate == FRESH
        if counters.lost > IN_DOUBT:
            counters.upsets += 1
            counters.upset_gap = counters.learned - counters.last_upset
            counters.last_upset = counters.learned
    counters.since_alarm = counters.lost = counters.is_in_doubt = 0


@inline
def watch(blend: Blend, label: int, surprise: float, importance: float) -> None:
    """Count a label whose event the model has just predicted, and act on a change of rule."""
    counters, counts = blend.counters[0], blend.counts
    switches, counters.last_label = label != counters.last_label, label
    counters.switches += switches
    if counters.since_alarm:
        counters.since_alarm += 1
        counters.switches_since_alarm += switches
        counts[SINCE_ALARM, label] += 1
        if counters.since_alarm > LABELS_TO_CONFIRM:
            _close_alarm(blend)
        return
    before, events = max(counters.excess, counters.lost), counts[EVENTS, label] + PRIOR_EVENTS
    usual, excess = cusum(blend.surprises[label], counters.excess, surprise, importance, events)
    lost = lost_after(counters.lost, surprise, importance)
    blend.surprises[label], counters.excess, counters.lost = usual, excess, lost
    if max(excess, lost) <= IN_DOUBT:
        counters.is_in_doubt = 0
    elif before <= IN_DOUBT:
        counters.is_in_doubt = not _has_runs(counts[EVENTS], counters.seen, counters.switches)
    elif excess > EXCESS_LIMIT or lost > LOST_LIMIT:
        counts[SINCE_ALARM] = counters.excess = counters.switches_since_alarm = 0
        counters.since_alarm = counters.is_in_doubt
        counters.lost *= counters.is_in_doubt
