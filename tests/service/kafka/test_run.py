"""`streamlin run` on a real broker: what it reads, learns and sends."""

import json
import signal

import confluent_kafka as confluent
import pytest
from river import datasets

from tests import commands
from tests.prometheus import scraping
from tests.services import arrow_record, counts, events, learned, unlabelled, weights

GOOD = events(2)
MIXED = [GOOD[0], None, b'{"a": ', b'{"a": "\xff\xfe"}', GOOD[1]]


def test_prometheus_shows_what_replay_gives_for_the_same_file(kafka, tmp_path):
    rows = [x | {"y": int(y)} for x, y in datasets.Phishing()]
    path = tmp_path / "phishing.csv"
    path.write_text("\n".join(",".join(map(str, r)) for r in [rows[0], *map(dict.values, rows)]))
    with kafka.start(topic=kafka.topic(rows)) as run, scraping(run.port) as prometheus:
        replayed = commands.summary("replay", path)["models"]
        prometheus.wait_for(f"sum(streamlin_events_total) == {len(rows)}")
        for name, model in replayed.items():
            for cell in ("tp", "fp", "tn", "fn"):
                series = f'{{model="{name}",outcome="{cell}"}}'
                assert prometheus.value(f"streamlin_outcomes_total{series}") == model[cell]
                window = prometheus.value(f"streamlin_window_outcomes{series}")
                assert window == model["window"][cell]
            assert prometheus.value(f'streamlin_f1{{model="{name}"}}') == model["window"]["f1"]
        assert prometheus.value("streamlin_consumer_lag") == 0


def test_every_codec_is_read(kafka):
    topic, codecs = kafka.broker.topic(), ("none", "gzip", "snappy", "lz4", "zstd")
    for index, codec in enumerate(codecs):
        kafka.broker.send(topic, events(200, 200 * index), config={"compression.type": codec})
    assert counts(kafka.finish(topic=topic)) == counts(learned(events(1000)))


def test_bad_records_are_counted_logged_passed_and_sent_on(kafka, caplog):
    topic, dead = kafka.topic(MIXED), kafka.broker.name()
    result = kafka.finish(topic=topic, dead_letter_topic=dead)
    assert (result["labelled"], result["rejected"]) == (2, 3)
    assert kafka.offsets() == kafka.broker.committed(f"streamlin-{topic}") == {(topic, 0): 5}
    assert f"rejected {topic}[0] offset 2 (invalid_json)" in caplog.text
    letters = kafka.dead_letters(dead)
    assert [value for value, _ in letters] == MIXED[1:4]
    assert [(h["reason"], h["topic"], h["partition"], h["offset"]) for _, h in letters] == [
        ("tombstone", topic, "0", "1"),
        ("invalid_json", topic, "0", "2"),
        ("invalid_json", topic, "0", "3"),
    ]


def test_a_restart_changes_nothing(kafka):
    topic = kafka.topic(events(100))
    kafka.finish(topic=topic)
    kafka.broker.send(topic, events(100, 100))
    assert counts(kafka.finish(topic=topic)) == counts(learned(events(200)))
    assert weights(kafka.pipeline()) == weights(learned(events(200)))
    assert kafka.finish(topic=topic)["events"] == 200


def test_each_event_gets_a_prediction_keyed_by_its_id(kafka):
    sent = [*events(50), *unlabelled(events(1, 50)), {"id": "e50", "y": 1}, {"a": 1.5}]
    topic, output = kafka.topic(sent), kafka.broker.name()
    kafka.finish(topic=topic, predictions_topic=output)
    pipeline = learned([])
    expected = pipeline.process(pipeline.decoder.objects(sent)).table().to_pylist()
    origins = [
        {"model_version": version, "topic": topic, "partition": 0, "offset": offset}
        for version, offset in zip(range(52), [*range(51), 52], strict=True)
    ]
    assert kafka.answers(output) == [
        row | {"model": "logistic"} | origin for row, origin in zip(expected, origins, strict=True)
    ]
    keys = [message.key() for message in kafka.broker.read(output)]
    assert keys == [*(f"e{n}".encode() for n in range(51)), None]


def test_both_clients_put_a_key_on_the_same_partition(any_kafka, tmp_path):
    topic, output = any_kafka.topic(events(60)), any_kafka.broker.topic(partitions=5)
    for client in ("kafka-python", "librdkafka"):
        any_kafka.finish(
            topic=topic, predictions_topic=output, client=client, state=tmp_path / client
        )
    places = {(m.key(), m.partition()) for m in any_kafka.broker.read(output)}
    assert len(places) == 60
    assert len({partition for _, partition in places}) == 5


def test_arrow_records_mix_with_json_and_are_answered_in_arrow(kafka):
    rows = events(6001)
    sent = [arrow_record(rows[:3000]), rows[3000], b"\xff" * 40, arrow_record(rows[3001:])]
    topic, output = kafka.topic(sent), kafka.broker.topic(config={"max.message.bytes": "40000"})
    result = kafka.finish(topic=topic, predictions_topic=output)
    assert counts(result) == counts(learned(rows))
    assert result["rejected_by_reason"] == {"invalid_arrow": 1}
    answers = kafka.answers(output)
    assert [answer["id"] for answer in answers] == [row["id"] for row in rows]
    assert (answers[-1]["offset"], answers[-1]["row"]) == (3, 2999)
    assert len(kafka.broker.read(output)) < 20


def test_small_arrow_records_are_learned_together_and_keep_their_places(any_kafka):
    rows, output, dead = events(400), any_kafka.broker.name(), any_kafka.broker.name()
    for row in rows[200:300]:
        row["extra"] = "another schema"
    rows[57]["y"] = 5
    sent = [arrow_record(rows[start : start + 10]) for start in range(0, 400, 10)]
    topic = any_kafka.topic([*sent[:33], b"\xff" * 40, *sent[33:]])
    result = any_kafka.finish(topic=topic, predictions_topic=output, dead_letter_topic=dead)
    assert weights(any_kafka.pipeline()) == weights(learned(rows))
    assert result["rejected_by_reason"] == {"bad_label": 1, "invalid_arrow": 1}
    places = [
        (number // 10 + (number >= 330), number % 10) for number in range(400) if number != 57
    ]
    assert [(one["offset"], one["row"]) for one in any_kafka.answers(output)] == places
    assert len(any_kafka.broker.read(output)) < 20
    letters = [
        (headers["offset"], headers.get("row")) for _, headers in any_kafka.dead_letters(dead)
    ]
    assert letters == [("5", "7"), ("33", None)]


def test_a_rejected_row_of_an_arrow_record_is_sent_on_alone(any_kafka):
    rows, dead = events(30), any_kafka.broker.name()
    rows[7]["y"] = 5
    any_kafka.finish(topic=any_kafka.topic([arrow_record(rows)]), dead_letter_topic=dead)
    [(value, headers)] = any_kafka.dead_letters(dead)
    assert (headers["reason"], headers["row"]) == ("bad_label", "7")
    assert value == arrow_record([rows[7]])


def test_what_is_too_large_for_an_output_topic_never_blocks_the_stream(kafka):
    small = {"max.message.bytes": "5000"}
    output, dead = kafka.broker.topic(config=small), kafka.broker.topic(config=small)
    topic = kafka.topic([*events(20), {"id": "i" * 6000, "a": 1}, b"{" * 9000])
    assert (
        kafka.finish(topic=topic, predictions_topic=output, dead_letter_topic=dead)["events"] == 21
    )
    assert [(a["id"], a["offset"]) for a in kafka.answers(output)[19:]] == [("e19", 19), (None, 20)]
    [(value, headers)] = kafka.dead_letters(dead)
    assert value.startswith(b"{" * 3000)
    assert (headers["truncated"], headers["offset"]) == ("true", "21")


def test_a_class_name_too_long_for_the_predictions_topic_is_sent_as_null(any_kafka):
    output = any_kafka.broker.topic(config={"max.message.bytes": "5000"})
    topic = any_kafka.topic([{"a": n % 2, "y": ["short", "long" * 200][n % 2]} for n in range(20)])
    any_kafka.finish(topic=topic, predictions_topic=output, multiclass=True)
    assert {answer["label"] for answer in any_kafka.answers(output)} == {"short", None}


@pytest.mark.parametrize("is_arrow", [False, True])
def test_predictions_carry_what_is_asked_for_if_the_topic_has_room(any_kafka, is_arrow):
    wide = {f"{n}{'f' * 50}": n + 1.0 for n in range(100)}
    narrow = [{"kind": f"k{n % 3}", "y": f"c{n % 3}"} for n in range(30)]
    rows = [[{k: v * n for k, v in wide.items()} | {"y": f"c{n % 3}"} for n in range(30)], narrow]
    topic = any_kafka.topic(map(arrow_record, rows) if is_arrow else rows[0] + rows[1])
    output = any_kafka.broker.topic(config={"max.message.bytes": "4000"})
    asked = {"explain": 100, "class_probabilities": True, "multiclass": True}
    any_kafka.finish(topic=topic, predictions_topic=output, **asked)
    answers = any_kafka.answers(output)
    assert [answer["model_version"] for answer in answers] == list(range(60))
    assert "explanation" not in answers[29]
    assert [share["feature"] for share in answers[-1]["explanation"]] == ["kind=k2"]
    assert dict(answers[-1]["probabilities"])["c2"] == pytest.approx(answers[-1]["probability"])


def test_only_committed_transactions_are_learned(kafka):
    topic = kafka.broker.topic()
    producer = confluent.Producer(kafka.broker.config | {"transactional.id": topic})
    producer.init_transactions()
    commit, abort = producer.commit_transaction, producer.abort_transaction
    for index, end in enumerate([abort, commit, abort, commit, abort, producer.flush]):
        producer.begin_transaction()
        for event in events(10, 10 * index):
            producer.produce(topic, json.dumps(event))
        producer.flush()
        end()
    assert counts(kafka.finish(topic=topic)) == counts(learned(events(10, 10) + events(10, 30)))
    assert kafka.offsets() == {(topic, 0): 55}
    abort()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_with_a_checkpoint(kafka, number):
    topic = kafka.topic(events(300), partitions=3)
    with kafka.start(topic=topic, checkpoint_seconds=3600, json=True) as run:
        run.wait_for("events_total", 300)
        assert run.request("/readyz")[0] == run.request("/healthz")[0] == 200
        run.process.send_signal(number)
        assert run.process.wait() == 0
        assert json.loads(run.process.output())["labelled"] == 300
    assert kafka.offsets() == {(topic, partition): 100 for partition in range(3)}


def test_a_model_warmed_up_by_replay_carries_on(any_kafka, tmp_path):
    path = tmp_path / "history.jsonl"
    path.write_text("\n".join(map(json.dumps, events(100))))
    commands.run("replay", path, "--state", any_kafka.state, "--basis", "linear")
    result = any_kafka.finish(topic=any_kafka.topic(events(100, 100)))
    assert counts(result) == counts(learned(events(200), basis="linear"))


def test_other_settings_are_refused_and_leave_the_state_alone(any_kafka):
    topic = any_kafka.topic(events(10))
    any_kafka.finish(topic=topic)
    before = (any_kafka.state / "checkpoint").read_bytes()
    assert "--basis" in any_kafka.refusal(topic=topic, basis="linear")
    assert (any_kafka.state / "checkpoint").read_bytes() == before


def test_an_empty_topic_leaves_the_settings_open(any_kafka):
    assert any_kafka.finish(topic=any_kafka.broker.topic())["events"] == 0
    assert not (any_kafka.state / "checkpoint").exists()
