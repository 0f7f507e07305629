"""What a reader can do with the page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests import commands
from tests.monitor.pages import axis_range, drag, lines, open_report
from tests.monitor.watched import events, pipeline

CHART_WIDTHS = """() => [...document.querySelectorAll(".chart:not([data-empty])")]
    .filter(chart => chart.clientWidth)
    .map(chart => [chart.clientWidth, chart.querySelector("svg")?.clientWidth])"""
CLIPPED = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.id)"


def test_on_the_live_page_choices_outlast_a_refresh_and_a_reload(page, watched):
    watched.feed(events(300))
    commands.wait_until(lambda: len(watched.data()["history"]) > 2)
    page.goto(watched.url)
    page.select_option("#span", "all")
    page.select_option("#scope", "life")
    page.select_option("#model", "perceptron")
    page.check("#zoom")
    page.get_by_role("button", name="majority").click()
    assert "majority" not in lines(page, "recall")
    drag(page, 0.3, 0.7)
    span = axis_range(page, "f1", "x")
    page.reload()
    assert "majority" not in lines(page, "f1") and lines(page, "throughput")
    assert axis_range(page, "f1", "x") == axis_range(page, "throughput", "x") == span
    chosen = [page.input_value(f"#{menu}") for menu in ("span", "scope", "model")]
    assert chosen == ["all", "life", "perceptron"] and page.is_checked("#zoom")
    page.get_by_role("button", name="majority").click()
    page.click("#unzoom")
    assert "majority" in lines(page, "f1") and axis_range(page, "f1", "x") != span


def test_a_drag_zooms_in_time_and_zooming_to_the_models_keeps_a_short_dip(page, tmp_path):
    stream = [{"a": n % 2, "y": n % 2} for n in range(6000)]
    stream[4000:4020] = [event | {"y": 1 - event["y"]} for event in stream[4000:4020]]
    open_report(page, tmp_path, pipeline(window=40, model=["logistic"]), stream, pieces=150)
    page.check("#zoom")
    assert axis_range(page, "f1", "y")[0] < min(lines(page, "f1")["logistic"]) < 0.7
    drag(page, 0.25, 0.5)
    start, end = axis_range(page, "recall", "x")
    assert 1400 < start < 1600 and 2900 < end < 3100
    assert axis_range(page, "f1", "y")[0] > 0.9
    page.locator("#chart-f1").dblclick(delay=30)
    expect(page.locator("#unzoom")).to_be_hidden()


def test_printing_draws_every_chart_whole_and_in_light_colours(page, watched):
    watched.feed(events(300))
    commands.wait_until(lambda: len(watched.data()["history"]) > 1)
    page.set_viewport_size({"width": 1600, "height": 500})
    page.emulate_media(color_scheme="dark")
    page.goto(watched.url)
    lines(page, "f1")
    assert [drawn for _, drawn in page.evaluate(CHART_WIDTHS)].count(None) > 3
    page.evaluate(f"""addEventListener("beforeprint", () => {{
        window.printed = [({CHART_WIDTHS})(), byId("chart-f1").data.at(-1).line.color];
    }})""")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) > 1
    widths, colour = page.evaluate("printed")
    assert len(widths) > 8 and all(room == drawn < 700 for room, drawn in widths)
    assert colour == "#2563d9"
    expect(page.locator("#chart-f1 svg").first).to_have_attribute("width", re.compile(r"1\d{3}"))


def test_it_follows_the_colour_scheme(page, watched):
    watched.feed(events(100))
    page.goto(watched.url)
    for scheme, background, line in (
        ("light", "rgb(244, 245, 247)", "rgb(37, 99, 217)"),
        ("dark", "rgb(16, 19, 25)", "rgb(108, 163, 255)"),
    ):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)
        expect(page.locator("#chart-calibration .js-line").last).to_have_css("stroke", line)


@pytest.mark.parametrize("classes", [2, 9, 77])
@pytest.mark.parametrize("width", [360, 768])
def test_on_a_touch_screen_no_column_is_clipped_and_sliders_zoom(browser, tmp_path, classes, width):
    stream = [
        event | {"noise": f"n{n % classes}", "y": f"class_number_{n % classes}"}
        for n, event in enumerate(events(1000))
    ]
    task = {"multiclass": True} if classes > 2 else {"positive": "class_number_1"}
    screen = {"viewport": {"width": width, "height": 640}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**screen) as context:
        page = context.new_page()
        open_report(page, tmp_path, pipeline(**task, segment=["noise"]), stream)
        assert page.locator("html, .table").evaluate_all(CLIPPED) == []
        room = page.locator("#to").bounding_box()
        page.locator("#to").tap(position={"x": room["width"] / 2, "y": room["height"] / 2})
        start, end = axis_range(page, "f1", "x")
        assert start == 50 and 450 < end < 600
        page.locator("#unzoom").tap()
        assert axis_range(page, "f1", "x")[1] >= 1000
