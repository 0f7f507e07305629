"""Turns Kafka records into batches: JSON, a user's Arrow, or a packer's, with repeats dropped."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamlin.connectors.kafka.reader import Delivery, TopicReader
from streamlin.connectors.kafka.records import PartitionId, RecordColumns
from streamlin.events.batch import BadRecord, Rejection
from streamlin.events.decode.decoder import Decoder, is_arrow, read_arrow
from streamlin.native.arrow import number_array
from streamlin.service.kafka import packing
from streamlin.service.kafka.arrow_records import serialized
from streamlin.service.kafka.offsets import Mark, Marks
from streamlin.service.kafka.parts import WHOLE_RECORD, Original, Origins, Part
from streamlin.settings.events import EventOptions


@dataclass
class Taken:
    parts: list[Part] = field(default_factory=list)
    marks: dict[PartitionId, Mark] = field(default_factory=dict)
    """Those that have moved."""
    repeats: int = 0
    is_waiting: bool = False
    """For the schema registry."""


class Intake:
    """Only the learner has `marks`: in a group, a repeat may be the first copy to get through."""

    def __init__(self, options: EventOptions, reader: TopicReader, marks: Marks | None) -> None:
        self._options, self._decoder, self._sources = options, Decoder(options), reader.sources
        self._labels_topic = reader.subscription.labels_topic
        self._marks = None if marks is None else Marks(marks)

    def take(self, delivery: Delivery) -> Iterator[Taken]:
        taken = Taken()
        for records, is_table in _runs(delivery.records):
            rows = np.full(len(records), WHOLE_RECORD, np.int32)
            origins = Origins(self._sources, records.sources, records.offsets, rows, records.epochs)
            part = (
                self._arrow(records, origins, taken) if is_table else self._json(records, origins)
            )
            if len(part.origins):
                self._mark_labels(part)
                _fill_times(part, records, is_table)
                taken.parts.append(part)
        if self._marks is not None:
            taken.marks |= self._marks.move_to(delivery.positions)
        yield taken

    def _mark_labels(self, part: Part) -> None:
        """A record of the labels topic is a label, whatever other fields it has."""
        if self._labels_topic:
            is_labels = np.array([s.topic == self._labels_topic for s in part.origins.sources])
            if (rows := is_labels[part.origins.indices[part.batch.positions]]).any():
                part.batch = part.batch.as_labels(rows)

    def _json(self, records: RecordColumns, origins: Origins) -> Part:
        batch = self._decoder.records(records.values.tolist())
        return Part(batch, origins, lambda at: (records.keys[at], records.values[at]))

    def _arrow(self, record: RecordColumns, origin: Origins, taken: Taken) -> Part:
        try:
            table = read_arrow(record.values[0])
            if is_packed := packing.is_packed(table):
                origins = packing.origins_of(table, self._options)
            else:
                origins = origin[np.zeros(table.num_rows, np.intp)]
                origins.rows = np.arange(table.num_rows, dtype=np.int32)
            is_new = (self._marks or Marks()).is_new(origins, is_packed)
            if not is_new.all():
                table, origins = table.take(number_array(np.flatnonzero(is_new))), origins[is_new]
            part = self._table(table, origins, is_packed)
        except BadRecord as error:
            batch = self._decoder.objects([])
            batch.rejections = [Rejection(0, error.reason, str(error))]
            return Part(batch, origin, lambda _: (record.keys[0], record.values[0]), True)
        taken.repeats += len(is_new) - len(origins)
        if is_packed and self._marks is not None:
            taken.marks |= self._marks.move_past(origins)
        return part

    def _table(self, table: pa.Table, origins: Origins, is_packed: bool) -> Part:
        notes = packing.notes_of(table) if is_packed else {}
        if rejected := [row for row, note in notes.items() if note.fault]:
            kept = np.delete(np.arange(table.num_rows), rejected)
            events = table.take(number_array(kept))
            batch = packing.with_faults(self._decoder.table(events), kept, notes)
        else:
            batch = self._decoder.table(table)

        def original(row: int) -> Original | None:
            if (note := notes.get(row)) and (note.is_sent or note.original):
                return note.original
            alone = table.take(number_array(np.array([row]))).replace_schema_metadata()
            return None, serialized(alone)

        return Part(batch, origins, original, is_arrow=True, is_packed=is_packed)


def _runs(records: RecordColumns) -> Iterator[tuple[RecordColumns, bool]]:
    """Each Arrow record alone, and the JSON records between them together."""
    values, start = records.values.tolist(), 0
    for at in [at for at, value in enumerate(values) if value and value[0] == 255]:
        if is_arrow(values[at]):
            if start < at:
                yield records[start:at], False
            yield records[at : at + 1], True
            start = at + 1
    if start < len(records):
        yield records[start:], False


def _fill_times(part: Part, records: RecordColumns, is_table: bool) -> None:
    """An event that states no time takes its record's, so a backlog ages as it did live."""
    stamps = records.timestamps_ms[0 if is_table else part.batch.positions]
    times = part.batch.times
    np.copyto(times, stamps / 1000, where=np.isnan(times) & (stamps >= 0))
    # One producer with a wrong clock must not make every waiting event expire.
    np.minimum(times, time.time(), out=times)
