"""Fills topics on a real broker, and times programs that read them."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import STREAMLIN, Bench, check_count, in_turn, timed
from benchmarks.workloads import Workload
from streamlin.decode.arrow_stream import serialized
from tests.broker import Broker
from tests.services import Kafka

ARROW_RECORD_BYTES = 700_000
LARGE_SHARE = 5
"""The workloads are sized for files, which are read faster."""


class Rate(NamedTuple):
    """Of the work itself, without the start-up."""

    events_per_second: float
    start_seconds: float
    cpu_seconds: float
    peak_megabytes: float


Trial = Callable[[], Rate]


def event_count(workload: Workload, size: str) -> int:
    return workload.events[size] // (LARGE_SHARE if size == "large" else 1)


@dataclass
class Rig:
    bench: Bench
    broker: Broker

    def __post_init__(self) -> None:
        self._topics: list[str] = []

    def kafka(self, client: str) -> Kafka:
        """With a new state."""
        return Kafka(self.broker, client, Path(tempfile.mkdtemp(dir=self.bench.folder)))

    def name(self) -> str:
        """For a topic that the program under test will create."""
        self._topics.append(self.broker.name())
        return self._topics[-1]

    def topic(self, records: Iterable[Any]) -> str:
        topic = self.broker.topic(name=self.name())
        self.broker.send(topic, records)
        return topic

    def arrow_topic(self, workload: Workload, events: int) -> str:
        def records() -> Iterable[bytes]:
            for table in workload.tables(events):
                rows = max(1, ARROW_RECORD_BYTES * table.num_rows // table.nbytes)
                for start in range(0, table.num_rows, rows):
                    yield serialized(table.slice(start, rows))

        return self.topic(records())

    def clear(self) -> None:
        """Give back the disk."""
        for topic in self.broker.admin.list_topics().topics.keys() & self._topics:
            self.broker.delete(topic)

    def ours(self, client: str, events: int, command: str = "run", **flags: Any) -> Trial:
        """A run to the end of a topic. A flag's value may be a function to call."""

        def arguments() -> list[str]:
            values = {name: value() if callable(value) else value for name, value in flags.items()}
            ending = {"until_end": True, "json": True}
            return [*STREAMLIN, *self.kafka(client).arguments(command, values | ending)]

        return lambda: rate_of(command, arguments(), events)

    def peer(self, name: str, topic: str, events: int, workload: Workload) -> Trial:
        program = [sys.executable, "-m", "benchmarks.kafka_peers", name, self.broker.address]
        return lambda: rate_of(name, [*program, topic, events, *workload.vw_flags], events)

    def best(self, *trials: Trial) -> list[Rate]:
        return in_turn(trials, self.bench.repeats, max)


def rate_of(who: str, command: list[Any], events: int) -> Rate:
    run = timed(command)
    result = json.loads(run.output)
    check_count(who, result["events"], events)
    seconds = result["seconds"]
    return Rate(events / seconds, run.seconds - seconds, run.cpu_seconds, run.peak_megabytes)
