"""Carries a model of any size over a topic: whole, or not at all.

A model is cut into consecutive records of partition 0. Each key says which piece of which model
the record holds, so a reader passes over whatever a crashed writer left unfinished.
"""

import contextlib
import itertools
import logging
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from streamlin.connectors.kafka.client import END, START, Partition, Position, Unavailable
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.peek import peeking
from streamlin.connectors.kafka.reader import POLL_SECONDS, TopicReader
from streamlin.connectors.kafka.records import PartitionId
from streamlin.connectors.kafka.sender import Sender
from streamlin.connectors.kafka.starts import Subscription
from streamlin.errors import UserError

log = logging.getLogger(__name__)

TOPIC_CONFIG = {
    "retention.bytes": str(4 << 30),
    "retention.ms": "-1",
    "segment.bytes": str(1 << 28),
}
"""Old models do not fill the disk, and the newest outlives any pause of the learner."""
PIECE_BYTES = 1 << 19
KEY_BYTES = 192
FIRST_LOOK_RECORDS = 16
MOST_TRIES = 8
"""How many models are tried, from the newest back, while each turns out to be damaged."""


class Published(NamedTuple):
    version: int
    time: float
    data: bytes
    learner: str = ""
    """Names the state, so it outlives a restart."""


class PieceKey(msgspec.Struct):
    version: int
    time: float
    piece: int
    pieces: int
    learner: str = ""
    process: str = ""
    """Tells apart the learners of a state and of its copy."""


def _key_of(text: bytes | None) -> PieceKey | None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(text or b"", type=PieceKey)
    return None


class Publisher:
    """For one thread at a time."""

    def __init__(self, cluster: Cluster, sender: Sender) -> None:
        self._cluster, self._sender = cluster, sender
        self._process = secrets.token_hex(4)
        self._end: int | None = None
        """Where the topic ends, unless another has written to it."""

    def publish(self, model: Published) -> None:
        size = min(self._sender.room_bytes - KEY_BYTES, PIECE_BYTES)
        starts = range(0, len(model.data), size)
        author = model.learner, self._process
        for piece, start in enumerate(starts):
            key = PieceKey(model.version, model.time, piece, len(starts), *author)
            self._sender.send([model.data[start : start + size]], [msgspec.json.encode(key)], [], 0)
        self._sender.verify()
        if self._end is not None:
            self._end += len(starts)

    def has_rival(self, learner: str) -> bool:
        """Whether another learner has published since the last call, or published last."""
        partition = Partition(self._sender.topic, 0)
        # The learner need not have the right to read this topic.
        with contextlib.suppress(UserError):
            ends = self._cluster.offsets([partition], END)
            expected, self._end = self._end, ends[partition].offset
            if expected is not None or not self._end:
                return self._end > (expected or 0)
            with peeking(self._cluster, ends) as peek:
                last = peek({partition: self._end - 1}).get(partition)
            if last and last.keys is not None and (key := _key_of(last.keys[0])):
                return key.learner not in ("", learner)
        return False


class Assembly:
    """Takes the topic's records in order, and keeps the last few models that were complete."""

    def __init__(self) -> None:
        self.models: deque[Published] = deque(maxlen=MOST_TRIES)
        self.has_rivals = False
        """Two learners have taken turns."""
        self._first = PieceKey(0, 0.0, 0, 0)
        self._pieces: list[bytes] = []
        self._replaced: deque[str] = deque(maxlen=16)

    def add(self, key_text: bytes | None, value: bytes | None) -> None:
        if not (key := _key_of(key_text)):
            return
        if key.piece == 0:
            self._note_author(key)
            self._first, self._pieces = key, []
        if (key.time, key.piece) == (self._first.time, len(self._pieces)):
            self._pieces.append(value or b"")
            if len(self._pieces) == key.pieces:
                self.models.append(Published(key.version, key.time, b"".join(self._pieces)))
                self._pieces = []

    def _note_author(self, key: PieceKey) -> None:
        last = self._first
        if key.process != last.process and key.learner and last.learner:
            self.has_rivals |= key.learner != last.learner or key.process in self._replaced
            self._replaced.append(last.process)


class News(NamedTuple):
    fault: str | None
    """Why no model can come, if none can."""
    has_rivals: bool = False


def follow(cluster: Cluster, topic: str, use: Callable[[Published], bool]) -> Iterator[News]:
    """Hands each new model to `use`, or the one before if that fails. Yields often until a stop."""
    partition, stop = Partition(topic, 0), cluster.stop
    absence = f"topic {topic} does not exist; waiting for `run --model-topic` to create it"
    try:
        for attempt in itertools.count():
            if found := cluster.patiently(lambda: cluster.describe([topic])):
                break
            if not attempt:
                log.warning("%s", absence)
            yield News(absence)
            if stop.wait(POLL_SECONDS):
                return
        first, end = cluster.patiently(
            lambda: [cluster.offsets([partition], at)[partition].offset for at in (START, END)]
        )
    except Unavailable:
        if stop.is_set():
            return
        raise
    source = PartitionId(topic, 0, found[topic].id)
    subscription = Subscription([topic], skip_gaps=True, with_keys=True)
    # Start near the end, and look further back only if no sound model lies there.
    back, has_model, damaged = FIRST_LOOK_RECORDS, False, deque[float](maxlen=MOST_TRIES)
    while not stop.is_set():
        start, assembly = max(first, end - back), Assembly()
        with TopicReader(cluster, subscription, {source: Position(start)}) as reader:
            for delivery in reader.deliveries():
                for key, value in zip(delivery.records.keys, delivery.records.values, strict=True):
                    assembly.add(key, value)
                while delivery.is_caught_up and assembly.models:
                    if (model := assembly.models.pop()).time in damaged:
                        continue
                    if use(model):
                        has_model = True
                        assembly.models.clear()
                    else:
                        damaged.append(model.time)
                yield News(delivery.fault, assembly.has_rivals)
                assembly.has_rivals = False
                may_go_back = start > first and len(damaged) < MOST_TRIES
                if delivery.is_caught_up and not has_model and may_go_back:
                    break
        back *= 4
