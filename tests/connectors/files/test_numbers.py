import pytest

from streamlin.connectors.files import inputs, streams
from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import Settings
from tests.connectors.files.reading import chunks, read_path


@pytest.fixture
def column(tmp_path):
    def column(cells, delimiter="\t", other="7", **given):
        lines = [["n", "other", "y"], *([f'"{cell}"', other, "1"] for cell in cells)]
        (tmp_path / "a.csv").write_text("\n".join(map(delimiter.join, lines)), "utf-8")
        return [row["n"] for row in read_path(tmp_path / "a.csv", **given).rows]

    return column


@pytest.mark.parametrize(
    "cells",
    [
        ["1234,5", "-12,25", "1000"],
        ["1.234,5", "-12,25", "1.000"],
        ["1 234,5", "-12,25", "1 000"],
        ["1\u00a0234,5", "\u221212,25", "1\u202f000"],
        ["1,234.5", "(12.25)", "1,000"],
        ["1'234.5", "12.25-", "1'000"],
        ["$1,234.50", "-$12.25", "$ 1,000.00"],
        ["1.234,50 €", "-12,25 €", "1.000,00 €"],
        ["123450%", "-1225%", "100000 %"],
        ["1,2345E+03", "-1225e-2", "\uff11000"],
    ],
)
@pytest.mark.parametrize("delimiter", "\t,;")
def test_formats(column, cells, delimiter):
    assert list(map(float, column(cells, delimiter))) == [1234.5, -12.25, 1000]


def test_a_comma_that_reads_both_ways_is_not_guessed(column):
    with pytest.raises(UserError, match=r"line 3: the comma in '1,234'.*--decimal"):
        column(["999", "1,234"])
    assert column(["999", "1,234"], decimal="point") == ["999", "1234"]
    assert column(["999", "1,234"], decimal="comma") == ["999", "1.234"]


def test_the_rest_of_the_file_settles_it(column):
    assert column(["1,234"], other="0.5") == ["1234"]
    assert column(["1,234"], other="0,5") == ["1.234"]
    assert column(["1.234"], other="0,5") == ["1234"]
    assert column(["1,234"], ";") == ["1.234"]
    assert column(["1.234"], ";") == ["1.234"]
    assert column(["1.234", "0.5"], ";", other="0,5") == ["1.234", "0.5"]


def test_text_stays_as_it_is(column):
    words = ["red, blue", "1,5", "none", "(2)", "many"]
    assert column(words) == words
    assert column(["1,2", "3,4"], ",", other="0.5") == ["1,2", "3,4"]
    assert column(["1,5", "2,5"], categorical=["N"]) == ["1,5", "2,5"]
    assert column(["1,5", "2,5", "a, b", "NA"]) == ["1.5", "2.5", "a, b", "NA"]


def test_the_first_decimal_comma_may_come_late(read):
    assert read("n;y\n" + "1;0\n" * 80 + "2,5;1\n").rows[-1]["n"] == "2.5"


def test_numbers_with_a_unit_stay_as_they_are(column):
    assert column(["12 kg", "3 kg"]) == ["12 kg", "3 kg"]


@pytest.mark.parametrize("late", ["NaN", "NA", "many", "0x10", " 1e3 ", "+5", "", "inf", "1_0"])
def test_reading_columns_as_floats_changes_no_result(tmp_path, monkeypatch, late):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(inputs, "BLOCK_LINES", 0)
    cells = [late if row == 400 else row * 37 % 101 / 7 for row in range(600)]
    rows = (f"{row:04},{cell},{row % 3 == 0:d}\n" for row, cell in enumerate(cells))
    (tmp_path / "a.csv").write_text("id,n,y\n" + "".join(rows))
    assert next(chunks(tmp_path / "a.csv")).records["n"].type == "double"

    def predictions(typed):
        pipeline = Pipeline(Settings.of({}))
        batches = (chunk.decode(pipeline.decoder) for chunk in chunks(tmp_path / "a.csv", typed))
        return [pipeline.process(batch).table() for batch in batches]

    assert predictions(True) == predictions(False)


@pytest.mark.parametrize("cell", ["NA", " ?", "#DIV/0!", "nan", '"$1,200.5"', '" 7"'])
def test_a_column_of_numbers_stays_one_beside_missing_values_and_formats(tmp_path, cell):
    (tmp_path / "a.csv").write_text(f'n,user.zip,city,y\n1.5,007,"Köln",1\n{cell},1,b,0\n2,2,c,1\n')
    [chunk] = chunks(tmp_path / "a.csv", categorical=["user"])
    assert list(map(str, chunk.records.schema.types)) == ["double", "string", "string", "string"]
