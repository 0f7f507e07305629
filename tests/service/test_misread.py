"""One set of rules tells a misread stream, whether it comes from files or from Kafka."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from streamlin.errors import UserError
from streamlin.events.batch import Rejection
from streamlin.service.misread import MisreadCheck
from tests.pipelines import new

GOOD, BAD = [b'{"a": 1, "y": 1}', b'{"a": 2, "y": 0}'], b"{"


class Named(NamedTuple):
    input_names: list[str]

    def input_indices(self, positions):
        return np.zeros(len(positions), int)

    def place(self, position):
        return f"{self.input_names[0]} row {position}"


class Stream:
    def __init__(self, is_live=True, max_rejected=0.5, **given):
        self.pipeline = new(**given)
        settings = self.pipeline.settings.flat()
        self.check = MisreadCheck(settings, max_rejected, self.pipeline, is_live)

    def feed(self, records, name="t"):
        batch = self.pipeline.decoder.records(records)
        self.check.see(batch, self.pipeline.process(batch).rejections, Named([name]))
        return self.check

    def show(self, records, name="t"):
        return self.feed(records, name).allows_commit()

    def end(self, records, name="t"):
        return self.feed(records, name).allows_commit(has_read_all=True)


@pytest.fixture(params=[True, False], ids=["topic", "file"])
def is_live(request):
    return request.param


def test_a_slow_bad_stream_is_held_until_the_cause_is_plain(is_live):
    stream = Stream(is_live)
    assert not any(stream.show([BAD]) for _ in range(99))
    with pytest.raises(UserError, match=r"rejected, such as t row 0: not valid JSON"):
        stream.show([BAD])


@pytest.mark.parametrize(
    ("record", "time", "is_found"),
    [
        (b'{"x": {"a": 1, "ts": 5}, "y": 1}', "x.ts", True),
        (b'{"x": {"a": 1, "ts": 5}, "y": 1}', "ts", False),
        (b'{"a": 1, "ts": 5, "y": 1}', "x.ts", False),
    ],
)
def test_a_time_that_is_read_as_a_feature_is_pointed_out(record, time, is_found):
    stream = Stream(time=time)
    stream.end([record])
    texts = [one.text for one in stream.pipeline.findings if one.kind == "unknown_field"]
    assert ["Put x. before" in text for text in texts] == [True] * (not is_found)


def test_a_list_that_holds_the_positive_label_is_no_renamed_label():
    def rows(*labels):
        return [json.dumps({"a": 1, "y": label}).encode() for label in labels * 50]

    stream = Stream(positive="red")
    for records in (rows(["red"], ["blue"]), rows(["red", "green"], ["blue"])):
        result = stream.pipeline.process(stream.pipeline.decoder.records(records))
        stream.check.see_scores(result, Named(["t"]))
    stream.check.allows_commit()
    assert "renamed_label" not in [one.kind for one in stream.pipeline.findings]


def test_a_burst_passes_but_a_long_clean_past_hides_no_change():
    stream = Stream()
    assert stream.show(GOOD * 5000)
    assert stream.show([BAD] * 300)
    with pytest.raises(UserError, match="rejected"):
        stream.show([BAD] * 1000)


def test_a_file_is_judged_as_a_whole():
    stream = Stream(is_live=False)
    assert stream.show(GOOD * 1000) and stream.show([BAD] * 1500) and stream.end(GOOD)
    with pytest.raises(UserError, match=r"2,500 of the last 4,502.*--max-rejected 1"):
        stream.end([BAD] * 1000)


def test_the_user_can_overrule_it(is_live):
    assert Stream(is_live, max_rejected=1).end(GOOD + [BAD] * 500)


def test_tombstones_are_no_sign_of_a_fault():
    assert Stream().end(GOOD + [None] * 500)


def test_each_input_is_judged_alone(is_live):
    stream = Stream(is_live)
    stream.feed(GOOD * 1000)
    with pytest.raises(UserError, match="such as labels row 0"):
        stream.end([BAD] * 20, "labels")


def test_a_slow_input_in_doubt_does_not_hold_up_a_busy_one():
    stream = Stream()
    assert not stream.show([BAD], "labels")
    assert stream.show(GOOD * 1000)


def test_a_table_that_cannot_be_read_weighs_as_much_as_one_that_can():
    stream, places = Stream(), Named(["t"])
    table = stream.pipeline.decoder.table(pa.table({"a": range(5000), "y": [0, 1] * 2500}))
    nothing = stream.pipeline.decoder.objects([])
    stream.check.see(table, [], places, table_rows=5000)
    for _ in range(200):
        stream.check.see(nothing, [Rejection(0, "invalid_arrow", "no")], places, table_rows=5000)
    with pytest.raises(UserError, match="200 of the last"):
        stream.check.allows_commit()


def test_a_rejected_label_beside_a_single_good_one_is_the_other_class(is_live):
    with pytest.raises(UserError, match=r"'1', '2'.*--positive"):
        Stream(is_live).end([b'{"a": 1, "y": 1}'] * 900 + [b'{"a": 1, "y": 2}'] * 12)
    assert Stream(is_live).end(GOOD * 450 + [b'{"a": 1, "y": 2}'] * 12)


def test_events_that_can_never_get_a_label_are_a_fault(is_live):
    with pytest.raises(UserError, match=r"no event has a label in 'y'.*'a', 'fraud'"):
        Stream(is_live).end([b'{"a": 1, "fraud": 1}'] * 5)


def test_beside_a_labelled_input_they_are_pointed_out(is_live, caplog):
    stream = Stream(is_live)
    stream.feed(GOOD)
    assert stream.end([b'{"a": 1, "fraud": 1}'] * 5, "other")
    assert "no event has a label in 'y' in other" in caplog.text


@pytest.mark.parametrize(
    "option", ["ignore", "categorical", "text", "cross", "weight", "time", "id", "segment"]
)
def test_a_named_field_that_never_occurs_is_pointed_out_once(option, caplog):
    value = {"cross": ["a:typo"], "weight": "typo", "time": "typo", "id": "typo"}
    stream = Stream(**{option: value.get(option, ["typo"])})
    assert stream.show(GOOD * 600) and stream.end(GOOD)
    assert caplog.text.count(f"--{option}: none of 1,200 records has a field 'typo'") == 1


def test_ids_from_keys_need_no_field(caplog):
    stream = Stream(id="order")
    batch = stream.pipeline.decoder.records(GOOD * 600, pa.array(map(str, range(1200))))
    stream.check.see(batch, stream.pipeline.process(batch).rejections, Named(["t"]))
    assert stream.check.allows_commit() and not caplog.text


def test_names_match_as_the_options_do(caplog):
    stream = Stream(ignore=["USER", "x.late"], categorical=["y"], weight="W")
    stream.feed([b'{"x": {"user": {"age": 1}, "a": 1}, "w": 1, "y": 1}'])
    assert stream.end([b'{"x": {"late": 1, "a": 1}, "y": 0}'])
    assert "--" not in caplog.text


def test_fields_beside_x_are_named_once(caplog):
    stream = Stream(ignore=["host"])
    record = b'{"id": 1, "x": [1], "amount": 2, "host": "a", "y": 1}'
    assert stream.show([record] * 2) and stream.end([record] * 2)
    assert caplog.text.count("dropped: 'amount';") == 1


@pytest.mark.filterwarnings("error")
def test_events_of_which_a_multiclass_model_knows_nothing_are_pointed_out(caplog):
    stream = Stream(multiclass=True)
    stream.feed([b'{"a": %d, "y": %d}' % (n % 3, n % 3) for n in range(30)])
    check = MisreadCheck(stream.pipeline.settings.flat(), 0.5)
    for name in "ab":
        batch = stream.pipeline.decoder.objects([{name: n} for n in range(3)])
        check.see_scores(stream.pipeline.predict(batch), Named([name]), stream.pipeline)
    assert check.allows_commit()
    assert caplog.text.count("one score") == caplog.text.count("fields, 'b'") == 1
