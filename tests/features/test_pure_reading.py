"""No prediction, through any interface, changes the state or what is learned afterwards."""

import io
import pickle
import random

import pytest

import streamlin
from streamlin.settings.audit import AuditOptions
from streamlin.sklearn import StreamlinClassifier
from streamlin.state import checkpoint
from tests.monitor.watched import watching
from tests.pipelines import fed, feed, mixed, predicted

ODD_VALUES = [
    *("13/01/2024", "01/13/2024", "02/03/2024", "2024-01-05T10:00", "21:30:00", 20240105),
    *(
        48213,
        -9999,
        1e30,
        0.5,
        None,
        "",
        "never seen",
        "the words of a new text",
        [17, 4],
        {"a": 1},
    ),
]
LATER = [{"day": f"0{n % 9 + 1}/03/2024", "amount": n, "y": n % 2} for n in range(50)]


def lessons():
    """With dates whose order is still open."""
    return [event | {"day": "04/05/2024", "zip": 100 + n % 7} for n, event in enumerate(mixed(200))]


def questions(seed, count=60):
    choose, fields = random.Random(seed), ["day", "t", "amount", "zip", "shop", "note", "new"]
    return [
        {"kept": 1.5} | {field: choose.choice(ODD_VALUES) for field in choose.sample(fields, 4)}
        for _ in range(count)
    ]


def state_bytes(pipeline):
    checkpoint.write(file := io.BytesIO(), pipeline.freeze())
    return pickle.dumps(checkpoint.read(file, "the state"))


@pytest.mark.parametrize(
    "given", [{}, {"time": "t"}, {"multiclass": True}, {"cross": ["shop:amount"]}], ids=str
)
def test_predict(given):
    asked, unasked = fed(lessons(), **given), fed(lessons(), **given)
    before = state_bytes(asked)
    for seed in range(3):
        batch = asked.decoder.objects([event | {"y": seed} for event in questions(seed)])
        asked.predict(asked.prepare(batch), audit=AuditOptions(explain=3))
    assert state_bytes(asked) == before
    assert feed(asked, LATER) == feed(unasked, LATER)


def test_one_question_does_not_settle_the_dates_of_the_next():
    pipeline = fed(lessons() + [{"day": "2024-03-02", "y": 1}] * 20)
    events = [{"day": "13/01/2024"}, {"day": "02/03/2024"}]
    assert predicted(pipeline, *events) == [predicted(pipeline, event)[0] for event in events]


def test_post_predict():
    with watching() as watched:
        watched.feed(lessons())
        before = state_bytes(watched.pipeline)
        assert len(watched.predict(questions(0)).json()) == len(questions(0))
        assert state_bytes(watched.pipeline) == before


def test_river_and_scikit_learn():
    x = [{name: event[name] for name in event.keys() - {"id", "y"}} for event in lessons()]
    y = [event["y"] for event in lessons()]
    model, estimator = streamlin.LogisticRegression(), StreamlinClassifier().fit(x, y)
    model.learn_many(x, y)
    before = pickle.dumps((model, estimator))
    for event in questions(0):
        model.predict_proba_one(event)
    model.predict_proba_many(questions(1))
    estimator.predict_proba(questions(2))
    assert pickle.dumps((model, estimator)) == before
