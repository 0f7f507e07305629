"""A small sample of what was learned lately, and how the served model does on it."""

import enum
from typing import Any

import numpy as np

from streamlin.events.examples import UNKNOWN, UNLABELLED, Examples
from streamlin.events.limits import MAX_CLASSES
from streamlin.learn.decisions import activate, answers_of
from streamlin.learn.horizon import LASTING
from streamlin.learn.learners import Learners

OF_EACH_LABEL, FEWEST_ROWS, MOST_ROWS, MOST_FEATURES = 64, 32, 192, 1 << 20
OF_A_FEATURE = ("entries", "values", "sides")
LEAST_CHANCE = 1e-4
DOUBTFUL_SHARE, DOUBTFUL_BY, WORSE_BY, RUINED_BY = 0.25, 0.005, 0.05, 2.0


class Health(enum.IntEnum):
    SOUND = enum.auto()
    DOUBTFUL = enum.auto()
    """It has lost more than `DOUBTFUL_SHARE` of its lead over guessing."""
    WORSE = enum.auto()
    """Than guessing."""
    RUINED = enum.auto()
    """Far worse."""


class Sample:
    """It gains the first examples of each period. In a binary task it takes as many of each label,
    and weighs them by how many they stand for, so that a rare label is there too."""

    def __init__(self, learners: Learners) -> None:
        self._learners, self._model = learners, ""
        self._columns: dict[str, np.ndarray] = {
            **dict.fromkeys(("entries", "labels"), np.empty(0, np.int32)),
            **dict.fromkeys(("sides", "sizes"), np.empty(0, np.int64)),
            **dict.fromkeys(("values", "weights", "first_losses"), np.empty(0)),
        }
        """Oldest first. A first loss is that of `_model` at the end of the row's period."""
        self._counts = [0, 0]
        """The examples learned in this period, by label. Many classes all count as 0."""
        self._totals = np.zeros(MAX_CLASSES)
        """The weight of each class in all the periods that the sample has taken."""

    @property
    def has_news(self) -> bool:
        return any(self._counts)

    @property
    def _is_new(self) -> np.ndarray:
        return np.isnan(self._columns["first_losses"])

    def _strata(self, labels: np.ndarray) -> np.ndarray:
        return np.minimum(labels, 0) if self._learners.multiclass else labels

    def see(self, examples: Examples) -> None:
        strata, has_weight, rows = self._strata(examples.labels), examples.weights > 0, []
        for stratum, before in enumerate(self._counts):
            is_own = (strata == stratum) & has_weight
            if before < OF_EACH_LABEL:
                rows += np.flatnonzero(is_own)[: OF_EACH_LABEL - before].tolist()
            self._counts[stratum] += int(np.count_nonzero(is_own))
        if rows:
            new = _columns_of(examples, np.sort(rows), self._learners.encoder.layout.numbers)
            self._columns = {name: np.append(old, new[name]) for name, old in self._columns.items()}

    def _weights(self) -> np.ndarray:
        strata, is_new = self._strata(self._columns["labels"]), self._is_new
        stands_for = self._counts / np.maximum(np.bincount(strata[is_new], minlength=2), 1)
        return self._columns["weights"] * np.where(is_new, stands_for[strata], 1)

    def _new_totals(self) -> np.ndarray:
        return np.bincount(self._columns["labels"], self._weights() * self._is_new, MAX_CLASSES)

    @property
    def _has_probabilities(self) -> bool:
        return self._learners.models[self._learners.served].options.loss == "logistic"

    def losses(self) -> np.ndarray:
        """Each row's log loss, or its mistake if the served model's margins are no log odds.

        The lasting blend is judged: on a drifting stream the live one is meant to forget.
        """
        learners, labels = self._learners, self._columns["labels"]
        entries, values, sides = (self._columns[name] for name in OF_A_FEATURE)
        starts, unknown = (
            np.append(0, self._columns["sizes"].cumsum()),
            np.full_like(labels, UNLABELLED),
        )
        examples = Examples(starts, entries, values, unknown, np.ones(len(labels)), sides)
        found = [
            one[learners.served]
            for *_, one in learners.test_then_train(examples, True, use=LASTING)
        ]
        return self._losses_of(np.concatenate([np.empty((0, learners.columns)), *found]), labels)

    def _losses_of(self, margins: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if not self._has_probabilities:
            return (answers_of(margins, 0.0).classes != labels).astype(float)
        chances = activate(margins)
        if not self._learners.multiclass:
            chances = np.hstack([1 - chances, chances])
        return -np.log(np.fmax(chances[np.arange(len(labels)), labels], LEAST_CHANCE))

    def _guesses(self, totals: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The losses of giving each class its share of the totals, or of tossing a coin."""
        shares = totals / totals.sum()
        if self._has_probabilities:
            return -np.log(np.fmax(shares[labels], LEAST_CHANCE))
        return np.full(len(labels), 1 - 1 / max(int(np.count_nonzero(shares)), 2))

    def _can_judge(self, is_old: np.ndarray) -> bool:
        has_choice = np.count_nonzero(self._totals) > 1
        is_same_model = self._model == self._learners.served
        return bool(has_choice and is_same_model and is_old.sum() >= FEWEST_ROWS)

    def health(self, losses: np.ndarray) -> Health:
        """By the rows of earlier periods."""
        if not self._can_judge(is_old := ~self._is_new):
            return Health.SOUND
        weights, first = self._weights(), self._columns["first_losses"][is_old]
        guesses = self._guesses(self._totals, self._columns["labels"][is_old])
        losses, weights = losses[is_old], weights[is_old]
        lead = weights @ (guesses - first) / weights.sum()
        # A model that never beat a guess, as with class weights, is held against its own past.
        excess = _surely(losses - (guesses if lead > 0 else 2 * first), weights)
        if excess > WORSE_BY:
            return Health.RUINED if excess > RUINED_BY else Health.WORSE
        # A doubt costs little, and so needs less evidence.
        fall = _surely(losses - first, weights, errors=1.0) - DOUBTFUL_SHARE * abs(lead)
        return Health.DOUBTFUL if fall > DOUBTFUL_BY else Health.SOUND

    def has_bad_news(self, losses: np.ndarray) -> bool:
        """Whether this period's rows contradict a model that is slow to follow them."""
        if not self._can_judge(~(is_new := self._is_new)):
            return False
        labels, weights = self._columns["labels"][is_new], self._weights()[is_new]
        excess = losses[is_new] - self._tolerated(self._new_totals(), labels)
        return _surely(excess, weights, errors=1.0) > WORSE_BY

    def excess_losses(self, examples: Examples, margins: np.ndarray) -> np.ndarray:
        """How much worse than tolerated each label was predicted, just before it was learned."""
        is_learned = (examples.labels >= 0) & (examples.weights > 0)
        if not self._can_judge(~self._is_new):
            return np.empty(0)
        labels = examples.labels[is_learned]
        return self._losses_of(margins[is_learned], labels) - self._tolerated(self._totals, labels)

    def _tolerated(self, totals: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The loss of a guess or, for a model that is no better, somewhat more than its usual."""
        first, weights = (
            self._columns[name][~self._is_new] for name in ("first_losses", "weights")
        )
        return np.maximum(self._guesses(totals, labels), 1.25 * np.average(first, weights=weights))

    def end_period(self, losses: np.ndarray, keeps_old: bool, keeps_new: bool) -> None:
        old, sizes, is_new = self._columns, self._columns["sizes"], self._is_new
        keeps = np.where(is_new, keeps_new, keeps_old and self._model == self._learners.served)
        for amounts, most in ((keeps, MOST_ROWS), (keeps * sizes, MOST_FEATURES)):
            keeps = keeps & (amounts[::-1].cumsum()[::-1] <= most)
        self._totals = keeps_old * self._totals + keeps_new * self._new_totals()
        first_losses = np.where(is_new, losses, old["first_losses"])
        old = old | {"weights": self._weights(), "first_losses": first_losses}
        features = keeps.repeat(sizes)
        self._columns = {
            name: column[(features if name in OF_A_FEATURE else keeps)[: len(column)]]
            for name, column in old.items()
        }
        self._counts, self._model = [0, 0], self._learners.served

    def freeze(self) -> list[Any]:
        return [self._columns, self._totals, self._model, *self._counts]

    def restore(self, state: list[Any]) -> None:
        self._columns, self._totals, self._model, *self._counts = state


def _surely(values: np.ndarray, weights: np.ndarray, errors: float = 3.0) -> float:
    """Their weighted mean, less so many standard errors."""
    shares = weights / weights.sum()
    mean = shares @ values
    return float(mean - errors * np.linalg.norm(shares * (values - mean)))


def _columns_of(examples: Examples, rows: np.ndarray, first_category: int) -> dict[str, np.ndarray]:
    sizes = examples.starts[rows + 1] - examples.starts[rows]
    starts = np.append(0, sizes.cumsum())
    items = np.arange(starts[-1]) + (examples.starts[rows] - starts[:-1]).repeat(sizes)
    some = Examples(
        starts,
        examples.entries[items],
        examples.values[items],
        examples.labels[rows],
        examples.weights[rows],
        examples.sides[items] if len(examples.sides) else examples.sides,
        examples.block[rows] if len(examples.block_entries) else examples.block,
        examples.block_entries,
    ).sparse()
    entries, values = some.entries[: some.starts[-1]], some.values[: some.starts[-1]]
    return {
        "entries": entries,
        "values": np.where((entries != UNKNOWN) & (entries < first_category), values, 1.0),
        "sides": some.sides,
        "sizes": np.diff(some.starts),
        "labels": some.labels,
        "weights": some.weights,
        "first_losses": np.full(len(rows), np.nan),
    }
