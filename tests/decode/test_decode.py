"""What a record or a value means, in whatever form it comes."""

import datetime
import json
import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from streamlin.decode.packed import pack
from streamlin.events import limits
from tests.pipelines import (
    TEXTBOOK,
    fed,
    feed,
    learned,
    mixed,
    names,
    new,
    records,
    rejected,
    weights,
)


def test_bad_records_are_counted_and_the_good_ones_learned():
    pipeline = new()
    good = b'{"a": 1, "y": 1}'
    result = pipeline.process(
        pipeline.decoder.records([good, None, b'{"a', b'{"a": "\xff"}', good])
    )
    assert [fault[:2] for fault in result.rejections] == [
        (1, "tombstone"),
        (2, "invalid_json"),
        (3, "invalid_json"),
    ]
    assert pipeline.snapshot().labelled == 2
    assert rejected(pipeline) == {"tombstone": 1, "invalid_json": 2}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"[1, 2]", "not_an_object"),
        (b'"text"', "not_an_object"),
        (b"", "invalid_json"),
        (b"{}", "no_features"),
        (b'{"y": 1}', "no_features"),
        (b"\x00\x00\x00\x00\x07\x02avro", "schema_registry"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "too_large"),
        (b"[" * 100_000, "too_large"),
        (json.dumps({"a": [1] * (limits.MAX_FIELDS + 1)}).encode(), "too_large"),
        (json.dumps({"a" * (limits.MAX_NAME_BYTES + 1): 1}).encode(), "too_large"),
        (json.dumps({"a": "b" * (limits.MAX_TEXT_BYTES + 1)}).encode(), "too_large"),
        (b'{"a": 1}' + b" " * limits.MAX_RECORD_BYTES, "too_large"),
    ],
    ids=lambda value: str(value[:16]),
)
def test_a_record_is_rejected_by_reason(record, reason):
    assert rejected(fed([record])) == {reason: 1}


@pytest.mark.parametrize(
    "value", ["NaN", "Infinity", "-Infinity", "null", '""', '" NA "', '"?"', '"#DIV/0!"', "1e999"]
)
def test_a_missing_value_leaves_the_event(value):
    with_gap = fed([f'{{"a": {value}, "b": 2, "y": 1}}'.encode()])
    assert learned(with_gap) == learned(fed([{"b": 2, "y": 1}]))


def test_an_event_with_an_id_and_only_a_stated_gap_is_no_late_label():
    assert fed([b'{"id": 1, "x": {"a": NaN}, "y": 1}']).snapshot().labelled == 1


def test_nesting_and_arrays_flatten():
    event = {"user": {"age": 3, "home": {"city": "Oslo"}}, "v": [0.5, 2], "tags": ["a", "b", "a"]}
    assert names(event) == {"user.age", "user.home.city=Oslo", "v.0", "v.1", "tags=a", "tags=b"}


def test_x_holds_the_features_if_it_is_a_container():
    assert names({"x": {"a": 1, "id": 2}, "other": 3}) == {"a", "id"}
    assert names({"x": [4, 5], "other": 3}) == {"0", "1"}
    assert names({"x": 4, "other": 3}) == {"x", "other"}


def test_an_envelope_is_opened_by_path():
    pipeline = fed(
        records([{"schema": {}, "payload": {"a": 1, "y": 1}}, {"a": 1}]), event_path="payload"
    )
    assert (pipeline.snapshot().labelled, rejected(pipeline)) == (1, {"not_an_object": 1})


def test_numbers_in_text_are_read_exactly():
    generator = random.Random(0)
    numbers = [generator.uniform(-1, 1) * 10 ** generator.randint(-30, 11) for _ in range(2000)]
    texts = [generator.choice(["{!r}", " {:.3f} ", "{:E}", "{:+.25f}"]).format(n) for n in numbers]
    as_text = fed([{"a": text, "y": 1} for text in texts], **TEXTBOOK)
    assert learned(as_text) == learned(fed([{"a": float(t), "y": 1} for t in texts], **TEXTBOOK))


def test_every_form_of_the_same_events_gives_the_same_result():
    events = mixed(400)
    columns = sorted({name for event in events for name in event})
    table = pa.table({name: [event.get(name) for event in events] for name in columns})
    as_text = table.cast(pa.schema([(name, pa.string()) for name in columns]))
    shuffled = [dict(random.Random(n).sample([*e.items()], len(e))) for n, e in enumerate(events)]
    upper = [{name.upper(): value for name, value in event.items()} for event in events]
    nested = [
        {"id": e["id"], "y": e["y"], "x": {k: e[k] for k in e.keys() - {"id", "y"}}} for e in events
    ]
    decoder, expected = new().decoder, feed(new(), events)
    for batch in (
        decoder.records(records(events)),
        decoder.records(records(shuffled)),
        decoder.objects(upper),
        decoder.objects(nested),
        decoder.table(table),
        decoder.table(as_text),
        decoder.table(
            table.set_column(columns.index("shop"), "shop", table["shop"].dictionary_encode())
        ),
        decoder.table(pack(decoder.objects(nested))),
    ):
        assert new().process(batch).table()["probability"].to_pylist() == expected


@pytest.mark.parametrize(
    "vectors",
    [[[0.5, None], [2, 3]], [[1, 2], [3, 4]], [[1], [2, 3]], [[1], None], [["a"], ["1"]]],
    ids=str,
)
def test_a_column_of_lists_reads_as_its_json(vectors):
    table, pipeline = pa.table({"v": vectors, "y": [1, 0]}), new(**TEXTBOOK)
    pipeline.process(pipeline.decoder.table(table))
    assert weights(pipeline) == weights(fed(table.to_pylist(), **TEXTBOOK)) != {}


def test_python_values_read_as_their_json():
    event = {"a": np.float32(0.5), "b": np.arange(1, 3), 7: True, "d": datetime.date(2024, 1, 1)}
    assert names(event) == names({"a": 0.5, "b": [1, 2], "7": 1, "d": "2024-01-01"})


def test_an_accent_is_the_same_joined_or_apart():
    assert names({"a": unicodedata.normalize("NFD", "café")}) == {"a=café"}


def test_ids_keep_every_digit_and_match_across_types():
    ids = [7, 7.0, "7", 2**63 - 1, 10**30, "007"]
    assert feed(new(), records({"id": value, "a": 1} for value in ids), column="id") == [
        *["7"] * 3,
        *map(str, ids[3:]),
    ]


@pytest.mark.parametrize(
    "time", [1704103200, 1704103200000, "2024-01-01T10:00:00Z", "2024-01-01 12:00+02:00"]
)
def test_times(time):
    assert new(time="t").decoder.objects([{"t": time, "a": 1}]).times == [1704103200]
