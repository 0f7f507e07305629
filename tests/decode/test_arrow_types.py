"""Every Arrow type reads as the same values do in JSON."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from streamlin.decode.arrow_stream import read_stream
from streamlin.decode.arrow_types import plain_table
from streamlin.events.batch import BadRecord
from tests.decode.results import as_json, outcome, stream
from tests.pipelines import new

WORDS = ["red", None, "a text that is too long for a view", "red"]
BYTES = [word and word.encode() for word in WORDS]
NUMBERS = [1.5, None, -2.25, 4.0]
LISTS = [[1.0, 2.0], None, [3.0], []]
MOMENTS = [datetime(2024, 3, 15, 23, 30), None, datetime(2024, 3, 17, 4), datetime(1969, 1, 1)]
ISO = [moment and moment.isoformat() for moment in MOMENTS]
TIMES = [time(10), None, time(10, 0, 0, 5000), time(10)]
KEYS = [uuid.UUID(int=7), None, uuid.UUID(int=2**127), uuid.UUID(int=7)]
LABELS = [1, 0, 1, 0]


def coded(values, index_type):
    return pa.DictionaryArray.from_arrays(pa.array([0, None, 2, 0], index_type), values)


def decimals(kind):
    return pa.array([number and Decimal(str(number)) for number in NUMBERS], kind), NUMBERS


TYPES = {
    "large_string": (pa.array(WORDS, pa.large_string()), WORDS),
    "string_view": (pa.array(WORDS, pa.string_view()), WORDS),
    "binary": (pa.array(BYTES), WORDS),
    "large_binary": (pa.array(BYTES, pa.large_binary()), WORDS),
    "binary_view": (pa.array(BYTES, pa.binary_view()), WORDS),
    "not utf-8": (
        pa.array([b"\xff", b"\xfe", None, b"a"], pa.binary(1)),
        ["\\xff", "\\xfe", None, "a"],
    ),
    "dictionary": (coded(pa.array(WORDS), pa.int32()), WORDS),
    "small dictionary": (coded(pa.array(WORDS, pa.large_string()), pa.int8()), WORDS),
    "dictionary of views": (coded(pa.array(WORDS, pa.string_view()), pa.uint32()), WORDS),
    "dictionary of integers": (coded(pa.array([5, 6, 7]), pa.int8()), [5, None, 7, 5]),
    "dictionary of times": (coded(pa.array(MOMENTS), pa.int8()), [*ISO[:3], ISO[0]]),
    "runs": (pc.run_end_encode(pa.array([5, 5, None, 7])), [5, 5, None, 7]),
    "int16": (pa.array([5, None, -7, 5], pa.int16()), [5, None, -7, 5]),
    "float16": (pa.array(NUMBERS).cast(pa.float16()), NUMBERS),
    "decimal32": decimals(pa.decimal32(5, 2)),
    "decimal128": decimals(pa.decimal128(20, 10)),
    "decimal256": decimals(pa.decimal256(60, 40)),
    "null": (pa.nulls(4), [None] * 4),
    "date32": (pa.array([date(2024, 3, 15)] * 4), ["2024-03-15"] * 4),
    "date64": (pa.array([date(2024, 3, 15)] * 4, pa.date64()), ["2024-03-15"] * 4),
    "time32": (pa.array(TIMES, pa.time32("ms")), [t and t.isoformat() for t in TIMES]),
    "time64": (pa.array(TIMES, pa.time64("ns")), [t and t.isoformat() for t in TIMES]),
    "timestamp": (pa.array(MOMENTS, pa.timestamp("ns")), ISO),
    "timestamp in UTC": (pa.array(MOMENTS, pa.timestamp("ms", "UTC")), ISO),
    "timestamp in a zone": (
        pa.array([datetime(2024, 3, 15, 23, tzinfo=UTC)] * 4, pa.timestamp("s", "Asia/Kolkata")),
        ["2024-03-16T04:30:00+05:30"] * 4,
    ),
    "duration": (pa.array([3, None, 90, 0], pa.duration("s")), [3, None, 90, 0]),
    "uuid": (pa.array([k and k.bytes for k in KEYS], pa.uuid()), [k and str(k) for k in KEYS]),
    "extension": (pa.array(WORDS, pa.json_(pa.string_view())), WORDS),
    "large_list": (pa.array(LISTS, pa.large_list(pa.float64())), LISTS),
    "list_view": (pa.array(LISTS, pa.list_view(pa.float64())), LISTS),
    "large_list_view": (pa.array(LISTS, pa.large_list_view(pa.float32())), LISTS),
    "vectors": (
        pa.array(np.float16([1, 2, 3, 4, 5, 6, 7, 8]).reshape(4, 2).tolist()).cast(
            pa.list_(pa.float16(), 2)
        ),
        [[1, 2], [3, 4], [5, 6], [7, 8]],
    ),
    "list of views": (
        pa.array([WORDS, None, [], ["b"]], pa.list_(pa.string_view())),
        [WORDS, None, [], ["b"]],
    ),
    "struct": (
        pa.array([{"d": timedelta(seconds=2)}, None] * 2, pa.struct({"d": pa.duration("ms")})),
        [{"d": 2000}, None] * 2,
    ),
    "empty struct": (pa.array([{}] * 4, pa.struct([])), [{}] * 4),
    "map": (
        pa.array([{"a": 1}, None, {"b": 2, "a": 3}, {}], pa.map_(pa.binary(), pa.duration("s"))),
        [{"a": 1}, None, {"b": 2, "a": 3}, {}],
    ),
    "sparse union": (
        pa.UnionArray.from_sparse(
            pa.array([0, 1, 1, 0], pa.int8()), [pa.array(BYTES), pa.array(NUMBERS)]
        ),
        ["red", None, -2.25, "red"],
    ),
    "dense union": (
        pa.UnionArray.from_dense(
            pa.array([0, 1, 1, 0], pa.int8()),
            pa.array([0, 0, 1, 1], pa.int32()),
            [pa.array([b"a", b"b"]), pa.array([4, 5], pa.duration("s"))],
        ),
        ["a", 4, 5, "b"],
    ),
}


def from_json(columns):
    rows = zip(*columns.values(), strict=True)
    return as_json([dict(zip(columns, row, strict=True)) for row in rows])


@pytest.mark.parametrize("beside", [{}, {"ragged": [[1], [2, 3], [], [4]]}], ids=list)
@pytest.mark.parametrize("name", TYPES)
def test_a_column_reads_as_its_json(name, beside):
    column, values = TYPES[name]
    others = {"n": [1, 2, 3, 4], "y": LABELS} | beside
    table = read_stream(stream(pa.table({"v": column} | others)))[0]
    assert outcome(lambda decoder: decoder.table(table)) == from_json({"v": values} | others)

    pieces = pa.concat_tables([table[2:], table[1:2], table[:0]])
    columns = {key: [*own[2:], own[1]] for key, own in ({"v": values} | others).items()}
    assert outcome(lambda decoder: decoder.table(pieces)) == from_json(columns)


def test_frames_read_as_their_json():
    columns = {"c": WORDS, "k": [5, 6, 5, 5], "s": WORDS, "t": ISO, "l": LISTS, "y": LABELS}
    polars = pl.DataFrame(columns | {"t": MOMENTS}).with_columns(pl.col("c").cast(pl.Categorical))
    pandas = pd.DataFrame(columns | {"t": MOMENTS}).astype({"c": "category", "k": "category"})
    for table in (pa.table(polars), pa.table(pandas)):
        assert outcome(lambda decoder, table=table: decoder.table(table)) == from_json(columns)


def test_a_whole_decimal_keeps_every_digit_as_an_id():
    table = pa.table({"id": pa.array([Decimal(10**30 + 1)], pa.decimal128(38, 0)), "a": [1]})
    assert new().decoder.table(table).ids.to_pylist() == [str(10**30 + 1)]


@pytest.mark.parametrize(
    "kind", [pa.decimal128(4, 1 << 25), pa.decimal128(4, 70), pa.timestamp("s", "No/Where")]
)
def test_a_column_that_has_no_values_is_invalid(kind):
    column = pa.Array.from_buffers(kind, 1, [None, pa.py_buffer(bytes([1, *[0] * 15]))])
    with pytest.raises(BadRecord) as caught:
        new().decoder.table(pa.table({"a": column, "l": [["p"]]}))
    assert caught.value.reason == "invalid_arrow"


def test_a_plain_table_is_passed_on_untouched():
    table = pa.table({"a": [1.0], "b": [True], "c": pa.array(["p"]).dictionary_encode()})
    assert plain_table(table) is table


@pytest.mark.parametrize("path", ["p", "p.after", "p.n", "nowhere", "m.k"])
def test_an_envelope_in_a_table_opens_as_in_json(path):
    rows = [
        {"p": {"after": {"a": 1.5, "y": 1}, "n": 1}, "m": {"k": {"a": 1, "y": 0}}},
        {"p": {"after": None, "n": 2}, "m": {}},
        {"p": None, "m": None},
        {"p": {"after": {"a": 2.5, "y": 0}, "n": None}, "m": {"k": None}},
    ]
    event = pa.struct({"a": pa.float64(), "y": pa.int8()})
    kinds = {"p": pa.struct({"after": event, "n": pa.int8()}), "m": pa.map_(pa.string(), event)}
    table = pa.Table.from_pylist(rows, pa.schema(kinds))
    assert outcome(lambda decoder: decoder.table(table), event_path=path) == as_json(
        rows, event_path=path
    )
