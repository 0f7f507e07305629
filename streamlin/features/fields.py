"""What the settings say about each field, and the order in which an event's fields are read."""

from typing import NamedTuple

import numpy as np

from streamlin.events.batch import INSIDE_X, NOT_A_FEATURE, Cells
from streamlin.events.roles import name_keys
from streamlin.native.compile import as_int, inline, routine
from streamlin.native.text import FNV_OFFSET, hash_bytes, hash_name
from streamlin.settings.features import FeatureOptions

IGNORED, CATEGORICAL, TEXT = 1, 2, 4
POLYNOMIAL = 3 << 4
"""From bit 4 up, each pair of flags marks the two sides of a cross. The first pair is poly2's."""
LEFT_SIDES = 0x1555555555555550

FOLDED, EXACT, FLAGS = range(3)


class Rules(NamedTuple):
    """Flags for the fields with these name hashes, and for the fields nested in them."""

    keys: np.ndarray
    flags: np.ndarray

    @classmethod
    def of(cls, options: FeatureOptions) -> "Rules":
        named = {IGNORED: options.ignore, CATEGORICAL: options.categorical, TEXT: options.text}
        sides = [side for cross in options.cross for side in cross.split(":")]
        named |= {1 << (6 + place): (side,) for place, side in enumerate(sides)}
        rules = [
            (spelling, flag)
            for flag, names in named.items()
            for name in names
            for spelling in (name, name.removeprefix("x."))
        ]
        keys = name_keys([name for name, _ in rules])[:, 0].copy()
        return cls(keys, np.array([flag for _, flag in rules], np.int64))


class Fields(NamedTuple):
    facts: np.ndarray
    """For each name: its hash in FOLDED case, its EXACT hash, and its FLAGS."""
    order: np.ndarray
    """The current event's feature cells, sorted by name hash."""
    shape: np.ndarray
    """The fields of the event that `order` was made for."""
    sizes: np.ndarray
    """How many items `facts`, `order` and `shape` hold."""
    has_repeats: np.ndarray
    """Whether a name occurs twice in `order`, as an array of categories makes it."""

    @classmethod
    def empty(cls, names: int, widest_event: int) -> "Fields":
        order, shape = np.empty((2, widest_event), np.int32)
        facts = np.empty((names, 3), np.int64)
        return cls(facts, order, shape, np.zeros(3, np.int64), np.zeros(1, bool))


@inline
def name_span(cells: Cells, field: int) -> tuple[int, int]:
    start, end = as_int(cells.name_offsets[field]), as_int(cells.name_offsets[field + 1])
    return start + (start < end and cells.name_text[start] == INSIDE_X), end


@routine
def describe_fields(cells: Cells, rules: Rules, fields: Fields) -> None:
    """Fill in the facts of the names that have none yet."""
    text = cells.name_text
    for field in range(fields.sizes[0], len(fields.facts)):
        start, end = name_span(cells, field)
        facts = fields.facts[field]
        facts[FOLDED] = hash_name(text, start, end)
        facts[EXACT], facts[FLAGS] = hash_bytes(~FNV_OFFSET, text, start, end), 0
        for cut in range(start, end + 1 if len(rules.keys) else start):
            if cut == end or text[cut] == ord("."):
                key = hash_name(text, start, cut)
                for rule in range(len(rules.keys)):
                    facts[FLAGS] |= rules.flags[rule] if rules.keys[rule] == key else 0
    fields.sizes[0] = len(fields.facts)


@inline
def order_cells(cells: Cells, row: int, fields: Fields) -> int:
    """Put the row's feature cells in fields.order, and return how many there are.

    A fixed order makes sums round the same way whatever the order of keys or columns.
    """
    names = cells.fields[cells.starts[row] : cells.starts[row + 1]]
    differs = len(names) != fields.sizes[2]
    for place in range(np.uint64(len(names))):
        differs |= names[place] != fields.shape[place]
    if differs:
        _sort(names, fields)
    return fields.sizes[1]


@routine
def _sort(names: np.ndarray, fields: Fields) -> None:
    order, facts, count = fields.order, fields.facts, 0
    for place in range(len(names)):
        fields.shape[place] = names[place]
        if names[place] != NOT_A_FEATURE:
            order[count], count = place, count + 1
    gap = count
    while gap > 1:  # Shell sort, which needs no memory.
        gap = max(gap * 5 // 11, 1)
        for place in range(gap, count):
            cell = order[place]
            key = (facts[names[cell], FOLDED], facts[names[cell], EXACT], cell)
            while place >= gap:
                other = order[place - gap]
                if (facts[names[other], FOLDED], facts[names[other], EXACT], other) < key:
                    break
                order[place], place = other, place - gap
            order[place] = cell
    fields.sizes[1], fields.sizes[2], fields.has_repeats[0] = count, len(names), False
    for place in range(1, count):
        fields.has_repeats[0] |= names[order[place]] == names[order[place - 1]]
