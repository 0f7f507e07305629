"""Late labels on a real broker."""

import random
import time

import pytest

from tests.services import counts, events, labels, learned, unlabelled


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
