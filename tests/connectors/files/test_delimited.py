import csv
import io
import random

import pytest

from streamlin.connectors.files import delimited
from streamlin.errors import UserError
from streamlin.events.limits import MAX_RECORD_BYTES
from tests.connectors.files.reading import read_path

HEADER = "id,amount,city,y\n"
BODY = "a,1.5,Köln,1\nb,20,New York,0\nc,-3,Oslo,1\nd,4,Rome,0\n"
CLEAN = HEADER + BODY
ROWS = list(csv.DictReader(io.StringIO(CLEAN)))


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "mark and quotes": "\ufeff" + CLEAN.replace("id", '"id"'),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN[:-1],
    "end-of-file mark": CLEAN + "\x1a",
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces around quotes": each_line(lambda line: '"' + line.replace(",", '" , "') + '"'),
    "blank rows": "\n" + CLEAN.replace("b,", "\n  \n,,,\nb,") + '"","","",""\n\n',
    "title": "Payments, March\n\n" + CLEAN,
    "padded title": "Payments,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,finance\nRows,4\n\n" + CLEAN,
    "comments": "# one, two\n# three\n" + CLEAN,
    "group names": ",Payment,Payment,Outcome\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "pandas index": "," + HEADER + each_line(lambda line: "0," + line, BODY),
    "pandas index twice": ",Unnamed: 0," + HEADER + each_line(lambda line: "0,0," + line, BODY),
    "R row names": (HEADER + each_line(lambda line: f"r{line[0]},{line}", BODY)).replace(",", "\t"),
    "R row names and commas": HEADER + each_line(lambda line: f"r{line[0]},{line}", BODY),
    "header ends in a separator": HEADER.replace("y\n", "y,\n") + BODY,
    "one row ends in a separator": CLEAN.replace("Oslo,1", "Oslo,1,"),
    "joined files with marks": "\ufeff" + CLEAN.replace("d,4", f"\ufeff{HEADER}d,4"),
    "many details": "Site,one,two\n" * 5 + CLEAN,
    "joined files": CLEAN.replace("c,", HEADER + "c,"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_rows(read, way):
    found = read(SAVED_AS[way])
    assert (found.rows, found.bad) == (ROWS, {})


@pytest.mark.parametrize("header", [HEADER, HEADER.replace("y\n", "y,\n")])
def test_rows_that_end_in_a_separator_gain_only_an_empty_column(read, header):
    rows = read(header + each_line(lambda line: line + ",", BODY)).rows
    assert [{name: cell for name, cell in row.items() if cell} for row in rows] == ROWS


def test_bad_rows_have_their_line_numbers(read):
    found = read('Title\n\nid,note,y\na,"two\nlines",1\n\nb,short\nc,x,0\nd,too,many,1\ne,z,1\n')
    assert found.places == [4, 8, 10]
    assert found.rows[0]["note"] == "two\nlines"
    assert found.bad == {
        7: "2 cells, where the table has 3 columns",
        9: "4 cells, where the table has 3 columns",
    }


def test_decimal_commas_without_quotes_shift_no_column(read):
    found = read("id,amount,y\na,1,5,1\nb,2,5,0\nc,3,5,1\n")
    assert (found.rows, list(found.bad)) == ([], [2, 3, 4])


def test_units_and_totals_are_reported_and_not_learned(read):
    found = read(HEADER + ",EUR,,\n" + BODY + "Total,22.5,,2\n\n")
    assert found.rows == ROWS
    assert list(found.bad) == [2, 7]


def test_a_category_called_total_is_data(read):
    assert len(read("loss,y\ntotal,1\npartial,0\ntotal,1\n").rows) == 3


def test_stray_quote_marks_swallow_no_rows(read):
    texts = ['"Keep calm', "plain", 'ends so"', '"Hi" she said', 'a 5" disk', '"open, again']
    found = read("".join(f"ham\t{text}\n" for text in texts), "sms", columns=["y,text"])
    assert [row["text"] for row in found.rows] == texts


def test_a_tab_file_that_does_not_quote_keeps_every_mark(read):
    texts = ['the "best" one', '"All of it"', 'a 5" disk', '"Hi" she said']
    found = read("y\ttext\n" + "".join(f"ham\t{text}\n" for text in texts) + "short\n")
    assert ([row["text"] for row in found.rows], list(found.bad)) == (texts, [6])


def test_an_unclosed_quote_in_a_csv_costs_no_other_row(read):
    found = read('note,y\n"open,1\nb,0\n"c, d",1\n')
    assert [row["note"] for row in found.rows] == ['"open', "b", "c, d"]


def test_quotes_escaped_with_a_backslash(read):
    assert read('note,y\n"say \\"hi\\", then go",1\n').rows[0]["note"] == 'say "hi", then go'


def test_a_file_with_no_header(read):
    assert read(BODY, columns=["id,amount", "city", "y"]).rows == ROWS


@pytest.mark.parametrize("header", [HEADER, "Key,Sum,Place,Fraud\n"])
def test_columns_replace_a_header(read, header):
    assert read(header + BODY, columns=["id,amount,city,y"]).rows == ROWS


@pytest.mark.parametrize("columns", ["", "y,text", "y,message", "y,text,a,b,c", "y,text,,,"])
def test_a_header_may_leave_its_last_columns_unnamed(read, columns):
    rows = "0,hello,,,\n1,one, two, three,\n0,bye,,,\n1,again,,,\n"
    found = read("y,text,,,\n" + rows, columns=[columns] if columns else [])
    assert ([row["y"] for row in found.rows], found.bad) == (list("0101"), {})


def test_quoted_row_names_before_whole_numbers(read):
    assert read('"a","y"\n"1",5,1\n"2",7,0\n').rows == [{"a": "5", "y": "1"}, {"a": "7", "y": "0"}]


@pytest.mark.parametrize("long", [0, 300, 599])
def test_a_block_that_threads_share_may_hold_a_long_line(tmp_path, monkeypatch, long):
    monkeypatch.setattr(delimited, "TWO_THREADS_BYTES", 100)
    rows = [{"a": n / 2, "b": "x" * (20_000 if n == long else 1), "y": "1"} for n in range(600)]
    (tmp_path / "a").write_text("a,b,y\n" + "".join(f"{r['a']},{r['b']},1\n" for r in rows))
    assert read_path(tmp_path / "a", typed=True) == (rows, list(range(2, 602)), {})


def test_a_value_that_spells_the_label_is_not_taken_for_the_header(read):
    assert len(read("colour,member\nred,n\nblue,y\nred,y\n").rows) == 3


def test_columns_may_be_numbered_or_repeated(read):
    assert list(read("0,1,2\n5,6,7\n").rows[0]) == ["0", "1", "2"]
    assert list(read("a,a,,y\n5,6,7,1\n").rows[0]) == ["a", "a.1", "column 3", "y"]


def test_overrides(read):
    contents = CLEAN.replace(",", "~").encode("cp1252")
    assert read(contents, delimiter="~", encoding="cp1252").rows == ROWS


@pytest.mark.parametrize(
    ("contents", "given", "message"),
    [
        ("", {}, "events.csv is empty"),
        ("\n \n", {}, "events.csv: it is empty"),
        (CLEAN.encode("cp1252"), {}, "line 2 is not UTF-8.*--encoding"),
        ((HEADER + "a,1,b,0\n" * 99 + BODY).encode("cp1252"), {}, "line 101 is not UTF-8"),
        ("a,y\n1,0\n".encode("utf-16-le"), {}, "--encoding utf-16-le"),
        (CLEAN, {"encoding": "ascii"}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "--encoding: 'klingon'"),
        (CLEAN, {"delimiter": "::"}, "--delimiter"),
        (BODY, {}, "line 1 .* looks like data.*--columns"),
        (BODY, {"columns": ["a,y"]}, "--columns names 2 columns, but its rows have 4"),
        ("y,a,y\n1,2,0\n", {}, "two columns are named 'y'"),
        ("a," * 100_001 + "y\n", {}, "100,002 columns"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_named(read, contents, given, message):
    with pytest.raises(UserError, match=message):
        read(contents, **given)


@pytest.mark.parametrize("read", [1 << 20], indirect=True)
def test_an_endless_line_costs_only_itself(read):
    found = read("a,y\n1,1\n" + "x" * (2 * MAX_RECORD_BYTES) + ",1\n2,0\n")
    assert (found.places, list(found.bad)) == ([2, 4], [3])


def test_a_made_up_name_is_never_that_of_another_column(read):
    [row] = read("a,a,a.1,,column 4,y\n1,2,3,4,5,0\n").rows
    assert row == {"a": "1", "a.2": "2", "a.1": "3", "column 4.1": "4", "column 4": "5", "y": "0"}


def test_valid_cells_that_span_lines_need_no_python(read, monkeypatch):
    contents = 'text,y\n"a\n\ntext,y\n""b""",1\nc,0\n"d\r\ne",1\n'
    monkeypatch.setattr(delimited.Delimited, "_regular", None)
    found = read(contents)
    assert [row["text"] for row in found.rows] == ['a\n\ntext,y\n"b"', "c", "d\r\ne"]
    assert found.places == [2, 6, 7]


PIECES = [*"aé1 \",;|\t\n\r'\\{[:", '""', "\n\n", "\r\n", "total", "Sum", "y", "id", "#", '\n{"a":']


@pytest.mark.parametrize("seed", range(8))
def test_whatever_the_csv_module_writes_is_read_back(read, seed):
    """Spaces around a cell mean nothing, and neither does a row of nothing else."""
    choose = random.Random(seed)
    for _ in range(25):
        names = choose.sample(["text", "note", "more"], choose.randint(1, 3))
        names.insert(choose.randint(0, len(names)), choose.choice(["y", "y", "other"]))
        labels = choose.choice([["0", "1"], ["ham", "spam"], ["0", "0", "0", "1"]])
        pieces = choose.sample(PIECES, choose.randint(1, 8))
        rows = [
            [
                choose.choice(labels)
                if name in ("y", "other")
                else "".join(choose.choices(pieces, k=choose.randrange(5)))
                for name in names
            ]
            for _ in range(choose.choice([1, 3, 30]))
        ]
        dialect = {
            "delimiter": choose.choice(",;|\t"),
            "quoting": choose.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL]),
        }
        csv.writer(file := io.StringIO(), **dialect).writerows([names, *rows])
        # The text columns are named, so that 1,1 stays as it is written.
        found = read(file.getvalue(), choose.choice(["a.csv", "a"]), categorical=names)
        expected = [dict(zip(names, map(str.strip, row), strict=True)) for row in rows]
        assert (found.rows, found.bad) == (expected, {}), file.getvalue()


@pytest.mark.parametrize(
    "contents",
    [
        'text,y\nhello there,1\n"\nmy card fails\n",0\nbye now,1\n',
        "kind,amount,y\npart,1,0\npart,2,0\ntotal,3,1\n",
        "size,y\nunknown,cat\n1,dog\n2,dog\n",
        "colour,member\nred,y\nblue,n\n",
        'y\ttext\n1\t"one\n0\ttwo"\n',
        'text,y\n"""",\n",",\n',
    ],
)
def test_no_guess_changes_a_valid_file(read, contents):
    delimiter = "\t" if "\t" in contents else ","
    rows = csv.DictReader(io.StringIO(contents), delimiter=delimiter)
    assert read(contents).rows == [{k: v.strip() for k, v in row.items()} for row in rows]


@pytest.mark.parametrize("seed", range(12))
def test_noise_gives_rows_or_a_message_and_never_a_crash(read, seed):
    choose = random.Random(seed)
    pieces = [*'a1,,,;\t"" \n\n\r.-%(\0\\é', "y", "total,"]
    for _ in range(25):
        text = choose.choice(["", "a,y\n"]) + "".join(choose.choices(pieces, k=60))
        try:
            found = read(text)
        except UserError:
            continue
        assert len(found.rows) == len(set(found.places) - set(found.bad))
