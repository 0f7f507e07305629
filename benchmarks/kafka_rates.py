"""`streamlin run` beside consumers that feed river and Vowpal Wabbit, on one real broker."""

from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Bench, print_table
from benchmarks.kafka_rig import Rig, event_count
from benchmarks.workloads import Workload
from tests.broker import running

SLOW_SHARE = 8
"""river is given this part of a large workload."""
ARROW_FACTOR = 4
SETUPS = ("librdkafka", "librdkafka, predictions", "librdkafka, Arrow")
TARGETS = {"dense": ("7", "3.5", "25"), "click": ("5", "3", "12"), "wide": ("2", "", "5")}
HEADERS = (
    *("workload", "size", "streamlin", "events/s", "start s", "MB"),
    *("peer", "events/s", "start s", "MB", "ratio", "target"),
)


def run(bench: Bench) -> None:
    with running() as broker:
        rig = Rig(bench, broker)
        rows = (row for w in bench.workloads for size in bench.sizes for row in _rows(rig, w, size))
        print_table("run: two models, checkpoints on, one partition", HEADERS, rows)


def _rows(rig: Rig, workload: Workload, size: str) -> Iterator[list[Any]]:
    events, is_large = event_count(workload, size), size == "large"
    few, many = (events // SLOW_SHARE, events * ARROW_FACTOR) if is_large else (events, events)
    flags = {"multiclass": True} if workload.flags else {}
    topic = rig.topic(workload.records(events))

    def row(setup: str, ours: Any, peer: str, theirs: Any, target: str) -> list[Any]:
        cells = [(r.events_per_second, r.start_seconds, r.peak_megabytes) for r in (ours, theirs)]
        ratio = ours.events_per_second / theirs.events_per_second
        return [workload.name, size, setup, *cells[0], peer, *cells[1], ratio, target]

    default, river, bare = rig.best(
        rig.ours("kafka-python", events, topic=topic, **flags),
        rig.peer("river", rig.topic(workload.records(few)), few, workload),
        rig.peer("poll", topic, events, workload),
    )
    yield row("kafka-python", default, "kafka-python, river", river, "3")
    yield row("kafka-python", default, "a bare poll loop", bare, "")
    with_ids = rig.topic(workload.records(events, ids=True))
    peer, *rates = rig.best(
        rig.peer("vw", rig.topic(workload.vw_records(events)), events, workload),
        rig.ours("librdkafka", events, topic=topic, **flags),
        rig.ours("librdkafka", events, topic=with_ids, predictions_topic=rig.name, **flags),
        rig.ours("librdkafka", many, topic=rig.arrow_topic(workload, many), **flags),
    )
    targets = TARGETS.get(workload.name, ("", "", ""))
    for setup, rate, target in zip(SETUPS, rates, targets, strict=True):
        yield row(setup, rate, "librdkafka, two VW", peer, target)
    rig.clear()
