"""Properties of the whole."""

import json
import math
import random
import threading

import numpy as np
import pytest

from streamlin.learn.challenger import Challenger
from tests.pipelines import (
    TEXTBOOK,
    fed,
    feed,
    learned,
    learner_parts,
    leaves,
    mixed,
    new,
    numeric,
    predicted,
    weights,
)

SETTINGS = [
    {},
    TEXTBOOK,
    {"multiclass": True, "text": ["note"]},
    {"basis": "poly2", "max_weights": 256, "l2": 0.01},
    {"basis": "rbf", "projection": 5, "mini_batch": 5, "l1": 0.001},
    {"model": ["logistic", "hoeffding-tree", "naive-bayes"], "cross": ["shop:amount"]},
]


def events_for(given, count=1500):
    return mixed(count, classes=9 if given.get("multiclass") else 2, late=0.4)


@pytest.mark.parametrize("given", SETTINGS, ids=str)
def test_batch_size_changes_nothing(given):
    runs = []
    for size in (1, 7, 1000):
        pipeline = new(**given)
        runs.append(
            (feed(pipeline, events_for(given, 400), size), pipeline.snapshot(), weights(pipeline))
        )
    assert runs[0] == runs[1] == runs[2]


def test_each_model_equals_its_solo_run():
    events, models = events_for({}), ["logistic", "perceptron", "hinge"]
    together = fed(events, model=models).snapshot().models
    assert together == {name: fed(events, model=[name]).snapshot().models[name] for name in models}


def test_one_model_may_have_settings_of_its_own():
    models = {"slow": {"loss": "logistic", "schedule": "inverse", "learning-rate": 0.01}}
    together = fed(numeric(300), model=["logistic", "slow"], models=models).snapshot().models
    alone = fed(numeric(300), schedule="inverse", learning_rate=0.01).snapshot().models
    assert together["slow"] == alone["logistic"] != together["logistic"]


def test_predicting_changes_nothing_and_agrees_with_processing():
    pipeline, event = fed(mixed(300)), {"amount": 1, "shop": "s3", "new": "word here", "y": 1}
    before = learned(pipeline), learned(pipeline, ""), pipeline.snapshot()
    found = predicted(pipeline, event, {"id": "e1", "y": 0})
    assert (learned(pipeline), learned(pipeline, ""), pipeline.snapshot()) == before
    assert found == feed(pipeline, [event])


def test_readers_see_one_moment_and_do_not_disturb_learning():
    events, pipeline, sums = numeric(40_000), new(window=10**6), set()
    learner = threading.Thread(target=feed, args=(pipeline, events, 20_000))
    learner.start()
    while learner.is_alive():
        snapshot = pipeline.snapshot()
        windows = [model.window.labelled for model in snapshot.models.values()]
        sums.add(len({snapshot.events, snapshot.labelled, *windows}))
        predicted(pipeline, {"f0": 1e9, "other": 1})
        pipeline.strongest(3)
    assert sums == {1}
    assert learned(pipeline) == learned(fed(events))


def test_no_request_waits_for_a_challenger_that_is_not_served(monkeypatch):
    events, given = mixed(600, late=0.5), {"model": ["logistic", "naive-bayes"]}
    pipeline, versions, work = new(**given), [], Challenger.test_then_train

    def ask():
        result = pipeline.predict(pipeline.decoder.objects(events[:40]), served_only=True)
        versions.append(result.audit_values()["model_version"][0])

    def with_a_request(*arguments):
        (asking := threading.Thread(target=ask, daemon=True)).start()
        asking.join(30)
        assert versions[-1] == pipeline.version
        work(*arguments)

    undisturbed = fed(events, **given)
    monkeypatch.setattr(Challenger, "test_then_train", with_a_request)
    feed(pipeline, events)
    assert len(set(versions)) > 10
    assert learned(pipeline, "model:logistic") == learned(undisturbed, "model:logistic")
    assert pipeline.snapshot() == undisturbed.snapshot()


ODD_VALUES = [
    *(0, 1, -1, 0.5, 1e-320, 1e12, -1e308, 10**25, 2**63, math.nan, math.inf, True, None),
    *(
        "",
        " ",
        "NA",
        "1e999",
        "-",
        "1.",
        ".e1",
        "0x1F",
        "yes",
        "a b",
        "\ud800",
        "e\u0301 é 好 🙂",
        "\0",
    ),
    *("2024-13-01", "2024-01-01T25:00", "0001-01-01T00:00:00+14:00", "9" * 500, "! " * 300),
]


def odd_value(generator, depth=0):
    kind = generator.random()
    if kind > 0.2 or depth > 3:
        return generator.choice(ODD_VALUES)
    if kind < 0.1:
        return [odd_value(generator, depth + 1) for _ in range(generator.randrange(4))]
    return odd_event(generator, depth + 1)


def odd_event(generator, depth=0):
    keys = generator.choices(["a", "A", "b", "c", "x", "id", "y", "w", "t", "", ".", "\x01"], k=4)
    return {"y": generator.randrange(2)} | {key: odd_value(generator, depth) for key in keys}


@pytest.mark.parametrize(
    "given",
    [
        *SETTINGS,
        {"scale": False, "basis": "poly2", "model": ["logistic", "least-squares"]},
        TEXTBOOK | {"model": ["least-squares", "hinge"], "learning_rate": 1e6, "multiclass": True},
        {"expire_negative": True, "window": "5m", "categorical": ["a"], "scale": False},
    ],
    ids=str,
)
def test_no_record_crashes_the_pipeline_or_spoils_its_state(given):
    generator, records = random.Random(0), []
    for _ in range(3000):
        record = bytearray(json.dumps(odd_event(generator)).encode())
        if generator.random() < 0.1:
            record[generator.randrange(len(record))] = generator.randrange(256)
        records.append(bytes(record))
    pipeline = new(**given, weight="w", time="t")
    probabilities = feed(pipeline, records, size=100)
    snapshot = pipeline.snapshot()
    assert sum(snapshot.kinds.values()) + sum(snapshot.rejected.values()) == len(records)
    assert all(p is None or 0 <= p <= 1 for p in probabilities)
    assert all(math.isfinite(model.lifetime.log_loss) for model in snapshot.models.values())
    for leaf in leaves(learner_parts(pipeline)):
        assert not isinstance(leaf, np.ndarray) or np.isfinite(leaf).all()
    assert pipeline.strongest(50)
