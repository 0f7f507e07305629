"""The page of `pack`, `run` and `serve`, in Chromium and on a real broker."""

import pytest
from playwright.sync_api import expect

from tests import commands
from tests.monitor.pages import lines, number, rows
from tests.services import events, unlabelled


def visit(page, service):
    commands.wait_until(lambda: service.request("/healthz"))
    page.goto(f"http://127.0.0.1:{service.port}/")


def test_each_role_shows_its_own_work_and_run_keeps_its_history(page, any_kafka):
    kafka, state = any_kafka, page.locator("#state")
    topic, packed, models = kafka.broker.topic(), kafka.broker.topic(), kafka.broker.name()
    with kafka.start("pack", topic=topic, packed_topic=packed, group=kafka.broker.name()) as pack:
        kafka.broker.send(topic, [*events(400), b"{cut off"])
        visit(page, pack)
        expect(page.locator("#events")).to_have_text("400")
        expect(page.locator("#rejections code")).to_have_text("{cut off")
        expect(page.locator("#lag")).to_have_text("0")
        expect(page.locator("#chart-f1")).to_be_hidden()
        assert pack.process.stop() == 0

    learning = {"topic": packed, "model_topic": models, "checkpoint_seconds": 0.2}
    with kafka.start("serve", model_topic=models) as replica:
        visit(page, replica)
        expect(page.locator("#notice")).to_contain_text("waiting for `run --model-topic`")
        expect(page.get_by_text("waiting for `run --model-topic`")).to_have_count(1)
        with kafka.start(**learning) as run:
            visit(page, run)
            expect(page.locator("#events")).to_have_text("400")
            expect(page.locator("#checkpoint")).to_be_visible()
            f1 = number(page.text_content("#f1"))
            replica.wait_for("model_version", 1)
            assert run.process.stop() == 0
        expect(state).to_have_text("Not connected")

        assert replica.request("/predict", unlabelled(events(50)))[0] == 200
        visit(page, replica)
        expect(state).to_have_text("Serving")
        expect(page.locator("#model-age")).to_be_visible()
        expect(page.locator("#outlook-note")).to_contain_text("50 events")
        assert number(rows(page, "estimates")[0][1]) > 50
        expect(page.locator("#chart-f1")).to_be_hidden()

    with kafka.start(**learning) as run:
        visit(page, run)
        expect(page.locator("#legend")).to_contain_text("restart")
        assert rows(page, "marks")[0][1] == "Resumed after 400 events"
        assert number(page.text_content("#f1")) == f1
        commands.wait_until(lambda: "restart" in lines(page, "f1"))
        times = lines(page, "f1", "x")
        assert times["logistic"][0] < times["restart"][0]


@pytest.mark.parametrize(
    ("label", "cause", "remedy"),
    [
        (lambda y: {"y": ("fine", "fraud")[y]}, "--positive", {"positive": "fraud"}),
        (lambda y: {"label": y}, "--label", {"label": "label"}),
    ],
    ids=["words", "another field"],
)
def test_run_shows_why_it_learns_nothing_and_its_advice_works(
    page, any_kafka, label, cause, remedy
):
    records = [label(event.pop("y")) | event for event in events(400)]
    given = {"topic": any_kafka.topic(records), "max_rejected": 1, "checkpoint_seconds": 0.2}
    with any_kafka.start(**given) as run:
        visit(page, run)
        expect(page.locator("#findings")).to_contain_text(cause)
        expect(page.locator("body")).to_have_attribute("data-state", "failing")
        run.wait_for_log(cause)
    given["state"] = any_kafka.state.with_name("afresh")
    with any_kafka.start(**given, **remedy) as run:
        visit(page, run)
        expect(page.locator("#window")).to_contain_text("all 400 labelled events")
        expect(page.locator("#warnings")).to_be_hidden()
