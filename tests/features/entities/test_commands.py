"""--entity through the commands, on a real broker where it concerns replicas."""

import json
import time

import pytest

from streamlin.state.store import load
from tests import commands
from tests.cli.replaying import invoke, replayed, rows_of, simulated
from tests.features.entities.streams import BOTH, contents, payments
from tests.pipelines import fed, predicted, records
from tests.service.kafka.test_pack import pack

OPTIONS = ("--time", "t", "--entity", "card", "--entity", "shop")


def written(path, rows):
    path.write_bytes(b"\n".join(records(rows)) + b"\n")
    return path


def test_entities_cut_the_loss_on_cards(tmp_path):
    path = simulated(tmp_path, "cards.parquet", "cards", 150_000)
    options = path, "--time", "time", "--model", "logistic", "--window", 50_000
    runs = replayed(*options), replayed(*options, "--entity", "card", "--entity", "terminal")
    raw, remembered = (run["models"]["logistic"]["window"] for run in runs)
    assert remembered["log_loss"] < 0.7 * raw["log_loss"]


def test_predict_advances_through_its_files_and_saves_nothing(tmp_path):
    state, rows = tmp_path / "state", payments(2300)
    invoke("replay", written(tmp_path / "a.jsonl", rows[:2000]), *OPTIONS, "--state", state)
    saved, output = (state / "checkpoint").read_bytes(), tmp_path / "out.csv"
    invoke(
        "predict",
        written(tmp_path / "b.jsonl", rows[2000:]),
        "--state",
        state,
        "--predictions",
        output,
    )
    pipeline = load(state)[0]
    batch = pipeline.decoder.objects(rows[2000:])
    alone = pipeline.predict(batch).table("logistic")["probability"].to_pylist()
    expected = pipeline.predict(batch, advances=True).table("logistic")["probability"].to_pylist()
    found = [float(row["probability"]) for row in rows_of(output) if row["model"] == "logistic"]
    assert found == pytest.approx(expected)
    assert expected != pytest.approx(alone)
    assert (state / "checkpoint").read_bytes() == saved


def test_shuffling_would_let_the_future_in(tmp_path):
    path = written(tmp_path / "a.jsonl", payments(10))
    assert "in order" in commands.refusal("replay", path, *OPTIONS, "--epochs", 2)


def test_kill_9_gives_the_state_of_an_unbroken_run(tmp_path):
    rows, state = payments(90_000, delay=500, cards=100_000, pause=20.0), tmp_path / "state"
    arguments = "replay", written(tmp_path / "a.jsonl", rows), *OPTIONS, "--state", state
    with commands.start(*arguments, "--rate", 40_000, "--checkpoint-seconds", 0.1) as process:
        commands.wait_until(lambda: any(state.glob("waiting/entities-*")))
        process.kill()
    assert load(state)[0].snapshot().events < 90_000
    commands.run(*arguments)
    resumed, whole = load(state)[0], fed(rows, **BOTH)
    assert contents(resumed) == contents(whole)
    assert predicted(resumed, *rows[:50]) == predicted(whole, *rows[:50])


def test_packers_change_nothing(any_kafka):
    kafka, rows = any_kafka, payments(2000, delay=50)
    kafka.finish(topic=pack(kafka, kafka.topic(rows), time="t"), entity="card,shop", time="t")
    assert contents(kafka.pipeline()) == contents(fed(rows, **BOTH))


def test_under_the_guard_what_flipped_labels_wrote_reaches_no_replica(any_kafka):
    kafka, rows, models = any_kafka, payments(4000), any_kafka.broker.name()
    flags = {"topic": kafka.topic(rows[:3000]), "model_topic": models, "checkpoint_seconds": 0.05}
    questions = [{"shop": f"shop-{n}", "t": rows[3000]["t"]} for n in range(20)]

    def flagged(service):
        return [one["prediction"] for one in json.loads(service.request("/predict", questions)[1])]

    with (
        kafka.start("serve", model_topic=models) as replica,
        kafka.start(guard=True, entity="card,shop", time="t", **flags) as run,
    ):
        replica.wait_for("model_version", 3000)
        before = flagged(replica)
        assert before == [int(n % 5 == 0) for n in range(20)]
        for start in range(3000, 4000, 50):
            kafka.broker.send(flags["topic"], [e | {"y": 1 - e["y"]} for e in rows[start:][:50]])
            time.sleep(0.1)
            assert flagged(replica) == before
        commands.wait_until(lambda: replica.metric("model_version") > 10**9, timeout=30)
        assert flagged(replica) == flagged(run) == before


def test_replicas_follow_the_entities_between_checkpoints(any_kafka):
    kafka, rows = any_kafka, payments(3000, cards=1500)
    topic, models = kafka.topic(rows), kafka.broker.name()
    flags = {"topic": topic, "model_topic": models, "entity": "card,shop", "time": "t"}
    question = {"card": "thief", "shop": "shop-1", "amount": 100.5, "t": rows[-1]["t"] + 99}

    def answer(service):
        return json.loads(service.request("/predict", question)[1])["probability"]

    kafka.finish(**flags)
    with kafka.start("serve", model_topic=models) as replica:
        replica.wait_for("ready", 1)
        assert [answer(replica)] == predicted(fed(rows, **BOTH), question)
        with kafka.start(**flags, checkpoint_seconds=600) as run:
            run.wait_for("ready", 1)
            run.wait_for_log("after 3000 events")
            time.sleep(1)
            before, sent = answer(replica), sum(kafka.broker.ends(f"{models}-entities"))
            kafka.broker.send(topic, [question | {"id": n, "amount": 9.5} for n in range(5)])
            commands.wait_until(lambda: answer(replica) == answer(run) != before, timeout=20)
            assert 0 < sum(kafka.broker.ends(f"{models}-entities")) - sent <= 5
            assert run.process.stop() == 0
        assert replica.process.stop() == 0
