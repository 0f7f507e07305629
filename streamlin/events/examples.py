"""Events as the models meet them: one after another, with numbered features."""

from typing import NamedTuple

import numpy as np

from streamlin.native.compile import kernel

UNKNOWN = -1
"""The entry of a feature that the directory does not hold."""
UNLABELLED, REJECTED, VOID = -1, -2, -3
"""The labels of examples that have no class. A VOID one will never get any."""

Verdicts = dict[str, np.ndarray]
"""What was said of some examples before their labels were known, by the name of who said it.

Each is a float64 matrix with a row for each example: a model's margins, or a baseline's guess.
NaN marks an example that it did not see.
"""


class Examples(NamedTuple):
    """Example i owns the items starts[i]:starts[i + 1] of `entries` and `values`, and row i of
    the block. With a block, the items are all categories."""

    starts: np.ndarray
    entries: np.ndarray
    """Each feature's place in the directory, or UNKNOWN."""
    values: np.ndarray
    """Only numbers have a value; a category is present or not."""
    labels: np.ndarray
    """The class. An example with a negative one is predicted and not learned."""
    weights: np.ndarray
    sides: np.ndarray = np.empty(0, np.int64)
    """For each item, if there are crosses: the sides that it takes in them."""
    block: np.ndarray = np.empty((0, 0))
    """Numbers by example and column. NaN is an absent one."""
    block_entries: np.ndarray = np.empty(0, np.int32)

    def part(self, start: int, end: int) -> "Examples":
        return Examples(
            self.starts[start : end + 1],
            self.entries,
            self.values,
            self.labels[start:end],
            self.weights[start:end],
            self.sides,
            self.block[start:end],
            self.block_entries,
        )

    def sparse(self) -> "Examples":
        """The same examples with no block."""
        if not len(self.block_entries):
            return self
        room = self.starts[-1] - self.starts[0] + self.block.size
        starts, entries = np.zeros_like(self.starts), np.empty(room, np.int32)
        result = Examples(starts, entries, np.empty(room), self.labels, self.weights)
        _spread_block(self, result)
        return result


NO_EXAMPLES = Examples(
    np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0), np.empty(0, np.int32), np.empty(0)
)


@kernel
def _spread_block(examples: Examples, result: Examples) -> None:
    at, one = np.uint64(0), np.uint64(1)
    for row in range(len(examples.labels)):
        for column in range(np.uint64(len(examples.block_entries))):
            value = examples.block[np.uint64(row), column]
            result.entries[at], result.values[at] = examples.block_entries[column], value
            at += np.uint64(value == value)
        for item in range(np.uint64(examples.starts[row]), np.uint64(examples.starts[row + 1])):
            result.entries[at], result.values[at], at = examples.entries[item], 1.0, at + one
        result.starts[row + 1] = at
