"""Input that is wrong or ambiguous."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamlin.decode import slices
from streamlin.service.files.pieces import CELLS_AT_ONCE, pieces_of
from tests.cli.replaying import replayed, results
from tests.commands import refusal, run
from tests.connectors.files.reading import chunks
from tests.pipelines import new


@pytest.fixture
def file(tmp_path):
    def file(contents, name="a.csv"):
        (tmp_path / name).write_bytes(contents.encode("latin-1"))
        return tmp_path / name

    return file


@pytest.mark.parametrize(
    ("contents", "flags", "words"),
    [
        ("id,amount,fraud\na,1,0\n", [], ["--label", "'id', 'amount', 'fraud'"]),
        ('{"id": 1, "amount": 1, "fraud": 0}\n', [], ["--label", "'amount', 'fraud'"]),
        ("a,y\n" + "1,ham\n2,spam\n" * 30, [], ["'ham', 'spam'", "--positive", "--multiclass"]),
        ("a,y\n" + "1,1\n2,2\n" * 30, [], ["line 3", "'1', '2'", "--positive"]),
        ("a,y\n1,ham\n2,spam\n", ["--positive", "junk"], ["junk never occurs", "'ham', 'spam'"]),
        ("", [], ["is empty"]),
        ("a,y\n", [], ["no events"]),
        ("[]", [], ["no events"]),
        ("a,y\n1,\n2,\n", [], ["--label"]),
        ('{"a": \n{"b": \n', [], ["every record was rejected", "line 1", "not valid JSON"]),
        ('{"id": 1, "y": 0}\n', [], ["nothing was learned"]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_run_that_learns_nothing_says_why_in_one_line(file, contents, flags, words):
    done = run("replay", file(contents, "events"), *flags, status=2)
    (line,) = [line for line in done.stderr.splitlines() if "compiling" not in line]
    assert all(word in line for word in words), line
    assert not done.stdout


def test_a_later_file_without_the_label_is_named(file):
    files = file("a,y\n1,0\n2,1\n"), file("a,target\n1,0\n", "b.csv")
    assert "b.csv has no column 'y'" in refusal("replay", *files)


def test_bad_rows_are_counted_and_logged_with_their_lines(file):
    path = file("a,y\n1,1\n2\n\n3,0\n4,maybe\n5,1\n")
    found = results(path)
    assert (found["labelled"], found["rejected_by_reason"]) == (3, {"bad_row": 1, "bad_label": 1})
    log = run("replay", path).stderr
    assert "a.csv line 3 (bad_row)" in log
    assert "a.csv line 6 (bad_label)" in log


def test_bad_json_lines_cost_only_themselves(file):
    path = file('{"a":1,"y":1}\nnull\n{"a":\n\n{"a":"\xff","y":1}\n{"a":NaN,"y":0}\n', "a.jsonl")
    found = results(path)
    assert (found["labelled"], found["rejected"]) == (2, 3)
    assert "a.jsonl line 5" in run("replay", path).stderr


def test_a_spreadsheet_export_learns_as_the_clean_file_does(file):
    rows = [(n, f"{n * 37 % 101 / 4}", "ab"[n % 2], int(n * 37 % 101 > 50)) for n in range(400)]
    rows[350] = (350, "unknown", "a", 1)
    clean = "amount,kind,y\n" + "".join(f"{a},{k},{y}\n" for _, a, k, y in rows)
    saved = "Export;;;\r\n\r\n;Amount ;KIND;Y\r\n" + "".join(
        f'{n};{a.replace(".", ",")}; "{k}" ;{["No", "Yes"][y]}\r\n' for n, a, k, y in rows
    )
    found, expected = results(file(saved, "saved.csv")), results(file(clean))
    assert json.dumps(found).replace("Amount", "amount") == json.dumps(expected)


def test_long_names_over_arrays_are_decoded_a_few_rows_at_a_time(tmp_path, monkeypatch):
    records = [{f"{n}{'n' * 200}": list(range(20)), "y": n % 2} for n in range(50)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    whole = replayed(tmp_path / "a.jsonl")
    monkeypatch.setattr(slices, "SLICE_SIZE", 1000)
    pieces = pieces_of(chunks(tmp_path / "a.jsonl"), new())
    assert max(len(piece.batch) for piece in pieces) < 5
    assert replayed(tmp_path / "a.jsonl") == whole


def test_many_text_columns_are_decoded_fewer_rows_at_a_time(tmp_path):
    columns = {f"c{column}": [f"v{n % 7}" for n in range(40_000)] for column in range(50)}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    first, *later = chunks(tmp_path / "a.parquet")
    batches = [piece.batch for piece in pieces_of([first[:100], *later], new())]
    assert sum(map(len, batches)) == 100 + sum(map(len, later))
    assert CELLS_AT_ONCE / 2 < max(len(b.cells.items) for b in batches) < 1.1 * CELLS_AT_ONCE


def test_numbers_with_a_unit_are_pointed_out(file):
    path = file("mass,size,y\n12 kg,1 m,1\n3 kg,2 m,0\n")
    [notice] = [text for text in replayed(path, "--ignore", "size")["notices"] if "unit" in text]
    assert "'12 kg'" in notice and "in 'mass'." in notice
