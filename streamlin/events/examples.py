"""Events as the models meet them: one after another, with numbered features."""

from typing import NamedTuple

import numpy as np

UNKNOWN = -1
"""The entry of a feature that the directory does not hold."""
UNLABELLED, REJECTED = -1, -2
"""The labels of examples that have no class."""

Verdicts = dict[str, np.ndarray]
"""What was said of some examples before their labels were known, by the name of who said it.

Each is a float64 matrix with a row for each example: a model's margins, or a baseline's guess.
NaN marks an example that it did not see.
"""


class Examples(NamedTuple):
    """Example i owns the items starts[i]:starts[i + 1] of `entries` and `values`."""

    starts: np.ndarray
    entries: np.ndarray
    """Each feature's place in the directory, or UNKNOWN."""
    values: np.ndarray
    """Only numbers have a value; a category is present or not."""
    labels: np.ndarray
    """The class. An example with a negative one is predicted and not learned."""
    weights: np.ndarray

    def part(self, start: int, end: int) -> "Examples":
        return self._replace(
            starts=self.starts[start : end + 1],
            labels=self.labels[start:end],
            weights=self.weights[start:end],
        )
