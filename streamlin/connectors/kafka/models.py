"""Carries a model of any size over a topic: whole, or not at all.

A model is cut into consecutive records of partition 0. Each key says which piece of which model
the record holds, so a reader passes over whatever a crashed writer left unfinished.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from streamlin.connectors.kafka.client import Partition
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.reader import POLL_SECONDS, Subscription, TopicReader
from streamlin.connectors.kafka.records import PartitionId
from streamlin.connectors.kafka.sender import Sender

log = logging.getLogger(__name__)

TOPIC_CONFIG = {
    "retention.ms": "-1",
    "retention.bytes": str(4 << 30),
    "segment.bytes": str(1 << 28),
}
"""The newest model outlives any pause of the learner, and old ones do not fill the disk."""
PIECE_BYTES = 1 << 19
KEY_BYTES = 128


class Published(NamedTuple):
    version: int
    time: float
    data: bytes


class Key(msgspec.Struct):
    version: int
    time: float
    piece: int
    pieces: int


def publish(sender: Sender, model: Published) -> None:
    size = min(sender.room_bytes - KEY_BYTES, PIECE_BYTES)
    starts = range(0, len(model.data), size)
    for piece, start in enumerate(starts):
        key = msgspec.json.encode(Key(model.version, model.time, piece, len(starts)))
        sender.send([model.data[start : start + size]], [key], partition=0)
    sender.verify()


class Assembly:
    """Takes the topic's records in order, and keeps the last model that was complete."""

    def __init__(self) -> None:
        self.newest: Published | None = None
        self._time = 0.0
        self._pieces: list[bytes] = []

    def add(self, key_text: bytes | None, value: bytes | None) -> None:
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            key = msgspec.json.decode(key_text or b"", type=Key)
            if key.piece == 0:
                self._time, self._pieces = key.time, []
            if (key.time, key.piece) == (self._time, len(self._pieces)):
                self._pieces.append(value or b"")
                if len(self._pieces) == key.pieces:
                    self.newest = Published(key.version, key.time, b"".join(self._pieces))
                    self._pieces = []


def follow(cluster: Cluster, topic: str, stop: threading.Event) -> Iterator[Published | None]:
    """Yields the newest model, if there is one, several times a second until `stop`."""
    if not cluster.describe([topic]):
        log.warning("topic %s does not exist; waiting for `run --model-topic` to create it", topic)
        while not cluster.describe([topic]):
            yield None
            if stop.wait(POLL_SECONDS):
                return
    source, partition = (
        PartitionId(topic, 0, cluster.topics([topic])[topic].id),
        Partition(topic, 0),
    )
    with cluster.admin("look up offsets") as admin:
        first, end = (admin.offsets([partition], end)[partition] for end in (False, True))
    # Start near the end, and look further back only if no whole model lies there.
    back = 16
    while not stop.is_set():
        start, assembly = max(first, end - back), Assembly()
        with TopicReader(cluster, Subscription([topic], skip_gaps=True), {source: start}) as reader:
            newest = None
            for delivery in reader.deliveries(stop):
                for key, value in zip(delivery.records.keys, delivery.records.values, strict=True):
                    assembly.add(key, value)
                if delivery.is_caught_up:
                    newest = assembly.newest
                    if newest is None and start > first:
                        break
                yield newest
        back *= 4
