"""Work comes in bounded slices, and what cannot fit is refused before it unfolds."""

import io

import numpy as np
import pyarrow as pa
import pytest

from streamlin.decode import slices
from streamlin.decode.slices import SLICE_SIZE
from streamlin.events import limits
from streamlin.service.kafka import packing
from streamlin.settings.events import EventOptions
from tests.decode.intake import SOURCE, parts, reasons, taken
from tests.decode.results import stream
from tests.pipelines import records
from tests.services import events

MEGABYTE = "m" * (1 << 20)


def zeros(count, kind=np.int32):
    return pa.array(np.zeros(count, kind))


def views(count):
    """Each a view of the same megabyte."""
    _, view, data = pa.array([MEGABYTE], pa.string_view()).buffers()
    buffers = [None, pa.py_buffer(view.to_pybytes()[:16] * count), data]
    return pa.Array.from_buffers(pa.string_view(), count, buffers)


def list_views(count):
    sizes = pa.array(np.full(count, 50_000, np.int32))
    return pa.ListViewArray.from_arrays(zeros(count), sizes, zeros(50_000, np.int8))


def growing_dictionary():
    sink, schema = io.BytesIO(), pa.schema({"a": pa.dictionary(pa.int32(), pa.string())})
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_stream(sink, schema, options=options) as writer:
        for count in range(140):
            column = pa.DictionaryArray.from_arrays(zeros(0), [MEGABYTE, *map(str, range(count))])
            writer.write_batch(pa.record_batch([column], schema))
    return sink.getvalue()


UNFOLDING = {
    "nulls": lambda: pa.nulls(limits.MAX_ARROW_VALUES + 1),
    "compressed": lambda: zeros(limits.MAX_ARROW_BYTES // 8 + 1, np.int64),
    "dictionary": lambda: pa.DictionaryArray.from_arrays(zeros(1000), [MEGABYTE]),
    "views": lambda: views(100_000),
    "unused views": lambda: pa.DictionaryArray.from_arrays(zeros(1), views(100_000)),
    "list views": lambda: list_views(1000),
    "runs": lambda: pa.RunEndEncodedArray.from_arrays([1000], [MEGABYTE]),
    "long list": lambda: pa.LargeListArray.from_arrays([0, 30_000_000], pa.nulls(30_000_000)),
}


@pytest.mark.parametrize("name", UNFOLDING)
def test_a_small_record_cannot_unfold_without_bound(name):
    record = stream(pa.table({"a": UNFOLDING[name]()}), compression="zstd")
    assert len(record) < 100_000
    assert reasons([record]) == ["too_large"]


def test_nor_can_a_dictionary_that_keeps_growing():
    assert reasons([growing_dictionary()]) == ["too_large"]


@pytest.mark.parametrize(
    ("options", "most"),
    [({}, slices.SLICE_ROWS), ({"multiclass": True}, slices.MULTICLASS_SLICE_ROWS)],
)
def test_a_record_of_many_rows_comes_in_slices(options, most):
    table = pa.table({"a": np.arange(50_000), "y": zeros(50_000)})
    found = parts([stream(table, compression="zstd")], **options)
    assert max(len(part.batch) for part in found) <= most
    assert np.concatenate([part.origins.rows for part in found]).tolist() == list(range(50_000))


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_slices_follow_the_size_of_their_rows(kind):
    column = pa.array(["short"] * 1000 + [MEGABYTE[10:]] * 40, kind)
    found = parts([stream(pa.table({"a": column}), compression="zstd")])
    assert sum(len(part.batch) for part in found) == 1040
    assert max(len(part.batch.cells.text) for part in found) <= 16 * SLICE_SIZE


@pytest.mark.parametrize("is_table", [False, True])
def test_slices_follow_the_names_that_records_spell(is_table):
    some = [{"x": {f"{n:04}" * 250 if n > 50 else "a": [1] * 60}, "id": n} for n in range(600)]
    schema = pa.schema({"x": pa.map_(pa.string(), pa.list_(pa.int8())), "id": pa.int16()})
    found = parts([stream(pa.Table.from_pylist(some, schema))] if is_table else records(some))
    assert max(len(part.batch.cells.name_text) for part in found) <= 16 * SLICE_SIZE
    assert [int(own) for part in found for own in part.batch.ids.to_pylist()] == list(range(600))


def test_a_row_that_is_too_large_is_rejected_alone():
    column = pa.ListArray.from_arrays([0, 1, 3_000_000, 3_000_001], zeros(3_000_001, np.int8))
    found = parts([stream(pa.table({"a": column}), compression="zstd")])
    assert [len(part.batch) for part in found] == [1, 0, 1]
    assert found[1].batch.rejections[0].reason == "too_large"


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_learner_can_resume_after_any_slice(is_packed, monkeypatch):
    rows, source = events(45), SOURCE
    values = [*records(rows[:15]), stream(pa.Table.from_pylist(rows[15:40])), *records(rows[40:])]
    if is_packed:
        values = [v for p in parts(values) for v in packing.values(p, {}, EventOptions(), 1 << 20)]
        source = SOURCE._replace(topic="packed")
    monkeypatch.setattr(slices, "SLICE_ROWS", 10)
    marks, done = {}, []
    for own in taken(values, source=source):
        marks |= own.marks
        done += [id_ for part in own.parts for id_ in part.batch.ids.to_pylist()]
        start = marks[source].offset if source in marks else 0
        rest = parts(values, marks=marks, source=source, start=start)
        later = [id_ for part in rest for id_ in part.batch.ids.to_pylist()]
        assert done + later == [row["id"] for row in rows]


def test_a_rejected_row_is_sent_on_without_the_rest_of_its_record():
    names = pa.array([f"name {n}" * 20 for n in range(1000)])
    columns = {"a": names.dictionary_encode(), "b": names.cast(pa.string_view())}
    [part] = parts([stream(pa.table(columns))])
    _, value = part.original(7)
    assert pa.ipc.open_stream(value).read_all().to_pylist() == [dict.fromkeys("ab", "name 7" * 20)]
    assert len(value) < 2000
