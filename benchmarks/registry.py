"""`streamlin run` on Avro and Protobuf, beside itself on JSON and beside what users write today.

The peer is confluent-kafka's deserializer feeding Vowpal Wabbit. It runs as
`python -m benchmarks.registry KIND REGISTRY BROKERS TOPIC EVENTS WORKLOAD`.
"""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import SerializationContext

from benchmarks import kafka_peers
from benchmarks.harness import Bench, print_table
from benchmarks.kafka_rig import Rig, event_count, rate_of
from benchmarks.workloads import WORKLOADS, Workload
from tests import broker
from tests.registry import server
from tests.registry.writing import KINDS, Writer, schema_of, written

PEER_SHARE = 8
"""The peer is given this part of a large workload."""
HEADERS = (
    *("workload", "size", "format", "events/s", "start s", "MB"),
    *("to JSON (target 1)", "peer events/s", "to the peer (target 10)"),
)


def run(bench: Bench) -> None:
    with broker.running() as kafka, server.running() as registry:
        rig = Rig(bench, kafka)
        cases = ((workload, size) for workload in bench.workloads for size in bench.sizes)
        rows = (row for case in cases for row in _rows(rig, registry, *case))
        print_table("run with a schema registry: librdkafka, two models", HEADERS, rows)


def _rows(rig: Rig, registry: Any, workload: Workload, size: str) -> Iterator[list[Any]]:
    events = event_count(workload, size)
    few = events // PEER_SHARE if size == "large" else events
    flags = {"multiclass": True} if workload.flags else {}
    topic = rig.topic(workload.records(events))
    ours, peers = {"JSON": rig.ours("librdkafka", events, topic=topic, **flags)}, {}
    for kind in KINDS:
        name = "framed JSON" if kind == "JSON" else kind.title()
        objects = map(msgspec.json.decode, workload.records(events))
        topic = rig.topic(written(registry, kind, objects))
        ours[name] = rig.ours(
            "librdkafka", events, topic=topic, schema_registry=registry.url, **flags
        )
        if kind != "JSON":
            program = [sys.executable, "-m", "benchmarks.registry", kind, registry.url]
            command = [*program, rig.broker.address, topic, few, workload.name]
            peers[name] = partial(rate_of, kind, command, few)
    rates = rig.best(*ours.values(), *peers.values())
    theirs = dict(zip(peers, rates[len(ours) :], strict=True))
    for name, (rate, start_seconds, _, megabytes) in zip(ours, rates, strict=False):
        peer = theirs[name].events_per_second if name in theirs else 0
        against = [rate / rates[0].events_per_second, *([peer, rate / peer] if peer else ["", ""])]
        yield [workload.name, size, name, rate, start_seconds, megabytes, *against]
    rig.clear()


def _deserializer(kind: str, url: str, workload: Workload) -> Any:
    context = SerializationContext("topic", "value")
    if kind == "AVRO":
        avro = AvroDeserializer(SchemaRegistryClient({"url": url}))
        return lambda value: avro(value, context)
    example = json.loads(next(workload.records(1)))
    protobuf = ProtobufDeserializer(Writer(kind, schema_of(kind, example), 1).message)

    def read(value: bytes) -> dict[str, Any]:
        message = protobuf(value, context)
        return {name: getattr(message, name) for name in example}

    return read


def peer(kind: str, url: str, brokers: str, topic: str, events: str, name: str) -> None:
    workload = WORKLOADS[name]
    read, learn = _deserializer(kind, url, workload), kafka_peers.vowpal_wabbit(workload.vw_flags)

    def example(value: bytes) -> bytes:
        event = read(value)
        label = event.pop("y")
        event["_label"] = label + 1 if workload.classes > 2 else 2 * label - 1
        if "text" in event:
            event["_text"] = event.pop("text")
        return msgspec.json.encode(event)

    poll, done, start = kafka_peers.librdkafka(brokers, topic), 0, time.perf_counter()
    while done < int(events):
        done += learn(list(map(example, poll()[: int(events) - done])))
    print(json.dumps({"events": done, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    peer(*sys.argv[1:])
