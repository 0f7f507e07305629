"""Text that spells JSON reads as that JSON, and Debezium's deletions are tombstones."""

import json

import numpy as np
import pytest

from streamlin import LogisticRegression
from streamlin.events import limits
from tests.decode.results import PADDING, as_json, in_every_form, outcome
from tests.pipelines import fed, feed, names, new, rejected

VALUES = [
    [0.5, -2, 3],
    {"size": 2, "home": {"city": "Oslo"}, "tags": ["a", "b"]},
    {"note": "two words", "v": [1.5, None]},
    ["red", "blue"],
    [],
    "[deleted]",
    "[1] see above [2]",
    "{not: json}",
]


def spelled(value):
    return value if isinstance(value, str) else json.dumps(value, indent=len(value) % 2 or None)


@pytest.mark.parametrize("field", ["body", "x"])
def test_json_in_text_reads_as_if_it_were_nested(field):
    events = [{field: v, "a": n, "b": PADDING, "y": n % 3 % 2} for n, v in enumerate(VALUES * 25)]
    expected = as_json(events)
    assert expected["weights"].keys() >= {"body.home.city=Oslo" if field == "body" else "tags=a"}
    for decode in in_every_form([event | {field: spelled(event[field])} for event in events]):
        assert outcome(decode) == expected


def test_learn_one_reads_it_too():
    nested, as_text = LogisticRegression(), LogisticRegression()
    for number, value in enumerate(VALUES * 3):
        nested.learn_one({"v": value}, number % 2)
        as_text.learn_one({"v": spelled(value)}, number % 2)
    event = {"v": VALUES[0]}
    assert as_text.predict_proba_one({"v": "[0.5, -2, 3]"}) == nested.predict_proba_one(event)
    assert nested.predict_proba_one(event) != nested.predict_proba_one({"v": [9, -2, 3]})


@pytest.mark.parametrize("text", [str(np.array([0.5, -2, np.nan])), " [0.5, -2.0, nan]\n"])
def test_arrays_as_numpy_and_python_print_them(text):
    assert names({"v": text}) == {"v.0", "v.1"}


@pytest.mark.parametrize("printed", [str, lambda tags: str(np.array(tags))])
def test_lists_of_strings_as_pandas_writes_them(printed):
    lists = [["red", "it's blue"], ["red"], ["green", "a, b"]]
    events = [{"tags": tags, "y": tags} for tags in lists * 3]
    expected = as_json(events, positive="red")
    assert [row["label"] for row in expected["rows"][:3]] == [1, 1, 0]
    texts = [dict.fromkeys(event, printed(event["y"])) for event in events]
    assert as_json(texts, positive="red") == expected


def test_json_in_json_in_text():
    assert names({"a": json.dumps({"b": json.dumps([1])})}) == {"a.b.0"}


def test_an_id_stays_text_and_a_label_may_lie_inside():
    pipeline = new(label="body.y")
    event = {"id": '{"k": 1}', "body": '{"a": 1, "y": 1}'}
    assert feed(pipeline, [event], column="id") == ['{"k": 1}']
    assert pipeline.snapshot().labelled == 1


@pytest.mark.parametrize(
    "text",
    ["[" * 40 + "1" + "]" * 40, "[" * 50_000 + "]" * 50_000, str([1] * (limits.MAX_FIELDS + 1))],
    ids=["deep", "deeper", "long"],
)
def test_the_limits_hold_inside_text(text):
    for decode in in_every_form([{"v": own, "y": 1} for own in ("[1]", text, "[2]")]):
        assert outcome(decode)["rejections"] == [(1, "too_large")]


def test_the_event_at_a_path_may_be_text_as_from_mongodb():
    rows = [{"_id": {"$oid": f"6{n}"}, "a": n, "y": n % 2} for n in range(6)]
    changes = [{"after": json.dumps(row), "op": "c"} for row in rows]
    changes += [{"after": None, "op": "d"}, {"after": '{"cut', "op": "c"}]
    expected = as_json([*rows, None]) | {"rejections": [(6, "tombstone"), (7, "invalid_json")]}
    for decode in in_every_form(changes):
        assert outcome(decode, event_path="after") == expected


@pytest.mark.parametrize("flags", [("false", "true"), (False, True)])
def test_a_row_that_debezium_marks_as_deleted_is_a_tombstone(flags):
    events = [{"id": n, "a": PADDING, "y": 1, "__deleted": flags[n == 3]} for n in range(200)]
    for decode in in_every_form(events):
        result = outcome(decode)
        assert (result["rejections"], len(result["rows"])) == ([(3, "tombstone")], 199)
    assert rejected(fed([{"x": {"__deleted": "true"}, "y": 1}])) == {}
