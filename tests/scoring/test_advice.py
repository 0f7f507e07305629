"""A user does what a notice says, to the state that it was said of: it goes, and scores come.

tests/monitor/test_advice.py follows the other notices, on the page.
"""

import json
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pytest

from streamlin.service.misread import MisreadCheck
from tests.cli.replaying import invoke, replayed
from tests.pipelines import feed, new, numeric, records
from tests.scoring.streams import restarted
from tests.scoring.test_notices import CHARGEBACKS, closed_loop, payments, texts
from tests.service.test_misread import Named

START, DAY = 1_735_689_600, 86_400
EVENTS = numeric(33_000, noise=0.3)


def stream(change=lambda n, event: {}, count=3000, first=0):
    """Makes events with ids, and the fields that `change` gives for each."""
    return lambda: [
        event | {"id": n} | change(n, event)
        for n, event in enumerate(EVENTS[first : first + count], first)
    ]


def later(change=lambda n, event: {}, count=3000):
    """What follows `stream`, by the same rule."""
    return stream(change, count, first=20_000)


def with_late_labels(events, label_of=lambda event: event["y"]):
    def rows():
        for event in events():
            yield event | {"y": None}
            if (label := label_of(event)) is not None:
                yield {"id": event["id"], "y": label, "t": event.get("t")}

    return rows


def words(n, event):
    return {"y": "fraud" if event["y"] else "fine"}


def rival(spell):
    """Another system, which is right four times in five."""
    return lambda n, event: words(n, event) | {"old": spell(event["y"] ^ (n % 5 == 0))}


def timed(n, event):
    return {"t": START + n * DAY / 500}


def exclusive_or(n, event):
    return {"y": int((event["f0"] > 0) != (event["f1"] > 0))}


def shops(is_broken):
    return lambda n, e: {"shop": "ab"[n % 2], "y": n // 2 % 2 if n % 2 and is_broken(n) else e["y"]}


def rare(n, event):
    return {"y": int(event["f0"] + np.random.default_rng(n).logistic() > 4)}


class Case(NamedTuple):
    records: Callable
    flags: str
    advice: str
    """Words of the notice."""
    new_records: Callable = later()
    new_flags: str = ""
    """The state keeps the earlier flags."""
    is_fresh: bool = False
    """Whether the advice needs a new state."""


LIKE_LABELS = rival(lambda says: "fraud" if says else "fine")
COMPARE = "--positive fraud --compare old"
CASES = {
    "--compare has points": Case(
        stream(rival(lambda says: 200 + 600 * says)),
        COMPARE,
        "Send one of those",
        later(rival(lambda says: 0.2 + 0.6 * says)),
    ),
    "--compare has other words": Case(
        stream(rival(lambda says: "deny" if says else "allow")),
        COMPARE,
        "written as the labels are",
        later(LIKE_LABELS),
    ),
    "too few labels": Case(stream(count=6), "", "Wait for at least"),
    "a flag that is always false as the label": Case(
        stream(lambda n, event: {"y": 0, "outcome": event["y"]}),
        "",
        "check --label",
        later(lambda n, event: {"y": None, "outcome": event["y"]}),
        "--label outcome",
    ),
    "labels stop": Case(
        stream(lambda n, event: {"y": None} if n > 1000 else {}), "", "what produces the labels"
    ),
    "only positives get a label": Case(
        with_late_labels(stream(timed, 6000), lambda e: 1 if e["y"] and e["id"] % 9 < 2 else None),
        "--time t --pending-age 1d",
        "restart with --expire-negative",
        with_late_labels(later(timed), lambda event: event["y"] or None),
        "--expire-negative",
    ),
    "expiry has no clock": Case(
        with_late_labels(stream(timed), lambda event: event["y"] or None),
        "--expire-negative --pending-age 1d",
        "name it with --time",
        with_late_labels(later(timed), lambda event: event["y"] or None),
        "--time t",
    ),
    "ids start again": Case(
        stream(lambda n, event: {"id": n % 300} | ({"y": None} if n > 50 else {})),
        "",
        "an id of its own",
        with_late_labels(later()),
        is_fresh=True,
    ),
    "another model has skill": Case(
        stream(exclusive_or, 5000),
        "--model logistic --model network --units 32",
        "give --model network first",
        later(exclusive_or),
        "--model network --model logistic",
    ),
    "a segment falls": Case(
        stream(shops(lambda n: n > 4000), 6000),
        "--segment shop",
        " on. Check what changed",
        later(shops(lambda n: False)),
    ),
    "too little room for entities": Case(
        stream(lambda n, event: {"card": f"c{n}"}, 15_000),
        "--entity card --entity-megabytes 1",
        "raise --entity-megabytes",
        later(lambda n, event: {"card": f"c{n}"}),
        "--entity-megabytes 4",
    ),
}


def replay(folder, name, rows, *flags, state="state"):
    (folder / name).write_bytes(b"\n".join(records(rows)))
    return json.loads(invoke("replay", folder / name, *flags, "--state", folder / state, "--json"))


def predicted(folder, rows):
    (folder / "new.jsonl").write_bytes(b"\n".join(records(rows)))
    return json.loads(
        invoke("predict", folder / "new.jsonl", "--state", folder / "state", "--json")
    )


def said(summary, words):
    return [notice for notice in summary["notices"] if words in notice]


def has_scores(summary):
    return summary["models"][summary["served"]]["window"]["roc_auc"] > 0.8


@pytest.mark.parametrize("name", CASES)
def test_following_the_advice_ends_the_notice_and_brings_scores(tmp_path, name):
    case = CASES[name]
    before = replay(tmp_path, "a.jsonl", case.records(), *case.flags.split())
    assert said(before, case.advice), before["notices"]
    state = "fresh" if case.is_fresh else "state"
    after = replay(tmp_path, "b.jsonl", case.new_records(), *case.new_flags.split(), state=state)
    assert not said(after, case.advice) and has_scores(after)
    for field, scores in after["compared"].items():
        assert not said(after, f"--compare {field}")
        assert scores["window"]["accuracy"] == pytest.approx(0.8, abs=0.01)


def test_the_threshold_of_the_hint_gives_about_the_f1_that_it_promises(tmp_path):
    [hint] = said(replay(tmp_path, "a.jsonl", stream(rare, 10_000)()), "would have given")
    flag, threshold, *_ = hint.split()
    after = replay(tmp_path, "b.jsonl", later(rare, 10_000)(), flag, threshold)
    promised = float(hint.partition("an F1 of ")[2].split()[0])
    assert not said(after, "would have given")
    assert after["this_run"]["models"]["logistic"]["f1"] == pytest.approx(promised, abs=0.06)


def test_a_model_that_has_only_just_joined_is_not_advised():
    events = stream(lambda n, event: {"y": n * n // 7 % 2})()
    pipeline = new(model=["logistic"])
    feed(pipeline, events[:2900])
    pipeline = restarted(pipeline, model=["logistic", "hinge"])
    feed(pipeline, events[2900:])
    assert "try --model network" in texts(pipeline)["no_skill"]


def test_the_notice_on_compare_goes_without_a_restart():
    pipeline = new(compare=["old"], positive="fraud")
    feed(pipeline, stream(rival(lambda says: 730), 10)())
    mended = later(LIKE_LABELS, 10_000)()
    feed(pipeline, mended[:-1])
    assert "'730' is neither" in texts(pipeline)["not_comparable"]
    feed(pipeline, mended[-1:])
    assert "not_comparable" not in texts(pipeline)


def consume(pipeline, rows):
    """As `run` does, where a file would be refused. Gives the notices by kind."""
    check = MisreadCheck(pipeline.settings.flat(), 1, pipeline)
    result = pipeline.process(pipeline.decoder.objects(rows))
    check.see(result.batch, result.rejections, Named(["events"]))
    check.allows_commit()
    return texts(pipeline)


def test_a_topic_is_learned_once_its_positive_label_is_spelled_right():
    assert "'fraud'" in consume(new(positive="froud"), stream(words)())["useless_labels"]
    pipeline = new(positive="fraud")
    assert consume(pipeline, stream(words)()) == {}
    assert pipeline.snapshot().models["logistic"].window.f1 > 0.8


def test_a_topic_whose_labels_never_come_is_learned_once_their_field_is_named():
    def renamed(n, event):
        return {"y": None, "outcome": event["y"]}

    pipeline = new(ignore=["outcome"])
    assert "--label" in consume(pipeline, stream(renamed)())["no_label_yet"]
    pipeline = restarted(pipeline, label="outcome")
    assert "no_label_yet" not in consume(pipeline, later(renamed)())
    assert pipeline.snapshot().models["logistic"].window.f1 > 0.8


def test_predict_scores_events_once_they_have_the_names_that_were_learned(tmp_path):
    replay(tmp_path, "a.jsonl", stream()())
    renamed = [{name.replace("f", "g"): one for name, one in e.items()} for e in later()()]
    assert said(predicted(tmp_path, renamed), "Give the names that it learned")
    after = predicted(tmp_path, later()())
    assert after["notices"] == [] and after["models"]["logistic"]["f1"] > 0.8


def weekends(spell, days):
    """Only the date tells the label."""
    dates = [date(2020, 1, 1) + timedelta(int(day)) for day in days]
    return [{"on": spell(one), "y": int(one.weekday() > 4)} for one in dates]


EARLY = [day for day in range(1500) if (date(2020, 1, 1) + timedelta(day)).day <= 12]
DAY_FIRST, MONTH_FIRST = "{:%d/%m/%Y}".format, "{:%m/%d/%Y}".format


@pytest.mark.parametrize(
    ("rows", "kind", "advice", "remedy"),
    [
        (weekends(DAY_FIRST, EARLY), "ambiguous_date", "--dates day-first", {"dates": "day-first"}),
        (
            weekends(MONTH_FIRST, [20]) + weekends(DAY_FIRST, range(500)),
            "mixed_dates",
            "--dates day-first",
            {"dates": "day-first"},
        ),
    ],
    ids=["ambiguous", "mixed"],
)
def test_dates_are_read_once_their_order_is_given(rows, kind, advice, remedy):
    pipeline = new()
    feed(pipeline, rows)
    assert advice in texts(pipeline)[kind]
    pipeline = restarted(pipeline, **remedy)
    feed(pipeline, weekends(DAY_FIRST, range(1500, 3500)))
    assert kind not in texts(pipeline)
    assert pipeline.snapshot().models["logistic"].window.f1 > 0.99


def test_a_time_that_spells_a_date_is_read_once_its_format_is_given():
    rows = [e | {"t": 20250101 + n // 100} for n, e in enumerate(numeric(2000, noise=0.3))]
    pipeline = new(time="t")
    feed(pipeline, rows[:1000])
    pipeline = restarted(pipeline, time_format=texts(pipeline)["time_format"].split()[-1])
    feed(pipeline, rows[1000:])
    assert texts(pipeline) == {} and pipeline.snapshot().time == START + 19 * DAY


def test_a_file_of_labels_joins_once_it_is_sorted(tmp_path):
    events = stream(timed)()
    labels = [{"id": e["id"], "y": e["y"], "t": e["t"] + 60} for e in events]
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(records(e | {"y": None} for e in events)))
    found = []
    for order in (labels[::-1], labels):
        (tmp_path / "labels.jsonl").write_bytes(b"\n".join(records(order)))
        flags = "--labels", tmp_path / "labels.jsonl", "--time", "t", "--pending-age", "1d"
        found.append(replayed(tmp_path / "events.jsonl", *flags))
    assert said(found[0], "sort it") and found[0]["labelled"] < 2000
    assert not found[1]["notices"] and found[1]["labelled"] == 3000 and has_scores(found[1])


def test_voiding_the_blocked_and_letting_some_through_shows_their_precision():
    pipeline = new(threshold=0.2, **CHARGEBACKS)
    closed_loop(pipeline, payments(2), None, blocks=False)
    closed_loop(pipeline, payments(7, 1, 2), None)
    assert "--void-label" in texts(pipeline)["flagged_unlabelled"]

    pipeline = restarted(pipeline, void_label="declined")
    closed_loop(pipeline, payments(4, 2, 9), "declined")
    assert "flagged_unlabelled" not in texts(pipeline)
    assert "let a small random share" in texts(pipeline)["voids_bias"]

    random, frauds_of_flagged, events = np.random.default_rng(0), [], payments(12, 3, 13)
    for start in range(0, len(events), 100):
        some = events[start : start + 100]
        flags = np.array(feed(pipeline, [e | {"y": None} for e in some], column="prediction"), bool)
        labels = np.where(flags & (random.random(100) > 0.2), 2, [e["y"] for e in some])
        frauds_of_flagged += [e["y"] for e, flag in zip(some, flags, strict=True) if flag]
        told = zip(some, labels, strict=True)
        feed(pipeline, [{"id": e["id"], "y": (0, 1, "declined")[y]} for e, y in told if y])
    recent = pipeline.snapshot().models["logistic"].window
    low, high = recent.intervals["precision"]
    assert 0 < low < np.mean(frauds_of_flagged) < high and recent.recall is None
    assert "flagged_unlabelled" not in texts(pipeline)


def flipped(n, event):
    return {"y": 1 - event["y"]}


def accuracy(folder):
    return predicted(folder, stream(count=500)())["models"]["logistic"]["accuracy"]


def roll_back(folder, is_wanted):
    """To the newest of some of the snapshots that `history` lists."""
    snapshots = json.loads(invoke("history", "--state", folder / "state", "--json"))["snapshots"]
    wanted = [one["id"] for one in snapshots if is_wanted(one)]
    invoke("rollback", "--state", folder / "state", "--to", wanted[-1])


def test_after_bad_labels_a_stop_and_a_rollback_bring_the_scores_back(tmp_path):
    replay(tmp_path, "sound.jsonl", stream(count=5000)())
    assert said(replay(tmp_path, "bad.jsonl", stream(flipped, 2000, 5000)()), "--no-learn")
    assert accuracy(tmp_path) < 0.5
    replay(tmp_path, "worse.jsonl", stream(flipped, 500, 7000)(), "--no-learn")
    roll_back(tmp_path, lambda snapshot: snapshot["labelled"] <= 5000)
    assert accuracy(tmp_path) > 0.85
    after = replay(tmp_path, "mended.jsonl", later()())
    assert after["notices"] == [] and has_scores(after)


@pytest.mark.parametrize("cause", ["bad labels", "a new rule"])
def test_after_the_guard_has_stopped_either_decision_brings_the_scores_back(tmp_path, cause):
    events = stream(count=5000)() + stream(flipped, 2000, 5000)()
    [notice] = said(replay(tmp_path, "a.jsonl", events, "--guard"), "nothing is learned")
    assert "rollback" in notice and "--no-guard" in notice
    assert said(replay(tmp_path, "b.jsonl", stream(flipped, 500, 7000)()), "nothing is learned")
    if cause == "bad labels":
        roll_back(tmp_path, lambda snapshot: True)
        after = replay(tmp_path, "c.jsonl", later()())
    else:
        after = replay(tmp_path, "c.jsonl", later(flipped, 13_000)(), "--no-guard")
    assert after["notices"] == [] and has_scores(after)


def test_a_network_that_already_runs_is_not_advised():
    pipeline = new(model=["network"], units=32)
    feed(pipeline, stream(lambda n, event: {"y": n * n // 7 % 2})())
    assert texts(pipeline)["no_skill"].endswith("add fields that bear on them.")
