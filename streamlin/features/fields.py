"""What the settings say about each field, and the order in which an event's fields are read."""

from typing import NamedTuple

import numpy as np

from streamlin.events.cells import BESIDE_X, INSIDE_X, IS_TIME, Cells
from streamlin.events.roles import name_keys
from streamlin.names import FieldName
from streamlin.native.compile import as_int, inline, kernel, routine
from streamlin.native.text import FNV_OFFSET, hash_bytes, hash_name
from streamlin.settings.features import FeatureOptions

IGNORED, CATEGORICAL, TEXT, TIME, KEEP_CASE, ENTITY = (1 << bit for bit in range(6))
"""A field's flags."""
POLYNOMIAL = 3 << 4
"""From bit 4 up, each pair of a field's sides is the two sides of a cross. The first is poly2's."""
LEFT_SIDES = 0x1555555555555550

FOLDED, EXACT, FLAGS, SIDES = range(4)
FEW_CELLS = 128


class Rules(NamedTuple):
    """Flags and sides for the fields with these name hashes, and for the fields nested in them."""

    keys: np.ndarray
    flags: np.ndarray
    sides: np.ndarray
    everywhere: int
    """The flags of every field."""

    @classmethod
    def of(cls, options: FeatureOptions, entities: tuple[str, ...] = ()) -> "Rules":
        categorical = (*options.categorical, *options.declared_categories)
        named = {IGNORED: options.ignore, CATEGORICAL: categorical, TEXT: options.text}
        named[IGNORED | ENTITY] = entities
        crossed = [side for cross in options.cross for side in cross.split(":")]
        rules = [(name, flag, 0) for flag, names in named.items() for name in names]
        rules += [(name, 0, 1 << (6 + number)) for number, name in enumerate(crossed)]
        rules = [
            (own, flag, side) for name, flag, side in rules for own in FieldName(name).spellings
        ]
        return cls(
            name_keys(name for name, _, _ in rules)[:, 0].copy(),
            np.array([flag for _, flag, _ in rules], np.int64),
            np.array([side for _, _, side in rules], np.int64),
            KEEP_CASE * options.keep_case,
        )


class Fields(NamedTuple):
    facts: np.ndarray
    """For each name: its hash in FOLDED case, its EXACT hash, its FLAGS and its SIDES."""
    order: np.ndarray
    """The current event's cells, sorted by name hash."""
    shape: np.ndarray
    """The fields of the event that `order` was made for."""
    sizes: np.ndarray
    """How many names have their `facts`, and how many cells `order` and `shape` hold."""
    has_repeats: np.ndarray
    """Whether a name occurs twice in `order`, as an array of categories makes it."""
    keys: np.ndarray
    """Working memory."""

    @classmethod
    def empty(cls, names: int, widest_event: int) -> "Fields":
        order, shape = np.empty((2, widest_event), np.int32)
        facts, keys = np.empty((names, 4), np.int64), np.empty(FEW_CELLS, np.int64)
        return cls(facts, order, shape, np.zeros(2, np.int64), np.zeros(1, bool), keys)


@inline
def name_span(cells: Cells, field: int) -> tuple[int, int]:
    start, end = as_int(cells.name_offsets[field]), as_int(cells.name_offsets[field + 1])
    return start + (start < end and INSIDE_X <= cells.name_text[start] <= BESIDE_X), end


@kernel
def describe_fields(cells: Cells, names: int, rules: Rules, fields: Fields) -> None:
    """Fill in the facts of the names that have none yet."""
    text = cells.name_text
    for field in range(fields.sizes[0], names):
        start, end = name_span(cells, field)
        mark = text[start - 1] if start > cells.name_offsets[field] else 0
        flags, sides = rules.everywhere | TIME * (mark == IS_TIME), 0
        if mark == BESIDE_X:
            flags |= IGNORED
        for cut in range(start, end + 1 if len(rules.keys) else start):
            if cut == end or text[cut] == ord("."):
                key = hash_name(text, start, cut)
                for rule in range(len(rules.keys)):
                    if rules.keys[rule] == key:
                        flags, sides = flags | rules.flags[rule], sides | rules.sides[rule]
        facts = fields.facts[field]
        facts[FOLDED] = hash_name(text, start, end)
        facts[EXACT] = hash_bytes(~FNV_OFFSET, text, start, end)
        facts[FLAGS], facts[SIDES] = flags, sides
    fields.sizes[0] = names


@inline
def order_cells(cells: Cells, row: int, fields: Fields) -> None:
    """Put the indices of the row's cells in fields.order.

    A fixed order makes sums round the same way whatever the order of keys or columns.
    """
    first, count = np.uint64(cells.starts[row]), cells.starts[row + 1] - cells.starts[row]
    differs = count != fields.sizes[1]
    for at in range(np.uint64(count)):
        field = cells.fields[np.uint32(cells.items[first + at])]
        differs |= field != fields.shape[at]
        fields.shape[at] = field
    if differs:
        fields.sizes[1], fields.has_repeats[0] = count, False
        if count > FEW_CELLS or not _rank(fields, count):
            _sort(fields, count)


@routine
def _rank(fields: Fields, count: int) -> bool:
    """Rank each cell by counting those before it, which leaves the processor no branch to guess.
    Return False if two names hash alike."""
    keys, pairs = fields.keys, 0
    for at in range(np.uint64(count)):
        keys[at] = fields.facts[np.uint32(fields.shape[at]), FOLDED]
    for at in range(np.uint64(count)):
        rank = 0
        for other in range(np.uint64(count)):
            rank += keys[other] < keys[at]
        fields.order[np.uint64(rank)], pairs = at, pairs + rank
    return 2 * pairs == count * (count - 1)


@routine
def _sort(fields: Fields, count: int) -> None:
    order, facts, names = fields.order, fields.facts, fields.shape
    for at in range(count):
        order[at] = at
    gap = count
    while gap > 1:  # Shell sort, which needs no memory.
        gap = max(gap * 5 // 11, 1)
        for at in range(gap, count):
            cell = order[at]
            key = (facts[names[cell], FOLDED], facts[names[cell], EXACT], cell)
            while at >= gap:
                other = order[at - gap]
                if (facts[names[other], FOLDED], facts[names[other], EXACT], other) < key:
                    break
                order[at], at = other, at - gap
            order[at] = cell
    for at in range(1, count):
        fields.has_repeats[0] |= names[order[at]] == names[order[at - 1]]
