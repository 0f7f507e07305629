"""A bounded hash table of entities, which evicts the least recently seen."""

from typing import NamedTuple

import numpy as np

from streamlin.native.compile import as_int, inline, kernel, routine
from streamlin.native.memory import aligned_zeros

KEY, TIME, STAMP = range(3)
"""The first columns of a row. A key is a hash, or 0 in a free slot. Stamps count the events."""
FIELD, COUNTS, NUMBERS = 6, 7, 12
"""Among the float32 columns of activity: a hash of the field's name, five counts, and then four
columns for each number."""
LABEL_WORDS = 10
OLDER, NEWER = range(2)
LIVE, FREE = -1, -2
"""The heads of the two circular lists, which hold every slot in order of stamp."""
SAVED, SENT = 0b0011, 0b1100
ACTIVITY, LABELS = 0b0101, 0b1010
"""Bits of `changed`: whether an entity's row of each kind is yet to be saved, or to be sent."""

TOTALS = np.dtype([(name, "<i8") for name in ("used", "stamps", "held", "evicted", "forgotten")])


class Table(NamedTuple):
    """The arrays have their full size from the start; the system backs only the pages in use."""

    activity: np.ndarray
    labels: np.ndarray
    """By slot: what events wrote, and what labels wrote. A rollback puts back only the second,
    so a row of labels counts only while it has the key of the slot."""
    activity32: np.ndarray
    labels32: np.ndarray
    """The same memory as float32."""
    links: np.ndarray
    changed: np.ndarray
    buckets: np.ndarray
    """Open addressing. An item is 1 + a slot."""
    totals: np.ndarray

    @classmethod
    def empty(cls, capacity: int, numbers: int) -> "Table":
        activity = aligned_zeros((capacity, NUMBERS // 2 + 2 * numbers), np.float64)
        labels = aligned_zeros((capacity, LABEL_WORDS), np.float64)
        links = aligned_zeros((capacity + 2, 2), np.int32)
        links[LIVE], links[FREE] = LIVE, FREE
        changed = aligned_zeros((capacity,), np.uint8)
        buckets = aligned_zeros((2 * capacity,), np.int32, is_scattered=True)
        narrow = activity.view(np.float32), labels.view(np.float32)
        return cls(activity, labels, *narrow, links, changed, buckets, np.zeros(1, TOTALS))

    @property
    def used(self) -> int:
        """Slots from here on have never been handed out."""
        return int(self.totals[0]["used"])

    @property
    def numbers(self) -> int:
        return (self.activity32.shape[1] - NUMBERS) // 4

    def rows(self, kind: int) -> np.ndarray:
        return self.activity if kind == ACTIVITY else self.labels

    def changed_slots(self, bit: int) -> np.ndarray:
        return np.flatnonzero((self.changed[: self.used] & bit).view(bool))

    def records(self, kind: int, slots: np.ndarray) -> np.ndarray:
        """Copies of some rows, each after its slot."""
        return np.column_stack([slots, self.rows(kind).take(slots, axis=0)])

    def put(self, kind: int, records: np.ndarray, changed: int = 0, indexes: bool = False) -> None:
        """Records may be older than the table's last numbers, or its last loss of slots.

        Unless it `indexes` them, new keys are found only after a `rebuild`.
        """
        _put(self, self.rows(kind), records, indexes and kind == ACTIVITY, changed)

    def resized(self, capacity: int, numbers: int) -> "Table":
        """Entities keep their slots if there is room. If not, the newest move together."""
        table, used = Table.empty(capacity, numbers), self.used
        table.totals[:], totals = self.totals, table.totals[0]
        kept: slice | np.ndarray = slice(used)
        if used > capacity:
            live = np.flatnonzero(self.activity[:used, KEY])
            kept = np.sort(live[np.argsort(self.activity[live, STAMP])[-capacity:]])
            totals["used"], totals["evicted"] = len(kept), totals["evicted"] + len(live) - len(kept)
        width = min(self.activity.shape[1], table.activity.shape[1])
        table.activity[: table.used, :width] = self.activity[kept, :width]
        table.labels[: table.used] = self.labels[kept]
        table.changed[: table.used] = ACTIVITY | LABELS if used > capacity else self.changed[kept]
        table.rebuild()
        return table

    def rebuild(self) -> None:
        """Work out all that follows from the rows."""
        self.links[LIVE], self.links[FREE], self.totals[0]["held"] = LIVE, FREE, 0
        _index(self, np.argsort(self.activity[: self.used, STAMP]))


def entity_bytes(numbers: int) -> int:
    """Two rows, two links, two buckets and a byte of changes."""
    return 4 * NUMBERS + 16 * numbers + 8 * LABEL_WORDS + 8 + 8 + 1


@inline
def home(table: Table, key: float) -> int:
    return min(as_int(key * 2.0**-53 * len(table.buckets)), len(table.buckets) - 1)


@inline
def _bucket(table: Table, key: float) -> int:
    """Where the key is, or would be put."""
    bucket = home(table, key)
    while table.buckets[bucket] and table.activity[table.buckets[bucket] - 1, KEY] != key:
        bucket = bucket + 1 if bucket + 1 < len(table.buckets) else 0
    return bucket


@inline
def find(table: Table, key: float) -> int:
    """The slot, or -1."""
    return as_int(table.buckets[_bucket(table, key)]) - 1


@routine
def _drop_key(table: Table, slot: int) -> None:
    """Keys that were pushed past its bucket move back, so that no search ends early."""
    size, gap = len(table.buckets), _bucket(table, table.activity[slot, KEY])
    if table.buckets[gap] != slot + 1:
        return
    bucket = (gap + 1) % size
    while table.buckets[bucket]:
        start = home(table, table.activity[table.buckets[bucket] - 1, KEY])
        if (bucket - start) % size >= (bucket - gap) % size:
            table.buckets[gap], gap = table.buckets[bucket], bucket
        bucket = (bucket + 1) % size
    table.buckets[gap] = 0


@inline
def _append(table: Table, slot: int, head: int) -> None:
    newest = table.links[head, OLDER]
    table.links[slot, OLDER], table.links[slot, NEWER] = newest, head
    table.links[newest, NEWER] = table.links[head, OLDER] = slot


@inline
def touch(table: Table, slot: int, head: int) -> None:
    """Make a slot the newest of a list."""
    older, newer, totals = table.links[slot, OLDER], table.links[slot, NEWER], table.totals[0]
    table.links[older, NEWER], table.links[newer, OLDER] = newer, older
    _append(table, slot, head)
    totals.stamps += 1
    table.activity[slot, STAMP] = totals.stamps
    table.changed[slot] |= ACTIVITY


@routine
def remove(table: Table, slot: int) -> None:
    _drop_key(table, slot)
    if table.labels[slot, KEY]:
        table.changed[slot] |= LABELS
    table.activity[slot], table.labels[slot] = 0, 0
    table.totals[0].held -= 1
    touch(table, slot, FREE)


@routine
def add(table: Table, key: float) -> int:
    """Give a new key a slot, which the caller must `touch`."""
    totals = table.totals[0]
    if table.links[FREE, NEWER] == FREE and totals.used < len(table.activity):
        _append(table, totals.used, FREE)
        totals.used += 1
    elif table.links[FREE, NEWER] == FREE:
        remove(table, as_int(table.links[LIVE, NEWER]))
        totals.evicted += 1
    slot = as_int(table.links[FREE, NEWER])
    table.buckets[_bucket(table, key)], table.activity[slot, KEY] = slot + 1, key
    totals.held += 1
    return slot


@kernel
def remove_all(table: Table, slots: np.ndarray) -> None:
    for slot in slots:
        remove(table, slot)


@kernel
def _index(table: Table, by_stamp: np.ndarray) -> None:
    for slot in by_stamp:
        key = table.activity[slot, KEY]
        _append(table, slot, LIVE if key else FREE)
        if key:
            table.buckets[_bucket(table, key)] = slot + 1
            table.totals[0].held += 1


@kernel
def _put(table: Table, rows: np.ndarray, records: np.ndarray, has_keys: bool, changed: int) -> None:
    for record in records:
        slot, key = as_int(record[0]), record[1 + KEY]
        if 0 <= slot < table.totals[0].used:
            is_new = has_keys and rows[slot, KEY] != key
            if is_new and rows[slot, KEY]:
                _drop_key(table, slot)
            for column in range(rows.shape[1]):
                rows[slot, column] = record[1 + column] if 1 + column < len(record) else 0
            if has_keys and key:
                table.buckets[_bucket(table, key)] = slot + 1
            table.changed[slot] |= changed
