"""Each fault loses nothing, or stops the service with its cause named."""

import contextlib
import itertools
import os
import random
import signal
import threading
import time

import confluent_kafka as confluent
import pytest
from confluent_kafka import admin

from streamlin.connectors.kafka.client import TIMEOUT_SECONDS
from streamlin.connectors.kafka.kafka_python_patches import TolerantBatch
from tests import commands
from tests.broker import CLIENTS
from tests.services import Kafka, counts, events, learned, weights

KILLS = int(os.environ.get("KILLS", "4"))
"""The long form of the test sets KILLS=20."""


@contextlib.contextmanager
def feeding(broker, topic):
    """Send events for as long as the block runs, and give the list of those sent."""
    rows, sent, stop = events(400_000), [], threading.Event()

    def feed():
        while not stop.wait(0.05):
            more = rows[len(sent) : len(sent) + 120]
            broker.send(topic, more)
            sent.extend(more)

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()


def kill_once_there_is(process, state, pattern):
    """Freeze it while a short-lived file is in the state, so that the kill surely lands there."""
    while True:
        assert process.poll() is None, process.log()
        if any(state.glob(pattern)):
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if any(state.glob(pattern)):
                return process.kill()
            process.send_signal(signal.SIGCONT)
        time.sleep(0.0002)


@pytest.mark.parametrize("partitions", [1, 4])
def test_kills_at_random_moments_and_changes_of_client_lose_nothing(any_kafka, partitions):
    kafka, chance = any_kafka, random.Random(partitions)
    topic, output = kafka.broker.topic(partitions), kafka.broker.name()
    flags = {"topic": topic, "predictions_topic": output}
    with feeding(kafka.broker, topic) as sent:
        for kill, client in zip(range(KILLS), itertools.cycle(CLIENTS)):
            with kafka.start(**flags, client=client, checkpoint_seconds=0.1) as run:
                run.wait_for("last_checkpoint_timestamp_seconds", 1)
                time.sleep(chance.random() * 0.8)
                if kill % 4 in (1, 2):
                    kill_once_there_is(run.process, kafka.state, "checkpoint.new")
    assert 0 < kafka.pipeline().snapshot().events <= len(sent)
    result = kafka.finish(**flags)
    model = result["models"]["logistic"]
    assert result["events"] == result["labelled"] == len(sent)
    assert model["tp"] + model["fn"] == sum(event["y"] for event in sent)
    answers = kafka.answers(output)
    assert {answer["id"] for answer in answers} == {event["id"] for event in sent}
    if partitions == 1:
        assert counts(result) == counts(learned(sent))
        assert weights(kafka.pipeline()) == weights(learned(sent))
        assert len({(a["id"], a["probability"]) for a in answers}) == len(sent)


def test_a_broker_restart_is_ridden_out(broker, tmp_path):
    """Both clients, and every role, share the one restart."""
    topic = broker.topic()
    with contextlib.ExitStack() as stack:
        kafkas = [Kafka(broker, client, tmp_path / client) for client in CLIENTS]
        outputs, runs, packers = [broker.name() for _ in kafkas], [], []
        for kafka, output in zip(kafkas, outputs, strict=True):
            packing = kafka.start("pack", topic=topic, packed_topic=f"{output}-p", group=output)
            packers.append(stack.enter_context(packing))
            running = kafka.start(topic=topic, predictions_topic=output, checkpoint_seconds=0.5)
            runs.append(stack.enter_context(running))
        for service in runs + packers:
            service.wait_for("ready", 1)
        broker.send(topic, events(40_000))
        runs[0].wait_for("events_total", 1)
        broker.stop()
        try:
            for service in runs + packers:
                service.wait_for_log(" WARNING ")
                commands.wait_until(lambda s=service: s.request("/readyz")[0] == 503)
                assert service.request("/healthz")[0] == 200
        finally:
            broker.start()
        broker.send(topic, events(1000, 40_000))
        for run, output in zip(runs, outputs, strict=True):
            run.wait_for("events_total", 41_000)
            assert run.request("/readyz")[0] == 200
            commands.wait_until(lambda o=output: broker.committed(o) == {(topic, 0): 41_000})
        assert [service.process.stop() for service in runs + packers] == [0] * 4
    expected = learned(events(41_000))
    for kafka, output in zip(kafkas, outputs, strict=True):
        assert weights(kafka.pipeline()) == weights(expected)
        assert {answer["offset"] for answer in kafka.answers(output)} == set(range(41_000))
        assert counts(kafka.finish(topic=f"{output}-p", state=tmp_path / output)) == counts(
            expected
        )


def test_a_stop_does_not_wait_for_brokers_that_have_gone_silent(broker, tmp_path):
    """Each role on each client. The learners still save all that they learned."""
    topic, models, [node] = broker.topic(), broker.topic(), broker.nodes
    kafkas = [Kafka(broker, client, tmp_path / client) for client in CLIENTS]
    broker.send(topic, events(100))
    kafkas[0].finish(topic=topic, model_topic=models, state=tmp_path / "publisher")
    with contextlib.ExitStack() as stack:
        services, outputs = [], []
        for kafka in kafkas:
            answers, packed, scores = (broker.topic() for _ in range(3))
            outputs += [answers, packed, scores]
            for command, flags in {
                "run": {"predictions_topic": answers, "checkpoint_seconds": 3600},
                "pack": {"packed_topic": packed, "group": packed},
                "serve": {"model_topic": models, "predictions_topic": scores, "group": scores},
            }.items():
                services.append(stack.enter_context(kafka.start(command, topic=topic, **flags)))
        commands.wait_until(lambda: all(any(broker.ends(output)) for output in outputs))
        time.sleep(1)  # For the acknowledgements, without which a stop is an error.
        node.process.send_signal(signal.SIGSTOP)
        try:
            for service in services:
                stopped_at = time.monotonic()
                assert service.process.stop() == 0, service.process.log()
                assert time.monotonic() - stopped_at < TIMEOUT_SECONDS - 1
        finally:
            node.process.send_signal(signal.SIGCONT)
            broker.start()
    assert [kafka.offsets() for kafka in kafkas] == [{(topic, 0): 100}] * 2


def test_new_partitions_are_noticed(kafka):
    topic = kafka.topic(events(10))
    with kafka.start(topic=topic) as run:
        run.wait_for("events_total", 10)
        kafka.broker.admin.create_partitions([admin.NewPartitions(topic, 3)])[topic].result()
        commands.wait_until(lambda: len(kafka.broker.ends(topic)) == 3)
        kafka.broker.send(topic, events(30, 10))
        run.wait_for("events_total", 40)
        assert run.process.stop() == 0
    assert kafka.offsets() == {(topic, 0): 20, (topic, 1): 10, (topic, 2): 10}


@pytest.mark.skipif(
    not os.path.exists("/dev/full"), reason="there is no device that is always full"
)
def test_a_full_disk_stops_it_and_loses_nothing(kafka):
    topic = kafka.topic(events(100))
    kafka.finish(topic=topic)
    kafka.broker.send(topic, events(100, 100))
    (kafka.state / "checkpoint.new").symlink_to("/dev/full")
    assert "No space left on device" in kafka.refusal(topic=topic)
    assert kafka.offsets() == kafka.broker.committed(f"streamlin-{topic}") == {(topic, 0): 100}
    kafka.finish(topic=topic)
    assert weights(kafka.pipeline()) == weights(learned(events(200)))


def test_a_cut_off_checkpoint_is_named_and_the_previous_one_loses_nothing(kafka):
    topic = kafka.broker.topic()
    for start in (0, 100):
        kafka.broker.send(topic, events(100, start))
        kafka.finish(topic=topic)
    path = kafka.state / "checkpoint"
    path.write_bytes(path.read_bytes()[:-100])
    assert "cut off" in kafka.refusal(topic=topic)
    path.unlink()
    kafka.finish(topic=topic)
    assert weights(kafka.pipeline()) == weights(learned(events(200)))


def age_out(broker, topic, offset):
    for deletion in broker.admin.delete_records(
        [confluent.TopicPartition(topic, 0, offset)]
    ).values():
        deletion.result()


def test_a_new_state_starts_wherever_the_topic_does(kafka):
    topic = kafka.topic(events(100))
    age_out(kafka.broker, topic, 60)
    assert kafka.finish(topic=topic)["events"] == 40


def test_an_offset_that_has_aged_out_is_named_and_skipped_only_on_request(kafka):
    topic = kafka.topic(events(100))
    kafka.finish(topic=topic)
    kafka.broker.send(topic, events(100, 100))
    age_out(kafka.broker, topic, 130)
    message = kafka.refusal(topic=topic)
    assert f"offsets 100 to 129 of {topic}[0] were deleted unread" in message
    assert "--skip-gaps" in message
    for flags in ({"skip_gaps": True}, {}):
        result = kafka.finish(topic=topic, **flags)
        assert (result["events"], result["skipped_offsets"]) == (170, 30)


def test_an_offset_that_ages_out_under_a_running_service_stops_it(kafka):
    topic = kafka.topic(events(100))
    with kafka.start(topic=topic, checkpoint_seconds=3600) as run:
        run.wait_for("events_total", 100)
        run.process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)  # Its last fetch must come back empty.
        kafka.broker.send(topic, events(100, 100))
        age_out(kafka.broker, topic, 150)
        run.process.send_signal(signal.SIGCONT)
        assert "offsets 100 to 149" in run.last_words()
    assert kafka.offsets() == {(topic, 0): 100}


def test_a_recreated_topic_is_named_even_if_it_has_grown_past_the_offset(kafka):
    topic = kafka.topic(events(50))
    with kafka.start(topic=topic, checkpoint_seconds=3600) as run:
        run.wait_for("events_total", 50)
        run.process.send_signal(signal.SIGSTOP)
        kafka.broker.delete(topic)
        kafka.broker.send(kafka.broker.topic(name=topic), events(80, 50))
        time.sleep(2)
        run.process.send_signal(signal.SIGCONT)
        assert f"topic {topic} was recreated" in run.last_words()
    assert kafka.pipeline().snapshot().events == 50
    assert "was recreated" in kafka.refusal(topic=topic)
    assert counts(kafka.finish(topic=topic, skip_gaps=True)) == counts(learned(events(130)))
    assert kafka.finish(topic=topic)["events"] == 130


def test_markers_that_compaction_emptied_are_read_past(any_kafka, monkeypatch):
    kafka, eager = any_kafka, {"segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = kafka.broker.topic(
        config=eager | {"cleanup.policy": "compact", "delete.retention.ms": "0"}
    )
    kafka.broker.send(topic, events(1), keys=["kept"])
    producer = confluent.Producer(kafka.broker.config | {"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, b"{}", "replaced")
    producer.flush()
    # A successor aborts the transaction. The cleaner keeps that marker's batch, and empties it.
    confluent.Producer(kafka.broker.config | {"transactional.id": topic}).init_transactions()

    markers, read_marker = [], TolerantBatch.__next__

    def noted_marker(batch):
        markers.append(read_marker(batch))
        return markers[-1]

    def learned_past_an_empty_marker():
        kafka.broker.send(topic, events(1, 1), keys=["replaced"])
        state = kafka.state / kafka.broker.name()
        result = kafka.finish(topic=topic, client="kafka-python", state=state)
        return result if None in markers else None

    monkeypatch.setattr(TolerantBatch, "__next__", noted_marker)
    first = commands.wait_until(learned_past_an_empty_marker)
    for result in first, kafka.finish(topic=topic, client="librdkafka"):
        assert result["labelled"] == result["events"] >= 2


def test_a_deleted_output_topic_is_named(kafka):
    topic, output = kafka.topic(events(10)), kafka.broker.topic()
    with kafka.start(topic=topic, predictions_topic=output, checkpoint_seconds=0.2) as run:
        commands.wait_until(lambda: kafka.broker.committed(f"streamlin-{topic}"))
        kafka.broker.delete(output)
        kafka.broker.send(topic, events(10, 10))
        assert output in run.last_words()
    assert kafka.offsets() == {(topic, 0): 10}


def test_a_send_that_fails_keeps_the_checkpoint_back(kafka):
    """A compacted topic refuses a record that has no key."""
    output = kafka.broker.topic(config={"cleanup.policy": "compact"})
    topic = kafka.topic([*events(20), {"a": 1, "y": 1}])
    assert f"cannot send to {output}" in kafka.refusal(topic=topic, predictions_topic=output)
    assert not (kafka.state / "checkpoint").exists()


def test_two_processes_cannot_share_a_state(any_kafka):
    topic = any_kafka.topic(events(5))
    with any_kafka.start(topic=topic) as run:
        run.wait_for("ready", 1)
        assert "another process" in any_kafka.refusal(topic=topic)


def test_a_checkpoint_that_fails_on_an_idle_stream_stops_it(any_kafka):
    topic = any_kafka.topic(events(5))
    with any_kafka.start(topic=topic, checkpoint_seconds=0.1) as run:
        commands.wait_until((any_kafka.state / "checkpoint").exists)
        (any_kafka.state / "checkpoint.new").symlink_to(any_kafka.state / "absent" / "file")
        any_kafka.broker.send(topic, events(5, 5))
        assert "cannot write a checkpoint" in run.last_words()
    assert any_kafka.offsets() == {(topic, 0): 5}


@pytest.mark.parametrize("is_packed", [False, True])
def test_brokers_that_gain_or_lose_topic_ids_change_nothing(any_kafka, monkeypatch, is_packed):
    kafka, topic = any_kafka, any_kafka.broker.topic(2)
    for step, version in enumerate(["2.7.0", "", "2.7.0", ""]):
        monkeypatch.setenv("STREAMLIN_KAFKA_PYTHON", version and f"api_version={version}")
        kafka.broker.send(topic, events(10, 10 * step))
        flags = {"client": "kafka-python", "topic": topic}
        if is_packed:
            packed = kafka.broker.topic()
            kafka.finish("pack", packed_topic=packed, group=kafka.broker.name(), **flags)
            flags["topic"] = packed
        assert kafka.finish(**flags)["events"] == 10 * (step + 1)
