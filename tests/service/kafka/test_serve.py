"""`streamlin serve` following `run --model-topic`, on a real broker."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from tests import commands
from tests.services import arrow_record, events, learned, unlabelled

QUESTIONS = unlabelled(events(20, 5000))


def expected(version):
    pipeline = learned(events(version))
    table = pipeline.predict(pipeline.decoder.objects(QUESTIONS)).table()
    return table["probability"].to_pylist()


def ask(service):
    status, text = service.request("/predict", QUESTIONS)
    assert status == 200, text
    answers = json.loads(text)
    [version] = {answer.get("model_version") for answer in answers}
    return version, [answer["probability"] for answer in answers]


def test_a_replica_answers_as_the_learner_does_and_swaps_drop_no_request(kafka):
    topic, models = kafka.broker.topic(), kafka.broker.name()
    with kafka.start("serve", model_topic=models) as replica:
        replica.wait_for_log("waiting for `run --model-topic`")
        assert replica.request("/readyz")[0] == replica.request("/predict", QUESTIONS)[0] == 503
        with kafka.start(topic=topic, model_topic=models, checkpoint_seconds=0.1) as run:
            kafka.broker.send(topic, events(100))
            replica.wait_for("model_version", 100)
            assert replica.request("/readyz")[0] == 200
            assert 0 <= replica.metric("model_age_seconds") < commands.TIMEOUT_SECONDS
            done = threading.Event()

            def keep_asking():
                answers = [ask(replica)]
                while not done.is_set():
                    answers.append(ask(replica))
                return answers

            with ThreadPoolExecutor(2) as pool:
                askers = [pool.submit(keep_asking) for _ in range(2)]
                try:
                    for version in range(200, 900, 100):
                        kafka.broker.send(topic, events(100, version - 100))
                        replica.wait_for("model_version", version)
                        assert ask(replica) == (version, ask(run)[1])
                finally:
                    done.set()
        assert replica.process.stop() == 0
    answers = [answer for asker in askers for answer in asker.result()]
    truth = {version: expected(version) for version in {version for version, _ in answers}}
    assert len(truth) > 3
    assert all(probabilities == truth[version] for version, probabilities in answers)


def test_a_model_in_many_pieces_is_found_behind_an_unfinished_one(kafka):
    models = kafka.broker.topic(config={"max.message.bytes": "1500"})
    topic = kafka.broker.topic()
    for start in (0, 300):
        kafka.broker.send(topic, events(300, start))
        kafka.finish(topic=topic, model_topic=models)
    keys = [json.loads(message.key()) for message in kafka.broker.read(models)]
    assert keys[-1]["pieces"] > 2
    unfinished = [json.dumps({**keys[-1], "time": 1, "piece": n, "pieces": 99}) for n in range(70)]
    kafka.broker.send(models, [b"x"] * 70, keys=unfinished, config={"batch.size": 500})
    with kafka.start("serve", model_topic=models) as replica:
        replica.wait_for("ready", 1)
        assert ask(replica) == (600, expected(600))
        damaged = json.dumps({**keys[-1], "time": 2, "piece": 0, "pieces": 1})
        kafka.broker.send(models, [b"not a model"], keys=[damaged])
        replica.wait_for_log("passing over model")
        assert ask(replica) == (600, expected(600))


def test_replicas_score_a_stream(kafka):
    models, output, group, dead = (kafka.broker.name() for _ in range(4))
    kafka.finish(topic=kafka.topic(events(400)), model_topic=models)
    topic = kafka.topic(
        [*QUESTIONS[:10], {"id": "e1", "y": 1}, b"{", arrow_record(QUESTIONS[10:])], 2
    )
    flags = {"topic": topic, "group": group, "predictions_topic": output, "dead_letter_topic": dead}
    with kafka.start("serve", model_topic=models, explain=2, **flags) as replica:
        commands.wait_until(lambda: sum(kafka.broker.committed(group).values()) == 13)
        assert replica.metric("predictions_sent_total") == 20
        assert replica.process.stop() == 0
    answers = sorted(kafka.answers(output), key=lambda answer: answer["id"])
    assert [(a["model_version"], a["probability"]) for a in answers] == [
        (400, probability) for probability in expected(400)
    ]
    assert {len(answer["explanation"]) for answer in answers} == {2}
    assert [value for value, _ in kafka.dead_letters(dead)] == [b"{"]


def test_a_new_replica_serves_the_model_before_a_damaged_one(kafka):
    models = kafka.broker.name()
    kafka.finish(topic=kafka.topic(events(300)), model_topic=models)
    keys = [
        json.dumps({"version": 400, "time": time, "piece": piece, "pieces": 40})
        for time in (1, 2)
        for piece in range(40)
    ]
    kafka.broker.send(models, [b"x"] * 80, keys=keys)
    with kafka.start("serve", model_topic=models) as replica:
        replica.wait_for("ready", 1)
        assert ask(replica) == (300, expected(300))
        assert replica.process.log().count("passing over model version 400") == 2


def test_each_role_warns_of_two_learners_and_none_of_a_restart(kafka, tmp_path, caplog):
    models, topic, warning = kafka.broker.name(), kafka.topic(events(50)), "two learners"
    flags = {"topic": topic, "model_topic": models}
    kafka.finish(**flags)
    with (
        kafka.start(checkpoint_seconds=0.1, **flags) as run,
        kafka.start("serve", model_topic=models) as replica,
    ):
        kafka.broker.send(topic, events(50, 50))
        replica.wait_for("model_version", 100)
        assert warning not in run.process.log() + replica.process.log() + caplog.text
        kafka.finish(state=tmp_path / "other", **flags)
        assert warning in caplog.text
        run.wait_for_log(warning)
        replica.wait_for_log(warning)
