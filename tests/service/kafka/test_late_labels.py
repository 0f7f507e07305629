"""Late labels on a real broker."""

import json
import random
import shlex
import shutil
import time

import pytest

from streamlin.connectors.files.rows import json_records
from streamlin.simulators.catalog import stream
from streamlin.state.store import load
from tests import commands
from tests.join.streams import joins
from tests.service.kafka.test_faults import kill_once_there_is
from tests.service.kafka.test_pack import pack
from tests.services import counts, events, labels, learned, unlabelled, weights
from tests.test_docs import blocks


def test_labels_are_joined_by_id_and_the_repeat_and_orphan_counted(kafka):
    a, b = events(2)
    sent = [*unlabelled([a, b]), *labels([b, a, a]), {"id": "c", "y": 1}]
    with kafka.start(topic=kafka.topic(sent), pending_age="1s", checkpoint_seconds=0.2) as run:
        # The orphan only counts once it has waited in vain, which an idle stream must notice.
        run.wait_for("joins_total", 4)
        assert run.process.stop() == 0
    joins = {name: count for name, count in kafka.pipeline().snapshot().joins.items() if count}
    assert joins == {"joined": 2, "repeated_label": 1, "orphan_label": 1}
    assert counts(kafka.pipeline()) == counts(learned(sent))


def test_shuffled_and_repeated_labels_are_joined_once_across_a_restart(kafka):
    rows, shuffle = events(3000), random.Random(1).sample
    late = shuffle(labels(rows) + labels(rows[::3]), 4000)
    topic, labels_topic = kafka.topic(unlabelled(rows[:2000]), 3), kafka.topic(late[:1500], 2)
    first = kafka.finish(topic=topic, labels_topic=labels_topic)
    assert 0 < first["labelled"] < 1500
    kafka.broker.send(labels_topic, late[1500:])
    kafka.broker.send(topic, unlabelled(rows[2000:]))
    result = kafka.finish(topic=topic, labels_topic=labels_topic)
    assert (result["events"], result["labelled"], result["pending"]) == (3000, 3000, 0)
    assert (result["joins"]["joined"], result["joins"]["repeated_label"]) == (3000, 1000)
    model = result["models"]["logistic"]
    assert model["tp"] + model["fn"] == sum(row["y"] for row in rows)


@pytest.mark.parametrize("partitions", [1, 3])
def test_catching_up_joins_as_running_live_did(kafka, partitions):
    """Hours of backlog, with room for only a minute of it, and events far larger than labels."""
    rows = [row | {"note": "n" * 400} for row in events(30_000)]
    start_ms = int(time.time() - len(rows) - 100) * 1000
    times = [start_ms + 1000 * n for n in range(len(rows))]
    topic, labels_topic = kafka.broker.topic(partitions), kafka.broker.topic()
    kafka.broker.send(topic, unlabelled(rows), times)
    kafka.broker.send(labels_topic, labels(rows), [time_ms + 30_500 for time_ms in times])
    result = kafka.finish(
        topic=topic, labels_topic=labels_topic, pending_age="1m", pending_limit=100
    )
    live = sorted(
        [*enumerate(unlabelled(rows)), *((n + 30.5, label) for n, label in enumerate(labels(rows)))]
    )
    assert result["joins"]["joined"] == len(rows)
    assert counts(result) == counts(learned([record for _, record in live]))


def test_a_record_of_the_labels_topic_is_a_label_whatever_else_it_holds(any_kafka):
    rows = events(50)
    late = [*(label | {"source": "review"} for label in labels(rows)), {"id": "e1", "source": "x"}]
    topics = {"topic": any_kafka.topic(unlabelled(rows)), "labels_topic": any_kafka.topic(late)}
    result = any_kafka.finish(**topics)
    assert counts(result) == counts(learned(unlabelled(rows) + labels(rows)))
    assert result["rejected_by_reason"] == {"bad_label": 1}


def test_a_timestamp_from_the_future_expires_nothing(any_kafka):
    rows, now_ms = events(3), int(time.time() * 1000)
    topic = any_kafka.broker.topic()
    times = [now_ms, now_ms + 3_000_000, now_ms] + [now_ms] * 3
    any_kafka.broker.send(topic, unlabelled(rows) + labels(rows), times)
    assert any_kafka.finish(topic=topic, pending_age="10m")["joins"]["joined"] == 3


def chargebacks(count):
    return [
        json.loads(row) for block in stream("chargebacks", 0, count) for row in json_records(block)
    ]


def topic_pair(kafka, rows):
    """Topics of events and of labels, whose timestamps give the order of the rows."""
    topics, start_ms = {}, int(time.time() * 1000) - len(rows)
    for flag, field in (("topic", "x"), ("labels_topic", "y")):
        topics[flag] = kafka.broker.topic()
        own = {start_ms + n: row for n, row in enumerate(rows) if field in row}
        kafka.broker.send(topics[flag], list(own.values()), list(own))
    return topics


def test_the_manual_s_files_give_what_topics_and_packers_do_through_kills(any_kafka, tmp_path):
    kafka, (history, service) = any_kafka, blocks("docs/late-labels.md", "sh")
    for line in history.splitlines():
        assert commands.run(*shlex.split(line)[1:], cwd=tmp_path).returncode == 0
    files, rows = load(tmp_path / "fraud")[0], chargebacks(100_000)
    assert joins(files)["joined"] == len(rows) - 100_000 > 500
    topics, given = topic_pair(kafka, rows), {"time": "time", "expire_negative": True}

    packed = kafka.finish(topic=pack(kafka, **topics, time="time"), **given)
    shutil.rmtree(kafka.state)
    with kafka.start(**topics, **given, checkpoint_seconds=0.01) as run:
        commands.wait_until((kafka.state / "waiting").exists)
        kill_once_there_is(run.process, kafka.state, "checkpoint.new")
    direct = kafka.finish(**topics, **given)
    assert packed["joins"] == direct["joins"] == files.snapshot().join.outcomes
    assert counts(packed) == counts(direct) == counts(files)
    assert weights(kafka.pipeline()) == weights(files)

    last = next(row for row in reversed(rows) if "x" in row)
    topics = topic_pair(kafka, [{"id": last["id"], "y": 1}])
    names = {"localhost:9092": kafka.broker.address, "payments": topics["topic"]}
    names["chargebacks"] = topics["labels_topic"]
    arguments = [names.get(word, word) for word in shlex.split(service)[1:]]
    live = commands.summary(*arguments, "--until-end", "--port", "0", cwd=tmp_path)
    assert live["joins"]["joined"] == direct["joins"]["joined"] + 1
