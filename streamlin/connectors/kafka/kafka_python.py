"""The adapter for kafka-python."""

import contextlib
import itertools
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import kafka
import msgspec
import numpy as np
from kafka import errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector
from kafka.structs import OffsetAndMetadata, TopicPartition

from streamlin.connectors.kafka import client
from streamlin.connectors.kafka.client import (
    Access,
    Fetched,
    Headers,
    Offsets,
    Partition,
    Positions,
    ReadPlan,
    Refused,
    SignInRefused,
    Topic,
    Unavailable,
    column,
    positions_of,
)
from streamlin.connectors.kafka.kafka_python_patches import Connections
from streamlin.errors import UserError
from streamlin.settings.kafka import BrokerOptions

UNPACKS_WHOLE_FETCHES = False
TIMEOUT_MS = int(client.TIMEOUT_SECONDS * 1000)
FOREVER_MS = 2**31 - 1
JOIN_SECONDS = 3.0
IDLE_POLL_MS = 10
"""If a fetch ends just as a poll begins, the client sees none under way and sleeps this long."""
FETCH_BYTES, PARTITION_FETCH_BYTES, ONLY_PARTITION_FETCH_BYTES = 16 << 20, 1 << 20, 4 << 20
"""Of compressed records, which this client only unpacks as they are polled.

A poll should take all that a partition gave: one with records left over is left out of the next
fetch, which then waits on the idle ones.
"""
SEND_BATCH_BYTES = 256 << 10
CLIENTS = (kafka.KafkaAdminClient, kafka.KafkaConsumer, kafka.KafkaProducer)
TEMPORARY = (errors.KafkaTimeoutError, errors.OffsetOutOfRangeError, errors.LogTruncationError)
"""Beside those that the client calls retriable."""
GROUP_MOVED_ON = (errors.CommitFailedError, errors.RebalanceInProgressError)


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


class _Client:
    """Opens one of the three clients, and translates its errors."""

    def __init__(self, kind: Any, access: Access, **ours: Any) -> None:
        options, self._stop = access.options, access.stop
        self._connections: Connections | None = None
        # A client that fails to start would leave its network's thread running.
        on_failure = contextlib.ExitStack()
        config = {
            "bootstrap_servers": options.addresses,
            "bootstrap_timeout_ms": TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1000,
            "client_id": "streamlin",
            "kafka_client": lambda **own: on_failure.enter_context(self._network(own)),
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
        with on_failure, self._translated():
            try:
                self._client = kind(**config | ours | _passed_through(kind, options))
            except (ValueError, TypeError, AssertionError) as error:
                raise Refused(f"[kafka-python] {error}") from None
            on_failure.pop_all()

    def _network(self, config: dict[str, Any]) -> contextlib.closing:
        selector = NetworkSelector(**config)
        self._connections = Connections(selector, **config)
        return contextlib.closing(KafkaNetClient(selector, self._connections))

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        if self._connections:
            self._connections.fault = None
        try:
            yield
        except (errors.RetriableError, errors.SaslAuthenticationFailedError, *TEMPORARY) as error:
            cause = (self._connections and self._connections.fault) or error
            if any(isinstance(one, errors.SaslAuthenticationFailedError) for one in (error, cause)):
                raise SignInRefused(str(cause)) from None
            is_silent = isinstance(cause, errors.NodeNotReadyError)
            raise Unavailable("no broker answers" if is_silent else str(cause)) from None
        except errors.KafkaError as error:
            raise Refused(str(error)) from None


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


class Admin(_Client):
    def __init__(self, access: Access) -> None:
        super().__init__(kafka.KafkaAdminClient, access, request_timeout_ms=TIMEOUT_MS)

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        found = {}
        with self._translated():
            for topic in self._client.describe_topics(list(topics)):
                error, partitions = errors.for_code(topic["error_code"]), topic["partitions"]
                if error is errors.NoError:
                    topic_id = uuid.UUID(str(topic.get("topic_id") or uuid.UUID(int=0)))
                    brokers = {node for entry in partitions for node in entry["replica_nodes"]}
                    found[topic["name"]] = Topic(topic_id.hex, len(partitions), len(brokers))
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(topic["name"])
        return found

    def create(self, topic: str, config: Mapping[str, str]) -> None:
        request = {topic: {"num_partitions": 1, "configs": config}}
        with self._translated():
            [result] = self._client.create_topics(request, raise_errors=False)["topics"]
            error = errors.for_code(result["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(result["error_message"])

    def config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        with self._translated():
            found = self._client.describe_configs([resource], config_filter="all")["topic"][topic]
        return {name: entry["value"] for name, entry in found.items()}

    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> Positions:
        asked = dict.fromkeys(_theirs(partitions), OffsetSpec(time_ms) if time_ms < 0 else time_ms)
        with self._translated():
            try:
                found = self._client.list_partition_offsets(asked, "read_committed")
            except errors.UnknownBrokerIdError:
                raise Unavailable("a partition has no leader") from None
        return positions_of(found.items())

    def commit(self, group: str, positions: Positions) -> None:
        with self._translated():
            for error in self._client.alter_group_offsets(group, _commits(positions)).values():
                if error is not errors.NoError:
                    raise error(group)

    def close(self) -> None:
        self._client.close()


class Consumer(_Client, kafka.ConsumerRebalanceListener):
    def __init__(self, access: Access, plan: ReadPlan) -> None:
        is_alone = plan.partitions == 1
        partition_bytes = ONLY_PARTITION_FETCH_BYTES if is_alone else PARTITION_FETCH_BYTES
        super().__init__(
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
            retry_backoff_ms=IDLE_POLL_MS,
            fetch_max_wait_ms=int(client.FETCH_WAIT_SECONDS * 1000),
            fetch_max_bytes=FETCH_BYTES,
            max_partition_fetch_bytes=partition_bytes,
        )
        self._plan, self._is_joining = plan, plan.group is not None

    def join(self, topics: Sequence[str], on_change: Callable[[list[Partition]], None]) -> None:
        self._on_change = on_change
        self._client.subscribe(list(topics), listener=self)

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._is_joining = True
        self._on_change([])

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """Runs on the I/O thread, where nothing may block. Without a position the poll raises."""
        self._client.pause(*assigned)
        for partition in assigned:
            self._client.seek(partition, 0)
        self._is_joining = False
        self._on_change([Partition(*partition) for partition in assigned])

    def seek(self, offsets: Offsets) -> None:
        if self._plan.group is None:
            self._client.assign(_theirs(offsets))
        for partition, offset in offsets.items():
            self._client.seek(TopicPartition(*partition), offset)
        self.resume(offsets)

    def pause(self, partitions: Iterable[Partition]) -> None:
        self._client.pause(*_theirs(partitions))

    def resume(self, partitions: Iterable[Partition]) -> None:
        self._client.resume(*_theirs(partitions))

    def poll(self, timeout_seconds: float, most_records: int) -> list[Fetched]:
        deadline = time.monotonic() + JOIN_SECONDS
        with self._translated():
            polled = self._client.poll(timeout_seconds * 1000, most_records)
            # A join that completes between two polls is thrown away, so leave no gap.
            while self._is_joining and time.monotonic() < deadline and not self._stop.is_set():
                polled = self._client.poll(500, most_records)
        return [
            self._fetched(Partition(*partition), client.epoch_of(epoch), list(run))
            for partition, records in polled.items()
            for epoch, run in itertools.groupby(records, attrgetter("leader_epoch"))
        ]

    def _fetched(self, partition: Partition, epoch: int, records: list[Any]) -> Fetched:
        return Fetched(
            partition,
            epoch,
            column(records, attrgetter("offset"), np.int64),
            column(records, attrgetter("timestamp"), np.int64),
            column(records, attrgetter("value")),
            column(records, attrgetter("key")) if self._plan.with_keys else None,
            column(records, attrgetter("headers")) if self._plan.with_headers else None,
        )

    def position(self, partition: Partition) -> int:
        with self._translated():
            return self._client.position(TopicPartition(*partition), timeout_ms=0) or 0

    def committed(self, partitions: Iterable[Partition]) -> Positions:
        with self._translated():
            asked = _theirs(partitions)
            return positions_of((p, self._client.committed(p, True, TIMEOUT_MS)) for p in asked)

    def commit(self, positions: Positions) -> bool:
        with self._translated(), contextlib.suppress(*GROUP_MOVED_ON):
            self._client.commit(_commits(positions), TIMEOUT_MS)
            return True
        return False

    def close(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=1000)


class Producer(_Client):
    def __init__(self, access: Access, topic: str, limit_bytes: int) -> None:
        super().__init__(
            kafka.KafkaProducer,
            access,
            enable_idempotence=True,
            delivery_timeout_ms=FOREVER_MS,
            max_request_size=limit_bytes,
            batch_size=min(SEND_BATCH_BYTES, limit_bytes // 2),
            # Or its thread would make a request of the first record, while the rest are queued.
            linger_ms=1,
            metrics_enabled=False,
        )
        self._topic, self._sends = topic, deque[Any]()
        with self._translated(), contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._client.partitions_for(topic)  # Or the first send would block in an outage.
            on_failure.pop_all()

    def send(
        self,
        keys: Iterable[bytes | None],
        values: Iterable[bytes | None],
        headers: Headers,
        partition: int | None,
    ) -> None:
        send, topic = self._client.send, self._topic
        self._forget_delivered()
        with self._translated():
            self._sends.extend(
                # It refuses a record with neither key nor value.
                send(topic, value, b"" if key is value is None else key, headers, partition)
                for key, value in zip(keys, values, strict=False)
            )

    def _forget_delivered(self) -> None:
        """A few at a time: to free thousands, or to collect garbage among them, is a long pause."""
        while self._sends and self._sends[0].succeeded():
            self._sends.popleft()

    def wait(self, timeout_seconds: float) -> bool:
        with contextlib.suppress(errors.KafkaTimeoutError):
            self._client.flush(timeout_seconds)
        self._forget_delivered()
        # flush() says nothing of failures.
        if failure := next(filter(None, map(attrgetter("exception"), self._sends)), None):
            raise Refused(str(failure))
        return not self._sends

    def close(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            self._client.close(timeout=0 if self._sends else 1)
