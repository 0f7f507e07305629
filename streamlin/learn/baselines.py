"""Two guesses that any model worth having must beat: the commonest label, and the last one."""

import numpy as np

from streamlin.events.examples import Examples, Verdicts
from streamlin.events.limits import MAX_CLASSES
from streamlin.native.compile import kernel
from streamlin.settings.models import BASELINES

MAJORITY, LAST, COUNTS = range(3)


@kernel
def _guess(state: np.ndarray, labels: np.ndarray, weights: np.ndarray, guesses: np.ndarray) -> None:
    majority, last, counts = state[MAJORITY], state[LAST], state[COUNTS:]
    most = counts[majority] if majority >= 0 else 0
    for row, label in enumerate(labels):
        guesses[MAJORITY, row, 0], guesses[LAST, row, 0] = majority, last
        if label >= 0 and weights[row] > 0:
            count = counts[label] + 1
            counts[label], last = count, label
            majority, most = label if count > most else majority, max(count, most)
    state[MAJORITY], state[LAST] = majority, last


class Baselines:
    def __init__(self, multiclass: bool) -> None:
        self._state = np.zeros(COUNTS + MAX_CLASSES, np.int64)
        """The two guesses, then the count of each class."""
        self._state[:COUNTS] = -1 if multiclass else 0

    def test_then_train(self, examples: Examples) -> Verdicts:
        """The class that each baseline guesses for each example."""
        guesses = np.empty((len(BASELINES), len(examples.labels), 1))
        _guess(self._state, examples.labels, examples.weights, guesses)
        return dict(zip(BASELINES, guesses, strict=True))

    def freeze(self) -> np.ndarray:
        return self._state.copy()

    def restore(self, state: np.ndarray) -> None:
        self._state[:] = state
