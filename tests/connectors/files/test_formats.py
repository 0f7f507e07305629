import bz2
import gzip
import io
import json
import lzma
import zipfile

import lz4.frame
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from streamlin.connectors.files import columnar as columnar_files
from streamlin.errors import UserError
from tests.connectors.files.reading import chunks

EVENTS = [{"id": f"e{n}", "x": {"id": [{"id": n}], "é": "}, {"}, "y": n % 2} for n in range(9)]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)


def zipped(data, names=("events.jsonl",)):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return file.getvalue()


def columnar(write):
    file = io.BytesIO()
    write(file, pa.Table.from_pylist(EVENTS))
    return file.getvalue()


def arrow(new):
    def write(file, table):
        with new(file, table.schema) as writer:
            writer.write_table(table, max_chunksize=4)

    return columnar(write)


COMPRESS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress, lz4.frame.compress]
PARQUET = columnar(lambda file, table: pq.write_table(table, file, row_group_size=4))
FORMS = {
    "lines": LINES,
    "lines from Windows": ("\ufeff" + LINES.replace("\n", "\r\n\r\n")),
    "lines from PowerShell": LINES.encode("utf-16"),
    "lines that end in commas": LINES.replace("\n", ",\n"),
    "array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent=2, ensure_ascii=False),
    "array with a last comma": json.dumps(EVENTS)[:-1] + ",]",
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "parquet": PARQUET,
    "compressed parquet": gzip.compress(PARQUET),
    "arrow file": arrow(pa.ipc.new_file),
    "arrow stream": arrow(pa.ipc.new_stream),
    "zip": zipped(LINES),
    **{f.__module__: f(LINES[:99].encode()) + f(LINES[99:].encode()) for f in COMPRESS},
}


@pytest.mark.parametrize("form", FORMS)
def test_the_contents_say_the_format(read, form):
    assert read(FORMS[form], "events").rows == EVENTS


def test_json_lines_keep_their_numbers(read):
    assert read('{"a": 1}\n\n  \n{"a": 2}', "a.jsonl").places == [1, 4]


def test_an_array_may_hold_bare_nan(read):
    found = read('[{"a": NaN}, {"a": 1}, {"a": -Infinity}]', "a.json")
    assert (found.places, found.rows[2]) == ([1, 2, 3], {"a": float("-inf")})


def test_a_broken_array_names_the_line(read):
    with pytest.raises(UserError, match=r"a.json: line 4: item 3 is cut off"):
        read('[\n{"a": 1},\n{"a": 2},\n{"a": oops},\n{"a": 4}]', "a.json")


@pytest.mark.parametrize("compress", [*COMPRESS, zipped, lambda _: PARQUET])
def test_a_cut_off_file_is_never_taken_for_whole(read, compress):
    with pytest.raises(UserError, match="cut off or damaged"):
        read(compress(LINES.encode())[:-20], "events")


@pytest.mark.parametrize(
    ("names", "message"), [(["[Content_Types].xml"], "save it as CSV"), ("ab", "holds 2 files")]
)
def test_other_archives_are_named(read, names, message):
    with pytest.raises(UserError, match=message):
        read(zipped("a", names))


def test_the_index_of_pandas_is_dropped_from_parquet(read):
    frame = pd.DataFrame({"a": [1, 2, 3], "y": [0, 1, 0]}, index=[9, 2, 4])
    assert read(frame.to_parquet()).rows == frame.to_dict("records")


def test_a_large_row_group_comes_in_small_chunks(tmp_path):
    pq.write_table(pa.table({"a": range(10**6), "y": range(10**6)}), tmp_path / "a.parquet")
    sizes = [len(chunk) for chunk in chunks(tmp_path / "a.parquet")]
    assert sum(sizes) == 10**6
    assert max(sizes) < 200_000


def test_long_texts_that_repeat_come_in_small_chunks(tmp_path):
    pq.write_table(pa.table({"text": ["word " * 4000] * 2000}), tmp_path / "a.parquet")
    assert max(map(len, chunks(tmp_path / "a.parquet"))) < 1000


def test_a_table_with_no_rows(read):
    assert read(pd.DataFrame({"y": []}).to_parquet()).rows == []


def test_a_wide_row_group_is_read_a_few_columns_at_a_time(read, monkeypatch):
    monkeypatch.setattr(columnar_files, "HELD_BYTES", 1)
    monkeypatch.setattr(columnar_files, "SLICE_SIZE", 10)
    assert read(PARQUET).rows == EVENTS


def test_arrow_offsets_that_point_outside_their_buffer_are_refused(read):
    file = io.BytesIO()
    table = pa.table({"a": ["abc", "defgh", "i"]})
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    damaged = file.getvalue().replace(b"\3\0\0\0\x08\0\0\0\x09", b"\3\0\0\0\x08\0\0\x70\x09")
    with pytest.raises(UserError, match="damaged"):
        read(damaged)
