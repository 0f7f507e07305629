"""The logic above the adapters, on seeded topics in memory."""

import itertools
import random

import numpy as np
import pytest

from streamlin.connectors.kafka import backlog
from streamlin.connectors.kafka import reader as reading
from streamlin.connectors.kafka.client import Partition
from streamlin.connectors.kafka.reader import TopicReader
from streamlin.connectors.kafka.starts import Subscription
from streamlin.errors import UserError
from tests.connectors.kafka.memory import Memory

PARTITIONS = [Partition("events", 0), Partition("events", 1), Partition("labels", 0)]
SUBSCRIPTION = Subscription(["events", "labels"], until_end=True)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(reading, "POLL_SECONDS", 0)
    monkeypatch.setattr(reading, "TRICKLE_SECONDS", 0)
    monkeypatch.setattr(reading, "WAITING_BYTES", 0)


def logs(seed, is_sorted=True):
    chance, made = random.Random(seed), {}
    for partition in PARTITIONS:
        times = [chance.randrange(2000) for _ in range(chance.choice([0, 30, 900, 900]))]
        times = sorted(times) if is_sorted else times
        made[partition] = [None if chance.random() < 0.1 else time for time in times] + [None]
    return made


def everything(made):
    return [
        (p, o, time) for p, log in made.items() for o, time in enumerate(log) if time is not None
    ]


def read(memory, offsets, deliveries=None, subscription=SUBSCRIPTION):
    """The partition, offset and timestamp of each record. `offsets` is kept up to date."""
    found = []
    with TopicReader(memory.cluster, subscription, offsets) as reader:
        for delivery in itertools.islice(reader.deliveries(), deliveries):
            records = delivery.records
            places = [reader.sources[index].place for index in records.sources]
            found += zip(places, records.offsets, records.timestamps_ms, strict=True)
            offsets |= delivery.positions
    return found


@pytest.mark.parametrize("seed", range(20))
def test_records_come_once_and_oldest_first_through_any_faults(seed):
    made, offsets = logs(seed), {}
    found = read(Memory(made, seed, fault_rate=0.03), offsets)
    assert sorted(found) == everything(made)
    assert [time for *_, time in found] == sorted(time for *_, time in found)
    assert {s.place: at.offset for s, at in offsets.items()} == {p: len(made[p]) for p in made}


@pytest.mark.parametrize("seed", range(20))
def test_reading_resumes_after_any_delivery_and_keeps_each_partition_in_order(seed, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_RECORDS", 7)
    made, offsets, found = logs(seed, is_sorted=False), {}, []
    for restart in range(10):
        found += read(Memory(made, restart), offsets, deliveries=restart * 5)
    found += read(Memory(made), offsets)
    assert sorted(found, key=lambda record: record[0]) == everything(made)


def test_records_past_the_end_seen_at_start_are_left():
    made = {partition: [1, 2, 3] for partition in PARTITIONS}
    with TopicReader(Memory(made).cluster, SUBSCRIPTION, {}) as reader:
        for log in made.values():
            log += [4, 5]
        assert sum(len(d.records) for d in reader.deliveries()) == 9


def test_a_partition_far_ahead_is_paused():
    made = dict(zip(PARTITIONS, [[9] * 5000, [1] * 500, [1] * 500], strict=True))
    memory = Memory(made)
    read(memory, {}, deliveries=20)
    assert PARTITIONS[0] in memory.paused
    assert memory.positions[PARTITIONS[0]] < 100


def test_a_stalled_partition_gets_a_new_consumer(monkeypatch, caplog):
    monkeypatch.setattr(reading, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(reading, "STALL_SECONDS", 0.05)
    memory = Memory({partition: [1, 2, 3] for partition in PARTITIONS})
    memory.stalled = {PARTITIONS[2]}
    assert len(read(memory, {})) == 9
    assert "labels[0] has stalled at offset 0" in caplog.text


def test_a_few_records_that_fill_a_queue_do_not_stop_the_merge():
    made = {partition: list(range(30)) for partition in PARTITIONS}
    memory = Memory(made)
    memory.value_bytes = 2 << 20
    assert sorted(read(memory, {})) == everything(made)


def elect(memory, partition, cut, added):
    """A new leader keeps the records before `cut`, and then takes more."""
    memory.logs[partition][cut:] = added
    memory.elections[partition] = [min(at, cut) for at in memory.elections[partition]] + [cut]


@pytest.mark.parametrize("seed", range(30))
def test_records_that_replace_lost_ones_are_a_gap_and_a_clean_election_is_none(seed):
    chance, partition = random.Random(seed), PARTITIONS[0]

    def some(count):
        return [None if chance.random() < 0.3 else 1 for _ in range(count)]

    memory, offsets = Memory({p: some(200) for p in PARTITIONS}, seed), {}
    read(memory, offsets)
    elect(memory, partition, 200, some(50))
    assert [offset for _, offset, _ in read(memory, offsets)] == [
        offset for p, offset, _ in everything(memory.logs) if p == partition and offset >= 200
    ]
    cut = chance.randrange(250)
    elect(memory, partition, cut, [1, *some(chance.choice([0, 249 - cut, 400]))])
    with pytest.raises(UserError, match=f"offsets {cut} to 249 were read"):
        read(memory, offsets)
    skipping = SUBSCRIPTION._replace(skip_gaps=True)
    assert read(memory, offsets, subscription=skipping) == [
        record for record in everything(memory.logs) if record[0] == partition and record[1] >= cut
    ]
    assert read(memory, offsets) == []


def test_records_lost_under_a_consumer_that_notices_nothing_are_a_gap():
    memory = Memory({partition: [1] * 20 for partition in PARTITIONS})
    with TopicReader(memory.cluster, SUBSCRIPTION._replace(until_end=False), {}) as reader:
        deliveries = reader.deliveries()
        next(delivery for delivery in deliveries if delivery.is_caught_up)
        elect(memory, PARTITIONS[0], 10, [2] * 30)
        with pytest.raises(UserError, match="offsets 10 to 19 were read"):
            any(len(delivery.records) for delivery in deliveries)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("lag_ms", [0, 10**7])
def test_records_are_merged_by_their_own_times_only_if_they_were_sent_late(seed, lag_ms):
    """Each topic was loaded after the other, or else each record was sent as it happened."""
    own, asked, found = logs(seed), [], []
    stamps = {
        p: [None if time is None else time + lag_ms * (index + 1) for time in log]
        for index, (p, log) in enumerate(own.items())
    }
    with TopicReader(Memory(stamps, seed, fault_rate=0.02).cluster, SUBSCRIPTION, {}) as reader:

        def times_of(records):
            places = [reader.sources[index].place for index in records.sources]
            return np.array(
                [own[p][o] for p, o in zip(places, records.offsets, strict=True)], float
            )

        reader.times_of = lambda records: asked.append(len(records)) or times_of(records)
        for delivery in reader.deliveries():
            found += times_of(delivery.records).tolist()
    assert found == sorted(time for *_, time in everything(own))
    assert lag_ms or max(asked, default=0) <= backlog.SAMPLE_RECORDS
