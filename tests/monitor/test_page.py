"""The live page in Chromium: is it working, and if not, why."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from streamlin import native
from streamlin.monitor import dashboard
from streamlin.monitor.status import Coverage
from tests import commands
from tests.monitor.pages import CHARTS, DASH, TILES, lines, refresh, rows, tiles
from tests.monitor.watched import Client, events, pipeline, server, watching

FITS_ITS_CARD = "chart => Math.abs(chart.querySelector('svg').clientWidth - chart.clientWidth) <= 1"


def says(page, title, notice=""):
    refresh(page)
    expect(page.locator("#state")).to_have_text(title)
    expect(page.locator("#notice")).to_contain_text(notice)


def test_during_the_demo_the_figures_move_and_agree_with_metrics(page):
    demo, scrapes, agreed = Client(commands.free_port()), {}, set()

    def three_refreshes_agree():
        for _ in range(20):
            metrics = demo.metrics()
            ratios = [100 * metrics[f"{name} logistic"] for name in TILES[1:]]
            scrapes[metrics["events_total labelled"]] = ratios
        count, *ratios = tiles(page)
        if count in scrapes:
            assert ratios == pytest.approx(scrapes[count], abs=0.051)
            agreed.add((count, ratios[0]))
        return len({f1 for _, f1 in agreed}) >= 3

    with commands.start("demo", "--port", demo.port):
        commands.wait_until(lambda: demo.metrics().get("window_events", 0) > 100, timeout=300)
        page.goto(demo.url)
        expect(page.locator("#state")).to_have_text("Live")
        commands.wait_until(three_refreshes_agree)
        for chart in CHARTS:
            assert any(lines(page, chart).values())
        before = lines(page, "f1")
        assert {"logistic", "perceptron", "majority", "last-label"} <= set(before)
        page.reload()
        assert lines(page, "f1")["logistic"][: len(before["logistic"])] == before["logistic"]
    expect(page.locator("body")).to_have_attribute("data-state", "offline")


def test_each_state_says_what_it_is_wherever_the_page_is_scrolled(page, monkeypatch):
    recall = page.locator("#recall")
    page.set_viewport_size({"width": 360, "height": 640})
    with server() as watched:
        page.goto(watched.url)
        says(page, "No data yet", "Starting")
        monkeypatch.setattr(native, "compiling", ["a kernel"])
        says(page, "Compiling", "first run")
        monkeypatch.undo()
        watched.attach(pipeline())
        says(page, "No data yet", "Waiting for the first event")
        expect(recall).to_have_text(DASH)
        expect(page.locator("#chart-f1")).to_have_attribute("data-empty", "No data yet")

        watched.feed([7] * 3)
        says(page, "Rejecting every record", "so far was rejected, most as not_an_object")
        watched.feed([{"a": 1, "y": 0}] * 50 + [{"a": 1, "y": 1}])
        says(page, "Live")
        expect(recall).to_have_text("0.0%")
        expect(recall).to_have_css("opacity", "1")

        page.locator("#rejections").scroll_into_view_if_needed()
        watched.status.trouble("brokers", "the brokers are out of reach")
        says(page, "Live")
        expect(page.locator("#findings")).to_contain_text("The brokers are out of reach.")
        expect(page.locator("#warnings")).to_be_in_viewport()
        watched.status.ready = False
        says(page, "Not ready", "The brokers are out of reach.")
        watched.status.trouble("brokers", None)
        watched.status.ready = True

        later = time.time() + 200
        monkeypatch.setattr(time, "time", lambda: later)
        says(page, "Stream is stale", "No event has arrived for 3 minutes.")
        expect(recall).not_to_have_css("opacity", "1")
        commands.wait_until(
            lambda: 51 in [point["events"] for point in watched.data()["history"][-1:]]
        )
        watched.feed([{"a": 1, "y": "maybe"}] * 20)
        says(page, "Rejecting every record", "last 20 records were all rejected, most as bad_label")
    says(page, "Not connected", "does not answer")
    assert page.evaluate("scrollY") > 640
    for part in ("state", "notice"):
        expect(page.locator(f"#{part}")).to_be_in_viewport(ratio=1)


def test_a_replay_ends_with_its_final_figures(page, monkeypatch):
    monkeypatch.setattr(dashboard, "LINGER_SECONDS", 120)
    started, may_end = [], []

    def replay():
        with watching() as watched:
            watched.status.coverage = Coverage(["a.csv"])
            watched.feed(events(100))
            started.append(watched.url)
            commands.wait_until(lambda: may_end)
            watched.feed(events(23))
            watched.status.coverage.ending = "finished"

    with ThreadPoolExecutor(1) as pool:
        pool.submit(replay)
        page.goto(commands.wait_until(lambda: started)[0])
        expect(page.locator("#events")).to_have_text("100")
        may_end.append(True)
        expect(page.locator("#events")).to_have_text("123")
    says(page, "Finished", "final figures")
    page.select_option("#span", "all")
    assert lines(page, "f1")["logistic"]


def test_a_network_that_goes_away_is_not_the_end_of_a_replay(page, watched):
    watched.status.coverage = Coverage(["a.csv"])
    watched.feed(events(100))
    page.goto(watched.url)
    says(page, "Live")
    page.context.set_offline(True)
    says(page, "Not connected", "does not answer")
    expect(page.locator("#span")).to_be_disabled()
    page.context.set_offline(False)
    says(page, "Live")
    expect(page.locator("#span")).to_be_enabled()


def test_no_line_runs_through_a_time_when_the_process_stood_still(page, watched):
    watched.feed(events(100))
    data = commands.wait_until(lambda: (found := watched.data())["history"] and found)
    seconds = [0, 1, 2, 3, 33, 34, 35]
    data["history"] = [data["history"][0] | {"time": 1e9 + n, "events": n} for n in seconds]
    page.route("**/data.json*", lambda route: route.fulfill(json=data))
    page.goto(watched.url)
    assert [f1 is None for f1 in lines(page, "f1")["logistic"]] == [0, 0, 0, 0, 1, 0, 0, 0]
    assert lines(page, "throughput")["events a second"] == [None, 1, 1, 1, None, None, 1, 1]


def test_it_shows_the_stream_and_the_chosen_model(page, watched):
    watched.feed([*events(500), {"id": "waits", "signal": 1}])
    page.goto(watched.url)
    lines(page, "throughput")
    watched.status.set_lag({("events", 0): 1200, ("events", 1): 34})
    assert lines(page, "lag")["records"][-1] == 1234
    for width in (1280, 700):
        page.set_viewport_size({"width": width, "height": 6000})
        commands.wait_until(lambda: page.locator("#chart-throughput").evaluate(FITS_ITS_CARD))
    for tile, text in {"events": "501", "pending": "1", "lag": "1,234"}.items():
        expect(page.locator(f"#{tile}")).to_have_text(text)
    assert rows(page, "weights")[0][0] == "signal"
    for name, model in watched.pipeline.snapshot().models.items():
        page.select_option("#model", name)
        one = model.window
        cells = [f"{one.tp}true positives", f"{one.fn}false negatives"]
        cells += [f"{one.fp}false positives", f"{one.tn}true negatives"]
        expect(page.locator("#confusion .cell")).to_have_text(cells)


def test_each_reason_has_fresh_examples_that_quote_the_record(page, watched):
    watched.feed([*events(300), *[7] * 100, {"a": 1, "y": "maybe"}])
    watched.status.rejected("bad_label", "no such label", "line 1", b'\0{"y": "maybe"}')
    for number in range(100):
        watched.status.rejected("not_an_object", "not an object", f"line {number}", str(number))
    page.goto(watched.url)
    expect(page.locator("#rejections h4")).to_have_text(
        ["not_an_object100 records", "bad_label1 record"]
    )
    expect(page.locator("#rejections code")).to_have_text(["99", "98", "97", r'\x00{"y": "maybe"}'])
    expect(page.locator("#rejections li").last).to_contain_text("line 1: no such label")


def test_restarts_changes_and_rollbacks_are_marked_on_the_kept_history(page, tmp_path):
    learner = pipeline()
    with server() as first:
        first.attach(learner, tmp_path)
        first.feed(events(100))
        first.status.checkpointed()
    before = learner.snapshot().models["logistic"].window.f1
    with server() as second:
        second.attach(learner, tmp_path)
        second.status.mark("change", "added the model network")
        second.status.mark("rollback", "to snapshot 7")
        second.feed(events(100, seed=1))
        commands.wait_until(lambda: second.data()["history"][-1]["events"] == 200)
        page.goto(second.url)
        drawn = lines(page, "f1")
        assert before in drawn["logistic"][:-1] and drawn["logistic"][-1] != before
        assert drawn["logistic"].index(None) == drawn["logistic"].index(before) + 1
        for name in ("restart", "change of options", "rollback"):
            assert drawn[name] == [0, 1, None]
            expect(page.locator("#legend")).to_contain_text(name)
        assert [text for _, text, _ in rows(page, "marks")] == [
            "to snapshot 7",
            "added the model network",
            "Resumed after 100 events",
        ]


def test_a_browser_gives_the_token_as_a_password_and_is_told_when_it_changes(browser):
    credentials = {"username": "anyone", "password": "a secret"}
    with browser.new_context(http_credentials=credentials) as context:
        page = context.new_page()
        with watching(token="a secret") as watched:
            watched.feed(events(100))
            page.goto(watched.url)
            expect(page.locator("#events")).to_have_text("100")
            assert "a secret" not in page.content()
        with server(token="another", port=watched.port):
            says(page, "Token refused", "STREAMLIN_TOKEN")
            page.reload()
            expect(page.locator("body")).to_contain_text("The token is wrong: give the value")
