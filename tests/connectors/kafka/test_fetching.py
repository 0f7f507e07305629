"""What the real clients fetch, and how much of it at once."""

import json
import random

import kafka
import pytest

from streamlin.connectors.kafka import reader as reading
from streamlin.connectors.kafka.cluster import Cluster
from streamlin.connectors.kafka.reader import TopicReader
from streamlin.connectors.kafka.starts import Subscription
from streamlin.settings.kafka import BrokerOptions
from tests.services import arrow_record, events

SCHEMA = json.dumps([{"field": f"column{n}", "type": "double"} for n in range(200)])


def envelopes(count):
    return [{"schema": SCHEMA, "payload": event} for event in events(count)]


def delivered(broker, client, topic, **wanted):
    with (
        Cluster(BrokerOptions(brokers=broker.address, client=client)) as cluster,
        TopicReader(cluster, Subscription([topic], until_end=True, **wanted), {}) as reader,
    ):
        records = [delivery.records for delivery in reader.deliveries()]
    return [pair for some in records for pair in zip(some.keys, some.headers, strict=True)]


def test_keys_and_headers_come_only_on_demand(broker, client):
    topic = broker.topic()
    with kafka.KafkaProducer(bootstrap_servers=broker.address) as producer:
        producer.send(topic, b"{}", b"key", [("name", b"text")]).get()
    assert delivered(broker, client, topic) == [(None, None)]
    found = delivered(broker, client, topic, with_keys=True, with_headers=True)
    assert found == [(b"key", [("name", b"text")])]


class Latin1(str):
    def encode(self, *_):
        return super().encode("latin-1")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_header_name_that_is_not_utf8_costs_no_record(broker, client, compression):
    topic, keys = broker.topic(), [b"%d" % number for number in range(200)]
    settings = {"compression_type": compression, "linger_ms": 5000}
    with kafka.KafkaProducer(bootstrap_servers=broker.address, **settings) as producer:
        for key, name in zip(keys, ["größe", Latin1("größe")] * 100, strict=True):
            producer.send(topic, b"{}" * 100, key, [(name, b"1")])
        producer.flush()
    found = delivered(broker, client, topic, with_keys=True, with_headers=True)
    assert [key for key, _ in found] == keys
    assert [headers for _, headers in found[::2]] == [[("größe", b"1")]] * 100
    salvaged = {"librdkafka": None, "kafka-python": [("gr\ufffd\ufffde", b"1")]}[client]
    assert [headers for _, headers in found[1::2]] == [salvaged] * 100


@pytest.fixture
def demands(broker, monkeypatch):
    """A librdkafka cluster, and for each consumer that reads whether it expects a swell."""
    with Cluster(BrokerOptions(brokers=broker.address, client="librdkafka")) as cluster:
        made, consumer = [], cluster.consumer

        def noting(demand):
            made.extend([] if demand.with_keys else [demand.compress_well])
            return consumer(demand)

        monkeypatch.setattr(cluster, "consumer", noting)
        yield cluster, made


@pytest.mark.parametrize(
    ("records", "may_swell"),
    [
        (list, True),
        (lambda: events(2000), False),
        (lambda: [arrow_record(events(3000)), None, random.randbytes(9000)], False),
        (lambda: events(2000) + envelopes(20), True),
        (lambda: envelopes(20) + events(2000), True),
    ],
)
def test_fetches_are_small_only_for_records_that_could_swell(broker, demands, records, may_swell):
    (cluster, made), topic = demands, broker.topic()
    broker.send(topic, records())
    with TopicReader(cluster, Subscription([topic]), {}):
        assert made == [may_swell]


def test_fetches_shrink_when_the_records_change(broker, demands, monkeypatch):
    monkeypatch.setattr(reading, "REFRESH_SECONDS", 0)
    (cluster, made), topic, offsets = demands, broker.topic(), []
    broker.send(topic, events(20))
    with TopicReader(cluster, Subscription([topic]), {}) as reader:
        broker.send(topic, envelopes(200))
        for delivery in reader.deliveries():
            offsets += delivery.records.offsets.tolist()
            if len(offsets) >= 220:
                break
    assert (made, offsets) == ([False, True], list(range(220)))
