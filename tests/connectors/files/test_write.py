import csv
import io

import pyarrow as pa
import pytest

from streamlin.connectors.files.write import write_csv, write_events
from tests.connectors.files.reading import read_path


def written(cells):
    file = io.BytesIO()
    write_csv(file, pa.table({"=name": cells, "n": [-1.5] * len(cells)}), header=True)
    header, *rows = csv.reader(io.StringIO(file.getvalue().decode(), newline=""))
    assert header == ["'=name", "n"]
    assert {row[1] for row in rows} == {"-1.5"}
    return [row[0] for row in rows]


def test_no_text_can_run_as_a_formula():
    formulas = [
        "=1+1",
        "@SUM(A1)",
        "+cmd|' /C a'!A0",
        "-2+3",
        "-1e5+A1",
        "-e5",
        "\t=1",
        "\r=1",
        " =1",
        "-1\n+A1",
    ]
    assert written(formulas) == ["'" + formula for formula in formulas]


def test_other_text_is_written_as_it_is():
    cells = [
        "a=b",
        "-1",
        "+2.5",
        "-1.5e-05",
        "-.5E+3",
        "-inf",
        "-",
        'say "hi", go',
        "two\nlines",
        "é",
        "",
    ]
    assert written(cells) == cells


@pytest.mark.parametrize(
    "name", ["a.jsonl", "a.csv", "a.TSV", "a.parquet", "a.arrow", "a.csv.gz", "a.jsonl.zst"]
)
def test_what_is_written_is_read_back(tmp_path, name):
    tables = [pa.table({"note": [note], "y": ["1"]}) for note in ("plain", 'a, "b"\tc')]
    write_events(tables, str(tmp_path / name))
    assert read_path(tmp_path / name).rows == pa.concat_tables(tables).to_pylist()
