"""Writes a stream of records to a topic."""

import threading
from collections.abc import Iterable, Sequence

from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.sender import Sender
from streamlin.settings.base import Given
from streamlin.settings.kafka import BrokerOptions, check_topics


def produce(
    given: Given, batches: Iterable[Sequence[bytes | None]], stop: threading.Event | None = None
) -> None:
    """Send to `--topic`, which is created if it is missing, and wait until every record is there.

    Setting `stop` gives up on brokers that do not answer. It does not end `batches`.
    """
    check_topics(given, "topic")
    with (
        Cluster(BrokerOptions.of(given), stop) as cluster,
        Sender(cluster, str(given["topic"])) as sender,
    ):
        for values in batches:
            sender.send(values)
        sender.verify()
