"""A stream that is being misread stops the service before its offsets move."""

import numpy as np
import pytest

from streamlin.connectors.kafka.records import PartitionId
from streamlin.errors import UserError
from streamlin.events.decode.decoder import Decoder
from streamlin.service.kafka.guard import Guard
from streamlin.service.kafka.parts import Origins, Part
from streamlin.settings.events import EventOptions
from tests.services import events, unlabelled

GOOD, BAD = b'{"a": 1, "y": 1}', b"{"


def show(guard, values):
    count, batch = len(values), Decoder(EventOptions()).records(values)
    origins = Origins(
        [PartitionId("t", 0, "")], np.zeros(count, int), np.arange(count), np.full(count, -1)
    )
    guard.see(Part(batch, origins, lambda _: None), batch.rejections)
    return guard.allows_commit(is_final=False)


def test_a_slow_bad_stream_is_held_until_the_cause_is_plain():
    guard = Guard(0.5, is_new=True, label=None)
    assert not any(show(guard, [BAD]) for _ in range(99))
    with pytest.raises(UserError, match=r"100 of the last 100 .* t\[0\] offset 0: not valid JSON"):
        show(guard, [BAD])


def test_a_burst_passes_but_a_long_clean_past_hides_no_change():
    guard = Guard(0.5, is_new=True, label=None)
    assert show(guard, [GOOD] * 50_000)
    assert show(guard, [BAD] * 300)
    with pytest.raises(UserError, match="rejected"):
        show(guard, [BAD] * 1000)


def test_tombstones_are_no_sign_of_a_fault():
    assert show(Guard(0.5, is_new=True, label=None), [GOOD] + [None] * 500)


def test_a_label_field_that_holds_no_labels_stops_it(kafka):
    topic = kafka.topic(events(500))
    message = kafka.refusal(topic=topic, label="kind")
    assert "500 of the last 500 records were rejected" in message
    assert "--positive" in message
    assert not (kafka.state / "checkpoint").exists()
    assert kafka.broker.committed(f"streamlin-{topic}") == {}
    assert kafka.finish(topic=topic)["labelled"] == 500


def test_a_label_field_that_is_not_there_stops_it(any_kafka):
    message = any_kafka.refusal(topic=any_kafka.topic(events(500)), label="clicked")
    assert "no event has a label in 'clicked'" in message
    assert "'y'" in message
    assert not (any_kafka.state / "checkpoint").exists()


def test_events_that_can_never_get_a_label_stop_it(any_kafka):
    topic = any_kafka.topic([{"a": 1, "clicked": 1}] * 20)
    assert "'clicked'" in any_kafka.refusal(topic=topic)


def test_events_that_wait_for_labels_do_not(any_kafka):
    assert any_kafka.finish(topic=any_kafka.topic(unlabelled(events(500))))["pending"] == 500


def test_a_positive_label_that_never_occurs_is_named(any_kafka):
    message = any_kafka.refusal(topic=any_kafka.topic(events(50)), positive="spam")
    assert "--positive spam never occurs" in message
    assert not (any_kafka.state / "checkpoint").exists()


def test_it_stops_a_live_service_and_can_be_overruled(any_kafka):
    topic = any_kafka.topic(events(10))
    any_kafka.finish(topic=topic)
    any_kafka.broker.send(topic, [BAD] * 300)
    with any_kafka.start(topic=topic, checkpoint_seconds=0.2) as run:
        assert "--max-rejected 1" in run.last_words()
    assert any_kafka.offsets() == {(topic, 0): 10}
    assert any_kafka.finish(topic=topic, max_rejected=1)["rejected"] == 300
