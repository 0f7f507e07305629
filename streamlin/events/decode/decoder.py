"""Where input enters: JSON records, Python objects and Arrow tables become batches."""

import contextlib
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.events.batch import BadRecord, Batch
from streamlin.events.decode import flatten, json_text, packed
from streamlin.events.decode.batches import TOO_LARGE, BatchMaker, Faults, NotPlain
from streamlin.events.decode.columns import RESERVED_PREFIX, NotColumnar
from streamlin.events.decode.ipc import decompressed_bytes
from streamlin.events.limits import (
    MAX_ARROW_BYTES,
    MAX_ARROW_VALUES,
    MAX_RECORD_BYTES,
)
from streamlin.native.arrow import text_of
from streamlin.settings.events import EventOptions

NOTHING = flatten.encode({})


class Decoder:
    """Holds no state, so any thread may use it."""

    def __init__(self, options: EventOptions) -> None:
        self._options = options
        self._maker = BatchMaker(options)
        self._path = options.event_path.split(".") if options.event_path else []

    def records(self, values: Sequence[bytes | None]) -> Batch:
        """One JSON event a record. None is a tombstone."""
        faults: Faults = {}
        events: list[bytes] = []
        if self._path or max(map(len, filter(None, values)), default=0) > MAX_RECORD_BYTES:
            events = [self._encode(v, row, faults, is_json=True) for row, v in enumerate(values)]
            return self._flattened(events, faults)
        append, encode, misses = events.append, flatten.encode_plain, 0
        decode = json_text.decoder_for(values)
        for value in values:
            try:
                append(encode(decode(value)))
            except (ValueError, TypeError, OverflowError, RecursionError):
                append(self._encode(value, len(events), faults, is_json=True))
                misses += 1
                if misses > 8 + len(events) // 4:
                    decode = json_text.decode_any
        return self._flattened(events, faults)

    def objects(self, objects: Sequence[Any]) -> Batch:
        faults: Faults = {}
        events = [self._encode(event, row, faults) for row, event in enumerate(objects)]
        return self._flattened(events, faults, objects)

    def table(self, table: pa.Table | pa.RecordBatch) -> Batch:
        if isinstance(table, pa.RecordBatch):
            table = pa.Table.from_batches([table])
        names = table.column_names
        if not table.num_rows:
            return self.objects([])
        if packed.CELLS in names or not self._path:
            with contextlib.suppress(NotColumnar):
                return self._maker.from_table(table)
        table = table.select([i for i, n in enumerate(names) if not n.startswith(RESERVED_PREFIX)])
        try:
            return self.objects(table.to_pylist(maps_as_pydicts="lossy"))
        except (ValueError, TypeError, OverflowError, KeyError, pa.ArrowException) as error:
            raise BadRecord("invalid_arrow", f"the table cannot be read: {error}") from None

    def _encode(self, event: Any, row: int, faults: Faults, is_json: bool = False) -> bytes:
        try:
            if is_json:
                if event is None:
                    raise BadRecord("tombstone", "the record has no value")
                event = json_text.loads(event)
            for key in self._path:
                if not isinstance(event, Mapping) or key not in event:
                    path = self._options.event_path
                    raise BadRecord("not_an_object", f"there is nothing at --event-path {path}")
                event = event[key]
            if is_json and event is None:
                raise BadRecord("tombstone", "the event is null")
            return flatten.encode(event)
        except BadRecord as error:
            faults[row] = (error.reason, str(error))
        except RecursionError:
            faults[row] = TOO_LARGE
        return NOTHING

    def _flattened(self, events: list[bytes], faults: Faults, objects: Sequence[Any] = ()) -> Batch:
        try:
            return self._maker.from_events(events, faults)
        except NotPlain as unusual:
            for row in unusual.rows:
                events[row] = self._encode(flatten.plain(objects[row]), row, faults)
            return self._flattened(events, faults)


def is_arrow(value: bytes) -> bool:
    """Every Arrow IPC stream starts with these bytes, and no JSON does."""
    return value[:4] == b"\xff\xff\xff\xff"


def read_arrow(value: bytes) -> pa.Table:
    """An Arrow IPC stream, checked so that no offset or index points outside its buffer."""
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecord("too_large", f"the record is over {MAX_RECORD_BYTES >> 20} MiB")
    try:
        if decompressed_bytes(value) > MAX_ARROW_BYTES:
            raise BadRecord("too_large", f"the record unpacks to over {MAX_ARROW_BYTES >> 20} MiB")
        table = pa.ipc.open_stream(value).read_all()
        table.validate()
        sizes = [_size(chunk) for column in table.columns for chunk in column.chunks]
        if table.num_rows + sum(sizes) > MAX_ARROW_VALUES:
            raise BadRecord("too_large", f"the record holds over {MAX_ARROW_VALUES:,} values")
        table.validate(full=True)
        table.column_names  # noqa: B018  (raises if a name is not UTF-8)
    except BadRecord:
        raise
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        MemoryError,
        RecursionError,
        struct.error,
    ) as error:
        raise BadRecord("invalid_arrow", f"not a valid Arrow IPC stream: {error}") from None
    return table


def _size(array: pa.Array) -> int:
    """Values that the array unfolds to, with 16 bytes of repeated text counted as one."""
    if isinstance(array, pa.StructArray):
        return len(array) + sum(_size(array.field(index)) for index in range(array.type.num_fields))
    if isinstance(array, pa.DictionaryArray) and array.type.value_type == pa.string():
        array.dictionary.validate(full=True)
        return len(array) * (1 + int(np.diff(text_of(array.dictionary)[0]).max(initial=0)) // 16)
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return len(array) + _size(array.values)
    kind = array.type
    if kind.num_fields or "view" in str(kind) or isinstance(kind, pa.DictionaryType):
        raise BadRecord("invalid_arrow", f"a record may not hold a column of type {kind}")
    return len(array)
