"""An answer that is given at once is the batch path's, to the last bit, and is counted alike."""

import json
import random

import pytest

from streamlin.pipeline import HeldOut
from tests.pipelines import fed, feed

IDS = [
    7,
    -1,
    2**63 + 5,
    "a1",
    "abc",
    "null",
    " 7",
    "7.0",
    7.0,
    "order-17",
    "",
    True,
    None,
    {"a": 1},
]
TIMES = [1_700_000_000, 1.7e12, 20240113, "2024-01-13T10:00:00Z", "2024-13-45 99:99", "soon", None]
VALUES = [1.5, 250, "250", "red", "Née", "two words", "13/01/2024", "[1, 2]", None, [], {"b": 2}]
SETTINGS = [
    {},
    {"time": "t", "threshold": "best-f1"},
    {"multiclass": True},
    {"model": ["perceptron", "logistic"], "compare": ["other"], "ignore": ["b"]},
    {"model": ["network"], "units": 32},
    {"label": "meta.y"},
    {"l2": 0.01},
    {"entity": ["b", "a:c"], "time": "t"},
    {"entity": ["x.B"], "multiclass": True},
]


def learned(count, classes):
    draw = random.Random(count)
    events = [{"a": draw.gauss(0, 1), "b": draw.choice(VALUES), "t": 1.7e9} for _ in range(count)]
    labels = [int(abs(event["a"]) * 2) % classes for event in events]
    return [one | {"y": y, "meta": {"y": y}} for one, y in zip(events, labels, strict=True)]


def asked(draw):
    event = {name: draw.choice(VALUES) for name in draw.sample(["a", "B", "c"], draw.randrange(4))}
    event = {"x": event} if draw.random() < 0.3 else event
    extras = {"id": IDS, "ID": IDS, "t": TIMES, "y": [0, 1, "?", [0.5]], "other": [0.1, 0.9]}
    extras |= {"weight": [1, -1], "__deleted": ["true"]}
    for name, chance in zip(extras, (0.6, 0.1, 0.5, 0.4, 0.2, 0.05, 0.05), strict=True):
        event |= {name: draw.choice(extras[name])} if draw.random() < chance else {}
    return json.dumps(event).encode()


@pytest.mark.parametrize("given", SETTINGS, ids=str)
def test_it_agrees_with_the_batch_path(given):
    draw, at_once, in_batches, answered = random.Random(0), HeldOut(), HeldOut(), 0
    pipeline = fed(learned(500, 2), **given)
    for turn in range(900):
        if turn % 300 == 299:  # The model may widen.
            at_once.catch_up()
            feed(pipeline, learned(turn, 2 + turn // 100 * ("multiclass" in given)))
        pipeline.expect_single_events()
        if answer := pipeline.answer_singly({0: (body := asked(draw))}, at_once, -1).get(0):
            result = pipeline.predict(pipeline.decoder.records([body]), True, in_batches)
            (row,) = result.table().drop_columns("label").to_pylist()
            assert not result.rejections, body
            assert answer == row | {"model": pipeline.served, "model_version": pipeline.version}
            answered += 1
    assert answered == 0 if "label" in given else answered > 25
    assert repr(at_once.snapshot()) == repr(in_batches.snapshot())


def test_it_need_not_wait_for_the_stream():
    pipeline = fed(learned(100, 2))
    pipeline.expect_single_events()
    with pipeline._turns:
        assert pipeline.answer_singly({0: b'{"a": 1}'}, HeldOut(), 0) == {}
    assert pipeline.answer_singly({0: b'{"a": 1}'}, HeldOut(), 0)[0]["model_version"] == 100
