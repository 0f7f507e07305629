"""Which records are read, and in what order: several topics, --start, and backlogs."""

import json
import time
from datetime import UTC, datetime

import psutil
import pytest
from confluent_kafka import admin

from tests import commands
from tests.services import events, labels, learned, unlabelled, weights

HOUR_MS = 3_600_000


def stamps(count, step_ms=1000):
    """Evenly spaced timestamps that end an hour ago."""
    start_ms = (int(time.time()) * 1000) - HOUR_MS - count * step_ms
    return list(range(start_ms, start_ms + count * step_ms, step_ms))


def test_several_topics_are_merged_by_time_in_every_role(kafka, tmp_path):
    rows, times, topics = events(900), stamps(900), [kafka.broker.topic(n) for n in (1, 2, 2)]
    for index, topic in enumerate(topics):
        kafka.broker.send(topic, rows[index::3], times[index::3])
    packed, models, group, output = (kafka.broker.name() for _ in range(4))
    kafka.finish("pack", topic=topics, packed_topic=packed, group=kafka.broker.name())
    for source in (packed, topics):
        kafka.state = tmp_path / kafka.broker.name()
        kafka.finish(topic=source, **({"model_topic": models} if source == packed else {}))
        assert weights(kafka.pipeline()) == weights(learned(rows))
    flags = {"topic": topics, "group": group, "predictions_topic": output}
    with kafka.start("serve", model_topic=models, **flags):
        commands.wait_until(lambda: sum(kafka.broker.committed(group).values()) == 900)
    assert [answer["id"] for answer in kafka.answers(output)] == [row["id"] for row in rows]


def test_start_latest_is_saved_at_once_and_only_holds_for_a_new_topic(kafka):
    topic = kafka.topic(events(30), partitions=2)
    with kafka.start(topic=topic, start="latest", checkpoint_seconds=3600):
        commands.wait_until((kafka.state / "checkpoint").exists)
    kafka.broker.admin.create_partitions([admin.NewPartitions(topic, 3)])[topic].result()
    commands.wait_until(lambda: len(kafka.broker.ends(topic)) == 3)
    kafka.broker.send(topic, events(9, 30))
    assert kafka.finish(topic=[topic, kafka.topic(events(50))], start="latest")["events"] == 9


def test_a_start_time_holds_in_each_partition_for_the_learner_and_for_a_group(kafka):
    rows, times, topic = events(100), stamps(100), kafka.broker.topic(3)
    kafka.broker.send(topic, rows, times)
    start = datetime.fromtimestamp(times[98] / 1000, UTC).isoformat()
    packing = {"packed_topic": kafka.broker.name(), "group": kafka.broker.name()}
    for count in (2, 30):
        assert kafka.finish("pack", topic=topic, start=start, **packing)["events"] == count
        kafka.finish(topic=topic, start=start)
        kafka.broker.send(topic, events(30, 100))
    assert kafka.pipeline().snapshot().events == 32


@pytest.mark.parametrize("wild_ms", [HOUR_MS + HOUR_MS // 2, -9000 * HOUR_MS])
def test_one_wild_timestamp_changes_nothing_in_a_backlog_of_days(kafka, wild_ms):
    rows, times = events(3000), stamps(3000, step_ms=60_000)
    topic, late = kafka.broker.topic(2), kafka.broker.topic()
    kafka.broker.send(late, labels(rows), [time_ms + 630_000 for time_ms in times])
    times[16] = times[-1] + wild_ms
    kafka.broker.send(topic, unlabelled(rows), times)
    result = kafka.finish(topic=topic, labels_topic=late, pending_age="1h")
    assert result["joins"]["joined"] == len(rows)


def test_a_backlog_that_swells_hundreds_of_times_is_read_in_bounded_memory(kafka):
    """Unpacked, it takes more than the limit."""
    schema = json.dumps([{"field": f"column{n}", "type": "double"} for n in range(400)])
    rows, topic = events(70_000), kafka.broker.topic(12)
    records = (f'{{"schema": {schema}, "payload": {json.dumps(row)}}}'.encode() for row in rows)
    packing = {"compression.type": "zstd", "linger.ms": 100}
    kafka.broker.send(topic, records, config=packing)
    kafka.finish(topic=kafka.topic(events(1)), state=kafka.state / "compiled")
    with kafka.start(topic=topic, event_path="payload", until_end=True, json=True) as run:
        process, peak_bytes = psutil.Process(run.process.pid), 0
        while run.process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.02)
        assert json.loads(run.process.output())["labelled"] == len(rows)
    assert peak_bytes < 1e9
