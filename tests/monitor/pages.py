"""Opens the page on prepared data, and reads what it shows."""

import re

from playwright.sync_api import expect

from streamlin.monitor.report import Recorder
from streamlin.monitor.status import Coverage, Status
from tests.monitor.watched import learn

DASH = "\N{EN DASH}"
CHARTS = ("f1", "precision", "recall", "learning_rate", "threshold", "calibration", "throughput")
TILES = ("events", "f1", "precision", "recall", "accuracy")

expect.set_options(timeout=60_000)


def open_report(page, folder, learner, objects, pieces=20, coverage=None):
    """Replays the events in this process, and opens the report."""
    status = Status("replay")
    status.attach(learner)
    status.coverage = coverage or Coverage(["events.csv"], ending="finished")
    recorder, size = Recorder(status), max(1, len(objects) // pieces)
    for start in range(0, len(objects), size):
        learn(learner, objects[start : start + size])
        recorder.sample()
    recorder.write(folder / "report.html")
    page.goto((folder / "report.html").as_uri())
    return learner.snapshot()


def refresh(page):
    """Saves the wait for the page's own timer."""
    page.evaluate("refresh().then(redraw)")


def tiles(page):
    """Read in one step, so that all are from the same refresh."""
    texts = page.evaluate("ids => ids.map(id => document.getElementById(id).textContent)", TILES)
    return [number(text) for text in texts]


def number(text):
    return float(re.sub("[,%]", "", text.split()[0]).replace(DASH, "nan"))


def notes(page, tile):
    return page.locator(f"#{tile} ~ small").all_text_contents()


def rows(page, table):
    """The text of each cell in a table's body."""
    expect(page.locator(f"#{table} tbody").first).to_be_attached()
    read = "rows => rows.map(row => [...row.children].map(cell => cell.textContent))"
    return page.locator(f"#{table} tbody tr").evaluate_all(read)


def lines(page, chart, axis="y"):
    """The points of each line that a chart shows, by name."""
    expect(page.locator(f"#chart-{chart} .cartesianlayer .subplot").first).to_be_attached()
    shown = f"byId('chart-{chart}').data.filter(line => line.visible !== false)"
    return dict(page.evaluate(f"{shown}.map(line => [line.name, line.{axis}])"))


def axis_range(page, chart, axis):
    return page.evaluate(f"byId('chart-{chart}').layout.{axis}axis.range")


def drag(page, start, end):
    """Across the F1 chart, between two shares of its width."""
    box = page.locator("#chart-f1 .nsewdrag").first.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], middle)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], middle, steps=3)
    page.mouse.up()
    expect(page.locator("#unzoom")).to_be_visible()
