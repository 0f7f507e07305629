"""`replay --report`, in Chromium."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from streamlin.monitor.status import Coverage
from tests import commands
from tests.monitor.pages import CHARTS, lines, number, open_report, rows, tiles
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
