"""From features and slots back to names that people can read."""

import re
import struct
import unicodedata

import numpy as np

from streamlin.events.examples import UNKNOWN
from streamlin.features.codes import code_key
from streamlin.features.directory import (
    ABSENT,
    CODED,
    FIELD_BYTES,
    SHARED_FIELD_BYTES,
    SHARED_VALUE_BYTES,
    VALUE_BYTES,
    Directory,
    write_value,
)
from streamlin.features.encoder import Encoder
from streamlin.features.inputs import DERIVED, slots_of
from streamlin.features.reading import Reading
from streamlin.features.tokens import CATEGORY, CODE, DIGITS, HOUR, NUMBER, PIECE, WEEKDAY, WORD
from streamlin.names import FieldName
from streamlin.native.compile import kernel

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


class ValuesInHand:
    """Finds a feature's value in a batch, as a replica's directory holds none."""

    def __init__(self, reading: Reading) -> None:
        self._source, tokens = reading.source, reading.source.tokens
        count = tokens.counts[0]
        self._tokens = dict(zip(tokens.keys[:count].tolist(), range(count), strict=True))
        numbers = np.unique(np.append(reading.block, tokens.values[:count]))
        self._whole = numbers[numbers == np.floor(numbers)]
        self._codes: dict[float, dict[int, float]] = {}

    def of_category(self, key: int) -> bytes:
        if (token := self._tokens.get(key)) is None:
            return b""
        text = np.empty(VALUE_BYTES, np.uint8)
        return text[: write_value(self._source, token, text, 0, VALUE_BYTES)].tobytes()

    def of_code(self, key: int, field: float) -> bytes:
        if field not in self._codes:
            _write_keys(field, self._whole, keys := np.empty(len(self._whole), np.uint64))
            self._codes[field] = dict(zip(keys.tolist(), self._whole.tolist(), strict=True))
        return struct.pack("<d", self._codes[field][key]) if key in self._codes[field] else b""


@kernel
def _write_keys(field: float, values: np.ndarray, keys: np.ndarray) -> None:
    for at in range(len(values)):
        keys[at] = code_key(field, values[at])


def entry_name(
    encoder: Encoder, entry: int, with_votes: bool = True, in_hand: ValuesInHand | None = None
) -> str:
    """`amount` for a number, `country=DE` for a category and `note:free` for a word.

    A shared entry is named after the feature that most of its uses had, if there is one. A name
    that was cut ends in the entry's number, which tells it from others that look the same.
    """
    if encoder.entities and (given := encoder.entities.name(entry)):
        return given
    is_number, (table, entry) = entry < encoder.layout.numbers, _table_of(encoder, entry)
    is_shared, name = entry >= len(table.keys), table.name(entry)
    if is_shared and not (name and with_votes):
        return f"(shared {'number' if is_number else 'category'} {entry})"
    kind, field, value = name[0], name[2 : 2 + name[1]], name[2 + name[1] :]
    if in_hand and not (value or is_number):
        value = in_hand.of_category(int(table.keys[entry]))
    most = (SHARED_FIELD_BYTES, SHARED_VALUE_BYTES) if is_shared else (FIELD_BYTES, VALUE_BYTES)
    is_cut = len(field) == most[0] or len(value) == most[1] or not (value or is_number)
    shown = FORMS[kind].format(field.decode(errors="ignore"), _shown(kind, value))
    return f"{shown}{'…' * ('…' not in shown)} #{entry}" if is_cut else shown


def _shown(kind: int, value: bytes) -> str:
    if kind in (NUMBER, CATEGORY) or not value:
        return unicodedata.normalize("NFC", value.decode(errors="ignore"))
    if kind in (WORD, PIECE):
        return value.decode(errors="ignore").lower()
    (number,) = struct.unpack("<d", value)
    return WEEKDAYS[int(number)] if kind == WEEKDAY else repr(number).removesuffix(".0")


def field_name(encoder: Encoder, feature: int) -> str:
    """For a code that is an item of an array, that of the array."""
    if (entry := feature - encoder.first_features[DERIVED]) >= 0:
        return re.sub(r"(?<=.)\.\d+$", "", field_name(encoder, _pair(encoder, entry)[0]))
    if encoder.entities and (given := encoder.entities.name(feature)):
        return given
    table, entry = _table_of(encoder, feature)
    name = table.name(entry)
    return name[2 : 2 + name[1]].decode(errors="ignore") if name else ""


def feature_keys(encoder: Encoder, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """For each of some `Inputs.terms`: its row << 32, and the first slot of its feature.

    The rbf features count as one, and so do all the terms that stand in for a missing field.
    """
    layout, slots = encoder.layout, slots.astype(np.int64)
    starts = slots - (slots - layout.first_number) % layout.slots_per_number
    is_plain = slots >= layout.first_category
    keys = rows << 32 | np.select([slots < layout.first_number, is_plain], [1, slots], starts)
    fields = encoder.space.averages.tracked
    fields = fields[fields["absent"] != UNKNOWN]
    absent, first = (slots_of(layout, fields[name]) for name in ("absent", "first"))
    if not len(absences := np.flatnonzero(np.isin(slots, absent))):
        return keys
    # Categories follow the term of their absence, and a number has its own slots.
    last = absences[np.searchsorted(absences, np.arange(len(keys)), "right") - 1]
    follows = is_plain & (rows[last] == rows) & (last < np.arange(len(keys)))
    order = np.argsort(absent)
    numbers = rows[absences] << 32 | first[order[np.searchsorted(absent[order], slots[absences])]]
    order = np.argsort(numbers)
    nearest = order[np.searchsorted(numbers[order], keys) % len(order)]
    is_number = ~is_plain & (numbers[nearest] == keys)
    return np.select([follows, is_number], [keys[last], keys[absences[nearest]]], keys)


def _features(encoder: Encoder, slot: int) -> tuple[int, ...]:
    """What a feature's first slot belongs to: an entry, a derived feature's pair, or if it is
    shared, nothing."""
    layout = encoder.layout
    if slot < layout.first_category:
        entry = (slot - layout.first_number) // layout.slots_per_number
        return () if entry < 0 or _is_folded(encoder, encoder.numbers, entry) else (entry,)
    if slot < layout.first_derived:
        entry = slot - layout.first_category
        return () if _is_folded(encoder, encoder.categories, entry) else (layout.numbers + entry,)
    entry = slot - layout.first_derived
    if entry >= encoder.derived.filled[0] or _is_folded(encoder, encoder.derived, entry):
        return ()
    return _pair(encoder, entry)


def _pair(encoder: Encoder, entry: int) -> tuple[int, ...]:
    return struct.unpack_from("<II", encoder.derived.name(entry))


def slot_name(encoder: Encoder, slot: int, in_hand: ValuesInHand | None = None) -> str:
    layout, features = encoder.layout, _features(encoder, slot)
    if slot < layout.first_number:
        return "(rbf features)" if slot else "(bias)"
    if ABSENT in features:
        is_number = features[0] < layout.numbers
        return (
            f"{field_name(encoder, features[0])} ({'missing' if is_number else 'missing or new'})"
        )
    if CODED in features:
        entry = slot - layout.first_derived
        field, value = (
            field_name(encoder, encoder.first_features[DERIVED] + entry),
            encoder.derived.name(entry)[8:],
        )
        if in_hand and not value:
            own = encoder.space.scaler.records[features[0]]
            value = in_hand.of_code(int(encoder.derived.keys[entry]), own["code_key"])
        return f"{field}={_shown(CODE, value) or f'… #{entry}'}"
    names = [
        f"(projection {e})" if encoder.options.projection else entry_name(encoder, e, True, in_hand)
        for e in features
    ]
    return " * ".join(sorted(names)) or "(shared weight)"


def is_ignored(encoder: Encoder, slot: int) -> bool:
    if not encoder.ignored or encoder.options.projection:
        return False
    ignored = set(map(FieldName, encoder.ignored))
    fields = (field_name(encoder, one) for one in _features(encoder, slot) if one < CODED)
    return any(FieldName.with_parents(field) & ignored for field in fields)


def _table_of(encoder: Encoder, entry: int) -> tuple[Directory, int]:
    if entry < encoder.layout.numbers:
        return encoder.numbers, entry
    return encoder.categories, entry - encoder.layout.numbers


def _is_folded(encoder: Encoder, table: Directory, entry: int | np.ndarray) -> np.ndarray:
    """Whether an entry shares its slots because there are many classes."""
    folds = encoder.layout.folds
    return np.logical_and(folds, entry >= len(table.keys) >> folds)


def named_slots(encoder: Encoder, with_entities: bool = True) -> np.ndarray:
    """The first slot of every feature that has a name."""
    layout, projection = encoder.layout, encoder.options.projection
    numbers, categories, derived = (
        first + entries[~_is_folded(encoder, table, entries)]
        for first, table in zip(encoder.first_features, encoder.space.tables, strict=True)
        for entries in [table.named()]
    )
    plain = np.arange(projection) if projection else np.append(numbers, categories)
    if encoder.entities and not projection:
        own = encoder.entities
        plain = np.setdiff1d(plain, own.unused() if with_entities else own.known_entries())
    return slots_of(layout, np.append(plain, derived))
