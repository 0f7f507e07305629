"""The adapter for kafka-python."""

import contextlib
import itertools
import logging
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import kafka
import msgspec
import numpy as np
from kafka import errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.record import memory_records
from kafka.structs import OffsetAndMetadata, TopicPartition

from streamlin.connectors.kafka import client
from streamlin.connectors.kafka.client import (
    Access,
    Fetched,
    Headers,
    Offsets,
    Partition,
    Position,
    Positions,
    ReadPlan,
    Refused,
    SignInRefused,
    Topic,
    Unavailable,
)
from streamlin.connectors.kafka.kafka_python_batches import TolerantBatch
from streamlin.errors import UserError
from streamlin.settings.kafka import BrokerOptions

UNPACKS_WHOLE_FETCHES = False
TIMEOUT_MS = int(client.TIMEOUT_SECONDS * 1000)
FOREVER_MS = 2**31 - 1
JOIN_SECONDS = 3.0
FIRST_POLL_MS = 5
FETCH_BYTES, PARTITION_FETCH_BYTES, ONLY_PARTITION_FETCH_BYTES = 16 << 20, 1 << 20, 4 << 20
"""Of compressed records, which this client only unpacks as they are polled.

A poll should take all that a partition gave: one with records left over is left out of the next
fetch, which then waits on the idle ones.
"""
SEND_BATCH_BYTES = 256 << 10
CLIENTS = (kafka.KafkaAdminClient, kafka.KafkaConsumer, kafka.KafkaProducer)
TEMPORARY = (errors.KafkaTimeoutError, errors.OffsetOutOfRangeError, errors.LogTruncationError)
"""Beside those that the client calls retriable."""


class LastConnectionFault(logging.Handler):
    """The client only logs why it cannot connect, many times a second, and raises a timeout."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        # The broker may hang up on a bad token before the client has read its last answer.
        if refusal := re.search("SASL OAuth error: (.*)", message):
            self.text = f"{errors.SaslAuthenticationFailedError.__name__}: {refusal[1]}"
        found = record.levelno >= logging.ERROR and re.search(
            "Connection (?:failed|lost): (.*)", message
        )
        # A later attempt may only time out or be hung up on, which must not hide the cause.
        if found and not (self.text and re.search("timed out|disconnected", found[1])):
            self.text = found[1]


_fault = LastConnectionFault()
logging.getLogger("kafka.net.sasl.oauth").setLevel(logging.DEBUG)
logging.getLogger("kafka").addHandler(_fault)
logging.getLogger("kafka").propagate = False
memory_records.DefaultRecordBatch = TolerantBatch


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    _fault.text = ""
    try:
        yield
    except (errors.RetriableError, *TEMPORARY) as error:
        is_silent = isinstance(error, errors.NodeNotReadyError)
        cause = _fault.text or ("no broker answers" if is_silent else str(error))
        raise (SignInRefused if "SaslAuthentication" in cause else Unavailable)(cause) from None
    except errors.SaslAuthenticationFailedError as error:
        raise SignInRefused(str(error)) from None
    except errors.KafkaError as error:
        raise Refused(str(error)) from None


class TokenProvider(AbstractTokenProvider):
    def __init__(self, access: Access) -> None:
        self._access = access

    def extensions(self) -> dict[str, str]:
        return self._access.options.oauth_extension

    def token(self) -> str:
        assert self._access.token
        try:
            return self._access.token().text
        except UserError as error:
            raise errors.KafkaConnectionError(str(error)) from None


def _open(kind: Any, access: Access, **ours: Any) -> Any:
    options, networks = access.options, []

    def network(**config: Any) -> Any:
        networks.append(kind.DEFAULT_CONFIG["kafka_client"](**config))
        return networks[0]

    config = {
        "bootstrap_servers": options.addresses,
        "bootstrap_timeout_ms": TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1000,
        "client_id": "streamlin",
        "kafka_client": network,
        "security_protocol": options.security_protocol,
        "ssl_cafile": options.tls_ca,
        "ssl_certfile": options.tls_certificate,
        "ssl_keyfile": options.tls_key,
        # With None, OpenSSL would ask for the password on the terminal.
        "ssl_password": options.tls_key_password or "",
        "sasl_mechanism": options.sasl_username and options.sasl_mechanism,
        "sasl_plain_username": options.sasl_username,
        "sasl_plain_password": options.password,
        "sasl_oauth_token_provider": access.token and TokenProvider(access),
    }
    with _translated(), contextlib.ExitStack() as on_failure:
        # A client that fails to start leaves its thread running, once for each attempt.
        on_failure.callback(lambda: [network.close() for network in networks])
        try:
            opened = kind(**config | ours | _passed_through(kind, options))
        except (ValueError, TypeError, AssertionError) as error:
            raise Refused(f"[kafka-python] {error}") from None
        on_failure.pop_all()
        return opened


def _passed_through(kind: Any, options: BrokerOptions) -> dict[str, Any]:
    """The settings that this kind of client knows. From the environment they all come as text."""
    config = {}
    for name, value in options.passed_through.items():
        if not any(name in known.DEFAULT_CONFIG for known in CLIENTS):
            raise Refused(f"[kafka-python] {name} is not a setting of that client")
        if isinstance(value, str) and not name.startswith(("sasl_", "client_", "ssl_password")):
            with contextlib.suppress(msgspec.DecodeError):
                value = msgspec.json.decode(value.lower())
        if name in kind.DEFAULT_CONFIG:
            config[name] = value
    return config


def _theirs(partitions: Iterable[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]


def _commits(positions: Positions) -> dict[TopicPartition, OffsetAndMetadata]:
    return {
        TopicPartition(*partition): OffsetAndMetadata(offset, "", epoch)
        for partition, (offset, epoch) in positions.items()
    }


def _positions(found: Mapping[TopicPartition, Any]) -> Positions:
    return {
        Partition(*partition): Position(entry.offset, client.epoch_of(entry.leader_epoch))
        for partition, entry in found.items()
        if entry.offset >= 0
    }


def _column(records: Sequence[Any], name: str, kind: type = object) -> np.ndarray:
    return np.fromiter(map(attrgetter(name), records), kind, len(records))


class Admin:
    def __init__(self, access: Access) -> None:
        self._admin = _open(kafka.KafkaAdminClient, access, request_timeout_ms=TIMEOUT_MS)

    @_translated()
    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        found = {}
        for topic in self._admin.describe_topics(list(topics)):
            error = errors.for_code(topic["error_code"])
            if error is errors.NoError:
                topic_id = uuid.UUID(str(topic.get("topic_id") or uuid.UUID(int=0)))
                brokers = {node for entry in topic["partitions"] for node in entry["replica_nodes"]}
                found[topic["name"]] = Topic(topic_id.hex, len(topic["partitions"]), len(brokers))
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(topic["name"])
        return found

    @_translated()
    def create(self, topic: str, config: Mapping[str, str]) -> None:
        request = {topic: {"num_partitions": 1, "configs": config}}
        [result] = self._admin.create_topics(request, raise_errors=False)["topics"]
        error = errors.for_code(result["error_code"])
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise error(result["error_message"])

    @_translated()
    def config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        found = self._admin.describe_configs([resource], config_filter="all")["topic"][topic]
        return {name: entry["value"] for name, entry in found.items()}

    @_translated()
    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> Positions:
        asked = dict.fromkeys(_theirs(partitions), OffsetSpec(time_ms) if time_ms < 0 else time_ms)
        try:
            return _positions(self._admin.list_partition_offsets(asked, "read_committed"))
        except errors.UnknownBrokerIdError:
            raise Unavailable("a partition has no leader") from None

    @_translated()
    def commit(self, group: str, positions: Positions) -> None:
        for error in self._admin.alter_group_offsets(group, _commits(positions)).values():
            if error is not errors.NoError:
                raise error(group)

    def close(self) -> None:
        self._admin.close()


class Consumer(kafka.ConsumerRebalanceListener):
    def __init__(self, access: Access, plan: ReadPlan) -> None:
        partition_bytes = (
            ONLY_PARTITION_FETCH_BYTES if plan.partitions == 1 else PARTITION_FETCH_BYTES
        )
        self._consumer = _open(
            kafka.KafkaConsumer,
            access,
            group_id=plan.group,
            session_timeout_ms=client.SESSION_SECONDS * 1000,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            metrics_enabled=False,
            metadata_max_age_ms=10_000,
            fetch_max_wait_ms=int(client.FETCH_WAIT_SECONDS * 1000),
            fetch_max_bytes=FETCH_BYTES,
            max_partition_fetch_bytes=partition_bytes,
        )
        self._plan, self._is_member = plan, plan.group is not None
        self._joining = self._is_member

    def join(self, topics: Sequence[str], on_change: Callable[[list[Partition]], None]) -> None:
        self._on_change = on_change
        self._consumer.subscribe(list(topics), listener=self)

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._joining = True
        self._on_change([])

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """Runs on the I/O thread, where nothing may block. Without a position the poll raises."""
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)
        self._joining = False
        self._on_change([Partition(*partition) for partition in assigned])

    def seek(self, offsets: Offsets) -> None:
        if not self._is_member:
            self._consumer.assign(_theirs(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)
        self.resume(offsets)

    def pause(self, partitions: Iterable[Partition]) -> None:
        self._consumer.pause(*_theirs(partitions))

    def resume(self, partitions: Iterable[Partition]) -> None:
        self._consumer.resume(*_theirs(partitions))

    @_translated()
    def poll(self, timeout_seconds: float, most_records: int) -> list[Fetched]:
        # If a fetch ends just as a poll begins, the poll takes itself for idle and sleeps out its
        # time, up to 100 ms. So the first, which may send that fetch, is short.
        polled = self._consumer.poll(min(timeout_seconds * 1000, FIRST_POLL_MS), most_records)
        if not polled and timeout_seconds * 1000 > FIRST_POLL_MS:
            polled = self._consumer.poll(timeout_seconds * 1000, most_records)
        # A join that completes between two polls is thrown away, so leave no gap.
        deadline = time.monotonic() + JOIN_SECONDS
        while self._joining and time.monotonic() < deadline:
            polled = self._consumer.poll(500, most_records)
        return [
            self._fetched(Partition(*partition), client.epoch_of(epoch), list(run))
            for partition, records in polled.items()
            for epoch, run in itertools.groupby(records, attrgetter("leader_epoch"))
        ]

    def _fetched(self, partition: Partition, epoch: int, records: list[Any]) -> Fetched:
        return Fetched(
            partition,
            epoch,
            _column(records, "offset", np.int64),
            _column(records, "timestamp", np.int64),
            _column(records, "value"),
            _column(records, "key") if self._plan.with_keys else None,
            _column(records, "headers") if self._plan.with_headers else None,
        )

    @_translated()
    def position(self, partition: Partition) -> int:
        return self._consumer.position(TopicPartition(*partition), timeout_ms=0) or 0

    @_translated()
    def committed(self, partitions: Iterable[Partition]) -> Positions:
        found = {p: self._consumer.committed(p, True, TIMEOUT_MS) for p in _theirs(partitions)}
        return _positions({partition: entry for partition, entry in found.items() if entry})

    @_translated()
    def commit(self, positions: Positions) -> bool:
        try:
            self._consumer.commit(_commits(positions), TIMEOUT_MS)
        except (errors.CommitFailedError, errors.RebalanceInProgressError):
            return False
        return True

    def close(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=1000)


class Producer:
    def __init__(self, access: Access, topic: str, limit_bytes: int) -> None:
        self._producer = _open(
            kafka.KafkaProducer,
            access,
            enable_idempotence=True,
            delivery_timeout_ms=FOREVER_MS,
            max_request_size=limit_bytes,
            batch_size=min(SEND_BATCH_BYTES, limit_bytes // 2),
            metrics_enabled=False,
        )
        self._topic = topic
        self._sends: list[Any] = []
        with _translated(), contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._producer.partitions_for(topic)  # Or the first send would block in an outage.
            on_failure.pop_all()

    @_translated()
    def send(
        self,
        keys: Iterable[bytes | None],
        values: Iterable[bytes | None],
        headers: Headers,
        partition: int | None,
    ) -> None:
        send, topic = self._producer.send, self._topic
        self._sends += [
            # It refuses a record with neither key nor value.
            send(topic, value, b"" if key is value is None else key, headers, partition)
            for key, value in zip(keys, values, strict=False)
        ]

    def wait(self, timeout_seconds: float) -> bool:
        with contextlib.suppress(errors.KafkaTimeoutError):
            self._producer.flush(timeout_seconds)
        # flush() says nothing of failures. Each send is looked at once it is known to be done.
        waiting = []
        for send in self._sends:
            if not send.is_done:
                waiting.append(send)
            elif send.exception:
                raise Refused(str(send.exception))
        self._sends = waiting
        return not waiting

    def close(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            self._producer.close(timeout=0 if self._sends else 1)
