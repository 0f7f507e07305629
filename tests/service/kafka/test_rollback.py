"""Rollback and changed options beside a running learner and its replica, on a real broker."""

import contextlib
import json

import pytest

from streamlin.errors import UserError
from streamlin.state.history import History
from streamlin.state.requests import ask as request
from streamlin.state.rollback import Rollback
from tests import commands
from tests.service.kafka.test_faults import age_out, kill_once_there_is
from tests.service.kafka.test_serve import ask, expected
from tests.services import counts, events, learned, unlabelled

LEAP = 10**9


def flipped(some):
    return [event | {"y": 1 - event["y"]} for event in some]


def probabilities(pipeline):
    return pipeline.predict(pipeline.decoder.objects(events(20, 9000))).table()["probability"]


@contextlib.contextmanager
def spoilt(kafka, **flags):
    """A learner whose snapshot 1 holds 500 sound events, and which has learned 300 bad ones."""
    topic = kafka.topic(events(500))
    kafka.finish(topic=topic)
    with kafka.start(topic=topic, **flags) as run:
        kafka.broker.send(topic, flipped(events(300, 500)))
        run.wait_for("events_total", 300)
        yield run, topic


def test_a_replica_follows_a_rollback_and_no_event_is_lost_or_learned_again(kafka):
    models, output = kafka.broker.name(), kafka.broker.name()
    flags = {"model_topic": models, "predictions_topic": output, "checkpoint_seconds": 0.2}
    with (
        spoilt(kafka, **flags) as (run, topic),
        kafka.start("serve", model_topic=models) as replica,
    ):
        replica.wait_for("model_version", 800)
        assert ask(replica)[1] != expected(500)
        assert "rolled back" in commands.run("rollback", "--state", kafka.state, "--to", 1).stdout
        replica.wait_for("model_version", LEAP)
        assert ask(replica) == (LEAP + 800, expected(500))
        kafka.broker.send(topic, events(200, 800))
        replica.wait_for("model_version", LEAP + 1000)
        assert ask(replica)[1] == ask(run)[1]
        assert run.metric("events_total") == 500
        assert "rolled back to snapshot 1" in run.request("/data.json")[1]
        assert run.process.stop() == 0
        assert "two learners" not in run.process.log() + replica.process.log()
        assert "This run: 500 events, 500 labelled" in run.process.output()
    assert [one.reason for one in History(kafka.state).snapshots()] == ["start", "rollback"]
    assert kafka.pipeline().snapshot().events == 1000
    assert probabilities(kafka.pipeline()) == probabilities(learned(events(500) + events(200, 800)))
    assert [(a["offset"], a["model_version"]) for a in kafka.answers(output)] == [
        (offset, offset + LEAP * (offset >= 800)) for offset in range(500, 1000)
    ]


def test_with_the_guard_flipped_labels_reach_no_replica_and_stop_the_learning(any_kafka):
    kafka, models, probes = any_kafka, any_kafka.broker.name(), events(200, 9000)
    flags = {"topic": kafka.topic(events(3000)), "model_topic": models, "checkpoint_seconds": 0.05}

    def accuracy(service):
        answers = json.loads(service.request("/predict", unlabelled(probes))[1])
        return sum(a["prediction"] == e["y"] for a, e in zip(answers, probes, strict=True)) / 200

    with kafka.start("serve", model_topic=models) as replica:
        with kafka.start(guard=True, **flags) as run:
            replica.wait_for("model_version", 3000)
            clean = accuracy(replica)
            for start in range(3000, 4000, 25):
                kafka.broker.send(flags["topic"], flipped(events(25, start)))
                run.wait_for("events_total", start + 25)
                assert accuracy(replica) > clean - 0.1
            replica.wait_for("model_version", LEAP)
            assert accuracy(run) == accuracy(replica) > clean - 0.03
            assert "--guard has put the last sound model back" in run.process.log()
            assert run.process.stop() == 0
        version = kafka.pipeline().version
        with kafka.start(**flags) as run:
            kafka.broker.send(flags["topic"], events(100, 4000))
            run.wait_for("events_total", 100)
            assert ask(run)[0] == version
            commands.run("rollback", "--state", kafka.state, "--to", 1)
            kafka.broker.send(flags["topic"], events(100, 4100))
            replica.wait_for("model_version", version + LEAP + 100)


def test_a_rewind_reads_again_unless_the_records_are_gone(kafka):
    with spoilt(kafka, checkpoint_seconds=3600) as (run, topic):
        assert "rewound" in request(kafka.state, Rollback(1, rewind=True))
        commands.wait_until(lambda: run.process.log().count("after 500 events") == 2)
        run.wait_for("events_total", 300)
        age_out(kafka.broker, topic, 600)
        with pytest.raises(UserError, match=rf"offsets 500 to 599 of {topic}\[0\]"):
            request(kafka.state, Rollback(1, rewind=True))
        kafka.broker.send(topic, events(100, 800))
        run.wait_for("events_total", 400)
        assert run.process.stop() == 0
    everything = learned(events(500) + flipped(events(300, 500)) + events(100, 800))
    assert counts(kafka.pipeline()) == counts(everything)
    assert probabilities(kafka.pipeline()) == probabilities(everything)


def test_a_rewind_to_before_the_first_read_goes_back_to_where_that_began(any_kafka, tmp_path):
    kafka, path = any_kafka, tmp_path / "history.jsonl"
    path.write_text("\n".join(map(json.dumps, events(100))))
    commands.run("replay", path, "--state", kafka.state)
    flags = {"topic": kafka.topic(events(100)), "start": "latest"}
    kafka.finish(**flags)
    kafka.broker.send(flags["topic"], events(50, 100))
    kafka.finish(**flags)
    request(kafka.state, Rollback(History(kafka.state).snapshots()[0].id, rewind=True))
    assert counts(kafka.finish(**flags)) == counts(learned(events(150)))


def test_a_kill_during_a_rollback_leaves_a_whole_state(any_kafka):
    kafka = any_kafka
    with spoilt(kafka, checkpoint_seconds=0.2) as (run, topic):
        commands.wait_until(lambda: kafka.offsets() == {(topic, 0): 800})
        with commands.start("rollback", "--state", kafka.state, "--to", 1) as rollback:
            kill_once_there_is(run.process, kafka.state, "requests/*.taken")
            assert rollback.wait(commands.TIMEOUT_SECONDS) == 0
    kafka.broker.send(topic, events(200, 800))
    assert kafka.finish(topic=topic)["events"] == 1000
    assert probabilities(kafka.pipeline()) == probabilities(learned(events(500) + events(200, 800)))


def test_a_promoted_model_is_saved_and_published_with_no_new_event(any_kafka):
    kafka, models = any_kafka, any_kafka.broker.name()
    flags = {"topic": kafka.topic(events(100)), "model_topic": models}
    kafka.finish(**flags)
    with kafka.start(model=["perceptron", "logistic"], checkpoint_seconds=3600, **flags):
        commands.wait_until(
            lambda: json.loads(kafka.broker.read(models)[-1].key())["version"] == LEAP + 100
        )
    assert kafka.pipeline().settings.run.model[0] == "perceptron"


def test_without_learning_events_are_counted_and_the_version_stays(any_kafka, caplog):
    kafka, topic, output = any_kafka, any_kafka.topic(events(100)), any_kafka.broker.name()
    kafka.finish(topic=topic)
    kafka.broker.send(topic, flipped(events(100, 100)))
    assert kafka.finish(topic=topic, predictions_topic=output, no_learn=True)["labelled"] == 200
    assert "--no-learn" in caplog.text
    assert probabilities(kafka.pipeline()) == probabilities(learned(events(100)))
    assert {answer["model_version"] for answer in kafka.answers(output)} == {100}
