"""The rate and CPU time of each role and each optional path, on both clients."""

import time
from collections.abc import Iterator
from typing import Any

import psutil

from benchmarks.harness import Bench, print_table
from benchmarks.kafka_rig import Rig, event_count
from benchmarks.workloads import Workload
from streamlin.connectors.files.rows import json_records
from tests.broker import CLIENTS, running

SLOW_SHARE = 4
"""kafka-python is given this part of the largest workload."""
LABEL_DELAY_EVENTS = 20_000
HEADERS = ("workload", "client", "role", "events/s", "CPU us an event", "MB")


def run(bench: Bench) -> None:
    with running() as broker:
        rig = Rig(bench, broker)
        rows = (
            [workload.name, client, *row]
            for workload in bench.workloads
            if workload.name in ("dense", "click")
            for client in CLIENTS
            for row in _rows(rig, workload, client)
        )
        print_table("Each role alone, without its start-up", HEADERS, rows)


def _rows(rig: Rig, workload: Workload, client: str) -> Iterator[list[Any]]:
    events = event_count(workload, rig.bench.sizes[-1])
    events //= SLOW_SHARE if client == "kafka-python" else 1
    topic, empty = rig.topic(workload.records(events, ids=True)), rig.topic([])
    packed, models = rig.name(), rig.name()

    def row(role: str, command: str, source: str, **flags: Any) -> list[Any]:
        busy = rig.ours(client, events, command, topic=source, **flags)
        flags.pop("labels_topic", None)
        rate, idle = rig.best(busy, rig.ours(client, 0, command, topic=empty, **flags))
        cpu_seconds = rate.cpu_seconds - idle.cpu_seconds
        return [role, rate.events_per_second, 1e6 * cpu_seconds / events, rate.peak_megabytes]

    yield row("run", "run", topic)
    yield row("run, predictions", "run", topic, predictions_topic=rig.name)
    early, late = _split(rig, workload, events)
    yield row("run, each label late", "run", early, labels_topic=late)
    yield row("pack", "pack", topic, packed_topic=rig.name, group=rig.name)
    rig.kafka(client).finish("pack", topic=topic, packed_topic=packed, group=rig.name())
    yield row("run, packed", "run", packed)
    yield row("run, packed, predictions", "run", packed, predictions_topic=rig.name)
    rig.kafka(client).finish(topic=packed, model_topic=models)
    yield ["serve, a stream", *_serve(rig, client, events, topic=topic, model_topic=models)]
    rig.clear()


def _split(rig: Rig, workload: Workload, events: int) -> tuple[str, str]:
    """A topic of events, a millisecond apart, and one of their labels."""
    tables, start_ms = list(workload.tables(events, ids=True)), int(time.time() * 1000) - 2 * events
    topics = rig.topic([]), rig.topic([])
    parts = [t.drop_columns("y") for t in tables], [t.select(["id", "y"]) for t in tables]
    for topic, some, delay in zip(topics, parts, (0, min(LABEL_DELAY_EVENTS, events)), strict=True):
        records = (record for table in some for record in json_records(table))
        rig.broker.send(topic, records, range(start_ms + delay, start_ms + delay + events))
    return topics


def _serve(rig: Rig, client: str, events: int, **flags: Any) -> list[float]:
    """It has no end of its own, so it is watched from its first prediction to its last."""
    outputs = {"group": rig.name(), "predictions_topic": rig.name()}
    with rig.kafka(client).start("serve", **flags, **outputs) as replica:
        process, marks = psutil.Process(replica.process.pid), []
        replica.wait_for_log("reading ")
        for goal in (0, events):
            while (sent := replica.metric("predictions_sent_total")) < goal:
                time.sleep(0.2)
            marks.append((sent, time.perf_counter(), sum(process.cpu_times()[:2])))
        sent, seconds, cpu_seconds = (last - first for first, last in zip(*marks, strict=True))
        megabytes = process.memory_info().rss / 1e6
    return [sent / seconds, 1e6 * cpu_seconds / max(sent, 1), megabytes]
