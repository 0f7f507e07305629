"""The page's figures in Chromium: each stands with its evidence, or with why there is none."""

import json
import random
import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from streamlin.join.status import ONE_SIDED
from streamlin.monitor.report import Recorder
from tests import commands
from tests.cli.replaying import invoke
from tests.monitor.pages import (
    DASH,
    axis_range,
    lines,
    notes,
    number,
    open_report,
    refresh,
    rows,
    tiles,
)
from tests.monitor.watched import events, learn, pipeline, watching

MARKUP = ["<img src=x onerror=alert(1)>", "</script><b>bold</b>", "<!--<script>", "&amp;"]
JANUARY_2025 = 1_735_689_600
ARABIC = ["مدينة", "قرية"]
LEFT_EDGES = "names => names.map(name => name.getBoundingClientRect().left)"
CUT_OFF = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"


def rare(count, seed=0):
    """One event in a hundred is positive, and those have a higher `amount`."""
    draw = random.Random(seed)
    labels = [int(draw.random() < 0.01) for _ in range(count)]
    return [{"amount": draw.gauss(500 + 150 * y, 100), "y": y} for y in labels]


def test_rare_positives_come_with_their_count_an_interval_and_a_threshold(page, watched):
    watched.feed(rare(30_000))
    page.goto(watched.url)
    model = watched.pipeline.snapshot().models["logistic"]
    window, curves = model.window, watched.pipeline.curves()
    expect(page.locator("#window")).to_contain_text(
        f"the last {window.labelled:,} labelled events, {window.positives} of them positive"
    )
    found, likely = notes(page, "recall")
    assert found == f"{window.tp} of {window.positives} positives"
    shown = map(number, likely.removeprefix("likely ").split(DASH))
    assert [end / 100 for end in shown] == pytest.approx(window.intervals["recall"], abs=0.01)
    expect(page.locator("#findings .hint")).to_contain_text("--threshold")
    expect(page.locator("#threshold-note")).to_have_text(
        f", judging by the latest {curves.labelled:,} labelled events, {curves.positives} of them "
        "positive. The threshold in effect is 0.500."
    )
    goals = {goal: threshold for goal, threshold, *_ in rows(page, "thresholds")}
    assert goals["recall:0.8"] == f"{curves.choices['recall:0.8'].threshold:#.3g}"

    expect(page.locator("#curve-0")).to_have_text("amount")
    amounts, effects = (lines(page, "curve-0", axis)["effect"] for axis in "xy")
    assert 0 < amounts[0] < 500 < amounts[-1] < 1000 and effects[0] < effects[-1]


def test_a_u_shaped_field_leads_and_its_curve_spans_its_real_values(page, tmp_path):
    draw = random.Random(0)
    stream = [{f"noise{n}": draw.gauss(0, 1) for n in range(8)} for _ in range(8000)]
    for event in stream:
        event["age"] = draw.randint(18, 90)
        event["loss"] = draw.choice([0] * 19 + [draw.uniform(500, 4000)])
        event["y"] = int((abs(event["age"] - 54) > 18 or event["loss"] > 0) ^ (draw.random() < 0.1))
    open_report(page, tmp_path, pipeline(), stream)
    assert [row[0] for row in rows(page, "effects")[:2]] == ["age", "loss"]
    first = {page.text_content(f"#curve-{n}"): lines(page, f"curve-{n}", "x") for n in (0, 1)}
    ages, losses = first["age"]["effect"], first["loss"]["effect"]
    assert (ages[0], ages[-1]) == pytest.approx((18, 90), abs=1)
    assert losses[0] == pytest.approx(0, abs=1) and 3000 < losses[-1] <= 4000
    expect(page.locator("#chart-curve-0 .ytitle")).to_have_text("log odds")

    path, state = tmp_path / "events.jsonl", tmp_path / "state"
    path.write_text("\n".join(map(json.dumps, stream)))
    invoke("replay", path, "--state", state)
    ranked = json.loads(invoke("inspect", "--state", state, "--json"))["strongest_fields"]
    assert ranked[0]["field"] == "age"
    assert re.search(r"moves the margin by\W+age ", invoke("inspect", "--state", state))


def test_names_that_differ_only_at_their_end_are_told_apart(page, tmp_path):
    urls = [f"https://shop.example/{'catalogue/' * 20}{end}" for end in ("hats", "shoes")]
    stream = [
        {"url": urls[one["y"]], "y": one["y"] ^ (n % 9 == 0)} for n, one in enumerate(events(500))
    ]
    open_report(page, tmp_path, pipeline(segment=["url"]), stream)
    for table in ("weights", "segments"):
        assert {re.search("hats|shoes", row[0])[0] for row in rows(page, table)} == {
            "hats",
            "shoes",
        }


def test_the_past_of_an_entity_has_readable_names(page, tmp_path):
    draw = random.Random(0)
    stream = [{"card": f"c{n % 200}", "y": int(draw.random() < 0.1)} for n in range(10_000)]
    for n, event in enumerate(stream):
        event["amount"] = (1 + n % 200) * draw.uniform(1, 1.2) * (1 + 2 * event["y"])
    open_report(page, tmp_path, pipeline(entity=["card"]), stream)
    assert any("amount against this card's" in row[0] for row in rows(page, "effects")[:3])


def test_before_labels_come_it_shows_estimates_beside_what_was_measured(page, watched):
    watched.feed(events(5000))
    watched.feed([{"signal": event["signal"] + 1} for event in events(300)])
    page.goto(watched.url)
    model = watched.pipeline.snapshot().models["logistic"]
    estimated, measured = map(number, rows(page, "estimates")[0][1:])
    assert estimated == pytest.approx(100 * model.outlook.estimated.f1, abs=0.051)
    assert measured == tiles(page)[1]
    expect(page.locator("article:has(#estimates)")).to_contain_text("blind to a changed rule")
    share = number(page.text_content("#share"))
    assert share == pytest.approx(100 * model.outlook.predicted_positive, abs=0.051)
    assert [count or 0 for count in lines(page, "histogram")["events"]] == model.outlook.histogram


def test_a_broken_field_is_named(page, watched):
    watched.feed(events(5000))
    watched.feed([{"renamed": event["signal"], "noise": event["noise"]} for event in events(3000)])
    page.goto(watched.url)
    assert {row[0] for row in rows(page, "fields")} == {"signalmissing", "renamednew"}
    expect(page.locator("#findings")).to_contain_text("signal")


def test_a_field_that_breaks_only_in_requests_is_named_as_such(page, watched):
    watched.feed(events(5000))
    watched.predict([{"noise": event["noise"]} for event in events(3000)])
    page.goto(watched.url)
    assert [row[0] for row in rows(page, "fields")] == ["signalmissingin /predict"]


@pytest.mark.parametrize("count", [6000, 30_000])
def test_the_hint_and_the_table_of_thresholds_agree(page, tmp_path, count):
    open_report(page, tmp_path, pipeline(), rare(count))
    hint = page.locator("#findings .hint", has_text="--threshold").text_content()
    basis = re.search(r"the latest .* of them positive", hint)[0]
    expect(page.locator("#threshold-note")).to_contain_text(basis)
    goal, threshold, _, _, f1 = rows(page, "thresholds")[0]
    assert (goal, float(threshold)) == ("best-f1", float(hint.split()[1]))
    hinted = float(re.search(r"an F1 of ([\d.]+)", hint)[1])
    assert number(f1) == pytest.approx(100 * hinted, abs=0.1)
    has_few = number(basis.split(", ")[1]) < 200
    assert (DASH in f1) == ("interval" in hint) == has_few


def test_a_segment_that_failed_for_a_month_leads_a_noisy_and_a_tiny_one(page, tmp_path):
    draw, stream = random.Random(0), []
    for n, event in enumerate(events(36_000)):
        shop = "tiny" if n % 3000 == 0 else ("sound", "noisy", "failing")[n % 3]
        noise = {"tiny": 1, "noisy": 0.3, "failing": 0.5 * (15_000 <= n < 18_000)}.get(shop, 0)
        label = event["y"] ^ (draw.random() < noise)
        stream.append(event | {"shop": shop, "y": label, "t": JANUARY_2025 + n * 864})
    open_report(page, tmp_path, pipeline(segment=["shop"], time="t"), stream)
    shown = rows(page, "segments")
    assert [row[0] for row in shown] == ["failingfell", "noisy", "sound", "tiny"]
    assert "2025-05-20" < shown[0][1].partition("from ")[2] < "2025-06-10"
    expect(page.locator("#findings .hint")).to_contain_text(re.compile("'failing'.*has recovered"))
    periods = page.locator("#segments tbody tr").first.locator("i")
    assert 0 < periods.and_(page.locator("[style*='--bad']")).count() < periods.count() / 4


def test_another_system_gets_a_row_and_a_line_beside_ours(page):
    stream = [event | {"rules": int(event["signal"] > 0.8)} for event in events(2000)]
    with watching(compare=["rules"]) as watched:
        watched.feed(stream)
        page.goto(watched.url)
        f1 = watched.pipeline.snapshot().compared["rules"].window.f1
        name, shown, *_ = rows(page, "models")[2]
        assert (name, number(shown)) == ("rules--compare", pytest.approx(100 * f1, abs=0.051))
        assert f"rules {shown}" in notes(page, "f1")
        commands.wait_until(lambda: lines(page, "f1")["rules"][-1] == f1)
        metrics = watched.metrics()
        assert (metrics["f1 rules"], metrics["model_info rules external"]) == (f1, 1)


def test_voids_repeats_and_entities_are_counted(page):
    with watching(void_label="declined", entity=["card"], entity_megabytes=1) as watched:
        stream = [event | {"id": n, "card": f"c{n}"} for n, event in enumerate(events(50_000))]
        watched.feed([*stream, *stream[-30:]])
        watched.feed([{"id": f"v{n}", "signal": n % 2 - 0.5} for n in range(7)])
        watched.feed([{"id": f"v{n}", "y": "declined"} for n in range(7)])
        page.goto(watched.url)
        metrics = watched.metrics()
        evicted = metrics["entities_dropped_total evicted"]
        assert evicted > 0 and metrics["entities"] + evicted == 50_000
        assert metrics["entity_bytes"] <= 1e6
        for tile, count in {"voided": 7, "repeated_event": 30}.items():
            expect(page.locator(f"#{tile}")).to_have_text(str(count))
            assert metrics[f"joins_total {tile}"] == count
        assert number(page.text_content("#entities")) == metrics["entities"]
        assert notes(page, "entities")[1] == f"{evicted:,.0f} evicted"


def test_one_sided_labels_are_named_as_the_cause_and_their_delay_is_drawn(page):
    with watching(time="t") as watched:
        watched.feed([event | {"t": 1.7e9 + n} for n, event in enumerate(rare(2000))])
        start, late = 1.7e9 + 2000, 2 * 3600
        watched.feed([{"id": n, "amount": 500 + n % 99, "t": start + n} for n in range(late)])
        watched.feed([{"id": 10 * n, "y": 1, "t": start + late + n} for n in range(500)])
        page.goto(watched.url)
        expect(page.locator("#findings")).to_contain_text(ONE_SIDED[10:])
        assert max(lines(page, "delays")["labels"], key=lambda count: count or 0) > 300
        expect(page.locator("#held")).not_to_have_text("0")


def test_segments_come_worst_first(page, tmp_path):
    stream = [event | {"shop": str(n % 3)} for n, event in enumerate(events(900))]
    stream = [event | {"y": n % 2} if n % 3 == 2 else event for n, event in enumerate(stream)]
    snapshot = open_report(page, tmp_path, pipeline(segment=["shop"]), stream)
    shown = [(value, number(f1)) for value, _, f1, *_ in rows(page, "segments")]
    assert shown[0][0] == "2" and shown == sorted(shown, key=lambda row: row[1])
    expected = {value: 100 * one.lifetime.f1 for value, one in snapshot.segments["shop"].items()}
    assert dict(shown) == pytest.approx(expected, abs=0.051)


def test_undefined_and_flattering_figures_give_their_reason(page):
    with watching(positive="spam") as watched:
        watched.feed([{"a": n, "y": "ham"} for n in range(3)])
        page.goto(watched.url)
        expect(page.locator("#window")).to_have_text(
            "Figures cover all 3 labelled events, 0 of them positive. The positive class is spam."
        )
        expect(page.locator("#findings")).to_contain_text("All 3 labels in 'y' are negative")
        assert notes(page, "recall") == ["no positive label"]
        watched.feed([{"a": 1, "y": "ham"}] * 30_000 + [{"a": 1, "y": "spam"}])
        refresh(page)
        assert 99.9 < tiles(page)[-1] < 100
    with watching(multiclass=True) as watched:
        watched.feed([{"a": 1, "y": "cat"}] * 20)
        page.goto(watched.url)
        expect(page.locator("#findings")).to_contain_text("All 20 labels in 'y' are 'cat'")


@pytest.mark.parametrize(
    ("labels", "found", "reason"),
    [
        ([0, 1, 0], "there are 1 and 2", "plain decision gives no probabilities"),
        ([1] * 500, "there are 500 and 0", "ranking needs both positive and negative labels"),
        ([0] * 500, "there are 0 and 500", "recall and F1, where no label is positive"),
    ],
)
def test_too_few_labels_of_a_kind_are_named_as_the_reason(page, tmp_path, labels, found, reason):
    open_report(page, tmp_path, pipeline(), [{"a": n, "y": y} for n, y in enumerate(labels)])
    expect(page.locator("#thresholds")).to_have_text(
        f"Needs 5 positive and 5 negative labels: {found}"
    )
    expect(page.locator("#undefined")).to_contain_text(reason)
    expect(page.locator("#models")).not_to_contain_text("best")


def test_classes_named_0_and_1_are_classes(page, tmp_path):
    stream = [{"signal": -1, "y": 0}, *events(300)]
    snapshot = open_report(page, tmp_path, pipeline(multiclass=True), stream)
    assert snapshot.classes == ["0", "1"]
    assert sorted(row[0] for row in rows(page, "classes")) == ["0", "1"]
    expect(page.locator("#window")).to_contain_text("averaged over the classes")
    expect(page.locator("#confusion")).not_to_contain_text("positive")
    expect(page.locator("#chart-threshold")).to_be_hidden()


def test_a_rare_class_that_always_fails_comes_first_even_outside_the_window(page):
    common = [{"sign": f"s{n}", "y": f"class {n}"} for n in range(29)]
    with watching(multiclass=True, window=500) as watched:
        watched.feed((common * 20 + [{"sign": "s7", "y": "rare"}]) * 6 + common * 20)
        page.goto(watched.url)
        shown = rows(page, "classes")
        assert len(shown) == 30
        assert shown[0] == ["rarelifetime", "0.0%", DASH, "0.0%", "6", "class 7 (6)"]
        expect(page.locator("#findings")).to_contain_text("Never predicted right: 'rare'.")
        assert notes(page, "f1")[0] == "over 29 of 30 classes"


def test_seven_models_look_different_and_the_best_is_marked(page, tmp_path):
    rates = {str(7 - n): {"loss": "logistic", "learning_rate": 10.0 ** (2 - n)} for n in range(7)}
    snapshot = open_report(page, tmp_path, pipeline(model=[*rates], models=rates), events(500))
    colours = page.evaluate("byId('chart-f1').data.map(line => [line.name, line.line.color])")
    assert len({colour for name, colour in colours if name in rates}) == 7
    assert page.locator("#models .key").all_text_contents()[:7] == [*rates]
    best = page.locator("#models th:has(.badge:text-is('best')) .key").text_content()
    scores = {name: model.lifetime.f1 for name, model in snapshot.models.items()}
    assert scores[best] == max(scores.values())


def test_a_model_that_joined_later_says_so_and_is_not_ranked(page, watched):
    watched.feed(events(2000))
    data = watched.data()
    data["snapshot"]["models"]["perceptron"]["lifetime"] |= {"labelled": 1200, "f1": 1.0}
    page.route("**/data.json*", lambda route: route.fulfill(json=data))
    page.goto(watched.url)
    assert "joined later" in rows(page, "models")[1][0]
    expect(page.locator("#models")).to_contain_text("best")
    page.select_option("#scope", "life")
    assert rows(page, "models")[1][0] == "perceptronjoined lateronly the last 1,200 events"
    expect(page.locator("#models")).not_to_contain_text("best")


def test_long_and_right_to_left_names_are_whole_and_in_order(page, tmp_path):
    long = [f"https://shop.example/{'catalogue/' * 8}{end}" for end in ("hats", "shoes")]
    stream = [{ARABIC[0]: f"v{n}", "y": name} for n, name in enumerate([*long, ARABIC[1]])] * 30
    page.set_viewport_size({"width": 360, "height": 640})
    open_report(page, tmp_path, pipeline(multiclass=True), stream)
    assert {row[0] for row in rows(page, "classes")} == {*long, ARABIC[1]}
    assert page.locator("main th").evaluate_all(CUT_OFF) == 0
    page.set_viewport_size({"width": 1280, "height": 640})
    pair = page.locator("#weights th", has_text=ARABIC[1]).first.locator("bdi")
    feature, label = pair.evaluate_all(LEFT_EDGES)
    assert feature < label


@pytest.mark.parametrize("as_report", [False, True])
def test_names_stay_text_and_fit_a_phone(page, tmp_path, as_report):
    model, names = MARKUP[1], [*MARKUP, "w" * 300]
    given = {"multiclass": True, "model": [model], "models": {model: {"loss": "logistic"}}}
    with watching(**given, segment=[MARKUP[2]]) as watched:
        status, recorder = watched.status, Recorder(watched.status)
        for _ in range(5):
            watched.feed([{MARKUP[0]: n, MARKUP[2]: y, "y": y} for n, y in enumerate(names)] * 10)
            recorder.sample()
        learn(watched.pipeline, [7])
        status.rejected("not_an_object", " ".join(names), MARKUP[1], MARKUP[0])
        status.mark("change", MARKUP[0])
        status.trouble("markup", MARKUP[0])
        recorder.write(tmp_path / "report.html")
        page.set_viewport_size({"width": 360, "height": 4000})
        page.goto((tmp_path / "report.html").as_uri() if as_report else watched.url)
        for part in (
            "classes",
            "confusion",
            "weights",
            "curves",
            "segments",
            "rejections",
            "marks",
        ):
            expect(page.locator(f"#{part}")).to_contain_text(MARKUP[0])
        expect(page.locator("#findings")).to_contain_text(MARKUP[0])
        lines(page, "f1")
        page.hover("#chart-f1")
        expect(page.locator("#chart-f1 .hoverlayer")).to_contain_text(model)
        page.locator("#legend button", has_text=model).click()
        assert page.locator("main :is(img, script, b:text('bold'))").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("days", [2, 20, 400])
def test_on_a_laptop_no_dates_overlap_and_no_threshold_is_cut_off(page, tmp_path, days):
    page.set_viewport_size({"width": 1100, "height": 4000})
    stream = [e | {"t": JANUARY_2025 + n * days * 86_400 / 5000} for n, e in enumerate(rare(5000))]
    open_report(page, tmp_path, pipeline(time="t"), stream)
    ticks = page.locator("#chart-recall .xtick text")
    expect(ticks.nth(1)).to_be_attached()
    boxes = [tick.bounding_box() for tick in ticks.all()]
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))
    assert page.locator("#thresholds").evaluate_all(CUT_OFF) == 0


def test_a_drift_is_listed_at_the_label_at_which_it_was_found(page, tmp_path):
    stream = events(3000) + [event | {"y": 1 - event["y"]} for event in events(1000, seed=1)]
    first = open_report(page, tmp_path, pipeline(), stream).drift_marks[0]
    assert rows(page, "marks")[-1][2] == f"label {first.labelled:,}"


def test_what_a_model_without_skill_has_learned_does_not_look_strong(page, tmp_path):
    stream = [event | {"y": n * n // 7 % 2} for n, event in enumerate(events(8000))]
    open_report(page, tmp_path, pipeline(), stream)
    effects = lines(page, "curve-0")["effect"]
    assert max(map(abs, effects)) < axis_range(page, "curve-0", "y")[1] / 2
    expect(page.locator("#models")).not_to_contain_text("best")
