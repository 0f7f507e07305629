"""Two guesses that any model worth having must beat: the commonest label, and the last one."""

import numpy as np

from streamlin.events.examples import Examples
from streamlin.events.limits import MAX_CLASSES
from streamlin.native.compile import kernel

MAJORITY, LAST, COUNTS = range(3)


def new_baselines(multiclass: bool) -> np.ndarray:
    """The two guesses, then the count of each class."""
    state = np.zeros(COUNTS + MAX_CLASSES, np.int64)
    state[:COUNTS] = -1 if multiclass else 0
    return state


@kernel
def guess(state: np.ndarray, examples: Examples, verdicts: np.ndarray) -> None:
    """Write the class that each baseline guesses to verdicts[baseline, example, 0]."""
    for row, label in enumerate(examples.labels):
        verdicts[MAJORITY, row, 0], verdicts[LAST, row, 0] = state[MAJORITY], state[LAST]
        if label >= 0 and examples.weights[row] > 0:
            state[COUNTS + label] += 1
            state[LAST] = label
            if state[MAJORITY] < 0 or state[COUNTS + label] > state[COUNTS + state[MAJORITY]]:
                state[MAJORITY] = label
