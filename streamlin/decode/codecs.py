"""The formats in which a record may come, and which of them each record has.

| A record starts with | It holds |
|---|---|
| Four bytes of 255 | An Arrow table, a user's or a packer's, with an event in each row |
| A zero or a one | The name of a registered schema, then one event: Avro, Protobuf or JSON |
| Anything else | One event in JSON |
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from streamlin.decode import arrow_stream, json_text, registered
from streamlin.decode.batches import Faults
from streamlin.decode.decoder import Decoder, placed
from streamlin.decode.registered import Codec, Events, RegisteredSchema, SchemaId, unusable
from streamlin.decode.slices import SLICE_SIZE, cut, halved
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Batch, Rejection
from streamlin.native.arrow import number_array

Result = TypeVar("Result")
Lookup = Callable[[SchemaId, str], RegisteredSchema]
"""Takes the subject too, such as `orders-value`."""

MAX_EVENT_SIZE = 8 * SLICE_SIZE
"""The most that a record of one event may be able to unfold to."""
DOCUMENT_SIZE = 2 * SLICE_SIZE
HEAD_BYTES = 24
"""Records are told apart by this much of their start, which holds all but the longest prefix."""


def _avro(schema: RegisteredSchema, _: tuple[int, ...]) -> Codec:
    from streamlin.decode.avro import avro_codec

    return avro_codec(schema)


def _protobuf(schema: RegisteredSchema, indexes: tuple[int, ...]) -> Codec:
    from streamlin.decode.protobuf import protobuf_codec

    return protobuf_codec(schema, indexes)


JSON = Codec(list, "invalid_json")
REGISTERED = {"AVRO": _avro, "PROTOBUF": _protobuf, "JSON": lambda *_: JSON}
"""The codec of a schema, by its type."""


class TooManyEvents(UserError):
    """For one request."""


class Group(NamedTuple):
    """Records of one event each that are read alike."""

    codec: Codec
    prefix_bytes: int
    rows: np.ndarray

    def read(self, values: np.ndarray, rows: np.ndarray) -> Events:
        own, start = values[rows].tolist(), self.prefix_bytes
        # A record that may unfold too far is alone in its run.
        if len(own) == 1 and self.codec.sizes(np.array(len(own[0] or b""))) > MAX_EVENT_SIZE:
            raise BadRecord("too_large", f"the record may unfold to over {MAX_EVENT_SIZE:,} values")
        return self.codec.read(map(operator.itemgetter(slice(start, None)), own) if start else own)


class ByFormat(NamedTuple):
    """Some records, grouped by their format. Nothing is decoded yet."""

    values: np.ndarray
    groups: list[Group]
    faults: Faults
    tables: list[int]
    """The records that hold Arrow."""

    def runs(
        self, lengths: np.ndarray, most_rows: int | Callable[[], int]
    ) -> Iterator[tuple[slice, bool]]:
        """Each Arrow record alone, flagged, and bounded slices of the records between them."""
        sizes = np.zeros(len(self.values))
        for group in self.groups:
            sizes[group.rows] = group.codec.sizes(lengths[group.rows])
        for before, after in itertools.pairwise([-1, *self.tables, len(self.values)]):
            for rows in cut(sizes[before + 1 : after], most_rows):
                yield slice(before + 1 + rows.start, before + 1 + rows.stop), False
            if after < len(self.values):
                yield slice(after, after + 1), True

    def batch(self, decoder: Decoder, run: slice, ids: pa.StringArray | None = None) -> Batch:
        """The events of a run that holds no Arrow. `ids` has an item for each of all records."""
        faults = {row: fault for row, fault in self.faults.items() if run.start <= row < run.stop}
        batches: list[Batch] = []
        for group in self.groups:
            first, last = np.searchsorted(group.rows, (run.start, run.stop))
            if first < last:
                read = functools.partial(self._read, decoder, group, ids)
                batches += isolated(read, group.rows[first:last], group.codec.fault, faults)
        batch = Batch.merged(batches or [decoder.objects([])])
        batch.rejections = sorted(batch.rejections + [Rejection(r, *f) for r, f in faults.items()])
        return batch.shifted(-run.start)

    def _read(
        self, decoder: Decoder, group: Group, ids: pa.StringArray | None, rows: np.ndarray
    ) -> Batch:
        ids = None if ids is None else ids.take(number_array(rows))
        return placed(decoder.events(group.read(self.values, rows), ids), rows)


class Codecs:
    """Any thread may use it."""

    def __init__(
        self, lookup: Lookup | None = None, id_from_key: bool = False, subject: str = ""
    ) -> None:
        """`lookup` asks a registry. Without one, no record can name a schema. `subject` is that of
        the records that come from no topic."""
        self.lookup, self.id_from_key, self._subject = lookup, id_from_key, subject

    def classify(self, values: np.ndarray, subjects: np.ndarray | None = None) -> ByFormat:
        """Takes bytes and None in an array of objects. Raises RegistryDown, or another UserError
        that is no record's fault."""
        heads = values.astype(f"S{HEAD_BYTES}").view(np.uint8).reshape(-1, HEAD_BYTES)
        is_table = heads.view("<u4")[:, 0] == int.from_bytes(arrow_stream.MAGIC)
        rest = np.flatnonzero(heads[:, 0] <= (max(registered.ID_BYTES) if self.lookup else -1))
        # Padding looks like a prefix's zeros, so lengths count too.
        lengths = np.fromiter(map(len, values[rest].tolist()), np.int64, len(rest))
        rest, lengths = rest[lengths > 0], lengths[lengths > 0]
        is_json = ~is_table
        is_json[rest] = False
        found = ByFormat(values, [], {}, np.flatnonzero(is_table).tolist())
        if is_json.any():
            found.groups.append(Group(JSON, 0, np.flatnonzero(is_json)))
        while len(rest):
            is_alike = np.arange(len(rest)) == 0
            try:
                subject = self._subject if subjects is None else subjects[rest[0]]
                codec, size = self._codec(values[rest[0]], subject)
                if size <= HEAD_BYTES:
                    prefixes = heads[rest, :size].view(f"S{size}")[:, 0]
                    is_alike = (prefixes == prefixes[0]) & (lengths >= size)
                    is_alike &= subjects is None or subjects[rest] == subject
                found.groups.append(Group(codec, size, rest[is_alike]))
            except BadRecord as error:
                found.faults[int(rest[0])] = (error.reason, str(error))
            rest, lengths = rest[~is_alike], lengths[~is_alike]
        return found

    def _codec(self, value: bytes, subject: str) -> tuple[Codec, int]:
        """A record's codec, and the length of its prefix."""
        assert self.lookup
        name, end = registered.schema_id(value)
        schema = self.lookup(name, subject)
        is_nested = schema.kind == "PROTOBUF"
        indexes, end = registered.message_indexes(value, end) if is_nested else ((), end)
        if isinstance(codec := _opened(schema, indexes), Codec):
            return codec, end
        raise BadRecord(codec[0], f"schema {name}: {codec[1]}")

    def document(self, decoder: Decoder, body: bytes, most_events: int) -> tuple[Batch, int, bool]:
        """What one request holds: its events, their count, and whether they came as a list.
        A JSON array is a list too. Raises TooManyEvents, BadRecord, and what `classify` does."""
        too_many = TooManyEvents(f"the list has over {most_events:,} events")
        if body.startswith(arrow_stream.MAGIC):
            read = functools.partial(arrow_stream.read_stream, body, DOCUMENT_SIZE)
            if (table := guarded(read, "invalid_arrow")[0]).num_rows > most_events:
                raise too_many
            return guarded(lambda: decoder.table(table), "invalid_arrow"), table.num_rows, True
        if self.lookup and body and body[0] in registered.ID_BYTES:
            return self.classify(np.array([body], object)).batch(decoder, slice(0, 1)), 1, False
        events = json_text.loads(body)
        if not isinstance(events, list):
            return decoder.objects([events]), 1, False
        if len(events) > most_events:
            raise too_many
        return decoder.objects(events), len(events), True


@functools.lru_cache(256)
def _opened(schema: RegisteredSchema, indexes: tuple[int, ...]) -> Codec | tuple[str, str]:
    """A codec, or the reason and detail of its fault. Both are cached, as either may run protoc."""
    try:
        if schema.kind not in REGISTERED:
            raise unusable(f"its type, {schema.kind}, is not one of {', '.join(REGISTERED)}")
        return guarded(lambda: REGISTERED[schema.kind](schema, indexes), "schema_registry")
    except BadRecord as error:
        return error.reason, str(error)


def guarded(read: Callable[[], Result], reason: str) -> Result:
    """Whatever a decoder raises becomes a BadRecord. A panic in Rust is not even an Exception."""
    try:
        return read()
    except (UserError, KeyboardInterrupt, SystemExit):
        raise
    except ImportError as error:  # This is no record's fault.
        raise UserError(f"a decoder is not installed properly: {error}") from None
    except BaseException as error:
        raise BadRecord(reason, f"it cannot be read: {str(error) or repr(error)}") from None


def isolated(
    read: Callable[[np.ndarray], Result], rows: np.ndarray, reason: str, faults: Faults
) -> list[Result]:
    """Read the rows in as few parts as will leave out each bad one, which is added to `faults`.
    So whether a record is good depends on it alone."""
    results, every = [], slice(0, len(rows))
    for own, result in halved(lambda at: guarded(lambda: read(rows[at]), reason), every):
        if isinstance(result, BadRecord):
            faults[int(rows[own.start])] = (result.reason, str(result))
        else:
            results.append(result)
    return results
