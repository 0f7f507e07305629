"""Turns Kafka records into batches, a bounded slice at a time, with repeats dropped."""

import contextlib
import itertools
import logging
import operator
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from streamlin.connectors.kafka.client import Access, Unavailable
from streamlin.connectors.kafka.reader import Delivery, TopicReader
from streamlin.connectors.kafka.records import PartitionId, RecordColumns
from streamlin.decode import registered
from streamlin.decode.arrow_stream import serialized
from streamlin.decode.arrow_types import plain_table
from streamlin.decode.batches import TOO_LARGE
from streamlin.decode.codecs import ByFormat, Codecs, guarded
from streamlin.decode.decoder import Decoder, Ids, placed
from streamlin.decode.keys import ids_of
from streamlin.decode.slices import SLICE_SIZE, cut, decoded, slice_rows
from streamlin.events.batch import BadRecord, Batch
from streamlin.native.arrow import number_array
from streamlin.service.kafka import packing
from streamlin.service.kafka.arrow_rows import ArrowRows, grouped
from streamlin.service.kafka.offsets import Mark, Marks
from streamlin.service.kafka.origins import WHOLE_RECORD, KafkaBatch, Original, Origins
from streamlin.settings.registry import RegistryOptions

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5


@dataclass
class Taken:
    """One slice of a delivery."""

    parts: list[KafkaBatch] = field(default_factory=list)
    marks: dict[PartitionId, Mark] = field(default_factory=dict)
    """Where to resume once these parts are learned, for the partitions that moved."""
    repeats: int = 0
    skipped: int = 0
    """Offsets lost to gaps. A delivery's last slice has them."""
    is_waiting: bool = False
    """For the schema registry."""


def open_codecs(options: RegistryOptions, topic: str = "", access: Access | None = None) -> Codecs:
    """Nothing is asked of the registry until a record names a schema."""
    if not options.schema_registry:
        return Codecs(None, options.id_from_key)
    registered.require_extra("--schema-registry")

    from streamlin.connectors.registry import Registry

    registry = Registry(options, access.token, access.stop) if access else Registry(options)
    return Codecs(registry.schema, options.id_from_key, topic and f"{topic}-value")


class Intake:
    """Only the learner gives `marks`, by which events that it has already learned are dropped."""

    def __init__(
        self,
        decoder: Decoder,
        reader: TopicReader,
        marks: Marks | None,
        codecs: Codecs,
        most_rows: Callable[[], int] | None = None,
    ) -> None:
        self._decoder, self._sources = decoder, reader.sources
        self._labels_topic, self._codecs = reader.subscription.labels_topic, codecs
        self._marks = None if marks is None else Marks(marks)
        self._most_rows = most_rows or (lambda: slice_rows(decoder.options))
        reader.times_of = self._stated_times if decoder.options.time else None

    def take(self, delivery: Delivery) -> Iterator[Taken]:
        """One slice at least. The learner may stop after any of them."""
        records, taken = delivery.records, Taken()
        found, ids = yield from self._classified_patiently(records)
        for part, repeats in self._parts(records, found, ids):
            if taken.parts:
                yield taken
                taken = Taken()
            taken.repeats += repeats
            if len(part.origins):
                self._mark_labels(part)
                taken.parts.append(part)
                if self._marks is not None:
                    taken.marks |= self._marks.move_past(part.origins)
        if self._marks is not None:
            taken.marks |= self._marks.move_to(delivery.positions)
        taken.skipped = delivery.skipped
        yield taken

    def _stated_times(self, records: RecordColumns) -> np.ndarray:
        """The earliest time in each record of one partition."""
        times = np.full(len(records), np.nan)
        unstamped = replace(records, timestamps_ms=np.full(len(records), -1))
        try:
            found, ids = self._classified(records)
        except registered.RegistryDown as error:
            raise Unavailable(str(error)) from None
        for part, _ in self._parts(unstamped, found, ids):
            if not part.is_packed:
                offsets = part.origins.offsets[part.batch.positions]
                np.fmin.at(times, np.searchsorted(records.offsets, offsets), part.batch.times)
        return times * 1000

    def _classified_patiently(
        self, records: RecordColumns
    ) -> Generator[Taken, None, tuple[ByFormat, Ids]]:
        """Waits for the registry, so that no record is rejected for want of an answer."""
        has_waited = False
        while True:
            try:
                found, ids = self._classified(records)
            except registered.RegistryDown as error:
                if not has_waited:
                    log.warning("%s; retrying", error)
                has_waited = True
                yield Taken(is_waiting=True)
                time.sleep(RETRY_SECONDS)
                continue
            if has_waited:
                log.info("the schema registry answers again")
            return found, ids

    def _classified(self, records: RecordColumns) -> tuple[ByFormat, Ids]:
        def subjects(suffix: str) -> np.ndarray | None:
            names = np.array([f"{source.topic}-{suffix}" for source in self._sources], object)
            return names[records.sources] if self._codecs.lookup else None

        values = registered.framed(records.values, records.headers, registered.VALUE_HEADER)
        found = self._codecs.classify(values, subjects("value"))
        if not self._codecs.id_from_key:
            return found, None
        keys = registered.framed(records.keys, records.headers, registered.KEY_HEADER)
        return found, ids_of(keys, self._codecs, subjects("key"))

    def _parts(
        self, every: RecordColumns, found: ByFormat, ids: Ids
    ) -> Iterator[tuple[KafkaBatch, int]]:
        """Each with the number of repeats that were dropped from it."""
        runs = found.runs(every.sizes, self._most_rows)
        for is_table, alike in itertools.groupby(runs, operator.itemgetter(1)):
            if is_table:
                for group in grouped((every[run] for run, _ in alike), self._most_rows):
                    yield from self._together(group)
                continue
            for run, _ in alike:
                for rows, batch in decoded(lambda own: found.batch(self._decoder, own, ids), run):
                    yield self._whole(every[rows], batch), 0

    def _together(self, group: list[ArrowRows]) -> Iterator[tuple[KafkaBatch, int]]:
        """Small Arrow records are decoded as one table, or one by one if that fails."""
        if len(group) > 1:
            with contextlib.suppress(BadRecord):
                every = guarded(lambda: ArrowRows.joined(group), "invalid_arrow")
                rows, result = next(self._sliced(every, slice(0, len(every.sizes))))
                if rows.stop == len(every.sizes):
                    yield result
                    return
        for one in group:
            try:
                if one.fault:
                    raise one.fault
                for rows in cut(one.sizes, self._most_rows):
                    yield from (result for _, result in self._sliced(one, rows))
            except BadRecord as error:
                part = self._whole(one.records, self._rejected((error.reason, str(error))))
                part.is_arrow = True
                yield part, 0

    def _whole(self, records: RecordColumns, batch: Batch) -> KafkaBatch:
        """A part in which each record is one event, or one rejection."""
        _fill_times(batch, records.timestamps_ms[batch.positions])
        return KafkaBatch(
            batch,
            self._origins(records),
            lambda at: (records.keys[at], records.values[at]),
            keys=records.keys if self._codecs.id_from_key else None,
            headers=records.headers,
        )

    def _origins(self, records: RecordColumns) -> Origins:
        rows = np.full(len(records), WHOLE_RECORD, np.int32)
        return Origins(self._sources, records.sources, records.offsets, rows, records.epochs)

    def _rejected(self, fault: tuple[str, str]) -> Batch:
        return placed(self._decoder.objects([]), np.arange(0), {0: fault})

    def _sliced(
        self, every: ArrowRows, rows: slice
    ) -> Iterator[tuple[slice, tuple[KafkaBatch, int]]]:
        return decoded(lambda own: guarded(lambda: self._rows(every, own), "invalid_arrow"), rows)

    def _rows(self, every: ArrowRows, rows: slice) -> tuple[KafkaBatch, int]:
        """A part of the Arrow rows that are new, and the number of repeats."""
        count, records = rows.stop - rows.start, every.records
        owners, numbers = every.locate(rows)
        table = every.table if count == every.table.num_rows else every.table[rows]
        if is_packed := packing.is_packed(table):
            origins = packing.origins_of(table, self._decoder.options)
        else:
            origins = self._origins(records)[owners]
            origins.rows = numbers
        new = np.flatnonzero((self._marks or Marks()).is_new(origins, is_packed))
        origins, owners = (origins, owners) if len(new) == count else (origins[new], owners[new])
        if not len(new) or (every.sizes[rows.start] > SLICE_SIZE and not is_packed):
            batch, whole = self._rejected(TOO_LARGE), (records.keys[0], records.values[0])
            return KafkaBatch(batch, origins, lambda _: whole, is_arrow=True), count - len(new)
        table = table if is_packed else plain_table(table)
        table = table if len(new) == count else table.take(number_array(new))
        part = self._table(table, origins, is_packed)
        _fill_times(part.batch, records.timestamps_ms[owners[part.batch.positions]])
        return part, count - len(new)

    def _table(self, table: pa.Table, origins: Origins, is_packed: bool) -> KafkaBatch:
        notes = packing.notes_of(table) if is_packed else {}
        if faults := {row: note.fault for row, note in notes.items() if note.fault}:
            kept = np.delete(np.arange(table.num_rows), list(faults))
            batch = placed(self._decoder.table(table.take(number_array(kept))), kept, faults)
        else:
            batch = self._decoder.table(table)

        def original(row: int) -> Original | None:
            if (note := notes.get(row)) and (note.is_sent or note.original):
                return note.original
            return None, _row_alone(table, row)

        return KafkaBatch(batch, origins, original, is_arrow=True, is_packed=is_packed)

    def _mark_labels(self, part: KafkaBatch) -> None:
        """A record of the labels topic is a label, whatever other fields it has."""
        if self._labels_topic:
            is_labels = np.array([s.topic == self._labels_topic for s in part.origins.sources])
            if (rows := is_labels[part.origins.indices[part.batch.positions]]).any():
                part.batch = part.batch.as_labels(rows)


def _row_alone(table: pa.Table, row: int) -> bytes:
    """One row of a table of plain types, without the dictionaries that all rows share."""
    alone = table.take(number_array(np.array([row])))
    columns = [c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for c in alone.columns]
    return serialized(pa.Table.from_arrays(columns, alone.column_names))


def _fill_times(batch: Batch, stamps_ms: np.ndarray) -> None:
    """An event that states no time takes its record's, so a backlog ages as it did live."""
    np.copyto(batch.times, stamps_ms / 1000, where=np.isnan(batch.times) & (stamps_ms >= 0))
    # One producer with a wrong clock must not make every waiting event expire.
    np.minimum(batch.times, time.time(), out=batch.times)
