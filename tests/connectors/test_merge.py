"""The merge by time, on seeded inputs that are read in pieces of any size."""

import numpy as np
import pytest

from streamlin.connectors.merge import release
from streamlin.events.clock import LOOKAHEAD_ROWS


def merged(inputs, most_rows, seed=0):
    """The input and row of everything, in the order of release."""
    chance, found = np.random.default_rng(seed), []
    taken, read = [0] * len(inputs), [0] * len(inputs)
    while taken != list(map(len, inputs)):
        for index, times in enumerate(inputs):
            if read[index] - taken[index] <= LOOKAHEAD_ROWS:
                read[index] = min(len(times), read[index] + chance.integers(most_rows + 1))
        counts, order = release(
            [times[start:stop] for times, start, stop in zip(inputs, taken, read, strict=True)],
            [stop < len(times) for times, stop in zip(inputs, read, strict=True)],
        )
        rows = [(i, taken[i] + row) for i, count in enumerate(counts) for row in range(count)]
        found += [rows[at] for at in order]
        taken = [start + count for start, count in zip(taken, counts, strict=True)]
    return found


def sorted_inputs(seed):
    chance = np.random.default_rng(seed)
    return [np.sort(chance.integers(300, size=size)).astype(float) for size in (400, 0, 40, 400)]


@pytest.mark.parametrize("seed", range(10))
def test_rows_come_oldest_first_and_the_earlier_input_wins_a_tie(seed):
    inputs = sorted_inputs(seed)
    rows = sorted((t, i, row) for i, times in enumerate(inputs) for row, t in enumerate(times))
    assert merged(inputs, 30, seed) == [(index, row) for _, index, row in rows]


@pytest.mark.parametrize("wild", [1e9, -1e9, np.nan])
def test_a_wild_time_moves_no_other_row(wild):
    inputs = sorted_inputs(0)
    expected, spoilt = merged(inputs, 30), {(0, 0), (0, 100), (0, 101), (2, 7), (3, 250)}
    for index, row in spoilt:
        inputs[index][row] = wild
    found = merged(inputs, 30)
    assert [row for row in found if row not in spoilt] == [r for r in expected if r not in spoilt]


@pytest.mark.parametrize("seed", range(10))
def test_the_order_never_depends_on_how_much_is_read_at_once(seed):
    chance = np.random.default_rng(seed)
    inputs = [times + chance.integers(40, size=len(times)) for times in sorted_inputs(seed)]
    assert merged(inputs, 3, seed) == merged(inputs, 50, seed) == merged(inputs, 10**6, seed)
