"""A stream that is being misread stops the service before its offsets move."""

from tests.services import arrow_record, events, unlabelled

BAD = b"{"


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


def test_rejected_tables_weigh_as_much_as_a_sound_one(any_kafka):
    topic = any_kafka.topic([arrow_record(events(2000)), *[b"\xff" * 40] * 500])
    assert "--max-rejected 1" in any_kafka.refusal(topic=topic)


def test_a_sound_topic_does_not_hide_a_rejected_one(any_kafka):
    topic, late = any_kafka.topic(unlabelled(events(2000))), any_kafka.topic([BAD] * 200)
    assert f"{late}[0] offset" in any_kafka.refusal(topic=topic, labels_topic=late)
