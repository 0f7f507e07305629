"""`streamlin pack` and the learner behind it, on a real broker."""

import contextlib
import json
import signal
import time

import pyarrow as pa

from tests import commands
from tests.service.kafka.test_faults import age_out, feeding
from tests.services import arrow_record, counts, events, labels, learned, unlabelled, weights

SHORT_SESSIONS = {
    "STREAMLIN_KAFKA_PYTHON": "session_timeout_ms=2000,heartbeat_interval_ms=300",
    "STREAMLIN_LIBRDKAFKA": "session.timeout.ms=2000,heartbeat.interval.ms=300",
}


def pack(kafka, topic, packed=None, **flags):
    """Pack a whole topic as a new group, and give the name of the packed topic."""
    packed = packed or kafka.broker.name()
    kafka.finish("pack", topic=topic, packed_topic=packed, group=kafka.broker.name(), **flags)
    return packed


def test_packing_changes_no_count_weight_prediction_or_dead_letter(kafka, tmp_path):
    rows = events(9000)
    odd = [None, b"{", {"id": "z", "a": 1, "y": 7}, {"x": {"words": "a b", "list": [1, 2]}, "y": 0}]
    late = [*unlabelled(rows[5000:6000]), *labels(rows[5500:6000] * 2)]
    topic = kafka.topic([*rows[:5000], *odd, *late, arrow_record(rows[6000:])])
    outcomes = []
    for source in (topic, pack(kafka, topic)):
        kafka.state, output, dead = tmp_path / source, kafka.broker.name(), kafka.broker.name()
        result = kafka.finish(topic=source, predictions_topic=output, dead_letter_topic=dead)
        answers = [{"row": None} | answer for answer in kafka.answers(output)]
        figures = counts(result), result["joins"], result["rejected_by_reason"]
        outcomes.append((*figures, weights(kafka.pipeline()), answers, kafka.dead_letters(dead)))
    assert outcomes[0] == outcomes[1]
    assert (result["events"], result["rejected"], result["joins"]["joined"]) == (9001, 3, 500)
    assert len(kafka.broker.read(source)) < 20


def test_labels_from_their_own_topic_join_through_a_packer(kafka):
    rows = events(500)
    late = [label | {"source": "review"} for label in labels(rows)]
    topic, labels_topic = kafka.topic(unlabelled(rows), 2), kafka.topic(late, 2)
    result = kafka.finish(topic=pack(kafka, topic, labels_topic=labels_topic))
    assert result["joins"]["joined"] == 500


def test_a_dead_letter_is_sent_once_when_both_roles_have_the_topic(any_kafka):
    kafka, bad_label = any_kafka, json.dumps({"a": 1, "y": 7}).encode()
    dead = kafka.broker.name()
    packed = pack(kafka, kafka.topic([*events(20), b"{", bad_label]), dead_letter_topic=dead)
    assert kafka.finish(topic=packed, dead_letter_topic=dead)["rejected"] == 2
    assert [value for value, _ in kafka.dead_letters(dead)] == [b"{", bad_label]


def test_batches_fit_the_topic_and_repeats_are_dropped_wherever_they_were_cut(kafka):
    rows = [row | {f"field{n}": 1} for n, row in enumerate(events(700))]
    huge = {"x": list(range(5000)), "y": 1}
    sent = [*rows[:600], huge, arrow_record(events(400, 1000)), *rows[600:]]
    topic = kafka.topic(sent)
    cut = pack(kafka, topic, kafka.broker.topic(config={"max.message.bytes": "20000"}))
    pieces = [message.value() for message in kafka.broker.read(cut)]
    whole = [message.value() for message in kafka.broker.read(pack(kafka, topic))]
    in_arrow = [
        pa.ipc.open_stream(piece).read_all()["streamlin.row"][0].as_py() for piece in pieces
    ]
    first = pieces[: in_arrow.index(0) + 1]
    assert max(in_arrow) > 0

    packed = kafka.topic(first)
    assert kafka.finish(topic=packed)["rejected_by_reason"] == {"too_large": 1}
    kafka.broker.send(packed, whole + pieces)
    expected = learned(rows[:600] + events(400, 1000) + rows[600:])
    assert kafka.finish(topic=packed)["rejected"] == 1
    assert weights(kafka.pipeline()) == weights(expected)


def test_a_state_moves_from_direct_to_packed_input_and_back(any_kafka):
    kafka, topic = any_kafka, any_kafka.topic(events(100))
    kafka.finish(topic=topic)
    kafka.broker.send(topic, events(100, 100))
    kafka.finish(topic=pack(kafka, topic))
    kafka.broker.send(topic, events(100, 200))
    assert counts(kafka.finish(topic=topic)) == counts(learned(events(300)))


def test_packers_that_join_die_and_freeze_give_each_event_once(kafka):
    broker = kafka.broker
    topic, packed, group = broker.topic(4), broker.topic(), broker.name()
    with contextlib.ExitStack() as stack:

        def join():
            flags = {"topic": topic, "packed_topic": packed, "group": group}
            packer = stack.enter_context(kafka.start("pack", SHORT_SESSIONS, **flags))
            packer.wait_for("packed_events_total", 1)
            return packer

        def wait_until_it_holds_all(packer):
            everything = "reading " + ", ".join(f"{topic}[{n}]" for n in range(4))
            commands.wait_until(lambda: packer.process.log().rstrip().endswith(everything))

        output = broker.name()
        run = stack.enter_context(kafka.start(topic=packed, predictions_topic=output))
        with feeding(broker, topic) as sent:
            first, second = join(), join()
            time.sleep(0.5)
            first.process.send_signal(signal.SIGSTOP)
            wait_until_it_holds_all(second)
            first.process.send_signal(signal.SIGCONT)
            first.wait_for("packed_events_total", first.metric("packed_events_total") + 1000)
            third = join()
            first.process.kill()
            second.process.kill()
            wait_until_it_holds_all(third)
        commands.wait_until(lambda: sum(broker.committed(group).values()) == len(sent))
        assert third.process.stop() == 0
        run.wait_for("events_total", len(sent))
        assert run.metric("repeats_dropped_total") > 0
        assert run.process.stop() == 0
    assert kafka.finish(topic=packed, predictions_topic=output)["labelled"] == len(sent)
    assert sorted(answer["id"] for answer in kafka.answers(output)) == sorted(e["id"] for e in sent)


def test_a_group_resumes_and_names_a_gap(kafka):
    topic, group = kafka.topic(events(100), 2), kafka.broker.name()
    flags = {"topic": topic, "packed_topic": kafka.broker.name(), "group": group}
    assert kafka.finish("pack", **flags)["events"] == 100
    kafka.broker.send(topic, events(100, 100))
    age_out(kafka.broker, topic, 60)
    assert "offsets 50 to 59" in kafka.refusal("pack", **flags)
    assert kafka.finish("pack", skip_gaps=True, **flags)["events"] == 90


def test_a_misread_stream_is_neither_packed_nor_committed(any_kafka):
    kafka, topic = any_kafka, any_kafka.topic(events(500))
    flags = {"topic": topic, "packed_topic": kafka.broker.topic(), "group": kafka.broker.name()}
    assert "--event-path payload" in kafka.refusal("pack", event_path="payload", **flags)
    assert kafka.broker.ends(flags["packed_topic"]) == [0]
    assert kafka.broker.committed(flags["group"]) == {}


def test_field_names_belong_to_the_packer(any_kafka):
    kafka, topic = any_kafka, any_kafka.topic([{"a": n, "won": n % 2} for n in range(20)])
    message = kafka.refusal(topic=pack(kafka, topic), label="won")
    assert "give it to `streamlin pack`" in message
    assert kafka.finish(topic=pack(kafka, topic, label="won"))["labelled"] == 20
