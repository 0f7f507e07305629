"""What a model serves: a blend of its candidates, chosen for the time that predictions must last.

A model tunes itself on each event just before it learns it, which gives its FRESH margin. That
favours whatever follows the last few labels, and can be far wrong a thousand events later. So a
model offers three steadier candidates too, and each of the four may be shrunk towards zero and
the base rate. These sixteen choices are judged twice:

- for the LIVE blend, on the predictions that were really made, when their late labels come;
- for the LASTING blend, on what an earlier copy of the model predicts for a sample of new events.

A blend is exactly one candidate, as a rule FRESH, until another choice has done clearly better.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlin.learn.horizon import LASTING, LIVE, Horizon
from streamlin.learn.losses import LOGISTIC, evaluate, loss_of_ignorance, lost_after
from streamlin.native.compile import as_int, clip, inline, routine
from streamlin.native.lanes import LANES, least, load, store

FRESH, BASE = LANES - 1, LANES
"""The last of the candidates; and the base rate, whose weight follows theirs."""
SHRINKS, BASE_SHARES = np.array([1.0, 0.75, 0.45, 0.15]), np.array([0.0, 0.0, 0.35, 0.85])
"""A choice is a candidate's margin times a shrink, plus the base rate's times its share."""
CHOICES = LANES * len(SHRINKS)
CANDIDATE_HANDICAP, SHRINK_HANDICAP, SECOND_SHRINK_HANDICAP = 1.015, 1.01, 1.05
"""Factors on summed losses, so that a tie goes to FRESH or the fallback, as it is."""
LEAST_LEAD = 10.0
"""In summed loss: a lead of less than this may be luck."""
PRIOR_LOSS, SHARPNESS = 5.0, 48
"""A choice's share is in proportion to (PRIOR_LOSS + its summed loss) ** -SHARPNESS."""
LARGEST_LOSS, LARGEST_IMPORTANCE = 16.0, 1e3

FIRST_COPY, COPY_SHARE, LONGEST_COPY, KEPT_AT_COPY = 64, 0.25, 1 << 18, 0.75
"""The model is copied whenever the rule's age has grown by a share, within these limits. Each copy
makes the earlier losses and counts fade."""
SAMPLE, LEAST_ODDS = 2000, 1 / 64
"""At age n, SAMPLE / n of the events test the copy, with about as many from each class."""
DELAYS_REMEMBERED, RARE_LABELS_REMEMBERED, DELAY_MEMORY = 8, 500, 100
IN_DOUBT, NEW_RULE, CLEAR_GAIN = 10.0, 300.0, 15.0
"""Bounds on how lost the copy is. In doubt, every event tests it."""
RUNS_BELOW = 0.85
"""Labels come in runs if they change less than this share of as often as by chance."""

LEARNED, AGE, NEXT_COPY, LOST, DELAY, SEEN, LAST_LABEL, LABEL_CHANGES, PURITY = range(9)
"""The counters. AGE counts the labels since the rule last changed, and DELAY is their usual delay.
PURITY is the chance that two random events have the same label."""
EVENTS, WEIGHTED = range(2)
"""The rows of the counts."""
STEPS, STEPS_PER_UNIT = 1 << 13, 128
"""A verdict holds a class's four candidates in one number, as its digits in base STEPS."""


class Blend(NamedTuple):
    loss: int
    has_base: bool
    """Without a bias, the choices are shrunk towards zero."""
    fallback: int
    """The candidate that is served under late labels until another choice does clearly better."""
    weights: np.ndarray
    """By LIVE or LASTING, and candidate or BASE."""
    base: np.ndarray
    """By class: the margin of the base rate."""
    losses: np.ndarray
    """By LIVE or LASTING, shrink and candidate."""
    counts: np.ndarray
    """Of each label."""
    gains: np.ndarray
    """By label, while the blend's LOST is above 0: by how much the copy has beaten ignorance."""
    counters: np.ndarray
    candidates: np.ndarray
    """By class and candidate: the margins of the event in hand. From here on is working memory."""
    work: np.ndarray
    latest: np.ndarray
    """By shrink and candidate: the losses on that event."""

    @classmethod
    def empty(cls, loss: int, has_base: bool, columns: int, fallback: int = FRESH) -> "Blend":
        counters = np.zeros(PURITY + 1)
        counters[NEXT_COPY] = FIRST_COPY
        return cls(
            loss,
            has_base,
            fallback,
            weights=np.eye(BASE + 1)[[FRESH, FRESH]],
            base=np.zeros(columns),
            losses=np.zeros((2, len(SHRINKS), LANES)),
            counts=np.zeros((WEIGHTED + 1, max(columns, 2))),
            gains=np.zeros(max(columns, 2)),
            counters=counters,
            candidates=np.zeros((columns, LANES), np.float32),
            work=np.zeros((2, columns, LANES), np.float32),
            latest=np.zeros((len(SHRINKS), LANES), np.float32),
        )

    def published(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights, "base": self.base}

    def training(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("losses", "counts", "gains", "counters")}

    def offsets(self, use: int) -> np.ndarray:
        """What the base rate adds to each class's margin."""
        return self.base * self.weights[use, BASE]

    def stop_following(self) -> bool:
        """Serve the LASTING blend until the next label. Return whether that is a change."""
        changes = not np.array_equal(*self.weights)
        self.weights[LIVE] = self.weights[LASTING]
        return changes


@inline
def blended(blend: Blend, use: int, column: int) -> float:
    margin = blend.weights[use, BASE] * blend.base[column]
    for candidate in range(LANES):
        margin += blend.weights[use, candidate] * blend.candidates[column, candidate]
    return margin


@inline
def serve(blend: Blend, horizon: Horizon, margins: np.ndarray, row: int, waits: bool) -> None:
    """Replace a row's FRESH margins by the blend, and keep the candidates if its label may come."""
    if blend.weights[horizon.use, FRESH] != 1:
        for column in range(len(blend.base)):
            if margins[row, column] > -math.inf:
                margins[row, column] = blended(blend, horizon.use, column)
    if waits and len(horizon.verdicts):
        for column in range(len(blend.base)):
            digits = 0
            for candidate in range(LANES):
                margin = blend.candidates[column, candidate] * (margins[row, column] > -math.inf)
                digit = clip(margin * STEPS_PER_UNIT, STEPS / 2 - 1) + STEPS / 2 + 0.5
                digits = digits * STEPS + as_int(digit)
            horizon.verdicts[0, horizon.start + row, column] = digits


@inline
def _recall(blend: Blend, verdict: np.ndarray) -> None:
    """A class that was not known when the event arrived gets margins of 0."""
    for column in range(len(blend.base)):
        blend.candidates[column] = 0
        if verdict[column] >= 0:
            digits = as_int(verdict[column])
            for candidate in range(LANES - 1, -1, -1):
                blend.candidates[column, candidate] = (digits % STEPS - STEPS / 2) / STEPS_PER_UNIT
                digits //= STEPS


@inline
def _find_base(blend: Blend, classes: int) -> None:
    counts, size = blend.counts, max(classes, 2)
    weight, purity = size / 2, 0.0
    for label in range(size):
        weight += counts[WEIGHTED, label]
        purity += counts[EVENTS, label] ** 2
    blend.counters[PURITY] = purity / max(blend.counters[SEEN], 1) ** 2
    for column in range(max(classes, 1) * blend.has_base):
        share = (counts[WEIGHTED, column if classes else 1] + 0.5) / weight
        odds = share * size if classes else share / max(1 - share, 1e-15)
        blend.base[column] = math.log(odds) if blend.loss == LOGISTIC else 2 * share - 1


@routine
def _judge(blend: Blend, use: int, label: int, classes: int, weight: float, kept: float) -> None:
    """Add each choice's loss on the event in hand to the share `kept` of its earlier ones."""
    margins, gradients = blend.work[0], blend.work[1]
    for shrink in range(len(SHRINKS)):
        for column in range(max(classes, 1)):
            base = blend.base[column] * BASE_SHARES[shrink]
            store(margins, column, load(blend.candidates, column) * SHRINKS[shrink] + base)
        losses = evaluate(blend.loss, margins, label, gradients, classes)
        store(blend.latest, shrink, min(losses, LARGEST_LOSS))
    for choice in range(CHOICES):
        losses = blend.losses[use].flat
        losses[choice] = losses[choice] * kept + blend.latest.flat[choice] * weight


@inline
def _standing(blend: Blend, use: int, borrowed: float, choice: int) -> float:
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
    """Set a blend by its own losses and a `borrowed` share of the LASTING one's."""
    _find_base(blend, classes)
    weights, lowest = blend.weights[use], math.inf
    for choice in range(CHOICES):
        lowest = min(lowest, _standing(blend, use, borrowed, choice))
    weights[:] = mass = 0.0
    usual = blend.fallback if use == LIVE else FRESH
    if _standing(blend, use, borrowed, usual) < lowest + LEAST_LEAD:
        weights[usual] = 1
        return
    for choice in range(CHOICES):
        share = max(lowest / _standing(blend, use, borrowed, choice), 0.1) ** SHARPNESS
        weights[choice % LANES] += share * SHRINKS[choice // LANES]
        weights[BASE] += share * BASE_SHARES[choice // LANES]
        mass += share
    for candidate in range(BASE + 1):
        weights[candidate] /= mass


@inline
def learn_live(blend: Blend, horizon: Horizon, row: int, event: tuple[int, int, float]) -> None:
    """Count a label, and hold it against what was predicted when its event arrived."""
    (label, classes, importance), counters, at = event, blend.counters, horizon.start + row
    age, importance = counters[AGE] + 1, min(importance, LARGEST_IMPORTANCE)
    delay = min(horizon.delays[at], age) if len(horizon.delays) else 0.0
    counters[DELAY] += (delay - counters[DELAY]) * (1 / DELAY_MEMORY) + 1e-20
    if counters[DELAY] >= 0.5:
        # A prediction counts for as much as the model that made it knew of the present rule.
        maturity = (age - delay - FIRST_COPY) / age
        if maturity > 0 and (not delay or horizon.verdicts[0, horizon.arrivals[at], 0] >= 0):
            if delay:
                _recall(blend, horizon.verdicts[0, horizon.arrivals[at]])
            rare_share = max(1 - counters[PURITY], 1e-4)
            memory = DELAYS_REMEMBERED * counters[DELAY] + RARE_LABELS_REMEMBERED / rare_share
            _judge(blend, as_int(LIVE), label, classes, importance * maturity, 1 - 1 / memory)
        _choose(blend, as_int(LIVE), max(delay, counters[DELAY]) / age, classes)
    elif blend.weights[LIVE, FRESH] != 1:
        blend.weights[LIVE] = 0
        blend.weights[LIVE, FRESH] = 1
    counters[LABEL_CHANGES] += label != counters[LAST_LABEL]
    counters[AGE], counters[SEEN], counters[LAST_LABEL] = age, counters[SEEN] + 1, label
    counters[LEARNED] += 1
    blend.counts[EVENTS, label] += 1
    blend.counts[WEIGHTED, label] += importance


@inline
def sample_weight(blend: Blend, label: int, classes: int) -> float:
    """How many events this one stands for as a test of the copy, or 0 if it is not to be one."""
    counters = blend.counters
    if counters[AGE] <= FIRST_COPY:
        return 0.0
    odds = SAMPLE * counters[SEEN] / (counters[AGE] * max(classes, 2) * blend.counts[EVENTS, label])
    odds = 1.0 if counters[LOST] > IN_DOUBT else min(max(odds, LEAST_ODDS), 1.0)
    draw = (as_int(counters[LEARNED]) * 0x9E3779B1 & 0xFFFFFFFF) * 2.0**-32
    return 1 / odds if draw < odds else 0.0


@routine
def learn_lasting(blend: Blend, event: tuple[int, int, float], stands_for: float) -> None:
    """Hold a label against the candidates in hand, which the copy gave.

    When even the blend is lost the rule has changed, and the judging starts again. But if labels
    come in runs, or one label is still well predicted, only their shares have moved: that is what
    a prediction must outlast. The blend stays as it is until it is known which.
    """
    (label, classes, importance), counters = event, blend.counters
    weight = stands_for * min(importance, LARGEST_IMPORTANCE)
    _judge(blend, as_int(LASTING), label, classes, weight, 1.0)
    has_runs = counters[LABEL_CHANGES] < counters[SEEN] * (1 - counters[PURITY]) * RUNS_BELOW
    if not counters[LOST]:
        blend.gains[:] = 0
    for column in range(max(classes, 1)):
        blend.work[0, column] = blended(blend, as_int(LASTING), column)
    loss = least(evaluate(blend.loss, blend.work[0], label, blend.work[1], classes))
    surprise = loss / loss_of_ignorance(blend.loss, classes)
    if counters[LOST] or not has_runs:
        counters[LOST] = lost_after(counters[LOST], surprise, importance)
    blend.gains[label] += 1 - surprise
    if counters[LOST] > NEW_RULE:
        counters[LOST] = 0
        if max(blend.gains) < CLEAR_GAIN:
            blend.losses[:] = counters[AGE] = 0
            counters[NEXT_COPY] = FIRST_COPY
    if not counters[LOST]:
        _choose(blend, as_int(LASTING), 0.0, classes)


@inline
def starts_copy(blend: Blend) -> bool:
    """Whether the model must now replace its earlier copy."""
    counters = blend.counters
    if counters[AGE] < counters[NEXT_COPY]:
        return False
    counters[NEXT_COPY] += min(max(counters[AGE] * COPY_SHARE, FIRST_COPY), LONGEST_COPY)
    counters[SEEN] *= KEPT_AT_COPY
    counters[LABEL_CHANGES] *= KEPT_AT_COPY
    for values in (blend.counts, blend.losses[LASTING]):
        for at in range(values.size):
            values.flat[at] *= KEPT_AT_COPY
    return True
