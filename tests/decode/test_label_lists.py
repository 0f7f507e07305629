"""A label that is a list."""

import json

import pytest

from streamlin.events.batch import LABEL_SEPARATOR
from tests.decode.results import outcome
from tests.decode.test_embedded import PADDING, in_every_form
from tests.pipelines import names


def read(labels, **given):
    """Each event's label, or the reason for its rejection. Every form must agree."""
    found = []
    for own in (labels, map(json.dumps, labels)):
        events = [{"a": PADDING, "y": label} for label in own] * 60
        found += [outcome(decode, **given) for decode in in_every_form(events)]
    assert all(result == found[0] for result in found)
    # A label that names no class is shown as it was stated.
    accepted = ({LABEL_SEPARATOR: None}.get(r["label"], r["label"]) for r in found[0]["rows"])
    reasons = dict(found[0]["rejections"])
    return [reasons.get(row) or next(accepted) for row in range(len(labels))]


TAGS = [["red", "blue"], ["blue", "Red"], ["blue"], ["red"], ["blue", "green"], []]
HOT = [[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 0], [2], [2, 1]]


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (TAGS, {"positive": "red"}, [1, 1, 0, 1, 0, 0]),
        (TAGS, {"multiclass": True}, ["bad_label", "bad_label", "blue", "red", "bad_label", None]),
        (HOT, {"multiclass": True}, ["0", "bad_label", "1", None, "2", "bad_label"]),
        (HOT, {"positive": "1"}, [0, 1, 1, 0, 0, 1]),
        ([[1.0], [0.0, 1.0], [1.0, 1.0], [0.2, 0.8]], {}, [1, 1, "bad_label", "bad_label"]),
    ],
)
def test_a_list_of_labels(labels, given, expected):
    assert read(labels, **given) == expected


def test_a_list_inside_x_is_a_feature_whatever_its_name():
    assert names({"x": {"y": [0.5, 1]}}) == {"y.0", "y.1"}
