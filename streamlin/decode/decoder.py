"""Where input enters: JSON records, Python objects and Arrow tables become batches."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from streamlin.decode import json_text, msgpack, packed
from streamlin.decode.arrow_stream import DAMAGE
from streamlin.decode.arrow_types import is_columnar, per_schema, plain_table
from streamlin.decode.batches import BatchMaker, Faults, NotPlain
from streamlin.decode.columns import RESERVED_PREFIX, NotColumnar
from streamlin.decode.json_columns import ColumnReader
from streamlin.events.batch import BadRecord, Batch, Rejection
from streamlin.events.limits import MAX_RECORD_BYTES
from streamlin.native.arrow import is_valid, number_array
from streamlin.settings.events import EventOptions

Ids: TypeAlias = pa.StringArray | None

NOTHING = msgpack.encode({})
NULL_EVENT = ("tombstone", "the event is null")

# Of a map's repeated key the last value counts, as in JSON. pyarrow would print each such key.
warnings.filterwarnings("ignore", "Encountered key .* which was already encountered")


class Decoder:
    """Any thread may use it. A batch's positions count the events that were given.

    Where `ids` are given, there is one for each event, and unless null it replaces the event's own.
    """

    def __init__(self, options: EventOptions, maker: BatchMaker | None = None) -> None:
        self.options, self._maker = options, maker or BatchMaker(options)
        self._path = options.event_path.split(".") if options.event_path else []
        self._no_event = ("not_an_object", f"there is nothing at --event-path {options.event_path}")
        self._decode = json_text.strict_decoder(self._path)
        self._columns = ColumnReader(options, self._path)

    def records(self, values: Sequence[bytes | None], ids: Ids = None) -> Batch:
        """One JSON event a record. None is a tombstone."""
        size_bytes = sum(map(len, filter(None, values)))
        if size_bytes > MAX_RECORD_BYTES or not (found := self._columns.read(values, size_bytes)):
            return self._records(values, ids)
        try:
            batch = self._maker.from_columns(found.numbers, found.texts, _taken(ids, found.rows))
        except NotColumnar:
            return self._records(values, ids)
        batch, is_left = placed(batch, found.rows), np.ones(len(values), bool)
        is_left[found.rows[found.is_sure]] = False
        if not is_left.any():
            return batch
        rejections = [r for r in batch.rejections if not is_left[r.position]]
        if not found.is_sure.all():
            batch = batch.select(~is_left[batch.positions])
        left = np.flatnonzero(is_left)
        others = self._records([values[row] for row in left.tolist()], _taken(ids, left))
        return Batch.merged([replace(batch, rejections=rejections), placed(others, left)])

    def events(self, events: pa.Table | list[bytes], ids: Ids = None) -> Batch:
        return self.records(events, ids) if isinstance(events, list) else self.table(events, ids)

    def objects(self, objects: Sequence[Any]) -> Batch:
        return self._objects(objects, self._path, None)

    def table(self, table: pa.Table | pa.RecordBatch, ids: Ids = None) -> Batch:
        """Raises BadRecord if the table as a whole cannot be read."""
        if isinstance(table, pa.RecordBatch):
            table = pa.Table.from_batches([table])
        if not table.num_rows:
            return self.objects([])
        is_packed, own_columns = _columns_of(table.schema)
        if is_packed:
            return self._maker.from_table(table)
        table = table if own_columns is None else table.select(own_columns)
        return self._table(table, self._path, ids)

    def _records(self, values: Sequence[Any], ids: Ids) -> Batch:
        faults: Faults = {}
        events: list[bytes] = []
        append, encode, decode = events.append, msgpack.encode_plain, self._decode
        for value in values:
            try:
                if len(value) <= MAX_RECORD_BYTES and type(event := decode(value)) is dict:
                    append(encode(event))
                    continue
            except (ValueError, TypeError, OverflowError, RecursionError):
                pass
            append(self._unusual_record(value, len(events), faults))
        return self._maker.from_events(events, faults, ids)

    def _unusual_record(self, value: bytes | None, row: int, faults: Faults) -> bytes:
        try:
            if value is None:
                raise BadRecord("tombstone", "the record has no value")
            if (event := json_text.loads(value)) is None:
                raise BadRecord(*NULL_EVENT)
        except BadRecord as error:
            faults[row] = (error.reason, str(error))
            return NOTHING
        return self._encode(event, self._path, row, faults)

    def _table(self, table: pa.Table, path: list[str], ids: Ids) -> Batch:
        """The events lie at `path` in each row."""
        if path and (index := table.schema.get_field_index(path[0])) >= 0:
            column = table.column(index)
            if pa.types.is_struct(column.type) and column.type.num_fields:
                return self._inside(column, path[1:], ids)
        table = plain_table(table)
        if not path and is_columnar(table.schema):
            with contextlib.suppress(NotColumnar, pa.ArrowException):
                return self._maker.from_table(table, ids)
        try:
            rows = table.to_pylist(maps_as_pydicts="lossy") or [{}] * table.num_rows
        except (*DAMAGE, TypeError) as error:
            raise BadRecord("invalid_arrow", f"the table cannot be read: {error}") from None
        return self._objects(rows, path, ids)

    def _inside(self, envelope: pa.ChunkedArray, path: list[str], ids: Ids) -> Batch:
        table = pa.Table.from_arrays(envelope.flatten(), envelope.type.names)
        if not envelope.null_count:
            return self._table(table, path, ids)
        is_there = np.concatenate([is_valid(chunk) for chunk in envelope.chunks])
        rows, fault = np.flatnonzero(is_there), self._no_event if path else NULL_EVENT
        if len(rows):
            batch = self._table(_taken(plain_table(table), rows), path, _taken(ids, rows))
        else:
            batch = self.objects([])
        return placed(batch, rows, dict.fromkeys(np.flatnonzero(~is_there).tolist(), fault))

    def _objects(self, objects: Sequence[Any], path: list[str], ids: Ids) -> Batch:
        faults: Faults = {}
        events = [self._encode(event, path, row, faults) for row, event in enumerate(objects)]
        try:
            return self._maker.from_events(events, faults, ids)
        except NotPlain as unusual:
            for row in unusual.rows:
                events[row] = self._encode(msgpack.plain(objects[row]), path, row, faults)
            return self._maker.from_events(events, faults, ids)

    def _encode(self, event: Any, path: list[str], row: int, faults: Faults) -> bytes:
        try:
            for key in path:
                if not isinstance(event := _opened(event), Mapping) or key not in event:
                    raise BadRecord(*self._no_event)
                event = event[key]
            if event is None and path:
                raise BadRecord(*NULL_EVENT)
            return msgpack.encode(_opened(event))
        except BadRecord as error:
            faults[row] = (error.reason, str(error))
            return NOTHING
        except RecursionError:
            return msgpack.TOO_DEEP


def _opened(event: Any) -> Any:
    """An event or envelope may come as JSON in a string, as MongoDB's do from Debezium."""
    is_json = isinstance(event, str) and event.lstrip().startswith("{")
    return json_text.loads(event.encode(errors="replace")) if is_json else event


def _taken(column: Any, rows: np.ndarray) -> Any:
    return None if column is None else column.take(number_array(rows))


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
