"""`replay --report`, in Chromium."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from streamlin.monitor.status import Coverage
from tests import commands
from tests.cli.replaying import simulated
from tests.monitor.pages import CHARTS, axis_range, drag, lines, number, open_report, rows, tiles
from tests.monitor.watched import events, learn, pipeline
from tests.test_docs import blocks

COLUMNS = ("f1", "precision", "recall", "accuracy", "log loss", "roc auc", "average precision")


def test_the_manual_s_report_is_one_file_that_equals_the_terminal(page, tmp_path):
    for line in blocks("docs/dashboard.md", "sh")[0].splitlines():
        terminal = commands.run(*shlex.split(line)[1:], cwd=tmp_path).stdout
    printed = {
        cells[0].lower(): cells[1:]
        for cells in (re.split(r"\s{2,}", line.strip()) for line in terminal.splitlines())
    }
    requests, report = [], (tmp_path / "report.html").as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 1280, "height": 600})
    page.goto(report)
    expect(page.locator("#state")).to_contain_text("Report of")
    expect(page.locator("#coverage")).to_have_text("Input: events.jsonl.")
    expect(page.locator("#window")).to_contain_text("all 20,000 labelled events")

    for model, (_, *cells) in enumerate(rows(page, "models")[:2]):
        shown = [number(cell) / (100 if "%" in cell else 1) for cell in cells[: len(COLUMNS)]]
        assert shown == pytest.approx([float(printed[name][model]) for name in COLUMNS], abs=6e-4)
    whole_run = [100 * float(printed[name][0]) for name in COLUMNS[:4]]
    assert tiles(page) == pytest.approx([20_000, *whole_run], abs=0.06)
    counts = [
        cell.split("true")[0].split("false")[0]
        for row in rows(page, "confusion")
        for cell in row[1:]
    ]
    assert counts == [printed[name][0] for name in ("tp", "fn", "fp", "tn")]

    window = float(printed["f1 in the window"][0])
    page.select_option("#scope", "window")
    assert tiles(page)[1] == pytest.approx(100 * window, abs=0.06) != whole_run[0]
    assert all(lines(page, chart) for chart in CHARTS)
    drawn = lines(page, "f1")
    assert len(drawn["logistic"]) >= 40 and drawn["logistic"][-1] == pytest.approx(window, abs=1e-4)
    assert 1 in drawn["drift detected"]
    assert requests == [report]


def test_a_resumed_replay_says_what_it_added(page, tmp_path):
    learner = pipeline()
    learner.restore(learn(pipeline(), [*events(600), 7]).freeze())
    open_report(page, tmp_path, learner, events(400, seed=1))
    expect(page.locator("#coverage")).to_contain_text("held 600 events; this run added 400")
    assert (tiles(page)[0], page.text_content("#rejected-count")) == (1000, "1")
    assert lines(page, "f1", "x")["restart"][0] == 600
    page.select_option("#scope", "run")
    assert (tiles(page)[0], page.text_content("#rejected-count")) == (400, "0")
    expect(page.locator("#window")).to_contain_text("all 400 labelled events of this run")

    again = pipeline()
    again.restore(learner.freeze())
    open_report(page, tmp_path, again, [])
    expect(page.locator("#coverage")).to_contain_text("this run found nothing new")
    assert tiles(page)[0] == 1000


def test_a_stopped_replay_of_many_passes_says_so(page, tmp_path):
    files = [f"<b>{n}\udce9.csv" for n in range(7)]
    coverage = Coverage(files, shuffled=True, passes=3, ending="stopped")
    open_report(page, tmp_path, pipeline(), events(50), coverage=coverage)
    expect(page.locator("#state")).to_have_text("Report of a stopped replay")
    expect(page.locator("#coverage")).to_contain_text("<b>4?.csv and 2 more files, shuffled.")
    expect(page.locator("#coverage")).to_contain_text("the first of 3 passes")


def year(count=20_000):
    """The rule is flipped from June on, and `signal` is a hundred times as large from October."""
    for index, event in enumerate(events(count)):
        time = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=365) * index / count
        signal = event["signal"] * (100 if time.month >= 10 else 1)
        label = event["y"] ^ (time.month >= 6)
        yield event | {"t": time.timestamp(), "signal": signal, "y": label}


def test_with_a_time_the_charts_drifts_and_changed_fields_have_dates(browser, tmp_path):
    with browser.new_context(timezone_id="Pacific/Auckland") as context:
        page = context.new_page()
        open_report(page, tmp_path, pipeline(time="t"), list(year()), pieces=200)
        expect(page.locator("#coverage")).to_contain_text("to 2025-12-31 23:33 UTC.")
        dates = lines(page, "f1", "x")
        assert dates["logistic"][-1].startswith("2025-12-31 23:33")
        assert dates["drift detected"][0].startswith("2025-06-0")
        assert "2025-09-25" < dates["field changed"][0] < "2025-10-10"
        assert rows(page, "marks")[-1][2].startswith("2025-06-0")
        assert "2025-09-25" < rows(page, "fields")[0][2] < "2025-10-10"
        drag(page, 0.5, 0.75)
        assert [end[:7] for end in axis_range(page, "recall", "x")] == ["2025-07", "2025-10"]


@pytest.mark.parametrize(
    ("time", "shuffled", "title"),
    [
        (lambda n: n + 1, False, "the stream's time"),
        (lambda n: 1.7e9, False, "labelled events"),
        (lambda n: None, False, "labelled events"),
        (lambda n: 1.7e9 + n, True, "labelled events"),
    ],
)
def test_times_that_are_no_dates_or_tell_nothing_are_not_shown_as_dates(
    page, tmp_path, time, shuffled, title
):
    stream = [event | {"t": time(n)} for n, event in enumerate(events(500))]
    coverage = Coverage(["a.csv"], shuffled, ending="finished")
    open_report(page, tmp_path, pipeline(time="t"), stream, coverage=coverage)
    assert lines(page, "f1", "x")["logistic"][-1] == 500
    expect(page.locator("#chart-f1 .xtitle")).to_have_text(title)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_on_a_full_disk_the_summary_is_printed_before_the_error(tmp_path):
    path = simulated(tmp_path, "events.jsonl")
    done = commands.run("replay", path, "--report", "/dev/full", status=2)
    assert "3,000 labelled" in done.stdout
    assert done.stderr.endswith("cannot write the report to /dev/full: No space left on device\n")
