"""Cuts work into slices that are bounded in rows and in size.

A size counts values, and 16 bytes of text as one more. A table's bytes say little about it: nulls
take none, and dictionaries, views and runs repeat a value any number of times.
"""

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from streamlin.decode.arrow_types import LISTS, is_number, per_schema, run_indices
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord
from streamlin.native.arrow import is_valid, values_of
from streamlin.settings.events import EventOptions

SLICE_ROWS, MULTICLASS_SLICE_ROWS = 32_768, 4096
SLICE_SIZE = 1 << 20
BYTES_PER_VALUE = 16
OFFSET_TYPES = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}
VIEW_TYPES = (pa.string_view(), pa.binary_view())

Sizes = np.ndarray | float
"""One for each row, or one that all rows have."""
Result = TypeVar("Result")

_room_for_names: ContextVar[float] = ContextVar("room_for_names", default=math.inf)
"""`decoded` sets it and `count_names` spends it, so no decoder in between has to pass it on."""


class _TooManyNames(UserError):
    """A UserError, as `codecs.guarded` would turn any other into the rejection of a record."""


def slice_rows(options: EventOptions) -> int:
    """A multiclass task keeps a margin for every event and class."""
    return MULTICLASS_SLICE_ROWS if options.multiclass else SLICE_ROWS


def cut(
    sizes: np.ndarray, most_rows: int | Callable[[], int], most_size: float = SLICE_SIZE
) -> Iterator[slice]:
    """Consecutive rows, within both limits unless a row is alone. A function is asked each time."""
    start = 0
    while left := len(sizes) - start:
        # Equal slices, since a small remainder costs as much Python as a whole one.
        slices_left = math.ceil(left / (most_rows() if callable(most_rows) else most_rows))
        totals = np.cumsum(sizes[start : start + math.ceil(left / slices_left)])
        stop = start + max(1, int(np.searchsorted(totals, most_size, "right")))
        yield slice(start, stop)
        start = stop


def halved(
    attempt: Callable[[slice], Result], rows: slice, failure: type[Exception] = BadRecord
) -> Iterator[tuple[slice, Result | BadRecord]]:
    """Try the rows at once, and then in halves. A row that is bad even alone gives its fault."""
    try:
        result: Result | BadRecord | None = attempt(rows)
    except failure as error:
        result = cast(BadRecord, error) if rows.stop - rows.start == 1 else None
    if result is not None:
        yield rows, result
        return
    middle = (rows.start + rows.stop) // 2
    yield from halved(attempt, slice(rows.start, middle), failure)
    yield from halved(attempt, slice(middle, rows.stop), failure)


def decoded(decode: Callable[[slice], Result], rows: slice) -> Iterator[tuple[slice, Result]]:
    """Decode the rows in halves while their fields' names are too many for a slice.

    Each value repeats the names of all that it is nested in, which only decoding can show.
    """

    def attempt(own: slice) -> Result:
        token = _room_for_names.set(SLICE_SIZE if own.stop - own.start > 1 else math.inf)
        try:
            return decode(own)
        finally:
            _room_for_names.reset(token)

    return cast(Iterator[tuple[slice, Result]], halved(attempt, rows, _TooManyNames))


def count_names(count: int, size_bytes: int, is_final: bool) -> None:
    """Make `decoded` halve its rows if they have too many names. Only final counts add up."""
    if (room := _room_for_names.get() - count - size_bytes / BYTES_PER_VALUE) < 0:
        raise _TooManyNames
    if is_final:
        _room_for_names.set(room)


def row_sizes(table: pa.Table, limit: float = math.inf) -> np.ndarray:
    """Raises BadRecord if they add up to more than `limit`. Offsets and indices need not be valid
    yet, as checking them may take as long as unfolding the table."""
    sizer, (strings, others) = _Sizer(limit), uneven_columns(table.schema)
    sizer.spend(table.num_rows)
    text = table.select(strings).get_total_buffer_size() / BYTES_PER_VALUE
    # A little text is taken to be spread evenly, which spares the Python work for each column.
    weighed, text = (others, text) if text < SLICE_SIZE / 2 else (others + strings, 0)
    sizes: Sizes = table.num_columns - len(weighed) + text / max(table.num_rows, 1)
    for index in weighed:
        if chunks := table.column(index).chunks:
            sizes += np.concatenate([np.broadcast_to(sizer.sizes(c), len(c)) for c in chunks])
    sizes = np.broadcast_to(sizes, table.num_rows)
    _Sizer(limit).spend(sizes.sum())
    return sizes


@per_schema
def uneven_columns(schema: pa.Schema) -> tuple[list[int], list[int]]:
    """The columns of strings, and all others that hold anything but numbers."""
    strings: list[int] = []
    others: list[int] = []
    for index, kind in enumerate(schema.types):
        if not is_number(kind):
            (strings if kind.id in OFFSET_TYPES else others).append(index)
    return strings, others


class _Sizer:
    """All that an array stores counts towards the limit, whether a row uses it or not."""

    def __init__(self, limit: float) -> None:
        self._limit, self._spent = limit, 0.0

    def spend(self, size: float) -> None:
        self._spent += size
        if self._spent > self._limit:
            raise BadRecord("too_large", f"the record holds over {self._limit:,} values")

    def sizes(self, array: Any) -> Sizes:
        kind = array.type
        if isinstance(kind, pa.BaseExtensionType):
            return self.sizes(array.storage)
        self.spend(len(array))
        if not len(array):
            return 1.0
        if kind.id in OFFSET_TYPES or kind in VIEW_TYPES:
            text = _text_bytes(array) // BYTES_PER_VALUE
            self.spend(text.sum(dtype=float))
            return text + 1.0
        if isinstance(kind, pa.FixedSizeBinaryType):
            return 1.0 + kind.byte_width // BYTES_PER_VALUE
        if isinstance(kind, pa.DictionaryType):
            indices = values_of(array.indices.cast(pa.int64(), safe=False), np.int64)
            return _taken(self.sizes(array.dictionary), indices)
        if isinstance(kind, pa.RunEndEncodedType):
            return _taken(self.sizes(array.values), run_indices(array))
        if isinstance(kind, (*LISTS, pa.FixedSizeListType, pa.MapType)):
            return self._list_sizes(array)
        children = [self.sizes(array.field(index)) for index in range(kind.num_fields)]
        if isinstance(kind, pa.DenseUnionType):
            return float(max(map(np.max, children), default=1))
        return sum(children) if children else 1.0

    def _list_sizes(self, array: Any) -> Sizes:
        if isinstance(array, pa.FixedSizeListArray):
            starts = (np.arange(len(array)) + array.offset) * array.type.list_size
            ends = starts + array.type.list_size
        else:
            offsets = values_of(array.offsets.cast(pa.int64()), np.int64)
            starts, ends = offsets[: len(array)], offsets[1:]
            if isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
                ends = starts + values_of(array.sizes.cast(pa.int64()), np.int64)
        starts, ends = (places.clip(0, len(array.values)) for places in (starts, ends))
        if isinstance(items := self.sizes(array.values), np.ndarray):
            before = np.append(0, np.cumsum(items))
            totals = before[ends] - before[starts]
        else:
            totals = (ends - starts) * items
        return np.maximum(totals, 1.0)


def _text_bytes(array: pa.Array) -> np.ndarray:
    buffer, count = array.buffers()[1], array.offset + len(array)
    if array.type in VIEW_TYPES:
        # A view is 16 bytes, and starts with its length.
        lengths = np.frombuffer(buffer, np.uint32, 4 * count)[4 * array.offset :: 4]
        return lengths * is_valid(array)
    offsets: np.ndarray = np.frombuffer(buffer, OFFSET_TYPES[array.type.id], count + 1)[
        array.offset :
    ]
    return np.maximum(offsets[1:] - offsets[:-1], 0)


def _taken(sizes: Sizes, indices: np.ndarray) -> Any:
    return sizes.take(indices, mode="clip") if isinstance(sizes, np.ndarray) else sizes
