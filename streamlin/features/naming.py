"""From entries and slots back to names that people can read."""

import struct
import unicodedata

import numpy as np

from streamlin.features.directory import (
    FIELD_BYTES,
    SHARED_FIELD_BYTES,
    SHARED_VALUE_BYTES,
    VALUE_BYTES,
    Directory,
)
from streamlin.features.encoder import Encoder
from streamlin.features.tokens import CATEGORY, CODE, DIGITS, HOUR, NUMBER, PIECE, WEEKDAY, WORD
from streamlin.names import FieldName

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FORMS = {
    NUMBER: "{}{}",
    CATEGORY: "{}={}",
    CODE: "{}={}",
    HOUR: "{} (hour)={}",
    WEEKDAY: "{} (weekday)={}",
    DIGITS: "{}:({} digits)",
    WORD: "{}:{}",
    PIECE: "{}:*{}*",
}


def entry_name(encoder: Encoder, entry: int, with_votes: bool = True) -> str:
    """`amount` for a number, `country=DE` for a category and `note:free` for a word.

    A shared entry is named after the feature that most of its uses had, if there is one. A name
    that was cut ends in the entry's number, which tells it from others that start the same.
    """
    if encoder.entities and (given := encoder.entities.name(entry)):
        return given
    is_number, (table, entry) = entry < encoder.layout.numbers, _place(encoder, entry)
    is_shared, name = entry >= len(table.keys), table.name(entry)
    if is_shared and not (name and with_votes):
        return f"(shared {'number' if is_number else 'category'} {entry})"
    kind, field, value = name[0], name[2 : 2 + name[1]], name[2 + name[1] :]
    most = (SHARED_FIELD_BYTES, SHARED_VALUE_BYTES) if is_shared else (FIELD_BYTES, VALUE_BYTES)
    is_cut = len(field) == most[0] or len(value) == most[1]
    shown = FORMS[kind].format(field.decode(errors="ignore"), _shown(kind, value))
    return f"{shown}… #{entry}" if is_cut else shown


def _shown(kind: int, value: bytes) -> str:
    if kind in (NUMBER, CATEGORY):
        return unicodedata.normalize("NFC", value.decode(errors="ignore"))
    if kind in (WORD, PIECE):
        return value.decode(errors="ignore").lower()
    (number,) = struct.unpack("<d", value)
    return WEEKDAYS[int(number)] if kind == WEEKDAY else repr(number).removesuffix(".0")


def feature_slots(encoder: Encoder, slots: np.ndarray) -> np.ndarray:
    """For each slot, the first slot of its feature. The rbf features count as one."""
    layout, slots = encoder.layout, slots.astype(np.int64)
    starts = slots - (slots - layout.first_number) % layout.slots_per_number
    return np.select(
        [slots < layout.first_number, slots < layout.first_category], [1, starts], slots
    )


def _entries(encoder: Encoder, slot: int) -> list[int]:
    """The entry that a feature's first slot belongs to, the two of a product, or none if shared."""
    layout = encoder.layout
    if slot < layout.first_category:
        entry = (slot - layout.first_number) // layout.slots_per_number
        return [] if entry < 0 or _is_folded(encoder, encoder.numbers, entry) else [entry]
    if slot < layout.first_product:
        entry = slot - layout.first_category
        return [] if _is_folded(encoder, encoder.categories, entry) else [layout.numbers + entry]
    entry = slot - layout.first_product
    if entry >= encoder.products.filled[0] or _is_folded(encoder, encoder.products, entry):
        return []
    return list(struct.unpack("<II", encoder.products.name(entry)))


def slot_name(encoder: Encoder, slot: int) -> str:
    if slot < encoder.layout.first_number:
        return "(rbf features)" if slot else "(bias)"
    is_projected = encoder.options.projection
    names = [
        f"(projection {e})" if is_projected else entry_name(encoder, e)
        for e in _entries(encoder, slot)
    ]
    return " * ".join(sorted(names)) or "(shared weight)"


def is_ignored(encoder: Encoder, slot: int) -> bool:
    if not encoder.ignored or encoder.options.projection:
        return False
    ignored = set(map(FieldName, encoder.ignored))
    names = (
        table.name(own) for table, own in (_place(encoder, e) for e in _entries(encoder, slot))
    )
    fields = (name[2 : 2 + name[1]].decode(errors="ignore") for name in names if name)
    return any(FieldName.with_parents(field) & ignored for field in fields)


def _place(encoder: Encoder, entry: int) -> tuple[Directory, int]:
    if entry < encoder.layout.numbers:
        return encoder.numbers, entry
    return encoder.categories, entry - encoder.layout.numbers


def _is_folded(encoder: Encoder, table: Directory, entry: int | np.ndarray) -> np.ndarray:
    """Whether an entry shares its slots because there are many classes."""
    folds = encoder.layout.folds
    return np.logical_and(folds, entry >= len(table.keys) >> folds)


def named_slots(encoder: Encoder) -> np.ndarray:
    """The first slot of every feature that has a name."""
    layout, projection = encoder.layout, encoder.options.projection

    def named(table: Directory, first: int = 0) -> np.ndarray:
        entries = table.named()
        if encoder.entities and table is not encoder.products:
            entries = np.setdiff1d(entries, encoder.entities.unused() - first)
        return entries[~_is_folded(encoder, table, entries)]

    numbers = np.arange(projection) if projection else named(encoder.numbers)
    return np.concatenate(
        [
            layout.first_number + layout.slots_per_number * numbers,
            layout.first_category
            + named(encoder.categories, layout.numbers)[: 0 if projection else None],
            layout.first_product + named(encoder.products),
        ]
    )
