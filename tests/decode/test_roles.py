"""The fields with a role: where they may lie, and what they may hold."""

import pytest

from tests.decode.results import PADDING, as_json, in_every_form, outcome


@pytest.mark.parametrize("spelling", [lambda day: 86400 * day, "Jan {}, 2024".format])
def test_an_id_a_weight_and_a_time_may_lie_inside_x(spelling):
    roles = [{"key": n, "w": 1 + n % 3, "ts": spelling(1 + n // 10)} for n in range(200)]
    inside = [{"x": {"a": n, "b": PADDING} | own, "y": n % 2} for n, own in enumerate(roles)]
    beside = [{"x": {"a": n, "b": PADDING}, "y": n % 2} | own for n, own in enumerate(roles)]
    expected = as_json(beside, id="key", weight="w", time="ts")
    assert len(expected["rows"]) == 200
    for decode in in_every_form(inside):
        found = outcome(decode, id="x.key", weight="X.W", time="x.ts")
        assert (found["rows"], found["weights"]) == (expected["rows"], expected["weights"])


def test_a_day_that_its_month_lacks_is_no_time():
    days = [
        "2024-02-29",
        "2000-02-29",
        "2023-02-29",
        "2100-02-29",
        "2024-04-31T10:00",
        "2024-12-31",
    ]
    found = as_json([{"a": 1, "t": day, "y": 1} for day in days], time="t")
    assert found["rejections"] == [(2, "bad_time"), (3, "bad_time"), (4, "bad_time")]
