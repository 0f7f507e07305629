"""Reads every partition of some topics from given offsets, through outages, and misses nothing."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamlin.connectors.kafka.client import Consumer, Fetched, Offsets, Partition, Unavailable
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.merge import Lane, release
from streamlin.connectors.kafka.records import NO_RECORDS, PartitionId, RecordColumns
from streamlin.errors import UserError

log = logging.getLogger(__name__)

BATCH_RECORDS = 4000
BATCH_BYTES = 4 << 20
WAITING_BYTES = 64 << 20
"""Shared among the partitions that are ahead of the others."""
RECORD_BYTES = 100
"""About what a waiting record takes beside its value."""
POLL_SECONDS = 0.5
TRICKLE_BYTES, TRICKLE_SECONDS = 64 << 10, 0.005
"""A trickle is polled no more often than this: taken record by record, it would fill a core."""
SURVEY_SECONDS = 2.0
SURVEY_RECORDS = 50_000
"""How far others may run before a partition that seemed to be at its end is checked again."""
STALL_SECONDS = 30.0
SKIP_ADVICE = "to carry on without them, give --skip-gaps"


class Subscription(NamedTuple):
    topics: Sequence[str]
    """Those of events, and then any of late labels."""
    labels_topic: str | None = None
    until_end: bool = False
    skip_gaps: bool = False
    linger_seconds: float = 0.0
    """How long the first record waits for more."""


class Delivery(NamedTuple):
    records: RecordColumns
    offsets: dict[PartitionId, int]
    """Where to resume once these records are dealt with, for the partitions that moved."""
    lag: Offsets
    is_reachable: bool
    skipped: int
    """Offsets lost to gaps since the delivery before."""

    @property
    def is_caught_up(self) -> bool:
        return self.is_reachable and not any(self.lag.values())


class TopicReader(contextlib.AbstractContextManager):
    """Any fault that may pass has one cure: a new consumer, from the offsets last delivered."""

    group: str | None = None

    def __init__(
        self, cluster: Cluster, subscription: Subscription, offsets: Mapping[PartitionId, int]
    ) -> None:
        self.sources: list[PartitionId] = []
        """What `RecordColumns.sources` points into. It only grows."""
        self._cluster, self.subscription = cluster, subscription
        self._offsets = dict(offsets)
        self._lanes: dict[Partition, Lane] = {}
        self._goals: Offsets | None = None
        self._consumer: Consumer | None = None
        self._skipped, self._rest_until = 0, 0.0
        self._lock, self._is_closed = threading.Lock(), False
        try:
            self._connect()
        except BaseException:
            self._disconnect()
            raise

    def __exit__(self, *_: object) -> None:
        """From any thread."""
        self._is_closed = True
        with self._lock:
            self._disconnect()

    def deliveries(self, stop: threading.Event) -> Iterator[Delivery]:
        """Yields several times a second, records or not, until `stop` or the subscription's end."""
        fault = ""
        while not stop.is_set() and not self._is_finished():
            try:
                with self._lock:
                    if self._is_closed:
                        return
                    records = self._turn(self._consumer or self._connect())
            except Unavailable as error:
                if not fault:
                    log.warning("%s; retrying", error)
                fault = str(error)
                with self._lock:
                    self._disconnect()
                yield self._delivery(NO_RECORDS, is_last=False)
                stop.wait(POLL_SECONDS)
                continue
            if fault:
                log.info("reading again")
                fault = ""
            *pieces, last = list(records.cut(BATCH_RECORDS, BATCH_BYTES)) or [records]
            for piece in pieces:
                yield self._delivery(piece, is_last=False)
            yield self._delivery(last, is_last=True)

    def _is_finished(self) -> bool:
        return self._goals is not None and all(
            self._offsets.get(self._current[partition], -1) >= goal
            for partition, goal in self._goals.items()
        )

    def _connect(self) -> Consumer:
        self._current = self._describe()
        self._check_topic_ids()
        if self.subscription.until_end and self._goals is None:
            self._goals = self._ask_offsets(self._current, end=True)
        self._share_bytes = max(WAITING_BYTES // len(self._current), 1 << 20)
        with self._cluster.explained("connect to Kafka"):
            self._consumer = self._cluster.adapter.Consumer(
                self._cluster.options, self.group, min(self._share_bytes // 2, BATCH_BYTES)
            )
        self._begin(self._consumer)
        return self._consumer

    def _disconnect(self) -> None:
        if self._consumer:
            self._consumer.close()
        self._consumer = None

    def _describe(self) -> dict[Partition, PartitionId]:
        topics = self._cluster.topics(self.subscription.topics)
        return {
            Partition(name, partition): PartitionId(name, partition, topics[name].id)
            for name in self.subscription.topics
            for partition in range(topics[name].partitions)
        }

    def _ask_offsets(self, partitions: Iterable[Partition], end: bool) -> Offsets:
        with self._cluster.admin("look up offsets") as admin:
            return admin.offsets(partitions, end) if partitions else {}

    def _check_topic_ids(self) -> None:
        for source in self._current.values():
            known = {s.topic_id for s in self._offsets if s.topic == source.topic}
            if known and source.topic_id not in known and not source.partition:
                gap = (
                    f"topic {source.topic} was recreated, or this is another cluster: the offsets "
                    "that were read mean nothing in it, and any unread records are gone"
                )
                self._goals = None
                self._skip(gap, 0)

    def _skip(self, gap: str, offsets: int) -> None:
        if not self.subscription.skip_gaps:
            raise UserError(f"{gap}; {SKIP_ADVICE}")
        log.warning("%s; carrying on", gap)
        self._skipped += offsets

    def _begin(self, consumer: Consumer) -> None:
        self._place(consumer, {p: self._offsets.get(s) for p, s in self._current.items()})

    def _place(self, consumer: Consumer, wanted: Mapping[Partition, int | None]) -> None:
        """Read just these partitions, each from its offset or else from its start."""
        starts, ends = (self._ask_offsets(wanted, end) for end in (False, True))
        self._lanes, self._surveyed_at, self._unsurveyed = {}, time.monotonic(), 0
        for partition, offset in wanted.items():
            start, end = starts[partition], ends[partition]
            if offset is None:
                offset = start
            elif offset < start:
                gap = f"offsets {offset} to {start - 1} of {partition} were deleted unread"
                self._skip(gap, start - offset)
            elif offset > end:
                self._skip(f"{partition} has lost records: it ends at {end}, not {offset}", 0)
            source, offset = self._current[partition], min(max(offset, start), max(start, end))
            if source not in self.sources:
                self.sources.append(source)
            goal = None if self._goals is None else self._goals.get(partition, 0)
            self._lanes[partition] = Lane(self.sources.index(source), offset, end, goal)
        with self._cluster.explained("read"):
            consumer.seek({partition: lane.position for partition, lane in self._lanes.items()})

    def _turn(self, consumer: Consumer) -> RecordColumns:
        if (rest_seconds := self._rest_until - time.monotonic()) > 0:
            time.sleep(rest_seconds)
        started_at = time.monotonic()
        self._poll(consumer, POLL_SECONDS)
        deadline = time.monotonic() + self.subscription.linger_seconds
        while (left := deadline - time.monotonic()) > 0:
            if not 0 < sum(len(lane.waiting) for lane in self._lanes.values()) < BATCH_RECORDS:
                break
            self._poll(consumer, left)
        # Before anything is released: after a long pause, all that we know may be out of date.
        self._survey_if_due()
        records = release(self._lanes.values())
        self._steer(consumer)
        if 0 < records.sizes.sum() < TRICKLE_BYTES:
            self._rest_until = started_at + TRICKLE_SECONDS
        return records

    def _fetch(self, consumer: Consumer, timeout_seconds: float) -> list[Fetched]:
        with self._cluster.explained("read"):
            return consumer.poll(timeout_seconds)

    def _poll(self, consumer: Consumer, timeout_seconds: float) -> None:
        for fetched in self._fetch(consumer, timeout_seconds):
            lane = self._lanes[fetched.partition]
            lane.add(RecordColumns.of(fetched, lane.source))
            self._unsurveyed += len(fetched.offsets)
        with self._cluster.explained("read"):
            for partition, lane in self._lanes.items():
                if lane.is_behind and not lane.is_paused:
                    lane.reach(consumer.position(partition))

    def _survey_if_due(self) -> None:
        """In an outage a poll just returns nothing, so this is also the health check."""
        lanes, now = self._lanes.values(), time.monotonic()
        may_be_unfair = self._unsurveyed > SURVEY_RECORDS and len(lanes) > 1
        if now - self._surveyed_at < SURVEY_SECONDS and not may_be_unfair:
            return
        if self._describe() != self._current:
            raise Unavailable(
                f"the partitions of {' and '.join(self.subscription.topics)} have changed"
            )
        for partition, end in self._ask_offsets(self._lanes, end=True).items():
            lane = self._lanes[partition]
            if lane.is_paused or not lane.is_behind:
                lane.moved_at = now
            elif now - lane.moved_at > STALL_SECONDS:
                raise Unavailable(f"{partition} has stalled at offset {lane.position}")
            lane.end = end
        self._surveyed_at, self._unsurveyed = time.monotonic(), 0

    def _steer(self, consumer: Consumer) -> None:
        """Pause the partitions that are finished, or far ahead."""
        for partition, lane in self._lanes.items():
            limit_bytes = self._share_bytes // (2 if lane.is_paused else 1)
            held = (
                lane.waiting.sizes.sum() + RECORD_BYTES * len(lane.waiting) if lane.waiting else 0
            )
            if (lane.is_done or held > limit_bytes) != lane.is_paused:
                (consumer.resume if lane.is_paused else consumer.pause)([partition])
                lane.is_paused, lane.moved_at = not lane.is_paused, time.monotonic()

    def _delivery(self, records: RecordColumns, is_last: bool) -> Delivery:
        lanes = self._lanes.values()
        if is_last:
            reached = {
                lane.source: int(lane.waiting.offsets[0]) if lane.waiting else lane.position
                for lane in lanes
            }
        else:
            after = np.zeros(len(self.sources), np.int64)
            np.maximum.at(after, records.sources, records.offsets + 1)
            reached = {index: offset for index, offset in enumerate(after.tolist()) if offset}
        moved = {self.sources[index]: offset for index, offset in reached.items()}
        moved = {source: o for source, o in moved.items() if o != self._offsets.get(source)}
        self._offsets |= moved
        lag = {
            partition: max(0, lane.end - self._offsets.get(self.sources[lane.source], 0))
            for partition, lane in self._lanes.items()
        }
        skipped, self._skipped = self._skipped, 0
        return Delivery(records, moved, lag, self._consumer is not None, skipped)
