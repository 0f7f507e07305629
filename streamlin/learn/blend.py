"""What a model serves: a weighted sum of four candidate margins and the base rate's margin.

The FRESH candidate is the one that has been best on each event just before that was learned. It
favours whatever follows the last few labels, and can be far wrong a thousand events later. So a
model offers three steadier candidates too. It has two sets of weights, LIVE and LASTING, which
`judging` learns.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlin.learn.horizon import LASTING, LIVE, Horizon
from streamlin.native.compile import as_int, clip, inline
from streamlin.native.lanes import LANES

FRESH, BASE = LANES - 1, LANES
"""The last of the candidates; and the base rate, whose weight follows theirs."""
SHRINKS, BASE_SHARES = np.array([1.0, 0.75, 0.45, 0.15]), np.array([0.0, 0.0, 0.35, 0.85])
"""A choice is a candidate's margin times a shrink, plus the base rate's times its share."""
FIRST_COPY = 64
"""The age at which the model is first copied, so that its predictions can be tested later."""
EVENTS, WEIGHTED, SINCE_ALARM = range(3)
"""The rows of the counts."""
STRATA = 16
"""Groups of events with similar predictions, for `voids`. They are numbered from 1."""
STEPS, STEPS_PER_UNIT = 1 << 13, 128
"""A verdict holds a class's four candidates in one number, as its digits in base STEPS."""

COUNTERS = np.dtype(
    [
        ("learned", "<f8"),
        ("age", "<f8"),  # The labels since the rule last changed.
        ("excess", "<f8"),  # These two are the sums of the tests in `drift`.
        ("lost", "<f8"),
        ("upsets", "<f8"),  # The changes of rule that left the model lost.
        ("last_upset", "<f8"),  # The labels that were learned by then.
        ("upset_gap", "<f8"),  # The labels between the last two.
        ("next_copy", "<f8"),  # An age.
        ("delay", "<f8"),  # The usual number of labels between an event and its own.
        ("seen", "<f8"),  # The sum of the EVENTS counts.
        ("impurity", "<f8"),  # The chance that two random events differ in their label.
        ("last_label", "<f8"),
        ("switches", "<f8"),  # How many of those `seen` differed from the label before.
        ("is_in_doubt", "<f8"),  # Whether the rule may have just changed.
        ("since_alarm", "<f8"),  # 1 + the labels since an alarm that is still open, or 0.
        ("switches_since_alarm", "<f8"),
        ("has_voids", "<f8"),
        ("void_bias", "<f8"),  # See `voids`.
        ("last_stratum", "<f8"),  # Of the last labelled event.
    ]
)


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
    surprises: np.ndarray
    """The usual one of each label. See `drift`."""
    unclaimed: np.ndarray
    """By stratum: the weight of voided events that no labelled ones have taken over yet."""
    counters: np.ndarray
    candidates: np.ndarray
    """By class and candidate: the margins of the present event. From here on is working memory."""
    work: np.ndarray
    latest: np.ndarray
    """By shrink and candidate: the losses on that event."""

    @classmethod
    def empty(cls, loss: int, has_base: bool, columns: int, fallback: int = FRESH) -> "Blend":
        counters = np.zeros(1, COUNTERS)
        counters["next_copy"] = FIRST_COPY
        return cls(
            loss,
            has_base,
            fallback,
            weights=np.eye(BASE + 1)[[FRESH, FRESH]],
            base=np.zeros(columns),
            losses=np.zeros((2, len(SHRINKS), LANES)),
            counts=np.zeros((SINCE_ALARM + 1, max(columns, 2))),
            surprises=np.ones(max(columns, 2)),
            unclaimed=np.zeros(STRATA),
            counters=counters,
            candidates=np.zeros((columns, LANES), np.float32),
            work=np.zeros((2, columns, LANES), np.float32),
            latest=np.zeros((len(SHRINKS), LANES), np.float32),
        )

    def published(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights, "base": self.base}

    def training(self) -> dict[str, np.ndarray]:
        names, counters = ("losses", "counts", "surprises", "unclaimed"), self.counters.view(float)
        return {name: getattr(self, name) for name in names} | {"counters": counters}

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
def recall(blend: Blend, verdict: np.ndarray) -> None:
    """Put back the candidates that `serve` kept. A class that was not known then gets 0."""
    for column in range(len(blend.base)):
        blend.candidates[column] = 0
        if verdict[column] >= 0:
            digits = as_int(verdict[column])
            for candidate in range(LANES - 1, -1, -1):
                blend.candidates[column, candidate] = (digits % STEPS - STEPS / 2) / STEPS_PER_UNIT
                digits //= STEPS
