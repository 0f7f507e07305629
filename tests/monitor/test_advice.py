"""The page, the report, the log and the summary give the same notices, and their advice works."""

import json
import logging
import random
from collections.abc import Callable
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from tests import commands
from tests.cli.replaying import replayed
from tests.monitor.pages import number, rows
from tests.monitor.watched import Client, events, watching

START, DAY = 1_735_689_600, 86_400


def stream(change, count=4000):
    """Makes events, with the fields that `change` gives for each one's place and content."""
    return lambda: [event | change(n, event) for n, event in enumerate(events(count))]


def late(label_id=lambda n: n, is_sent=lambda n, event: True):
    """Ten days of events, a fifth of them positive, with labels that follow their events."""

    def records():
        for n, event in enumerate(events(10_000)):
            label, time = event.pop("y") & (event["signal"] > 0.7), START + n * DAY / 1000
            yield event | {"id": n, "t": time}
            if is_sent(n, label):
                yield {"id": label_id(n), "y": label, "t": time + 1}

    return records


def rare():
    draw = random.Random(0)
    labels = [int(draw.random() < 0.03) for _ in range(10_000)]
    return [{"amount": draw.gauss(1.5 * label, 1), "y": label} for label in labels]


def words(positive):
    return stream(lambda n, event: {"y": positive(n) if event["y"] else "fine"})


PLAIN = stream(lambda n, event: {"shop": "abc"[n % 3]})
WORDS = words(lambda n: "fraud")
CHARGEBACKS = late(is_sent=lambda n, label: label)
EXPIRE = "--time t --expire-negative --pending-age 1d"


def two_classes_alike(n, event):
    return {"y": "rare" if n % 50 == 0 else "high" if event["signal"] > 0 else "low"}


class Case(NamedTuple):
    records: Callable
    flags: str
    advice: str
    """Words of the notice."""
    new_flags: str | None = None
    new_records: Callable | None = None


CASES = {
    "a misspelt segment": Case(PLAIN, "--segment shpo", "its spelling", "--segment shop"),
    "--no-learn": Case(PLAIN, "--no-learn", "Restart without it", ""),
    "chargebacks": Case(
        CHARGEBACKS, "--time t --pending-age 1d", "--expire-negative", new_flags=EXPIRE
    ),
    "labels stop": Case(
        late(is_sent=lambda n, label: label and n < 6000),
        EXPIRE,
        "what produces the labels",
        new_records=CHARGEBACKS,
    ),
    "ids spelled in two ways": Case(
        late(lambda n: f"id-{n}" if n % 2 else n), "--time t", "spelled alike", new_records=late()
    ),
    "a customer as the id": Case(
        stream(lambda n, event: {"customer": n % 500}),
        "--id customer",
        "give it as --entity",
        "--entity customer",
    ),
    "a poor threshold": Case(rare, "", "--threshold best-f1", "--threshold best-f1"),
    "no sum of curves fits": Case(
        stream(lambda n, one: {"b": n * 0.618 % 1, "y": one["y"] ^ (n * 0.618 % 1 > 0.5)}),
        "",
        "--model network",
        "--model network",
    ),
    "a leak": Case(stream(lambda n, one: {"paid": one["y"]}), "", "--ignore", "--ignore paid"),
    "a renamed label": Case(
        words(lambda n: "fraud" if n < 2500 else "scam"),
        "--positive fraud",
        "its old name again",
        new_records=WORDS,
    ),
    "labels in runs": Case(
        stream(lambda n, one: {"signal": one["signal"] + n // 50 % 2 * 2, "y": n // 50 % 2}),
        "",
        "--label-delay",
        "--label-delay 300",
    ),
    "a field goes": Case(
        stream(lambda n, one: {"shop": "abc"[n % 3]} if n < 5000 else {}, 8000),
        "",
        "'shop'",
        new_records=PLAIN,
    ),
    "a field beside x": Case(
        lambda: [{"x": {"signal": one.pop("signal")}, **one} for one in events(4000)],
        "",
        "name them with --ignore",
        "--ignore noise",
    ),
    "numbers with a unit": Case(
        stream(lambda n, one: {"size": f"{n % 90} kg"}), "", "give --ignore", "--ignore size"
    ),
    "a class that nothing tells": Case(
        stream(two_classes_alike),
        "--multiclass",
        "Add fields that tell",
        new_records=stream(lambda n, one: two_classes_alike(n, one) | {"sign": n % 50 == 0}),
    ),
    "too little room for entities": Case(
        stream(lambda n, one: {"card": f"c{n}"}, 50_000),
        "--entity card --entity-megabytes 1",
        "raise --entity-megabytes",
        "--entity card --entity-megabytes 100",
    ),
}


def report(page, folder, records, flags):
    """Replays the records, opens the report, and gives the summary."""
    path = folder / "events.jsonl"
    path.write_text("\n".join(map(json.dumps, records())))
    summary = replayed(path, *flags.split(), "--report", folder / "report.html")
    page.goto((folder / "report.html").as_uri())
    assert page.locator("#findings li").all_text_contents() == summary["notices"]
    return summary


@pytest.mark.parametrize("name", CASES)
def test_following_the_advice_ends_the_notice_and_brings_scores(page, tmp_path, caplog, name):
    case = CASES[name]
    caplog.set_level(logging.INFO)
    notices = report(page, tmp_path, case.records, case.flags)["notices"]
    assert any(case.advice in notice for notice in notices), notices
    # A replay leaves its hints to the summary, which comes on the same terminal.
    if not page.locator("#findings .hint", has_text=case.advice).count():
        assert any(case.advice in line for line in caplog.messages)

    flags = case.flags if case.new_flags is None else case.new_flags
    notices = report(page, tmp_path, case.new_records or case.records, flags)["notices"]
    assert not any(case.advice in notice for notice in notices)
    assert page.locator("#findings :not(.hint)").all_text_contents() == []
    served, *_, majority, _ = rows(page, "models")
    assert number(served[1]) > number(majority[1]) + 5


def test_the_demo_of_chargebacks_says_when_its_scores_are_due_and_they_come(page):
    demo = Client(commands.free_port())
    with commands.start("demo", "chargebacks", "--port", demo.port, "--rate", 4000):
        commands.wait_until(lambda: demo.request("/healthz"))
        page.goto(demo.url)
        expect(page.locator("#findings")).to_contain_text("are due in about", timeout=300_000)
        expect(page.locator("#window")).to_contain_text("before any label had been learned")
        commands.wait_until(lambda: demo.metrics()["roc_auc logistic"] > 0.7)
        expect(page.locator("#window")).to_contain_text("of them positive")
        expect(page.locator("#findings")).not_to_contain_text("are due")
        expect(page.locator("#state")).to_have_text("Live")


def test_bad_labels_show_on_the_page_with_or_without_the_guard(page):
    flipped = [event | {"y": 1 - event["y"]} for event in events(5000, seed=1)]
    for guard, state, gauge in (
        (False, "Live", "guard_worse"),
        (True, "Learning stopped by the guard", "guard_stopped"),
    ):
        with watching(guard=guard) as watched:
            watched.feed(events(10_000))
            for start in range(0, len(flipped), 50):
                watched.feed(flipped[start : start + 50])
                if watched.pipeline.snapshot().guard != "sound":
                    break
            page.goto(watched.url)
            expect(page.locator("#state")).to_have_text(state)
            expect(page.locator("#findings")).to_contain_text("worse than guessing")
            assert watched.metrics()[gauge] == 1
