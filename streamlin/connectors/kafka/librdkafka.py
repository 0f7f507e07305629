"""The adapter for librdkafka, through confluent-kafka."""

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from operator import itemgetter, methodcaller
from typing import Any

import confluent_kafka as confluent
import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition, admin

from streamlin.connectors.kafka import client
from streamlin.connectors.kafka.client import (
    TIMEOUT_SECONDS,
    Access,
    Fetched,
    Headers,
    Offsets,
    Partition,
    Positions,
    ReadPlan,
    Refused,
    SignInRefused,
    Token,
    Topic,
    Unavailable,
    column,
    positions_of,
)
from streamlin.errors import UserError

UNPACKS_WHOLE_FETCHES = True
POLL_RECORDS = 4000
FETCH_BYTES, SMALL_FETCH_BYTES = 4 << 20, 384 << 10
"""Of compressed records, from each of up to three brokers. More brokers share as much."""
LEAST_FETCH_BYTES = 64 << 10
QUEUE_BYTES = 16 << 20
"""Unpacked. No fetch starts while more than this waits in the client."""
TOKEN_RETRY_SECONDS = 2.0
TEMPORARY = (
    *("TIMED_OUT", "TRANSPORT", "BROKERS_DOWN", "RESOLVE", "SSL", "NETWORK", "LEADER", "COORD"),
    *("NOT_AVAILABLE", "STORAGE", "UNKNOWN_TOPIC", "UNKNOWN_PARTITION", "OFFSET_RESET", "MAX_POLL"),
    *("NOENT", "TRUNCATION", "NOT_CONTROLLER", "NOT_ENOUGH_REPLICAS", "_DESTROY", "_RETRY"),
)
"""Parts of the names of temporary errors. `retriable()` is only set for transactions."""
GROUP_MOVED_ON = ("REBALANCE_IN_PROGRESS", "UNKNOWN_MEMBER_ID", "ILLEGAL_GENERATION", "_LOST")


def _fault(error: KafkaError) -> Exception:
    if error.code() == KafkaError._AUTHENTICATION:
        return SignInRefused(error.str())
    is_temporary = any(part in error.name() for part in TEMPORARY)
    return (Unavailable if is_temporary else Refused)(error.str())


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _fault(error.args[0]) from None


@contextlib.contextmanager
def _except(*names: str) -> Iterator[None]:
    """Pass over the errors of these names."""
    try:
        yield
    except KafkaException as error:
        if not error.args[0].name().endswith(names):
            raise


def _token_callback(token: Callable[[], Token], extensions: dict[str, str]) -> Callable[..., Any]:
    """What it raised would surface in whichever call came next, so it offers the last token."""
    last = token()

    def callback(_: object) -> tuple[str, float, str, dict[str, str]]:
        nonlocal last
        with contextlib.suppress(UserError):
            last = token()
        return last.text, max(last.expires_at, time.time() + TOKEN_RETRY_SECONDS), "", extensions

    return callback


def _config(access: Access, ours: dict[str, Any]) -> dict[str, Any]:
    options = access.options
    config = {
        "bootstrap.servers": ",".join(options.addresses),
        "reconnect.backoff.max.ms": 1000,
        "client.id": "streamlin",
        "log_level": 0,
        "enable.metrics.push": False,
        "security.protocol": options.security_protocol,
        "ssl.ca.location": options.tls_ca,
        "ssl.certificate.location": options.tls_certificate,
        "ssl.key.location": options.tls_key or options.tls_certificate,
        "ssl.key.password": options.tls_key_password,
        "sasl.mechanism": options.sasl_username and options.sasl_mechanism,
        "sasl.username": options.sasl_username,
        "sasl.password": options.password,
        "oauth_cb": access.token and _token_callback(access.token, options.oauth_extension),
    }
    config = {name: value for name, value in config.items() if value is not None}
    return config | ours | options.passed_through


def _theirs(partitions: Iterable[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]


def _commits(positions: Positions) -> list[TopicPartition]:
    return [
        TopicPartition(*partition, offset, leader_epoch=epoch)
        for partition, (offset, epoch) in positions.items()
    ]


def _checked(partitions: list[TopicPartition]) -> Positions:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return positions_of(zip(partitions, partitions, strict=True))


def _runs(messages: list[Any], field: Callable[[Any], Any]) -> list[list[Any]]:
    return [list(run) for _, run in itertools.groupby(messages, field)]


_call_headers = methodcaller("headers")


def _headers(message: Any) -> Headers | None:
    """If a name is not UTF-8 the client sets an error, yet returns. Python does not look for
    that after a plain call in a hot loop, but it does after a methodcaller."""
    try:
        return _call_headers(message)
    except (UnicodeError, SystemError):
        return None


class Admin:
    @_translated()
    def __init__(self, access: Access) -> None:
        self._faults: list[KafkaError] = []
        self._admin = admin.AdminClient(_config(access, {"error_cb": self._faults.append}))

    def _result(self, future: futures.Future) -> Any:
        """A request only ever times out. The cause comes to the error callback."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not futures.wait([future], 0.1).done:
            self._admin.poll(0)
            faults = [f for f in self._faults if f.code() != KafkaError._ALL_BROKERS_DOWN]
            if faults and faults[-1].code() == KafkaError._AUTHENTICATION:
                raise _fault(faults[-1])
            if time.monotonic() > deadline:
                raise Unavailable(faults[-1].str() if faults else "the request timed out")
        self._admin.poll(0)
        self._faults.clear()
        return future.result()

    @_translated()
    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        found = {}
        asked = self._admin.describe_topics(confluent.TopicCollection(list(topics)))
        for name, future in asked.items():
            with _except("UNKNOWN_TOPIC_OR_PART"):
                topic = self._result(future)
                high = topic.topic_id.get_most_significant_bits() % 2**64
                low = topic.topic_id.get_least_significant_bits() % 2**64
                brokers = {node.id for entry in topic.partitions for node in entry.replicas}
                found[name] = Topic(f"{high:016x}{low:016x}", len(topic.partitions), len(brokers))
        return found

    @_translated()
    def create(self, topic: str, config: Mapping[str, str]) -> None:
        new = admin.NewTopic(topic, 1, config=dict(config))
        with _except("TOPIC_ALREADY_EXISTS"):
            self._result(self._admin.create_topics([new])[topic])

    @_translated()
    def config(self, topic: str) -> dict[str, str]:
        resource = admin.ConfigResource(admin.ResourceType.TOPIC, topic)
        found = self._result(self._admin.describe_configs([resource])[resource])
        return {name: entry.value for name, entry in found.items()}

    @_translated()
    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> Positions:
        ends = {client.START: admin.OffsetSpec.earliest(), client.END: admin.OffsetSpec.latest()}
        which = ends.get(time_ms) or admin.OffsetSpec.for_timestamp(time_ms)
        asked = self._admin.list_offsets(
            dict.fromkeys(_theirs(partitions), which),
            isolation_level=confluent.IsolationLevel.READ_COMMITTED,
        )
        return positions_of(
            (partition, self._result(future)) for partition, future in asked.items()
        )

    @_translated()
    def commit(self, group: str, positions: Positions) -> None:
        request = confluent.ConsumerGroupTopicPartitions(group, _commits(positions))
        answer = self._result(self._admin.alter_consumer_group_offsets([request])[group])
        _checked(answer.topic_partitions)

    def close(self) -> None:
        del self._admin


class Consumer:
    @_translated()
    def __init__(self, access: Access, plan: ReadPlan) -> None:
        most_bytes = SMALL_FETCH_BYTES if plan.compress_well else FETCH_BYTES
        partition_bytes = fetch_bytes = max(
            most_bytes * 3 // max(plan.brokers, 3), LEAST_FETCH_BYTES
        )
        if plan.compress_well:
            # A partition that is paused for being ahead drops all that it had unpacked.
            partition_bytes = max(fetch_bytes // plan.partitions, LEAST_FETCH_BYTES)
        elif plan.partitions > 1:
            partition_bytes = min(fetch_bytes, 1 << 20)
        ours = {
            # It demands a group even where it joins none.
            "group.id": plan.group or "streamlin",
            "session.timeout.ms": client.SESSION_SECONDS * 1000,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "enable.partition.eof": True,
            "check.crcs": True,
            "topic.metadata.refresh.interval.ms": 10_000,
            "fetch.wait.max.ms": int(client.FETCH_WAIT_SECONDS * 1000),
            "fetch.max.bytes": fetch_bytes,
            "max.partition.fetch.bytes": partition_bytes,
            "queued.max.messages.kbytes": QUEUE_BYTES >> 10,
            # By default a full queue stops fetching for a second, and runs dry.
            "fetch.queue.backoff.ms": 5,
        }
        # The limit on sends may not exceed that on fetches. A larger record is still read.
        config = _config(access, ours)
        config["message.max.bytes"] = min(int(config["fetch.max.bytes"]), 1_000_000)
        self._consumer = confluent.Consumer(config)
        self._plan, self._in_use = plan, threading.Lock()
        self._varying: list[Callable[[Any], Any]] = []
        """The fields by which a poll is split into partitions. Each costs a call per record."""
        self._ends_reached: Offsets = {}

    def join(self, topics: Sequence[str], on_change: Callable[[list[Partition]], None]) -> None:
        def assigned(consumer: Any, partitions: list[TopicPartition]) -> None:
            consumer.assign([])
            on_change([Partition(p.topic, p.partition) for p in partitions])

        self._consumer.subscribe(list(topics), assigned, lambda *_: on_change([]))

    @_translated()
    def seek(self, offsets: Offsets) -> None:
        self._ends_reached.clear()
        self.resume(offsets)
        self._consumer.assign([TopicPartition(*p, offset) for p, offset in offsets.items()])
        self._varying = [Message.topic] if len({p.topic for p in offsets}) > 1 else []
        self._varying += [Message.partition] if len({p.partition for p in offsets}) > 1 else []

    def pause(self, partitions: Iterable[Partition]) -> None:
        self._consumer.pause(_theirs(partitions))

    def resume(self, partitions: Iterable[Partition]) -> None:
        self._consumer.resume(_theirs(partitions))

    @_translated()
    def poll(self, timeout_seconds: float, most_records: int) -> list[Fetched]:
        # consume() waits until it has all that was asked for.
        messages: list[Any] = self._consumer.consume(1, timeout_seconds)
        if messages:
            messages += self._consumer.consume(min(most_records, POLL_RECORDS) - 1, 0)
        if any(map(Message.error, messages)):
            messages = [message for message in messages if self._is_record(message)]
        runs = [messages] if messages else []
        for field in self._varying:
            runs = [piece for run in runs for piece in _runs(run, field)]
        return [fetched for run in runs for fetched in self._fetched(run)]

    def _fetched(self, run: list[Any]) -> list[Fetched]:
        """Of one partition, where epochs and offsets only rise."""
        first, last = run[0], run[-1]
        if first.leader_epoch() != last.leader_epoch():
            return [f for piece in _runs(run, Message.leader_epoch) for f in self._fetched(piece)]
        has_holes = last.offset() - first.offset() != len(run) - 1
        fetched = Fetched(
            Partition(first.topic(), first.partition()),
            client.epoch_of(first.leader_epoch()),
            column(run, Message.offset, np.int64)
            if has_holes
            else np.arange(first.offset(), last.offset() + 1),
            np.fromiter(map(itemgetter(1), map(Message.timestamp, run)), np.int64, len(run)),
            column(run, Message.value),
            column(run, Message.key) if self._plan.with_keys else None,
            column(run, _headers) if self._plan.with_headers else None,
        )
        return [fetched]

    def _is_record(self, message: Any) -> bool:
        if (error := message.error()) is None:
            return True
        if error.code() == KafkaError._PARTITION_EOF:
            self._ends_reached[Partition(message.topic(), message.partition())] = message.offset()
        elif self._plan.group or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise _fault(error)
        return False

    def position(self, partition: Partition) -> int:
        return self._ends_reached.get(partition, 0)

    @_translated()
    def committed(self, partitions: Iterable[Partition]) -> Positions:
        # The admin client's way to ask crashes the process if the group's coordinator has moved.
        with self._in_use:
            return _checked(self._consumer.committed(_theirs(partitions), TIMEOUT_SECONDS))

    @_translated()
    def commit(self, positions: Positions) -> bool:
        with self._in_use, _except(*GROUP_MOVED_ON):
            _checked(self._consumer.commit(offsets=_commits(positions), asynchronous=False))
            return True
        return False

    def close(self) -> None:
        """This frees the client's memory, which a call that was left behind may still use."""
        with self._in_use:
            self._consumer.close()


class Producer:
    @_translated()
    def __init__(self, access: Access, topic: str, limit_bytes: int) -> None:
        self._failures: list[KafkaError] = []
        failures = self._failures
        ours = {
            "enable.idempotence": True,
            "message.timeout.ms": 0,
            "message.max.bytes": min(max(limit_bytes, 1000), 1_000_000_000),
            # With smaller batches its thread spends several times as long on each record.
            "batch.size": min(1 << 20, limit_bytes * 7 // 8),
            "linger.ms": 1,
            # Keys land where they do with kafka-python and the Java client.
            "partitioner": "murmur2_random",
            # The sender above bounds what is queued.
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        self._producer = confluent.Producer(_config(access, ours))
        self._topic = topic

    @_translated()
    def send(
        self,
        keys: Iterable[bytes | None],
        values: Iterable[bytes | None],
        headers: Headers,
        partition: int | None,
    ) -> None:
        produce: Callable[..., None] = self._producer.produce
        produce = functools.partial(produce, headers=headers) if headers else produce
        places = itertools.repeat(-1 if partition is None else partition)
        list(map(produce, itertools.repeat(self._topic), values, keys, places))

    @_translated()
    def wait(self, timeout_seconds: float) -> bool:
        waiting = self._producer.flush(timeout_seconds)
        if self._failures:
            raise Refused(self._failures[0].str())
        return not waiting

    def close(self) -> None:
        self._producer.purge(blocking=False)
        del self._producer
