"""The records of the packed topic.

A packed table has a row for each event or rejection, in the order in which they were read. Beside
the event's cells a row names its origin, by which the learner knows a repeat. Rejections travel
too, so that the learner counts each of them once.
"""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa

from streamlin.connectors.kafka.client import UNKNOWN_EPOCH
from streamlin.connectors.kafka.records import PartitionId
from streamlin.decode import packed
from streamlin.decode.arrow_stream import read_stream, serialized
from streamlin.decode.slices import halved
from streamlin.errors import UserError
from streamlin.events.batch import REASONS, BadRecord, Batch
from streamlin.native.arrow import is_valid, number_array, single_array, values_of
from streamlin.service.kafka.origins import KafkaBatch, Original, Origins
from streamlin.settings.base import flag_name
from streamlin.settings.events import EventOptions

HEADER = b"streamlin.packed"
ORIGIN = {"streamlin.source": np.int32, "streamlin.offset": np.int64, "streamlin.row": np.int32}
EPOCH = "streamlin.epoch"
"""Packers of version 0.1 wrote no such column."""
NOTE = "streamlin.note"
FIELD_OPTIONS = ("label", "id", "weight", "time", "event_path")
DETAIL_CHARACTERS = 300


class Header(msgspec.Struct):
    sources: list[PartitionId]
    fields: dict[str, str | None]
    """The options with which the packer told labels and ids from features."""


class Note(msgspec.Struct, frozen=True, array_like=True):
    """Goes with a row that the packer rejected, or that the learner may."""

    fault: tuple[str, str] | None
    original: Original | None
    is_sent: bool = False
    """Whether the packer has sent the dead letter."""


def values(
    part: KafkaBatch, notes: Mapping[int, Note], options: EventOptions, room_bytes: int
) -> Iterator[bytes | int]:
    """A part as record values, and the position of any row that is too large even alone."""
    fields = {name: getattr(options, name) for name in FIELD_OPTIONS}

    def encode(rows: slice) -> bytes:
        start, stop = rows.start, rows.stop
        is_whole = stop - start == len(part.origins)
        batch = part.batch if is_whole else between(part.batch, start, stop)
        table, origins = packed.pack(batch), part.origins[start:stop]
        if len(batch) < len(origins):
            events = np.full(len(origins), -1)
            events[batch.positions - start] = np.arange(len(batch))
            table = table.take(number_array(events, events >= 0))
        used, indices = np.unique(origins.indices, return_inverse=True)
        columns = (indices, origins.offsets, origins.rows)
        for (name, kind), column in zip(ORIGIN.items(), columns, strict=True):
            table = table.append_column(name, number_array(column.astype(kind)))
        table = table.append_column(EPOCH, number_array(origins.epochs))
        if any(start <= position < stop for position in notes):
            texts = [notes.get(p) and msgspec.msgpack.encode(notes[p]) for p in range(start, stop)]
            table = table.append_column(NOTE, pa.array(texts, pa.binary()))
        header = Header([origins.sources[index] for index in used], fields)
        value = serialized(table.replace_schema_metadata({HEADER: msgspec.json.encode(header)}))
        if len(value) > room_bytes:
            raise BadRecord("too_large", "the topic would refuse the record")
        read_stream(value)  # Raises if the learner would.
        return value

    found = halved(encode, slice(0, len(part.origins)))
    return (value if isinstance(value, bytes) else rows.start for rows, value in found)


def between(batch: Batch, start: int, stop: int) -> Batch:
    """The events at some positions."""
    return batch.select((batch.positions >= start) & (batch.positions < stop))


def is_packed(table: pa.Table) -> bool:
    return HEADER in (table.schema.metadata or {})


def origins_of(table: pa.Table, options: EventOptions) -> Origins:
    """Raises BadRecord if no packer wrote the table."""
    try:
        header = msgspec.json.decode(table.schema.metadata[HEADER], type=Header)
        columns = [
            values_of(single_array(table[name]).cast(pa.from_numpy_dtype(kind)), kind)
            for name, kind in ORIGIN.items()
        ]
        epochs = np.full(table.num_rows, UNKNOWN_EPOCH, np.int32)
        if EPOCH in table.column_names:
            epochs = values_of(single_array(table[EPOCH]).cast(pa.int32()), np.int32)
    except (ValueError, KeyError, pa.ArrowException) as error:
        raise BadRecord("invalid_arrow", f"a packed record names no origin: {error}") from None
    if not ((columns[0] >= 0) & (columns[0] < len(header.sources))).all():
        raise BadRecord("invalid_arrow", "a packed record names an unknown source")
    for name in FIELD_OPTIONS:
        ours, theirs = getattr(options, name), header.fields.get(name)
        if ours not in (theirs, getattr(EventOptions(), name)):
            raise UserError(
                f"{flag_name(name)} is {ours!r} here, but the events were packed with "
                f"{theirs!r}: give it to `streamlin pack`, which is what reads the fields"
            )
    return Origins(header.sources, columns[0], columns[1], columns[2], epochs)


def notes_of(table: pa.Table) -> dict[int, Note]:
    if NOTE not in table.column_names:
        return {}
    try:
        column = single_array(table[NOTE])
        notes = {
            row: msgspec.msgpack.decode(column[row].as_py(), type=Note)
            for row in np.flatnonzero(is_valid(column)).tolist()
        }
    except (ValueError, TypeError, KeyError) as error:
        raise BadRecord("invalid_arrow", f"{NOTE} cannot be read: {error}") from None
    if any(note.fault and note.fault[0] not in REASONS for note in notes.values()):
        raise BadRecord("invalid_arrow", f"{NOTE} names an unknown reason")
    return notes
