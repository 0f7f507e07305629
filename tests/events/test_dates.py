"""A date in any spelling means what it does in ISO 8601."""

import datetime
import random

import numpy as np
import pyarrow as pa
import pytest

import streamlin
from streamlin.events.spelled_dates import FORMATS, fitting_format, unix_seconds
from tests.pipelines import fed, feed, learned, new, rejected

SPELLINGS = [
    "%d/%m/%Y %H:%M",
    "%-m/%-d/%y %-I:%M %p",
    "%d.%m.%Y, %H:%M:%S",
    "%d.%m.%y %H:%M",
    "%m-%d-%Y %H:%M:%S.000",
    "%Y/%m/%d %-H:%M",
    "%Y-%-m-%-d %-I:%M:%S%p",
    "%b %-d, %Y %-I:%M\u202f%p",
    "%A, %B %-dth, %Y at %H:%M",
    "%d-%b-%y %H:%M",
    "%a, %d %b %Y %H:%M:%S GMT",
    " %d/%b/%Y:%H:%M:%S +0000 ",
]
DIGITS = {"yyyy": "%Y", "yy": "%y", "mmdd": "%m%d", "hhmm": "%H%M", "hh": "%H", "ss": "%S"}


def moments(count=200):
    """From the 25th, which shows the order of day and month."""
    choose, start = random.Random(1), datetime.datetime(2023, 12, 25)
    steps = np.cumsum([choose.randrange(3000) for _ in range(count)]).tolist()
    return [start + datetime.timedelta(minutes=step) for step in steps]


def events(spelling):
    return [{"t": f"{t:{spelling}}", "y": int(t.hour < 12 or t.weekday() > 4)} for t in moments()]


def times(written, **given):
    decoder = new(time="t", **given).input_decoder
    return decoder.objects([{"t": t, "a": 1} for t in written]).times.tolist()


def seconds(moments):
    return [moment.replace(tzinfo=datetime.UTC).timestamp() for moment in moments]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_as_a_feature_and_as_the_time(spelling):
    assert learned(fed(events(spelling))) == learned(fed(events("%Y-%m-%dT%H:%M")))
    assert times([f"{moment:{spelling}}" for moment in moments()]) == seconds(moments())


def test_a_day_alone_and_a_zone():
    written = ["Mar 15, 2024", "15-03-24", "15.03.2024 01:30 +01:30", "2024/03/15 12:00 AM"]
    assert times(written) == seconds([datetime.datetime(2024, 3, 15)] * 4)


@pytest.mark.parametrize(
    "text", ["1.2.10", "10.0.0.1", "12-10-15", "2024.1.2", "31/02/2024", "3/4 cup", "May 5 or 6"]
)
def test_other_text_stays_as_it_is(text):
    pipeline = new()
    cells = pipeline.dates.features(pipeline.decoder.objects([{"a": text}]).cells)
    assert cells.strings()[int(cells.items[0])].as_py() == text


def test_a_categorical_field_holds_no_dates():
    pipeline = fed([{"t": "15/03/2024", "y": 1}], categorical=["T"])
    assert any("15/03/2024" in weight.feature for weight in pipeline.strongest(9))


def test_in_a_stream_the_order_holds_from_the_date_that_shows_it(caplog):
    rows = [{"t": f"{day}/03/2024", "a": day, "y": day % 2} for day in (4, 5, 4, 13, 4, 5)]
    whole, table, single = (new(time="t") for _ in range(3))
    feed(whole, rows)
    columns = pa.Table.from_pylist(rows)
    columns = columns.set_column(0, "t", columns["t"].dictionary_encode())
    table.process(table.input_decoder.table(columns))
    for row in rows:
        restarted = new(time="t")
        restarted.restore(single.freeze())
        feed(single := restarted, [row])
    assert rejected(whole) == rejected(table) == rejected(single) == {"bad_time": 3}
    assert learned(whole) == learned(table) == learned(single)
    assert "'4/03/2024' may have its day or its month first" in caplog.text


@pytest.mark.parametrize(("order", "month"), [("day-first", 4), ("month-first", 3)])
def test_an_option_settles_the_order(order, month):
    assert times(["03/04/2024"], dates=order) == seconds(
        [datetime.datetime(2024, month, 7 - month)]
    )


def test_python_reads_dates_too():
    scores = []
    for spelling in ("%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M"):
        model = streamlin.LogisticRegression()
        for event in events(spelling):
            model.learn_one({"t": event["t"]}, event["y"])
        scores.append(
            model.predict_scores([{"t": event["t"]} for event in events(spelling)]).tolist()
        )
    assert scores[0] == scores[1]


@pytest.mark.parametrize("time_format", FORMATS)
def test_times_written_as_numbers(time_format, caplog):
    if time_format == "spreadsheet":
        exact = moments()
        written = [
            round((t - datetime.datetime(1899, 12, 30)) / datetime.timedelta(1), 6) for t in exact
        ]
    else:
        spelling = time_format
        for letters, code in DIGITS.items():
            spelling = spelling.replace(letters, code)
        written = [int(f"{moment:{spelling}}") for moment in moments()]
        exact = [datetime.datetime.strptime(str(number), spelling) for number in written]
    assert times(written, time_format=time_format) == seconds(exact)
    assert times(list(map(str, written)), time_format=time_format) == seconds(exact)
    assert not caplog.text
    assert times(written) != seconds(exact)
    assert caplog.text.endswith(f"give --time-format {time_format}\n")


def test_counts_of_seconds_fit_no_format():
    for start, step in [(0, 1), (0, 60), (86_400, 37), (1.7e9, 3600), (1.7e12, 1000)]:
        assert fitting_format(start + step * np.arange(5000.0)) is None
    assert np.isnan(unix_seconds(np.array([20230229, 20241301, 20240100.0]), "yyyymmdd")).all()
