"""Reads every partition of some topics from given offsets, through outages, and misses nothing."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamlin.connectors.kafka.backlog import PartitionQueue, TimesOf, bytes_of, release
from streamlin.connectors.kafka.client import (
    END,
    Consumer,
    Fetched,
    Offsets,
    Partition,
    Position,
    Positions,
    ReadPlan,
    Unavailable,
)
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.peek import any_compress_well, compress_well
from streamlin.connectors.kafka.records import NO_RECORDS, PartitionId, RecordColumns, last_of_each
from streamlin.connectors.kafka.starts import Starts, Subscription
from streamlin.connectors.kafka.truncation import truncations
from streamlin.decode.slices import cut

log = logging.getLogger(__name__)

BATCH_RECORDS = 4000
BATCH_BYTES = 4 << 20
WAITING_BYTES, LEAST_SHARE_BYTES = 64 << 20, 1 << 20
"""For records that wait for older ones in other partitions: in all, and at least for each."""
POLL_RECORDS, FIRST_POLL_RECORDS = 25_000, 16
POLL_BYTES = 16 << 20
"""A poll asks for as many records as would take this, at the size of those before."""
POLL_SECONDS = 0.5
TRICKLE_BYTES, TRICKLE_SECONDS = 64 << 10, 0.008
"""Polls that give fewer bytes come this far apart: one for each record would fill a core."""
REFRESH_SECONDS = 2.0
REFRESH_RECORDS = 50_000
"""After so many records the end offsets are asked for early, to keep partitions in step."""
STALL_SECONDS = 30.0


class Delivery(NamedTuple):
    records: RecordColumns
    positions: dict[PartitionId, Position]
    """Where to resume once these records are dealt with, for the partitions that moved."""
    lag: Offsets
    fault: str | None
    """Why reading waits, if it does."""
    skipped: int
    """Offsets lost to gaps since the delivery before."""
    is_start: bool = False
    """--start has chosen these positions. Unless they are saved now, it may choose others."""

    @property
    def is_caught_up(self) -> bool:
        return not self.fault and not any(self.lag.values())


class TopicReader(contextlib.AbstractContextManager):
    """After any temporary fault, a new consumer starts from the positions last delivered."""

    group: str | None = None
    times_of: TimesOf | None = None
    """Set by whoever can decode the records, if they state their own times."""

    def __init__(
        self,
        cluster: Cluster,
        subscription: Subscription,
        saved: Mapping[PartitionId, Position],
        goals: Offsets | None = None,
    ) -> None:
        self.sources: list[PartitionId] = []
        """What `RecordColumns.sources` points into. It only grows."""
        self._cluster, self.subscription = cluster, subscription
        self._starts = Starts(cluster, subscription)
        self._delivered = dict(saved)
        self._moved: dict[PartitionId, Position] = {}
        self._queues: dict[Partition, PartitionQueue] = {}
        self.goals = goals
        """Under --until-end: the ends when they were first seen, by this reader or one before."""
        self._consumer: Consumer | None = None
        self._fault: str | None = None
        self._is_start = self._needs_small_fetches = False
        self._sleep_until = 0.0
        self._lock, self._is_closed = threading.Lock(), False
        self._step()

    def __exit__(self, *_: object) -> None:
        """From any thread."""
        self._is_closed = True
        with self._lock:
            self._disconnect()

    def deliveries(self) -> Iterator[Delivery]:
        """Yields several times a second, records or not, until a stop or the subscription's end."""
        records, stop = NO_RECORDS, self._cluster.stop
        while True:
            for rows in list(cut(records.sizes, BATCH_RECORDS, BATCH_BYTES)) or [slice(0, 0)]:
                yield self._delivery(records[rows], is_last=rows.stop == len(records))
            if self._is_finished() or (stop.wait(POLL_SECONDS) if self._fault else stop.is_set()):
                return
            with self._lock:
                if self._is_closed:
                    return
                records = self._step()

    def _step(self) -> RecordColumns:
        """Read, or else connect."""
        try:
            if self._consumer:
                return self._read(self._consumer)
            self._connect()
            if self._fault:
                log.info("reading again")
            self._fault = None
        except Unavailable as error:
            if not (self._fault or self._cluster.stop.is_set()):
                log.warning("%s; retrying", error)
            self._fault = str(error)
            self._disconnect()
        except BaseException:
            self._disconnect()
            raise
        return NO_RECORDS

    def _is_finished(self) -> bool:
        queues = self._queues.values()
        return not self._fault and all(queue.is_done and not queue.waiting for queue in queues)

    def _connect(self) -> None:
        topics = self._cluster.topics(self.subscription.topics)
        self._current = self._describe()
        if self._starts.has_new_topic(self._current.values(), self._delivered):
            self.goals = None
        if self.subscription.until_end and self.goals is None:
            self.goals = {p: e.offset for p, e in self._cluster.offsets(self._current, END).items()}
        self._share_bytes = max(WAITING_BYTES // len(self._current), LEAST_SHARE_BYTES)
        self._poll_records = FIRST_POLL_RECORDS
        self._has_large_fetches = self._may_fetch_much()
        self._consumer = self._cluster.consumer(
            ReadPlan(
                len(self._current),
                max(topic.brokers for topic in topics.values()),
                self.group,
                self.subscription.with_keys,
                self.subscription.with_headers,
                compress_well=not self._has_large_fetches,
            )
        )
        self._begin(self._consumer)

    def _may_fetch_much(self) -> bool:
        """A client that unpacks whole fetches gets large ones only if they unpack to little."""
        offsets = {p: self._delivered.get(s, Position(0)).offset for p, s in self._current.items()}
        unpacks_all = self._cluster.adapter.UNPACKS_WHOLE_FETCHES
        return (
            unpacks_all
            and not self._needs_small_fetches
            and not any_compress_well(self._cluster, offsets)
        )

    def _disconnect(self) -> None:
        self._cluster.close(self._consumer)
        self._consumer = None

    def _describe(self) -> dict[Partition, PartitionId]:
        topics = self._cluster.topics(self.subscription.topics)
        return {
            Partition(name, n): PartitionId(name, n, topics[name].id).key_in(self._delivered)
            for name in self.subscription.topics
            for n in range(topics[name].partitions)
        }

    def _begin(self, consumer: Consumer) -> None:
        chosen = self._starts.chosen(self._current, {source.topic for source in self._delivered})
        saved = {p: self._delivered[s] for p, s in self._current.items() if s in self._delivered}
        self._assign(consumer, list(self._current), saved | chosen)
        self._is_start |= bool(chosen)

    def _assign(self, consumer: Consumer, partitions: list[Partition], wanted: Positions) -> None:
        """Read just these partitions, each from its wanted position or else from its start."""
        ends = self._cluster.offsets(partitions, END)
        positions = self._starts.checked(partitions, wanted)
        self._queues, self._refreshed_at, self._polled_since = {}, time.monotonic(), 0
        for partition in partitions:
            if (source := self._current[partition]) not in self.sources:
                self.sources.append(source)
            self._move(source, positions[partition])
            end, leader_epoch = ends[partition]
            goal = None if self.goals is None else min(self.goals.get(partition, 0), end)
            self._queues[partition] = PartitionQueue(
                self.sources.index(source), positions[partition], end, leader_epoch, goal
            )
        with self._cluster.explained("read"):
            consumer.seek({partition: position.offset for partition, position in positions.items()})

    def _read(self, consumer: Consumer) -> RecordColumns:
        if (sleep_seconds := self._sleep_until - time.monotonic()) > 0:
            time.sleep(sleep_seconds)
        started_at = time.monotonic()
        self._poll(consumer, POLL_SECONDS)
        deadline = time.monotonic() + self.subscription.linger_seconds
        while (left := deadline - time.monotonic()) > 0 and self._may_linger():
            self._poll(consumer, min(left, POLL_SECONDS))
        # Before anything is released: after a long pause, all that we know may be out of date.
        self._refresh_ends_if_due()
        records = release(self._queues.values(), self.times_of)
        self._pause_or_resume(consumer)
        is_trickle = 0 < records.sizes.sum() < TRICKLE_BYTES and not self._is_behind()
        self._sleep_until = started_at + TRICKLE_SECONDS if is_trickle else 0.0
        return records

    def _is_behind(self) -> bool:
        return any(queue.is_behind for queue in self._queues.values())

    def _may_linger(self) -> bool:
        queues = () if self._cluster.stop.is_set() else self._queues.values()
        has_room = sum(queue.waiting_bytes for queue in queues) < BATCH_BYTES
        return has_room and 0 < sum(len(queue.waiting) for queue in queues) < BATCH_RECORDS

    def _fetch(self, consumer: Consumer, timeout_seconds: float) -> list[Fetched]:
        with self._cluster.explained("read"):
            return consumer.poll(timeout_seconds, self._poll_records)

    def _poll(self, consumer: Consumer, timeout_seconds: float) -> None:
        count = size_bytes = 0
        for fetched in self._fetch(consumer, timeout_seconds):
            queue = self._queues[fetched.partition]
            if fetched.epoch > queue.checked_epoch:
                if truncations(self._cluster, {fetched.partition: queue.polled}):
                    raise Unavailable(f"the new leader of {fetched.partition} has lost records")
                queue.checked_epoch = fetched.epoch
            queue.add(records := RecordColumns.of(fetched, queue.source))
            count, size_bytes = count + len(records), size_bytes + bytes_of(records)
        if count:
            fitting = min(self._share_bytes, POLL_BYTES) * count // size_bytes
            self._poll_records = min(max(fitting, 2), POLL_RECORDS)
            self._polled_since += count
        with self._cluster.explained("read"):
            for partition, queue in self._queues.items():
                if queue.is_behind and not queue.is_paused:
                    queue.reach(consumer.position(partition))

    def _refresh_ends_if_due(self) -> None:
        """In an outage a poll just returns nothing, so this is also the health check."""
        now = time.monotonic()
        may_be_unfair = self._polled_since > REFRESH_RECORDS and len(self._queues) > 1
        if now - self._refreshed_at < REFRESH_SECONDS and not may_be_unfair:
            return
        if self._describe() != self._current:
            names = " and ".join(self.subscription.topics)
            raise Unavailable(f"the partitions of {names} have changed")
        if self._has_large_fetches and any(
            compress_well(q.waiting.values) for q in self._queues.values()
        ):
            self._needs_small_fetches = True
            raise Unavailable("the records now compress so well that fetches must be smaller")
        for partition, (end, _) in self._cluster.offsets(self._queues, END).items():
            queue = self._queues[partition]
            if queue.is_paused or not queue.is_behind:
                queue.moved_at = now
            elif now - queue.moved_at > STALL_SECONDS:
                raise Unavailable(f"{partition} has stalled at offset {queue.polled.offset}")
            queue.end = end
        self._refreshed_at, self._polled_since = time.monotonic(), 0

    def _pause_or_resume(self, consumer: Consumer) -> None:
        """Pause the partitions that are finished, or far ahead."""
        for partition, queue in self._queues.items():
            limit_bytes = self._share_bytes // (2 if queue.is_paused else 1)
            if (queue.is_done or queue.waiting_bytes > limit_bytes) != queue.is_paused:
                (consumer.resume if queue.is_paused else consumer.pause)([partition])
                queue.is_paused, queue.moved_at = not queue.is_paused, time.monotonic()

    def _move(self, source: PartitionId, position: Position) -> None:
        if position != self._delivered.get(source):
            self._delivered[source] = self._moved[source] = position

    def _delivery(self, records: RecordColumns, is_last: bool) -> Delivery:
        for index, at in last_of_each(records.sources).items():
            after = Position(int(records.offsets[at]) + 1, int(records.epochs[at]))
            self._move(self.sources[index], after)
        lag = {}
        for partition, queue in self._queues.items():
            source = self.sources[queue.source].key_in(self._delivered)
            offset, epoch = self._delivered[source]
            # Transaction markers take up offsets too.
            if is_last and not self._fault and offset != queue.next_offset:
                self._move(source, Position(offset := queue.next_offset, epoch))
            lag[partition] = max(0, queue.end - offset)
        delivery = Delivery(
            records, self._moved, lag, self._fault, self._starts.take_skipped(), self._is_start
        )
        self._moved, self._is_start = {}, False
        return delivery
