"""Where input enters: JSON records, Python objects and Arrow tables become batches."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.events.batch import BadRecord, Batch, Rejection
from streamlin.events.decode import flatten, json_text, packed
from streamlin.events.decode.arrow_stream import DAMAGE, MAGIC, read_stream
from streamlin.events.decode.arrow_types import is_columnar, plain_table
from streamlin.events.decode.batches import TOO_LARGE, BatchMaker, Faults, NotPlain
from streamlin.events.decode.columns import RESERVED_PREFIX, NotColumnar
from streamlin.events.decode.schemas import per_schema
from streamlin.events.limits import MAX_RECORD_BYTES
from streamlin.native.arrow import is_valid, number_array
from streamlin.settings.events import EventOptions

NOTHING = flatten.encode({})
NULL_EVENT = ("tombstone", "the event is null")

# Of a map's repeated key the last value counts, as in JSON. pyarrow would print each such key.
warnings.filterwarnings("ignore", "Encountered key .* which was already encountered")


class Decoder:
    """Any thread may use it. A batch's positions count the events that were given."""

    def __init__(self, options: EventOptions) -> None:
        self.options, self._maker = options, BatchMaker(options)
        self._path = options.event_path.split(".") if options.event_path else []
        self._no_event = ("not_an_object", f"there is nothing at --event-path {options.event_path}")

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
        return self._objects(objects, self._path)

    def table(self, table: pa.Table | pa.RecordBatch) -> Batch:
        """Raises BadRecord if the table as a whole cannot be read."""
        if isinstance(table, pa.RecordBatch):
            table = pa.Table.from_batches([table])
        if not table.num_rows:
            return self.objects([])
        is_packed, own_columns = _columns_of(table.schema)
        if is_packed:
            return self._maker.from_table(table)
        return self._table(table if own_columns is None else table.select(own_columns), self._path)

    def _table(self, table: pa.Table, path: list[str]) -> Batch:
        """The events lie at `path` in each row."""
        if path and (index := table.schema.get_field_index(path[0])) >= 0:
            column = table.column(index)
            if pa.types.is_struct(column.type) and column.type.num_fields:
                return self._opened(column, path[1:])
        table = plain_table(table)
        if not path and is_columnar(table.schema):
            with contextlib.suppress(NotColumnar, pa.ArrowException):
                return self._maker.from_table(table)
        try:
            rows = table.to_pylist(maps_as_pydicts="lossy") or [{}] * table.num_rows
        except (*DAMAGE, TypeError) as error:
            raise BadRecord("invalid_arrow", f"the table cannot be read: {error}") from None
        return self._objects(rows, path)

    def _opened(self, envelope: pa.ChunkedArray, path: list[str]) -> Batch:
        table = pa.Table.from_arrays(envelope.flatten(), envelope.type.names)
        if not envelope.null_count:
            return self._table(table, path)
        is_there = np.concatenate([is_valid(chunk) for chunk in envelope.chunks])
        rows, fault = np.flatnonzero(is_there), self._no_event if path else NULL_EVENT
        batch = self.objects([])
        if len(rows):
            batch = self._table(plain_table(table).take(number_array(rows)), path)
        return placed(batch, rows, dict.fromkeys(np.flatnonzero(~is_there).tolist(), fault))

    def _objects(self, objects: Sequence[Any], path: list[str]) -> Batch:
        faults: Faults = {}
        events = [self._encode(event, row, faults, path) for row, event in enumerate(objects)]
        try:
            return self._maker.from_events(events, faults)
        except NotPlain as unusual:
            for row in unusual.rows:
                events[row] = self._encode(flatten.plain(objects[row]), row, faults, path)
            return self._maker.from_events(events, faults)

    def _flattened(self, events: list[bytes], faults: Faults) -> Batch:
        return self._maker.from_events(events, faults)

    def _encode(
        self,
        event: Any,
        row: int,
        faults: Faults,
        path: list[str] | None = None,
        is_json: bool = False,
    ) -> bytes:
        try:
            if is_json:
                if event is None:
                    raise BadRecord("tombstone", "the record has no value")
                event = json_text.loads(event)
            for key in self._path if path is None else path:
                if not isinstance(event, Mapping) or key not in event:
                    raise BadRecord(*self._no_event)
                event = event[key]
            if event is None and (is_json or self._path):
                raise BadRecord(*NULL_EVENT)
            return flatten.encode(event)
        except BadRecord as error:
            faults[row] = (error.reason, str(error))
        except RecursionError:
            faults[row] = TOO_LARGE
        return NOTHING


def placed(batch: Batch, rows: np.ndarray, faults: Faults | None = None) -> Batch:
    """A batch of some `rows` of a larger input, with that input's positions and other faults."""
    rejections = [r._replace(position=int(rows[r.position])) for r in batch.rejections]
    rejections += [Rejection(row, *fault) for row, fault in (faults or {}).items()]
    return replace(batch, positions=rows[batch.positions], rejections=sorted(rejections))


@per_schema
def _columns_of(schema: pa.Schema) -> tuple[bool, list[int] | None]:
    """Whether a packer wrote the table, and which columns are the user's unless all are."""
    own = [index for index, name in enumerate(schema.names) if not name.startswith(RESERVED_PREFIX)]
    return packed.CELLS in schema.names, own if len(own) < len(schema) else None


def is_arrow(value: bytes) -> bool:
    return value[:4] == MAGIC


def read_arrow(value: bytes) -> pa.Table:
    table = read_stream(value)[0]
    try:
        table.column_names  # noqa: B018
    except UnicodeError as error:
        raise BadRecord("invalid_arrow", str(error)) from None
    return table
