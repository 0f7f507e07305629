"""The first stage of the features: a batch to tokens, and its block to a fixed order."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from streamlin.events.cells import Block, Cells
from streamlin.features.fields import (
    CATEGORICAL,
    ENTITY,
    FLAGS,
    FOLDED,
    IGNORED,
    Fields,
    Rules,
    describe_fields,
)
from streamlin.features.tokenise import LARGEST_NUMBER, Tokenised, tokenise
from streamlin.features.tokens import KIND_BITS
from streamlin.features.words import normalised
from streamlin.native.compile import clip, inline, kernel, prefetch

TILE_ROWS = 16
"""So many rows are arranged together, to use all of each cache line of a column."""


class BlockPlan(NamedTuple):
    """What the columns of a block mean, which is the same in every batch with those names."""

    order: np.ndarray
    """The columns that give a number, in the order of their tokens."""
    header: Tokenised
    """One event with all of those numbers."""
    codes: list[int]
    """The columns that --categorical or --entity names."""
    keys: frozenset[int]
    """The hash of each name in any letter case."""


class Reading(NamedTuple):
    """A batch's tokens, before their look-up. The numbers are all in the block, or none are."""

    source: Tokenised
    header: Tokenised
    block: np.ndarray
    """By event and item of the header. NaN is absent."""
    sparse: Callable[[], "Reading"]
    """The same with no block."""

    def part(self, start: int, end: int) -> "Reading":
        if end - start == len(self.stated):
            return self
        tokens = self.source.tokens
        tokens = tokens._replace(
            starts=tokens.starts[start : end + 1], stated=self.stated[start:end]
        )
        return Reading(
            self.source._replace(tokens=tokens),
            self.header,
            self.block[start:end],
            lambda: self.sparse().part(start, end),
        )

    @property
    def stated(self) -> np.ndarray:
        """For each event: whether it has any value, even one that reads as missing."""
        return self.source.tokens.stated


class FeatureReader:
    """Holds no state, so any thread may use it at any time."""

    def __init__(self, rules: Rules, takes_blocks: bool) -> None:
        self.rules, self._takes_blocks = rules, takes_blocks
        self._plan = functools.lru_cache(16)(self._make_plan)

    def read(self, cells: Cells, block: Block) -> Reading:
        plan = self._plan(block.names)
        if block.names and (not self._takes_blocks or len(plan.keys) < len(block.names)):
            return self.read_sparse(cells, block)
        others = cells.with_block(block.columns(plan.codes))
        numbers, stated = _arranged(block.values, plan.order)
        source = self._tokenise(others, stated)
        if len(plan.order):
            # Numbers outside the block, and names that differ in case alone, need a joint order.
            keys = source.fields.facts[: len(cells.name_offsets) - 1, FOLDED].tolist()
            if source.tokens.counts[1] or not plan.keys.isdisjoint(keys):
                return self.read_sparse(cells, block)
        sparse = functools.cache(lambda: self.read_sparse(cells, block))
        return Reading(source, plan.header, numbers, sparse)

    def read_sparse(self, cells: Cells, block: Block) -> Reading:
        return self.read(cells.with_block(block), Block.none(len(block.values)))

    def _tokenise(self, cells: Cells, stated: np.ndarray) -> Tokenised:
        names = len(cells.name_offsets) - 1
        fields = Fields.empty(names, int(np.diff(cells.starts).max(initial=0)))
        describe_fields(cells, names, self.rules, fields)
        return tokenise(cells, normalised(cells, self.rules.everywhere), fields, stated)

    def _make_plan(self, names: tuple[str, ...]) -> BlockPlan:
        cells = Cells.of_block(Block(names, np.zeros((1, len(names)))))
        facts = self._tokenise(cells, np.ones(1, bool)).fields.facts
        flags = facts[:, FLAGS] & (IGNORED | CATEGORICAL)
        cells = Cells.of_block(Block(names, np.where(flags, math.nan, 0.0)[None]))
        header = self._tokenise(cells, np.ones(1, bool))
        order = header.tokens.origins[: header.tokens.counts[0]] >> KIND_BITS
        codes = np.flatnonzero((flags == CATEGORICAL) | (facts[:, FLAGS] & ENTITY != 0)).tolist()
        return BlockPlan(order, header, codes, frozenset(facts[:, FOLDED].tolist()))


def _arranged(values: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some columns, stored row by row; and for each row, whether it states any of them."""
    block, stated = np.empty((len(values), len(order))), np.zeros(len(values), bool)
    if block.size:
        if min(values.strides) < 0 or not values.flags.aligned:
            values = values.copy()
        # One kernel serves every layout in memory if it sees the values as one run.
        steps = np.array(values.strides) // values.itemsize
        size = 1 + int(steps @ (np.array(values.shape) - 1))
        run = as_strided(values, (size,), (values.itemsize,), writeable=False)
        _arrange(run, int(steps[0]), order * steps[1], block, stated)
    return block, stated


@kernel
def _arrange(
    run: np.ndarray, row_step: int, offsets: np.ndarray, block: np.ndarray, stated: np.ndarray
) -> None:
    width = np.uint64(len(offsets))
    for first in range(0, len(block), TILE_ROWS):
        rows = min(TILE_ROWS, len(block) - first)
        if row_step == 1:
            for column in range(width):
                source = run[offsets[column] + first :]
                for ahead in range(TILE_ROWS, 2 * TILE_ROWS, 8):
                    prefetch(source, ahead)
                for row in range(np.uint64(rows)):
                    block[np.uint64(first) + row, column] = source[row]
        for row in range(first, first + rows if row_step != 1 else first):
            source, numbers = run[row * row_step :], block[row]
            # The columns are read in no order that the processor could foresee.
            for ahead in range(row_step, 2 * row_step, 8):
                prefetch(source, ahead)
            for column in range(width):
                numbers[column] = source[np.uint64(offsets[column])]
        _clean(block[first : first + rows], stated[first:])


@inline
def _clean(tile: np.ndarray, stated: np.ndarray) -> None:
    """Flag the rows that state a number. Then clip huge ones, and make infinite ones absent."""
    for row in range(np.uint64(len(tile))):
        for column in range(np.uint64(tile.shape[1])):
            if tile[row, column] == tile[row, column]:
                stated[row] = True
                break
    numbers, huge = tile.flat, 0
    for at in range(np.uint64(tile.size)):
        huge += abs(numbers[at]) > LARGEST_NUMBER
    for at in range(tile.size if huge else 0):
        numbers[at] = clip(numbers[at], LARGEST_NUMBER) if math.isfinite(numbers[at]) else math.nan
