"""Sends to one topic, with back-pressure, and proves that every record arrived."""

import contextlib
import functools
import itertools
import logging
import time
from collections.abc import Callable, Mapping, Sequence

from streamlin.connectors.kafka.client import TIMEOUT_SECONDS, Headers, Unavailable
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.errors import UserError

log = logging.getLogger(__name__)

MAX_WAITING_RECORDS = 50_000
MAX_WAITING_BYTES = 32 << 20
FRAMING_BYTES = 256
"""More than Kafka adds to a record that travels alone."""
WARNING_SECONDS = 60.0


class Sender(contextlib.AbstractContextManager):
    """For one thread at a time. Sends wait out any outage, until a stop."""

    def __init__(self, cluster: Cluster, topic: str, config: Mapping[str, str] = {}) -> None:
        """If the topic is missing, it is created with `config`."""
        self.topic, self._cluster, self._action = topic, cluster, f"send to {topic}"
        limit_bytes = cluster.patiently(lambda: cluster.output(topic, config))
        self.room_bytes = limit_bytes - FRAMING_BYTES
        """The most that a record's key, value and headers may take together."""
        connect = functools.partial(cluster.adapter.Producer, cluster.access, topic, limit_bytes)
        self._producer = cluster.patiently(lambda: cluster.ask(self._action, connect))
        self._waiting_records = self._waiting_bytes = 0
        self.on_outage: Callable[[str], None] = lambda _: None
        """Told the cause every few seconds while sends wait."""

    def __exit__(self, *_: object) -> None:
        self._cluster.close(self._producer)

    def send(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        headers: Headers | None = None,
        partition: int | None = None,
    ) -> None:
        if self._waiting_records > MAX_WAITING_RECORDS or self._waiting_bytes > MAX_WAITING_BYTES:
            self.verify()
        with self._cluster.explained(self._action):
            self._producer.send(keys or itertools.repeat(None), values, headers or [], partition)
        self._waiting_records += len(values)
        self._waiting_bytes += sum(map(len, filter(None, values)))

    def verify(self) -> None:
        """Return once the brokers have acknowledged every record, and raise if one failed."""
        warn_at = 0.0
        while self._waiting_records and not self._is_delivered():
            if self._cluster.stop.is_set():
                raise UserError(
                    f"stopped before the brokers took all that was sent to {self.topic}"
                )
            if time.monotonic() > warn_at:
                log.warning("waiting for the brokers to take what was sent to %s", self.topic)
                warn_at = time.monotonic() + WARNING_SECONDS
            # Sends to a deleted topic are retried for ever.
            try:
                self._cluster.topics([self.topic])
                self.on_outage(f"the brokers have not yet taken what was sent to {self.topic}")
            except Unavailable as error:
                self.on_outage(str(error))
        self._waiting_records = self._waiting_bytes = 0

    def _is_delivered(self) -> bool:
        """Waits a few seconds for that."""
        with self._cluster.explained(self._action):
            if self._producer.wait(0):
                return True
        with contextlib.suppress(Unavailable):
            return self._cluster.ask(self._action, lambda: self._producer.wait(TIMEOUT_SECONDS))
        return False
