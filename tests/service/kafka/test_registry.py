"""Avro, Protobuf and framed JSON through the services, on a real broker and a real registry."""

import json
import re
import shlex
import tomllib
import urllib.request

import confluent_kafka as confluent
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests import commands
from tests.decode.intake import parts
from tests.decode.results import as_json, codecs_of, outcome
from tests.decode.test_protobuf import AS_REGISTERED
from tests.registry.server import StandIn
from tests.registry.writing import KINDS, record, schema_of, writer, written
from tests.services import counts, events, labels, learned, unlabelled, weights
from tests.test_docs import blocks


def pack(kafka, topic, **flags):
    packed = kafka.broker.name()
    kafka.finish("pack", topic=topic, packed_topic=packed, group=kafka.broker.name(), **flags)
    return packed


def test_every_format_gives_the_same_weights_directly_and_through_packers(kafka, apicurio):
    rows = events(1500)
    changed = [row | {"late": row["y"] > 0.5, "count": n % 3} for n, row in enumerate(rows[1000:])]
    rows = [*rows[:800], *unlabelled(rows[800:1000]), *changed, *labels(rows[800:1000])]
    expected, states = learned(rows), kafka.state
    for kind in ("plain", *KINDS):
        topic = kafka.topic(rows if kind == "plain" else written(apicurio, kind, rows))
        for source in (topic, pack(kafka, topic, schema_registry=apicurio.url)):
            kafka.state = states / source
            result = kafka.finish(topic=source, schema_registry=apicurio.url)
            assert counts(result) == counts(expected), kind
            assert weights(kafka.pipeline()) == weights(expected), kind


@pytest.mark.parametrize("name", AS_REGISTERED)
def test_protobuf_as_confluent_s_tools_register_it(name, apicurio):
    text, payload, event = AS_REGISTERED[name]
    prefix = apicurio.register("PROTOBUF", f'syntax = "proto3"; {text}').to_bytes(5)
    [part] = parts([prefix + payload], codecs=codecs_of(apicurio))
    assert outcome(lambda _: part.batch) == as_json([event])


def test_a_bad_record_alone_becomes_a_dead_letter(any_kafka, apicurio):
    kafka, dead = any_kafka, any_kafka.broker.name()
    avro, protobuf = (list(written(apicurio, KINDS[n], events(20, 20 * n))) for n in (0, 1))
    bad = {
        avro[0][:-4]: "invalid_avro",
        protobuf[0] + b"\x0a" + b"\xff" * 9 + b"\x01": "invalid_protobuf",
        b"\0\0\1\0\0unknown": "schema_registry",
    }
    topic = kafka.topic([*avro[:10], *protobuf[:10], *bad, *avro[10:], *protobuf[10:]])
    result = kafka.finish(topic=topic, schema_registry=apicurio.url, dead_letter_topic=dead)
    assert result["events"] == 40
    assert {value: headers["reason"] for value, headers in kafka.dead_letters(dead)} == bad


def test_a_registry_that_refuses_us_costs_no_record(any_kafka, stand_in, monkeypatch):
    kafka, dead = any_kafka, any_kafka.broker.topic()
    stand_in.authorization = "Bearer right"
    topic = kafka.topic([*events(5), *written(stand_in, "AVRO", events(5, 5))])
    flags = {"topic": topic, "schema_registry": stand_in.url, "dead_letter_topic": dead}
    monkeypatch.setenv("STREAMLIN_SCHEMA_REGISTRY_TOKEN", "mistaken")
    message = kafka.refusal(**flags)
    assert "HTTP 401" in message and "mistaken" not in message
    monkeypatch.setenv("STREAMLIN_SCHEMA_REGISTRY_TOKEN", "right")
    assert kafka.finish(**flags)["events"] == 10
    assert not kafka.dead_letters(dead)
    assert not any(b"right" in p.read_bytes() for p in kafka.state.rglob("*") if p.is_file())


def test_every_role_waits_out_an_outage_and_each_event_is_learned_once(kafka, apicurio):
    broker, rows = kafka.broker, events(300)
    rows[200:] = [row | {"new": 1} for row in rows[200:]]
    values = list(written(apicurio, "AVRO", rows))
    topic, dead, packed, models, answers = (broker.topic() for _ in range(5))
    broker.send(topic, values[:100])
    with StandIn(behind=apicurio.url) as registry:
        shared = {"topic": topic, "schema_registry": registry.url, "dead_letter_topic": dead}
        serving = {"model_topic": models, "predictions_topic": answers, "group": broker.name()}
        with (
            kafka.start(**shared, model_topic=models, checkpoint_seconds=0.2) as learner,
            kafka.start("pack", **shared, packed_topic=packed, group=broker.name()) as packer,
            kafka.start("serve", **shared, **serving) as replica,
        ):
            work = {learner: "events_total", packer: "packed_events_total"}
            work[replica] = "predictions_sent_total"

            def wait_for(count):
                for service, metric in work.items():
                    service.wait_for(metric, count)

            wait_for(100)
            registry.hangs_up = True
            broker.send(topic, values[100:200])
            wait_for(200)
            broker.send(topic, values[200:])
            for service in work:
                service.wait_for_log("cannot be reached")
                assert service.request("/healthz")[0] == 200
            commands.wait_until(lambda: not (learner.metric("ready") or packer.metric("ready")))
            assert replica.metric("ready") and learner.metric("events_total") <= 200
            registry.hangs_up = False
            wait_for(300)
            asked = urllib.request.Request(f"http://127.0.0.1:{replica.port}/predict", values[0])
            assert json.load(urllib.request.urlopen(asked))["id"] == "e0"
        assert counts(kafka.finish(**shared)) == counts(learned(rows))
    direct, kafka.state = weights(kafka.pipeline()), kafka.state.with_name("packed")
    assert kafka.finish(topic=packed)["events"] == 300
    assert direct == weights(kafka.pipeline()) == weights(learned(rows))
    assert sorted(answer["offset"] for answer in kafka.answers(answers)) == list(range(300))
    assert not kafka.dead_letters(dead)


def test_headers_name_schemas_and_keys_hold_ids(kafka, stand_in):
    broker, rows = kafka.broker, events(50)
    topic, labels_topic, output = broker.topic(), broker.topic(), broker.name()
    features = [{name: row[name] for name in ("a", "b", "kind")} for row in rows]
    value = writer(stand_in, "PROTOBUF", schema_of("PROTOBUF", features[0]), in_header=True)
    key = writer(stand_in, "AVRO", record("Key", code="string"), in_header=True)
    producer, keys = confluent.Producer(broker.config), []
    for row, own in zip(rows, features, strict=True):
        keys.append(key({"code": row["id"]}, "key"))
        producer.produce(topic, value(own), keys[-1], headers=key.headers + value.headers)
    producer.flush()
    broker.send(labels_topic, [{"y": row["y"]} for row in rows], keys=[row["id"] for row in rows])
    flags = {"labels_topic": labels_topic, "schema_registry": stand_in.url, "id_from_key": True}
    result = kafka.finish(topic=topic, predictions_topic=output, **flags)
    assert (result["joins"]["joined"], result["rejected"]) == (50, 0)
    sent = [(message.key(), json.loads(message.value())["id"]) for message in broker.read(output)]
    assert sent == [(own, row["id"]) for own, row in zip(keys, rows, strict=True)]
    kafka.state = kafka.state.with_name("packed")
    assert counts(kafka.finish(topic=pack(kafka, topic, **flags))) == counts(result)


def test_the_manuals_examples_run(any_kafka, apicurio, tmp_path):
    broker, client = any_kafka.broker, SchemaRegistryClient({"url": apicurio.url})
    orders, changes = broker.topic(), broker.topic()

    def serializer(schema, field):
        config = {"subject.name.strategy": topic_subject_name_strategy}
        write = AvroSerializer(client, json.dumps(schema), conf=config)
        return lambda event: write(event, SerializationContext(changes, field))

    row = record("Value", order_id="long", total="double", is_fraud=["null", "boolean"])
    envelope = record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    key, value = serializer(record("Key", order_id="long"), "key"), serializer(envelope, "value")
    inserted = [{"order_id": n, "total": n * 1.5, "is_fraud": None} for n in range(20)]
    sent = [{"before": None, "after": new, "op": "c"} for new in inserted]
    for old in inserted:
        sent.append({"before": old, "after": old | {"is_fraud": old["total"] > 9}, "op": "u"})
    sent += [{"before": inserted[0], "after": None, "op": "d"}, None]
    keys = [key({"order_id": n % 20}) for n in range(40)] + [key({"order_id": 0})] * 2
    broker.send(changes, map(value, sent), keys=keys)
    [text] = blocks("docs/registry.md", "toml")
    (tmp_path / "debezium.toml").write_text(text)
    assert tomllib.loads(text)["id-from-key"]
    flags = {"topic": changes, "schema_registry": apicurio.url}
    result = any_kafka.finish(config=tmp_path / "debezium.toml", **flags)
    assert (result["events"], result["joins"]["joined"]) == (20, 20)
    assert result["rejected_by_reason"] == {"tombstone": 2}

    # Labelled rows from a snapshot, and five updates of each.
    changes, any_kafka.state = broker.topic(), tmp_path / "snapshot"
    rows = [{"order_id": n, "total": 1.0, "is_fraud": n % 3 == 0} for n in range(20)]
    sent = [{"before": None, "after": row, "op": "r"} for row in rows]
    for total in range(2, 7):
        sent += [{"before": row, "after": row | {"total": total}, "op": "u"} for row in rows]
    broker.send(changes, map(value, sent), keys=keys[:20] * 6)
    result = any_kafka.finish(config=tmp_path / "debezium.toml", **flags | {"topic": changes})
    assert (result["events"], result["labelled"]) == (20, 20)

    broker.send(orders, written(apicurio, "PROTOBUF", events(20)))
    [line] = blocks("docs/registry.md", "sh")
    line = re.sub(r"http://\S+", apicurio.url, line.replace("localhost:9092", broker.address))
    arguments = shlex.split(line.replace("orders", orders))[1:]
    assert commands.summary(*arguments, "--port", 0, cwd=tmp_path)["events"] == 20
