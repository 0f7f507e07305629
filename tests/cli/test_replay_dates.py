"""Files are read ahead to settle how a column spells its dates."""

import datetime

import pandas as pd
import pytest

from streamlin.connectors.files import inputs, streams
from streamlin.errors import UserError
from tests.cli.replaying import invoke, replayed

START = datetime.datetime(2024, 3, 1)
MOMENTS = [START + datetime.timedelta(hours=hours) for hours in range(400)]
WINDOW = ["--time", "t", "--window", "24h"]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(inputs, "BLOCK_LINES", 0)

    def file(spell, name="a.csv", moments=MOMENTS, **others):
        columns = {
            column: [f"{t:{way}}" if isinstance(way, str) else way(t) for t in moments]
            for column, way in {"t": spell, **others}.items()
        }
        frame = pd.DataFrame(columns | {"y": [int(t.weekday() > 4) for t in moments]})
        writers = {
            "csv": lambda path: frame.to_csv(path, index=False),
            "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
            "parquet": frame.to_parquet,
        }
        writers[name.partition(".")[2]](tmp_path / name)
        return tmp_path / name

    return file


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_each_column_is_settled_by_its_own_later_dates(file, name):
    expected = replayed(file("%Y-%m-%d %H:%M", due="%Y-%m-%d"), *WINDOW)
    assert replayed(file("%d/%m/%Y %H:%M", name, due="%m/%d/%Y"), *WINDOW) == expected
    assert expected["models"]["logistic"]["window"]["labelled"] == 24


def test_a_column_that_does_not_show_its_order_is_named(file):
    expected = replayed(file("%Y-%m-%d", moments=MOMENTS[:100]))
    path = file("%d/%m/%Y", moments=MOMENTS[:100])
    with pytest.raises(UserError, match=r"'t' holds '01/03/2024'.*--dates day-first"):
        replayed(path)
    assert replayed(path, "--dates", "day-first") == expected
    assert replayed(file("%d.%m.%Y", moments=MOMENTS[:100])) == expected
    assert (
        replayed(file("%d/%m/%Y", moments=MOMENTS[:100], a="%H"), "--ignore", "t")["events"] == 100
    )


def test_a_column_that_shows_both_orders_is_named(file):
    with pytest.raises(UserError, match=r"day first \(13/03/2024\).*month first \(03/13/2024\)"):
        replayed(file("%d/%m/%Y"), file("%m/%d/%Y", "b.csv"))


def test_the_state_remembers_the_order_and_a_file_may_overrule_it(file, tmp_path):
    state = ["--state", tmp_path / "state"]
    replayed(file("%d/%m/%Y"), *state)
    for spelling, moments in [("%d/%m/%Y", MOMENTS[:100]), ("%m/%d/%Y", MOMENTS)]:
        expected = invoke("predict", file("%Y-%m-%d", moments=moments), *state)
        assert invoke("predict", file(spelling, moments=moments), *state) == expected


@pytest.mark.parametrize(
    "spell",
    ["%y%m%d%H", "%Y%m%d%H", lambda t: round(45352 + (t - START).total_seconds() / 86400, 5)],
    ids=["yymmddhh", "yyyymmddhh", "spreadsheet"],
)
def test_times_written_as_numbers_are_found(file, spell):
    assert replayed(file(spell, a="%d"), *WINDOW) == replayed(
        file("%Y-%m-%dT%H:00", a="%d"), *WINDOW
    )


def test_seconds_that_start_like_serials_stay_seconds(file):
    path = file(lambda t: 40_000 + (t - START).total_seconds() / 20, a="%d")
    assert (
        replayed(path, "--time", "t", "--window", "30m")["models"]["logistic"]["window"]["labelled"]
        == 10
    )
