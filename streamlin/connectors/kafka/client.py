"""All that streamlin asks of a Kafka client. Each adapter is a module with these three classes.

Adapters only translate. Offsets, retries, back-pressure and recovery are written once, above them.
Any method may raise `Unavailable` or `Refused`.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamlin.errors import UserError
from streamlin.settings.kafka import BrokerOptions

TIMEOUT_SECONDS = 5.0
"""How long a question to the brokers may take."""
SESSION_SECONDS = 15
"""How long a silent member keeps its partitions."""
FETCH_WAIT_SECONDS = 0.25
START, END = -2, -1
"""In place of a time: a partition's first offset, and the one after its committed records."""
UNKNOWN_EPOCH = -1
UNKNOWN_TOPIC_ID = "0" * 32
"""Brokers before 2.8 give topics no ids."""

Headers = list[tuple[str, bytes]]


class Unavailable(UserError):
    """A temporary fault. The client that raised it is closed, and never used again."""


class Refused(UserError):
    """A fault that will not pass until the user acts."""


class SignInRefused(Refused):
    """The brokers did not accept the password or the token."""


class Token(NamedTuple):
    """For SASL OAUTHBEARER."""

    text: str
    expires_at: float


class Access(NamedTuple):
    """All that a client needs to connect."""

    options: BrokerOptions
    token: Callable[[], Token] | None
    """Gives a token that is valid, or raises."""
    stop: threading.Event


class Partition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]"


class Position(NamedTuple):
    """Where reading goes on: the offset of the next record, and the epoch of the one before."""

    offset: int
    epoch: int = UNKNOWN_EPOCH
    """Each new leader of a partition begins an epoch. No earlier record has a later one."""


def epoch_of(stated: int | None) -> int:
    return UNKNOWN_EPOCH if stated is None else stated


Offsets = dict[Partition, int]
Positions = dict[Partition, Position]


def positions_of(found: Iterable[tuple[Any, Any]]) -> Positions:
    """From either client's partitions, each with an answer. A negative offset means none."""
    return {
        Partition(theirs.topic, theirs.partition): Position(at.offset, epoch_of(at.leader_epoch))
        for theirs, at in found
        if at and at.offset >= 0
    }


def column(records: Sequence[Any], field: Callable[[Any], Any], kind: type = object) -> np.ndarray:
    return np.fromiter(map(field, records), kind, len(records))


class Topic(NamedTuple):
    id: str
    """As 32 hexadecimal digits, whichever way the client spells it."""
    partitions: int
    brokers: int = 1
    """How many hold a replica of it."""


class ReadPlan(NamedTuple):
    """What a consumer is going to read."""

    partitions: int
    brokers: int = 1
    group: str | None = None
    """If it will join one."""
    with_keys: bool = False
    with_headers: bool = False
    compress_well: bool = True
    """Whether the records could unpack to hundreds of times their size on the brokers."""


class Fetched(NamedTuple):
    """Consecutive committed records of one partition and one epoch."""

    partition: Partition
    epoch: int
    offsets: np.ndarray
    timestamps_ms: np.ndarray
    values: np.ndarray
    keys: np.ndarray | None = None
    headers: np.ndarray | None = None
    """Like the keys, only if the plan asks for them."""


class Admin(Protocol):
    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        """Those of the topics that exist. It never creates one."""

    def create(self, topic: str, config: Mapping[str, str]) -> None:
        """Create a topic of one partition, unless it exists."""

    def config(self, topic: str) -> dict[str, str]:
        """A topic's settings."""

    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> Positions:
        """Of the first record at or after a time, for the partitions that have one.

        `END` comes with the present leader's epoch.
        """

    def commit(self, group: str, positions: Positions) -> None:
        """Set the positions of a group that has no members."""

    def close(self) -> None: ...


class Consumer(Protocol):
    def join(self, topics: Sequence[str], on_change: Callable[[list[Partition]], None]) -> None:
        """Join the group. During a poll, `on_change` is told every partition now held, if any.

        The records of that poll are void, and no more come until `seek` is called.
        """

    def seek(self, offsets: Offsets) -> None:
        """Read exactly these partitions, from these offsets."""

    def pause(self, partitions: Iterable[Partition]) -> None: ...

    def resume(self, partitions: Iterable[Partition]) -> None: ...

    def poll(self, timeout_seconds: float, most_records: int) -> list[Fetched]:
        """Wait for the first record, then take what is there."""

    def position(self, partition: Partition) -> int:
        """An offset below which all has been polled. At the end it passes transaction markers."""

    def committed(self, partitions: Iterable[Partition]) -> Positions:
        """The group's positions, for the partitions that have one."""

    def commit(self, positions: Positions) -> bool:
        """Commit as a member. False if the group has moved on."""

    def close(self) -> None: ...


class Producer(Protocol):
    def send(
        self,
        keys: Iterable[bytes | None],
        values: Iterable[bytes | None],
        headers: Headers,
        partition: int | None,
    ) -> None:
        """Queue records, to be retried for as long as it takes."""

    def wait(self, timeout_seconds: float) -> bool:
        """Whether every record is acknowledged. Raises `Refused` if any failed."""

    def close(self) -> None:
        """Drop what is still queued."""


class Adapter(Protocol):
    @property
    def UNPACKS_WHOLE_FETCHES(self) -> bool:
        """If so, only the size of a fetch bounds the consumer's memory."""

    @property
    def Admin(self) -> Callable[[Access], Admin]: ...

    @property
    def Consumer(self) -> Callable[[Access, ReadPlan], Consumer]: ...

    @property
    def Producer(self) -> Callable[[Access, str, int], Producer]:
        """Takes the topic, and the most bytes that the topic accepts at once."""
