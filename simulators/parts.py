"""What the scenarios are made of."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlin.native.arrow import number_array, strings_of

BLOCK_EVENTS = 4096
"""Streams are drawn a whole block at a time, so a short stream is the start of a longer one."""


def blocks() -> Iterator[np.ndarray]:
    """The numbers of the events in each block, without end."""
    for start in itertools.count(0, BLOCK_EVENTS):
        yield np.arange(start, start + BLOCK_EVENTS)


def events(numbers: np.ndarray, x: Mapping[str, pa.Array], y: np.ndarray | pa.Array) -> pa.Table:
    return pa.Table.from_arrays(
        [
            number_array(numbers).cast(pa.string()),
            pa.StructArray.from_arrays(list(x.values()), list(x)),
            number_array(y.astype(np.int8)) if isinstance(y, np.ndarray) else y,
        ],
        ["id", "x", "y"],
    )


def normal(random: np.random.Generator, width: int, count: int = BLOCK_EVENTS) -> np.ndarray:
    """A row for each feature. Four decimals keep the text formats short."""
    return random.standard_normal((width, count)).round(4)


def numbered(x: np.ndarray, prefix: str = "f") -> dict[str, pa.Array]:
    return {f"{prefix}{index}": number_array(values) for index, values in enumerate(x)}


def direction(random: np.random.Generator, width: int) -> np.ndarray:
    weights = random.standard_normal(width)
    return weights / np.linalg.norm(weights)


def weighted_sum(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`weights @ x` without BLAS, whose threads would spin beside the learner's."""
    return np.einsum("...i,ij->...j", weights, x)


def chance(random: np.random.Generator, margins: np.ndarray) -> np.ndarray:
    """Labels that are true with the logistic probability of their margins."""
    return margins > random.logistic(size=len(margins))


def skewed(random: np.random.Generator, choices: int, count: int = BLOCK_EVENTS) -> np.ndarray:
    """Indices that follow Zipf's law: a few are common and most are rare."""
    return ((choices + 1.0) ** random.random(count)).astype(np.int64) - 1


def pick(values: pa.Array, indices: np.ndarray) -> pa.Array:
    return values.take(number_array(indices))


def sentences(vocabulary: pa.Array, words: np.ndarray, lengths: np.ndarray) -> pa.Array:
    offsets = number_array(np.append(0, np.cumsum(lengths)).astype(np.int32))
    lists = pa.ListArray.from_arrays(offsets, pick(vocabulary, words))
    return pc.binary_join(lists, strings_of([" "])[0])
