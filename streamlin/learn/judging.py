"""Learns a blend's weights from the losses of its sixteen choices, which are judged twice:

- for the LIVE blend, on the predictions that were really made, when their late labels come;
- for the LASTING blend, on what an earlier copy of the model predicts for a sample of new events.

A blend is exactly one candidate, as a rule FRESH, until another choice has done clearly better.
An `event` here is its label, the number of classes (0 in a binary task) and its importance.
"""

import math

from streamlin.learn import drift
from streamlin.learn.blend import (
    BASE,
    BASE_SHARES,
    EVENTS,
    FIRST_COPY,
    FRESH,
    SHRINKS,
    WEIGHTED,
    Blend,
    recall,
)
from streamlin.learn.horizon import LASTING, LIVE, Horizon
from streamlin.learn.losses import LOGISTIC, evaluate
from streamlin.native.compile import as_int, inline, routine
from streamlin.native.lanes import LANES, load, store

CHOICES = LANES * len(SHRINKS)
CANDIDATE_HANDICAP, SHRINK_HANDICAP, SECOND_SHRINK_HANDICAP = 1.015, 1.01, 1.05
"""Factors on summed losses, so that a tie goes to FRESH or the fallback, unshrunk."""
LEAST_LEAD = 10.0
"""In summed loss: a lead of less than this may be luck."""
PRIOR_LOSS, SHARPNESS = 5.0, 48
"""A choice's share is in proportion to (PRIOR_LOSS + its summed loss) ** -SHARPNESS."""
LARGEST_LOSS, LARGEST_IMPORTANCE = 16.0, 1e3

COPY_SHARE, LONGEST_COPY, KEPT_AT_COPY = 0.25, 1 << 18, 0.75
"""The model is copied whenever the rule's age has grown by this share, or by so many labels. The
LASTING losses and the counts then fade."""
SAMPLE, LEAST_ODDS = 2000, 1 / 256
"""At age n, SAMPLE / n of the events test the copy, with about as many from each class."""
DELAYS_REMEMBERED, UPSETS_REMEMBERED, RARE_LABELS_REMEMBERED = 8, 3, 500
"""The memory of the LIVE losses is the sum of these spans."""
LONGEST_GAP = 100
"""In delays. Upsets that are further apart call for too little caution to matter."""
DELAY_MEMORY = 100


@inline
def _find_base(blend: Blend, classes: int) -> None:
    counts, counters, size = blend.counts, blend.counters[0], max(classes, 2)
    counters.impurity, weight = drift.impurity(counts[EVENTS], counters.seen), size / 2
    for label in range(size):
        weight += counts[WEIGHTED, label]
    for column in range(max(classes, 1) * blend.has_base):
        share = (counts[WEIGHTED, column if classes else 1] + 0.5) / weight
        odds = share * size if classes else share / max(1 - share, 1e-15)
        blend.base[column] = math.log(odds) if blend.loss == LOGISTIC else 2 * share - 1


@routine
def _add_losses(
    blend: Blend, use: int, label: int, classes: int, weight: float, kept: float
) -> None:
    """Add each choice's loss on the blend's candidates to the share `kept` of its earlier ones."""
    margins, gradients, sums = blend.work[0], blend.work[1], blend.losses[use].flat
    for shrink in range(len(SHRINKS)):
        for column in range(max(classes, 1)):
            base = blend.base[column] * BASE_SHARES[shrink]
            store(margins, column, load(blend.candidates, column) * SHRINKS[shrink] + base)
        losses = evaluate(blend.loss, margins, label, gradients, classes)
        store(blend.latest, shrink, min(losses, LARGEST_LOSS))
    for choice in range(CHOICES):
        sums[choice] = sums[choice] * kept + blend.latest.flat[choice] * weight


@inline
def _handicapped_loss(blend: Blend, use: int, borrowed: float, choice: int) -> float:
    loss = blend.losses[use].flat[choice] + borrowed * blend.losses[LASTING].flat[choice]
    is_favoured = choice % LANES == FRESH or choice % LANES == blend.fallback
    loss = (PRIOR_LOSS + loss) * (1 if is_favoured else CANDIDATE_HANDICAP)
    if choice < LANES:
        return loss
    # A fallback other than FRESH is a blend itself, which the same late labels have shrunk already.
    is_shrunk = use == LIVE and blend.fallback != FRESH
    return loss * (SECOND_SHRINK_HANDICAP if is_shrunk else SHRINK_HANDICAP)


@routine
def _choose(blend: Blend, use: int, borrowed: float, classes: int) -> None:
    """Set a blend's weights by its own losses and a `borrowed` share of the LASTING one's."""
    _find_base(blend, classes)
    weights, lowest = blend.weights[use], math.inf
    for choice in range(CHOICES):
        lowest = min(lowest, _handicapped_loss(blend, use, borrowed, choice))
    weights[:] = mass = 0.0
    usual = blend.fallback if use == LIVE else FRESH
    if _handicapped_loss(blend, use, borrowed, usual) < lowest + LEAST_LEAD:
        weights[usual] = 1
        return
    for choice in range(CHOICES):
        share = max(lowest / _handicapped_loss(blend, use, borrowed, choice), 0.1) ** SHARPNESS
        weights[choice % LANES] += share * SHRINKS[choice // LANES]
        weights[BASE] += share * BASE_SHARES[choice // LANES]
        mass += share
    for candidate in range(BASE + 1):
        weights[candidate] /= mass


@inline
def learn_live(blend: Blend, horizon: Horizon, row: int, event: tuple[int, int, float]) -> None:
    """Count a label, and judge what was predicted when its event arrived."""
    (label, classes, importance), counters, at = event, blend.counters[0], horizon.start + row
    # One upset may be an accident, and the losses that it causes are left out. From the second on
    # they count, and so the blend learns to be cautious.
    recurs, importance = counters.upsets > 1, min(importance, LARGEST_IMPORTANCE)
    span = counters.learned + 1 - (0 if recurs else counters.last_upset)
    delay = min(horizon.delays[at], span) if len(horizon.delays) else 0.0
    counters.delay += (delay - counters.delay) * (1 / DELAY_MEMORY) + 1e-20
    if counters.delay >= 0.5:
        # A prediction counts for the share of these labels that the model had learned by then.
        maturity = (span - delay - FIRST_COPY) / span
        if not recurs and counters.lost > drift.IN_DOUBT and counters.is_in_doubt:
            maturity = 0
        if maturity > 0 and (not delay or horizon.verdicts[0, horizon.arrivals[at], 0] >= 0):
            if delay:
                recall(blend, horizon.verdicts[0, horizon.arrivals[at]])
            gap = min(counters.upset_gap, LONGEST_GAP * counters.delay) * recurs
            memory = DELAYS_REMEMBERED * counters.delay + UPSETS_REMEMBERED * gap
            memory += RARE_LABELS_REMEMBERED / max(counters.impurity, 1e-4)
            _add_losses(blend, as_int(LIVE), label, classes, importance * maturity, 1 - 1 / memory)
        _choose(
            blend, as_int(LIVE), min(max(delay, counters.delay) / (counters.age + 1), 1), classes
        )
    elif blend.weights[LIVE, FRESH] != 1:
        blend.weights[LIVE] = 0
        blend.weights[LIVE, FRESH] = 1
    counters.learned += 1
    counters.age += 1
    counters.seen += 1
    blend.counts[EVENTS, label] += 1
    blend.counts[WEIGHTED, label] += importance


@inline
def sample_weight(blend: Blend, label: int, classes: int) -> float:
    """How many events this one stands for as a test of the copy, or 0 if it is not to be one."""
    counters = blend.counters[0]
    if counters.age <= FIRST_COPY:
        return 0.0
    odds = SAMPLE * counters.seen / (counters.age * max(classes, 2) * blend.counts[EVENTS, label])
    odds = min(max(odds, LEAST_ODDS), 1.0)
    draw = (as_int(counters.learned) * 0x9E3779B1 & 0xFFFFFFFF) * 2.0**-32
    return 1 / odds if draw < odds else 0.0


@inline
def learn_lasting(blend: Blend, event: tuple[int, int, float], stands_for: float) -> None:
    """Judge the blend's candidates, which the copy gave. In doubt, the weights stay as they are."""
    label, classes, importance = event
    weight = stands_for * min(importance, LARGEST_IMPORTANCE)
    _add_losses(blend, as_int(LASTING), label, classes, weight, 1.0)
    if not blend.counters[0].is_in_doubt:
        _choose(blend, as_int(LASTING), 0.0, classes)


@inline
def starts_copy(blend: Blend) -> bool:
    """Whether the model must now replace its earlier copy."""
    counters = blend.counters[0]
    if counters.age < counters.next_copy:
        return False
    counters.next_copy += min(max(counters.age * COPY_SHARE, FIRST_COPY), LONGEST_COPY)
    counters.seen *= KEPT_AT_COPY
    counters.switches *= KEPT_AT_COPY
    for values in (blend.counts[: WEIGHTED + 1], blend.losses[LASTING]):
        for at in range(values.size):
            values.flat[at] *= KEPT_AT_COPY
    return True
